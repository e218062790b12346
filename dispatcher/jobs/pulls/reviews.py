"""Reading a pull request's feedback from GitHub."""

from collections.abc import Iterator
from typing import Any

from dispatcher.jobs.pulls.api import READ_PULLS, Pull, RepoApi, login_of
from dispatcher.jobs.pulls.checks import failures_of
from dispatcher.jobs.pulls.feedback import Discussion, Feedback, Words, is_command

# Only GraphQL says whether a discussion is resolved.
_DISCUSSIONS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes {
      isResolved isOutdated path line startLine originalLine diffSide
      comments(last: 100) { nodes { id body state diffHunk author { __typename login } } }
    }
  } } }
}
"""


def read_feedback(api: RepoApi, pull: Pull) -> Feedback:
    reviews = list(_reviews(api, pull))
    commands = [
        _words(api, f"comment:{comment['id']}", comment["user"], comment["body"])
        for comment in api.watch_all(f"/issues/{pull.number}/comments", READ_PULLS)
        if is_command(comment.get("body") or "")
    ]
    # A review's comments may be newer than our reading of the pull request.
    discussions = _discussions(api, pull) if pull.has_line_comments or reviews else ()
    remarks = (words for words in reviews if words.text.strip() or words.asks_for_changes)
    by_writers = (words for words in commands if words.by_writer)
    failures = tuple(failures_of(api, pull.head))
    if failures and pull.head != api.hosted.refs(pull.branch)[0].get(f"refs/heads/{pull.branch}"):
        failures = ()  # The API lags behind a push, and these are of a commit that is no longer the head.
    return Feedback((*remarks, *by_writers), tuple(discussions), failures)


def _words(api: RepoApi, key: str, account: dict[str, Any] | None, text: str | None) -> Words:
    return Words(key, login_of(account), api.is_writer(account), text or "")


def _reviews(api: RepoApi, pull: Pull) -> Iterator[Words]:
    """Yield those that stand: an approval withdraws all that its author has asked for."""
    reviews = list(api.watch_all(f"/pulls/{pull.number}/reviews", READ_PULLS))
    approved_at = {login_of(each["user"]): at for at, each in enumerate(reviews) if each["state"] == "APPROVED"}
    for at, review in enumerate(reviews):
        state, is_withdrawn = review["state"], at <= approved_at.get(login_of(review["user"]), -1)
        if state in ("PENDING", "DISMISSED") or (is_withdrawn and not is_command(review["body"] or "")):
            continue
        words = _words(api, f"review:{review['id']}", review["user"], review["body"])
        yield words._replace(asks_for_changes=state == "CHANGES_REQUESTED" and not is_withdrawn)


def _discussions(api: RepoApi, pull: Pull) -> Iterator[Discussion]:
    page = {"hasNextPage": True, "endCursor": None}
    while page["hasNextPage"]:
        action = f"read the reviews of {api.name}#{pull.number}"
        found = api.graphql(_DISCUSSIONS, action, READ_PULLS, number=pull.number, after=page["endCursor"])
        threads = found["pullRequest"]["reviewThreads"]
        page = threads["pageInfo"]
        for thread in threads["nodes"]:
            # The token's owner also sees the review that they are still writing.
            comments = [comment for comment in thread["comments"]["nodes"] if comment["state"] != "PENDING"]
            if comments and not thread["isResolved"]:
                words = (_words(api, f"line:{each['id']}", each["author"], each["body"]) for each in comments)
                yield Discussion(thread["path"], _lines(thread), comments[0]["diffHunk"], tuple(words))


def _lines(thread: dict[str, Any]) -> str:
    last, first = thread["line"], thread["startLine"]
    if not last:
        return f"line {thread['originalLine']} of an earlier commit" if thread["originalLine"] else ""
    lines = f"lines {first}-{last}" if first and first != last else f"line {last}"
    return f"{lines} as the base has it" if thread["diffSide"] == "LEFT" else lines
