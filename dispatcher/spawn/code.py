"""The code that a job starts from."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from dispatcher.config.addresses import LONGEST, Address
from dispatcher.config.agent_settings import trusted_files
from dispatcher.config.userfiles import MB
from dispatcher.jobs.code.clone import Clone, global_ignore_rules
from dispatcher.jobs.code.hosted import Hosted, needs_secret
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.pages import shown_at
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import ScratchRepo
from dispatcher.jobs.find import current, find
from dispatcher.spawn import environment
from dispatcher.spawn.place import place_of
from dispatcher.spawn.request import Request, names_no_code, shown
from dispatcher.spawn.screen import Screen
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.files import INPUT_PATCH, UNCOMMITTED_PATCH
from runner.contract.job import Job, Repo
from runner.contract.patches import file_of, split_patch
from runner.contract.pull import DEFAULT_SECRET
from runner.errors import BadInput, Unreachable
from runner.pages.words import some

MAX_INPUT_BYTES = 20 * MB
Files = dict[str, bytes]
Code = tuple[Repo | None, Files]


def code_for(
    service: Service, request: Request, substrate: Substrate, screen: Screen, leave_out: Sequence[Path] = ()
) -> Code:
    """Return the job's repo, and the files that its branch needs for it. `leave_out` are no part of a checkout."""
    given = (request.repo or "").strip()
    if names_no_code(request):
        return None, {}
    if given:
        return with_secret(service, request, substrate, *_named(service, request, substrate, given, screen, leave_out))
    if request.continues:
        return _continued(service, request, substrate, Patches(service, current(service, request.continues)))
    if clone := Clone.around(service.folder):
        return with_secret(service, request, substrate, *_as_seen(service, clone, substrate, screen, leave_out))
    return None, {}


def code_after(
    service: Service,
    request: Request,
    substrate: Substrate,
    after: Sequence[str],
    drafted: Mapping[str, tuple[Job, Files]],
) -> Code:
    """Return the code of the first of these jobs that has any, so that its changes fit. `drafted` are new."""
    for job_id in after:
        if job_id in drafted:
            job, files = drafted[job_id]
            if job.repo:
                return _taken_over(service, request, substrate, job, files)
            continue
        earlier = Patches(service, find(service, job_id))
        if not earlier.record.commit:
            earlier.changes()  # Raises if it had any, since they are gone.
        elif earlier.job.repo:
            return _taken_over(service, request, substrate, earlier.job, earlier.code_files())
    return None, {}


def _named(
    service: Service, request: Request, substrate: Substrate, given: str, screen: Screen, leave_out: Sequence[Path]
) -> tuple[Repo, Files]:
    if not given.isprintable() or len(given) > LONGEST:
        raise BadInput("--repo takes a folder, OWNER/NAME, either with @REF, a pull request, or `none`.")
    place = place_of(service, given, service.folder)
    if not place:
        host = service.access.host
        advice = (
            "For a file that lists repos, use --repos." if (service.folder / given).is_file() else "Check the spelling."
        )
        raise BadInput(f"--repo {shown(given)} is neither a folder nor OWNER/NAME on {host}. {advice}")
    if isinstance(place, Address):
        return _from_github(service, request, substrate, place), {}
    if not (clone := Clone.around(place.path)):
        raise BadInput(f"{place.path} is no git checkout. Run `git init` there, or send it with --attach.")
    if place.ref:
        return from_clone(service, clone, place.ref, substrate)
    return _as_seen(service, clone, substrate, screen, leave_out)


def _from_github(service: Service, request: Request, substrate: Substrate, address: Address) -> Repo:
    name = address.name
    try:
        hosted = Hosted.of(service, name, secret=request.repo_secret)
        if substrate == "local":
            hosted = hosted.for_local_runner(request.repo_secret)
        base, branch, folder = shown_at(hosted, address)
    except Unreachable as error:  # That may be over by the time of the real run.
        if not request.dry_run:
            raise
        service.tell(f"The dry run lacks the settings and the set-up of {name}. {error}")
        return Repo(name=name, server=service.access.server_url, branch=address.ref)
    ignored = global_ignore_rules(service.folder)
    repo = Repo(name=name, server=hosted.server_url, base=base, branch=branch, folder=folder, ignored=ignored)
    if address.number:
        repo = _at_pull(service, request, repo, address.number)
    source = repo.against or base  # A pull request does not get to choose its own set-up, check and secrets.
    return repo.model_copy(update={"environment": environment.on_github(hosted, source, folder) if source else None})


def _at_pull(service: Service, request: Request, repo: Repo, number: int) -> Repo:
    from dispatcher.jobs.pulls.api import RepoApi
    from dispatcher.state.github.errors import Refused

    api = RepoApi(service, str(repo.name), secret=request.repo_secret)
    try:
        pull = api.pull(number)
    except Refused as refusal:
        raise BadInput(f"{refusal} --repo takes a pull request. For an issue, use `intake --from issue`.") from refusal
    if not (against := api.merge_base(pull.base_commit, pull.head)):
        raise BadInput(f"{pull.url} shares no history with its base, so it has no diff. Name its branch instead.")
    branch = None if pull.from_fork else pull.branch
    fields = {"base": pull.head, "branch": branch, "pull": number, "against": against, "from_fork": pull.from_fork}
    return repo.model_copy(update=fields)


def from_clone(service: Service, clone: Clone, ref: str, substrate: Substrate) -> tuple[Repo, Files]:
    """Return the commit that the ref names."""
    repo = _repo_at(service, clone, ref)
    if not repo.base:
        raise BadInput(f"{clone.top} has no branch, tag or commit {ref}. Fetch it, or check the spelling.")
    with clone.scratch_repo() as scratch:
        tree = scratch.patched(repo.base, b"")
        found = environment.of_tree(scratch, tree, clone.folder, name=f"{clone.top}@{ref}")
        return _as_patches(service, clone, scratch, repo.model_copy(update={"environment": found}), tree, substrate)


def _as_seen(
    service: Service, clone: Clone, substrate: Substrate, screen: Screen, leave_out: Sequence[Path]
) -> tuple[Repo, Files]:
    """Return all that the user sees in the checkout, but for installed packages and what looks like a secret."""
    repo = _repo_at(service, clone, "HEAD")
    if submodules := clone.changed_submodules():
        service.tell(f"Uncommitted work in submodule {some(submodules)} stays behind. Commit it there to send it.")
    if installed := clone.installed_packages():
        service.tell(f"Installed packages stay behind: {some(installed)}. List them in .gitignore.")
    leave_out = [service.home.path, *leave_out]
    with clone.scratch_repo() as scratch:
        tree = clone.snapshot(scratch, leave_out, screen.included_below(clone.top), installed)
        tree = _without_secrets(clone, scratch, repo.base or scratch.empty, tree, screen)
        found = environment.of_tree(scratch, tree, clone.folder, name=str(clone.top), checkout=clone.top)
        return _as_patches(service, clone, scratch, repo.model_copy(update={"environment": found}), tree, substrate)


def _repo_at(service: Service, clone: Clone, ref: str) -> Repo:
    name = next(iter(clone.remotes(service.access.host).values()), None)
    return Repo(
        name=name,
        server=service.access.server_url,
        path=str(clone.top),
        base=clone.commit(ref),
        branch=clone.branch(ref),
        follows=clone.full_name(ref),
        folder=clone.folder,
        trusted=trusted_files(clone.top),
        ignored=clone.ignore_rules(),
    )


def _without_secrets(clone: Clone, scratch: ScratchRepo, head: str, tree: str, screen: Screen) -> str:
    """Return the tree with each file that looks like a secret as it was last committed, or without it."""
    changes = scratch.differences(head, tree)
    known = {old.blob for old, _ in changes.values()}  # A file that has only moved brings nothing new.
    changes = {name: change for name, change in changes.items() if change.new.is_file and change.new.blob not in known}
    committed = scratch.read_many(old.blob for old, _ in changes.values() if old.is_file)
    held_back = {}
    for name, (old, new) in changes.items():
        path = clone.top / name
        content = path.read_bytes() if path.is_file() else scratch.read(new)  # Git has only a pointer of an LFS file.
        if screen.holds_back(path, name, content, committed.get(old.blob)):
            held_back[name] = old
    screen.tell((clone.top / name for name, old in held_back.items() if not old.exists), "New files that")
    screen.tell((clone.top / name for name, old in held_back.items() if old.exists), "Uncommitted changes that")
    return scratch.replaced(tree, held_back)


def _as_patches(
    service: Service, clone: Clone, scratch: ScratchRepo, repo: Repo, tree: str, substrate: Substrate
) -> tuple[Repo, Files]:
    """Return a tree as a base that the substrate can reach, and a patch on top."""
    head = base = repo.base
    if head and substrate == "gha":
        remote = next((key for key, name in clone.remotes(service.access.host).items() if name == repo.name), None)
        base = clone.pushed_ancestor(head, remote) if remote else None
        unpushed = head if head != base else None
        repo = repo.model_copy(update={"base": base, "head": unpushed, "tags": clone.nearest_tag(head)})
    starts = {INPUT_PATCH: base or scratch.empty} | ({UNCOMMITTED_PATCH: repo.head} if repo.head else {})
    if substrate == "gha":  # GitHub lacks the LFS content of what is not pushed.
        filled = partial(LargeFiles(scratch, clone.top).with_content, starts[INPUT_PATCH], moved_too=False)
        tree = filled(tree)
        starts |= {UNCOMMITTED_PATCH: filled(repo.head)} if repo.head else {}
    files = {name: patch for name, start in starts.items() if (patch := scratch.diff(start, tree))}
    for patch in files.values():
        if len(patch) > MAX_INPUT_BYTES:
            state, verb = ("pushed to GitHub", "push") if substrate == "gha" else ("committed", "commit")
            raise BadInput(
                f"The work in {clone.top} that is not {state} makes a patch of over {MAX_INPUT_BYTES // MB} MB. The "
                f"largest file is {file_of(max(split_patch(patch), key=len))}. List it in .gitignore, or {verb} it."
            )
    return repo, files


def _continued(service: Service, request: Request, substrate: Substrate, earlier: Patches) -> Code:
    if not (earlier.record.result and earlier.record.result.partial):  # The door refuses that.
        earlier.changes()  # Raises if they are gone, or still to come.
    return _taken_over(service, request, substrate, earlier.job, earlier.code_files() if earlier.job.repo else {})


def _taken_over(service: Service, request: Request, substrate: Substrate, earlier: Job, files: Files) -> Code:
    """Return the very files that an earlier job started from, in a form that this substrate can reach."""
    repo = earlier.repo
    if not repo:
        return None, {}
    if earlier.dry_run and repo.name and not (repo.path or repo.base):
        repo = _from_github(service, request, substrate, Address(repo.name, repo.branch))
    elif repo.base and repo.path and not earlier.substrate == substrate == "gha":
        clone = Clone.around(Path(repo.path))
        if not (clone and clone.commit(repo.base)):
            if earlier.substrate == "local":
                raise BadInput(
                    f"Job {earlier.id} started from commit {repo.base[:12]} in {repo.path}, which is no longer there. "
                    "Put it back, or start anew with --repo."
                )
            repo = repo.model_copy(update={"path": None})  # It was spawned elsewhere, and GitHub has the commit.
        elif substrate == "gha" and not repo.head:
            with clone.scratch_repo() as scratch:
                tree = scratch.patched(repo.base, files.get(INPUT_PATCH, b""))
                repo, files = _as_patches(service, clone, scratch, repo, tree, substrate)
    if earlier.substrate == substrate and not (request.repo_secret or earlier.dry_run):
        return repo, files
    return with_secret(service, request, substrate, repo, files)


def with_secret(service: Service, request: Request, substrate: Substrate, repo: Repo, files: Files) -> Code:
    secret = request.repo_secret
    if substrate == "gha":
        secret = secret.upper() if secret and repo.name else None
        is_fetched = repo.base or (request.every and repo.branch)  # A heartbeat fetches its branch once that is pushed.
        if not secret and is_fetched and repo.name and needs_secret(service, repo.name):
            secret = DEFAULT_SECRET
            which = "Where a repo is private," if request.one_of_repos else f"{repo.name} is private, so"
            service.tell(f"{which} the runner reads it with the secret {secret}.")
    return repo.model_copy(update={"secret": secret}), files
