"""A job's changes, as `diff` shows them."""

from dispatcher.jobs.code.patches import Patches
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.git import git


def diff_of(service: Service, entry: Entry, *, stat: bool = False) -> bytes:
    """Return the patch, or with `stat` git's summary of it."""
    patches = Patches(service, entry)
    changes = patches.changes(partial=True)
    patches.tell_if_partial()
    if not (stat and changes):
        return changes
    # From the root, since in a repo's subfolder git leaves out the files that are outside it.
    return git("-C", "/", "-c", "core.quotePath=false", "apply", "--stat", "--summary", input=changes).stdout
