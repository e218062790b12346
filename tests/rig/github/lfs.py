"""Git LFS's batch API and basic transfers, behind the same token checks as git."""

import hashlib
import json
import re
from typing import TYPE_CHECKING

from tests.rig.github.messages import Refusal, Reply, Request
from tests.rig.github.smart_http import admit

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

BATCH = re.compile(r"/([^/]+/[^/]+?)\.git/info/lfs/objects/batch")
# Like the signed addresses that GitHub hands out, these take no token.
OBJECT = re.compile(r"/lfs-storage/([^/]+/[^/]+)/([0-9a-f]{64})")


def serve(github: "FakeGitHub", request: Request) -> Reply | None:
    """None for a path that is not LFS's."""
    if request.path.endswith("/info/lfs/locks/verify"):
        return _reply({"ours": [], "theirs": []})
    if route := BATCH.fullmatch(request.path):
        asked = json.loads(request.body)
        repo, _ = admit(github, request, route[1], pushing=asked["operation"] == "upload")
        return _reply({"objects": [_offer(github, repo, asked["operation"], item) for item in asked["objects"]]})
    if not (route := OBJECT.fullmatch(request.path)):
        return None
    if "Authorization" in request.headers and request.headers["Authorization"] != "signed":
        raise Refusal(400, "Only one way to authenticate is allowed.")
    stored = github.find_repo(route[1]).lfs
    if request.method == "PUT":
        assert hashlib.sha256(request.body).hexdigest() == route[2]
        stored[route[2]] = request.body
        return Reply(200)
    return Reply(200, stored[route[2]], {"Content-Type": "application/octet-stream"})


def _offer(github, repo, operation, item):
    is_stored = item["oid"] in repo.lfs
    if operation == "download" and not is_stored:
        return item | {"error": {"code": 404, "message": "Object does not exist on the server"}}
    if operation == "upload" and is_stored:
        return item
    action = {"href": f"{github.url}/lfs-storage/{repo.full_name}/{item['oid']}", "header": {"Authorization": "signed"}}
    return item | {"authenticated": True, "actions": {operation: action}}


def _reply(data):
    return Reply(200, json.dumps(data).encode(), {"Content-Type": "application/vnd.git-lfs+json"})
