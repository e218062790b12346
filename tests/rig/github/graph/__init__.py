"""The GraphQL side. graphql-core and GitHub's schema are loaded at the first query."""

from typing import TYPE_CHECKING

from tests.rig.github.messages import GRAPHQL_PATH, Reply, Request

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub


def serve(github: "FakeGitHub", request: Request) -> Reply | None:
    if (request.method, request.path) != ("POST", GRAPHQL_PATH):
        return None
    from tests.rig.github.graph.execution import answer

    return answer(github, request)
