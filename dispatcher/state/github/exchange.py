"""The rules that every request obeys, whichever client sends it: the pause, redirects, and what counts as success."""

from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from dispatcher.state.github.errors import Paused, explain, unanswered
from dispatcher.state.github.pause import Pause, pause_asked
from dispatcher.state.github.reply import NoReply, Reply, Request, quote

TIMEOUT_SECONDS = 30
MOST_REDIRECTS = 5


def exchange(request: Request, send: Callable[[str], Reply], pause: Pause) -> Reply:
    """Return the successful reply to a request, or raise. `send` sends it, once, to the URL that it is given."""
    pause.refuse_while_on()
    try:
        reply = _follow(request, send)
    except NoReply as error:
        raise unanswered(request, quote(str(error))) from error
    if seconds := pause_asked(reply):
        pause.begin(seconds)
        raise Paused(f"GitHub's rate limit is reached. It asks for a pause of {seconds:.0f} s.", seconds)
    if reply.status >= 400:
        raise explain(request, reply)
    if _is_bare(request, reply):
        return reply
    if reply.data is None and (reply.text or request.method == "GET"):  # Such as a hotel's login page.
        raise unanswered(request, "no JSON")
    return reply


def _is_bare(request: Request, reply: Reply) -> bool:
    return reply.status == request.bare_status


def _follow(request: Request, send: Callable[[str], Reply]) -> Reply:
    """Follow a renamed repo, which answers a read with 301 and a write with 307, having done nothing."""
    url = request.url
    for _ in range(MOST_REDIRECTS):
        reply = send(url)
        if not 300 <= reply.status < 400 or _is_bare(request, reply):
            return reply
        url = urljoin(url, reply.headers.get("location", ""))
        # After a 302 or a 303, a write may have been carried out.
        may_repeat = reply.status in (301, 307, 308) or request.method == "GET"
        if not (may_repeat and "location" in reply.headers and _origin(url) == _origin(request.url)):
            where = quote(url.partition("?")[0])
            raise unanswered(request, f"{reply.status} to {where}, which is not followed; check GH_HOST and any proxy")
    raise unanswered(request, "too many redirects")


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.lower().removesuffix(usual_port)
