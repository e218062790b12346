"""Commands that keep the ledger and the state repo in order."""

from typing import Annotated

from typer import Option

from dispatcher.cli.amounts import amount_option
from dispatcher.cli.output import Json, dispatcher, print_jobs, print_json, print_text, say, state
from runner.errors import CredentialsError


def poll(
    rebuild: Annotated[
        bool, Option("--rebuild", help="First drop damaged ledger lines, and read every branch again.")
    ] = False,
    publish: Annotated[bool, Option("--publish", help="Also update the state repo's `ledger` branch.")] = False,
    as_json: Json = False,
) -> None:
    """Move every open job along, and print those that changed."""
    jobs = dispatcher()
    if rebuild and (saved := jobs.upkeep.drop_ledger_damage()):
        say(f"The damaged ledger is kept as {saved}.")
    polled = jobs.poll()
    if publish and not polled.stale:
        jobs.upkeep.publish_ledger()
    if as_json:
        print_json({"changed": polled.changed, "stale": [str(error) for error in polled.stale]})
    else:
        print_text("\n".join(f"{entry.id} {state(entry)}" for entry in polled.changed))
    if any(isinstance(error, CredentialsError) for error in polled.stale):
        raise SystemExit(CredentialsError.exit_code)


def gc(
    done_days: Annotated[
        float | None, amount_option("--done-days", "DAYS", "Keep done jobs this long, such as 3 or 12h. By default 7.")
    ] = None,
    failed_days: Annotated[
        float | None, amount_option("--failed-days", "DAYS", "Keep failed jobs this long. By default 30.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list them.")] = False,
    as_json: Json = False,
) -> None:
    """Remove the branches and folders of old finished jobs, and old cached set-ups. The results stay readable."""

    entries = dispatcher().upkeep.gc(done_days, failed_days, dry_run=dry_run)
    print_jobs(entries, as_json)
    say(f"{'Would remove' if dry_run else 'Removed'} {len(entries)} jobs.")


def backup(as_json: Json = False) -> None:
    """Push the local jobs and the rest of this home to the state repo."""

    done = dispatcher().upkeep.backup()
    if as_json:
        print_json(done)
    say(f"{done.state_repo} holds {done.jobs} jobs and {done.files} other files of home {done.home_id}.")


def restore(
    home_id: Annotated[str | None, Option("--home", metavar="ID", help="Which backup, if there are several.")] = None,
    as_json: Json = False,
) -> None:
    """Fill an empty home from a backup."""

    done = dispatcher().upkeep.restore(home_id)
    if as_json:
        print_json(done)
    say(f"Restored {done.jobs} jobs and {done.files} other files of home {done.home_id} from {done.state_repo}.")
