"""Routes for pull requests and their reviews."""

from tests.rig.github.repo import Repo
from tests.rig.github.rest import shapes
from tests.rig.github.rest.issues import fields, in_state, invalid, numbered, update
from tests.rig.github.rest.router import Answer, Call, route


@route("pulls/create", "pull_requests=write")
def create_pull(call: Call) -> Answer:
    repo, base = call.repo, call.body["base"]
    owner, _, head = call.body["head"].rpartition(":")
    source = _owned_by(call, owner or repo.owner)
    tip = source and source.tip(head)
    for field, present in {"title": call.body.get("title"), "head": tip, "base": repo.tip(base)}.items():
        if not present:
            raise invalid(field=field, code="invalid")
    wanted = source, head, base, "open"
    if any((pull["head_repo"], pull["head"], pull["base"], pull["state"]) == wanted for pull in repo.pulls):
        raise invalid(message=f"A pull request already exists for {source.owner}:{head}.")
    repo.take_commit(source, tip)
    ahead = repo.git("rev-list", "--count", f"{base}..{tip}", "--")
    if ahead == "0":
        raise invalid(message=f"No commits between {base} and {head}")
    if ahead == repo.git("rev-list", "--count", tip, "--"):
        raise invalid(message=f"The {head} branch has no history in common with {base}")
    given = fields(call, "title", "body", "draft")
    pull = repo.add_pull(head=head, base=base, user=call.token.login, head_repo=source, **given)
    return 201, shapes.pull(call.github, repo, pull)


@route("pulls/get", "pull_requests=read")
def get_pull(call: Call) -> Answer:
    return 200, shapes.pull(call.github, call.repo, _pull(call))


@route("pulls/update", "pull_requests=write")
def update_pull(call: Call) -> Answer:
    if "base" in call.body:
        raise NotImplementedError("the rig does not change a pull request's base")
    update(call, _pull(call), fields(call, "title", "body", "state"))
    return get_pull(call)


@route("pulls/list", "pull_requests=read")
def list_pulls(call: Call) -> Answer:
    query = call.request.query
    owner, _, head = query.get("head", "").partition(":")  # GitHub ignores a head that has no `owner:` before it.
    pulls = [
        pull
        for pull in in_state(call, call.repo.pulls)
        if (not head or (owner.lower(), head) == (pull["head_repo"].owner.lower(), pull["head"]))
        and query.get("base") in (None, pull["base"])
    ]
    return 200, [shapes.listed_pull(call.github, call.repo, pull) for pull in call.page(pulls)]


@route("pulls/list-reviews", "pull_requests=read")
def list_reviews(call: Call) -> Answer:
    pull = _pull(call)
    reviews = [one for one in pull["reviews"] if one["state"] != "PENDING" or one["user"] == call.token.login]
    return 200, [shapes.review(call.github, call.repo, pull, review) for review in call.page(reviews)]


def _pull(call: Call) -> dict:
    return numbered(call.repo.pulls, call.params["pull_number"])


def _owned_by(call: Call, owner: str) -> Repo | None:
    """Return the repo itself, or this owner's fork of it."""
    forks = [repo for repo in call.github.repos.values() if repo.parent is call.repo]
    return next((repo for repo in [call.repo, *forks] if repo.owner.lower() == owner.lower()), None)
