"""git over HTTP: `git http-backend` behind GitHub's token checks."""

import base64
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tests.rig.github.access import ANONYMOUS, Token
from tests.rig.github.messages import Refusal, Reply, Request
from tests.rig.github.repo import GIT, GIT_ENV, Repo

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

ROUTE = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
CHALLENGE = {"WWW-Authenticate": 'Basic realm="GitHub"'}

# For tokens without the `workflows` permission. Names the first workflow file that the new commits write.
HOOK = """#!/bin/sh
file=$(cut -d' ' -f2 | grep -v '^0*$' |
    git log --format= --name-only --no-renames --diff-filter=AM --stdin --not --all -- .github/workflows | head -n 1)
[ -z "$file" ] || { printf 'workflow<%s>' "$file" >&2; exit 1; }
"""
DECLINED = b"pre-receive hook declined"


def install_hook(folder: Path) -> None:
    hook = folder / "pre-receive"
    hook.write_text(HOOK)
    hook.chmod(0o755)


def serve(github: "FakeGitHub", request: Request) -> Reply | None:
    """None for a path that is not git's."""
    route = ROUTE.fullmatch(request.path)
    if not route:
        return None
    pushing = "git-receive-pack" in (route[2], request.query.get("service"))
    repo, token = admit(github, request, route[1], pushing=pushing)
    if request.kind == "push" and (refused := _planned_refusal(github, request)):
        return refused
    if request.kind != "push":
        repo.follow_heads()
        return _backend(repo, route[2], request)
    hook = () if token.may("workflows", "write", repo) else ("-c", f"core.hooksPath={github.folder}")
    reply = _backend(repo, route[2], request, *hook)
    github.follow_heads()
    if b"workflow<" in reply.body:
        reply.body = _in_githubs_words(reply.body, token)
    return reply


def admit(github: "FakeGitHub", request: Request, name: str, *, pushing: bool) -> tuple[Repo, Token]:
    token, repo = _token(github, request), github.find_repo(name)
    if token is ANONYMOUS and (pushing or not repo or repo.private):
        raise Refusal(401, "Repository not found.", CHALLENGE)
    if not repo or not token.sees(repo):
        raise Refusal(404, "Repository not found.")
    if not token.may("contents", "write" if pushing else "read", repo):
        raise Refusal(403, "Write access to repository not granted.")
    return repo, token


def _token(github: "FakeGitHub", request: Request) -> Token:
    headers = request.headers.get_all("Authorization", [])
    if not headers:
        return ANONYMOUS
    if len(headers) > 1:
        raise Refusal(400, 'Duplicate header: "Authorization"')
    scheme, _, encoded = headers[0].partition(" ")
    password = base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    if token := github.tokens.get(password):
        return token
    message = "Invalid username or token. Password authentication is not supported for Git operations."
    raise Refusal(401, message, CHALLENGE)


def _backend(repo: Repo, service: str, request: Request, *options: str) -> Reply:
    env = {
        **GIT_ENV,
        "GIT_PROJECT_ROOT": str(repo.git_dir),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": f"/{service}",
        "QUERY_STRING": "&".join(f"{name}={value}" for name, value in request.query.items()),
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
    }
    command = [GIT, *options, "http-backend"]
    done = subprocess.run(command, input=request.body, env=env, cwd=repo.git_dir, capture_output=True)
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Reply(int(headers.pop("Status", "200").split()[0]), body, headers)


def _in_githubs_words(body: bytes, token: Token) -> bytes:
    """GitHub gives its reason in each ref's status, which a hook cannot do."""
    bands = {1: b"", 2: b""}
    for packet in _packets(body):
        bands[packet[0]] += packet[1:]
    path = re.search(rb"workflow<(.*)>", bands[2])[1].decode()
    holder, needed = (
        ("GitHub App", "`workflows` permission") if token.is_app else ("Personal Access Token", "`workflow` scope")
    )
    reason = f"refusing to allow a {holder} to create or update workflow `{path}` without {needed}".encode()
    return _report([line.replace(DECLINED, reason) for line in _packets(bands[1])])


def _planned_refusal(github: "FakeGitHub", request: Request) -> Reply | None:
    commands = [packet.partition(b"\0")[0].decode().split() for packet in _packets(request.body)]
    refs = [words[2] for words in commands if words[0] != "shallow"]
    refusal = github.faults.take_push_refusal(refs)
    if not refusal:
        return None
    remarks = b"".join(_packet(f"\2{line}\n".encode()) for line in refusal.remark.splitlines())
    report = _report([b"unpack ok\n", *(f"ng {ref} {refusal.reason}\n".encode() for ref in refs)])
    return Reply(200, remarks + report, {"Content-Type": "application/x-git-receive-pack-result"})


def _report(lines: list[bytes]) -> bytes:
    """Wrap a push's status lines for the first side band."""
    return b"".join(_packet(b"\1" + packet) for packet in [*map(_packet, lines), b"0000"]) + b"0000"


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)


def _packets(data: bytes) -> Iterator[bytes]:
    while data and (size := int(data[:4], 16)):
        yield data[4:size]
        data = data[size:]
