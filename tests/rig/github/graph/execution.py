"""What every query goes through: credentials, GitHub's own schema, and its form of errors."""

import json
import traceback
from functools import cache
from typing import TYPE_CHECKING

from graphql import GraphQLError, GraphQLResolveInfo, GraphQLSchema, build_client_schema, graphql_sync

from tests.rig.github.graph.nodes import Failure, Query
from tests.rig.github.messages import Refusal, Reply, Request
from tests.rig.layout import GRAPHQL_SCHEMA

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub


def answer(github: "FakeGitHub", request: Request) -> Reply:
    token = github.tokens.get(request.credential)
    if not token:
        raise Refusal(
            401, "Bad credentials" if request.credential else "This endpoint requires you to be authenticated."
        )
    try:
        body = json.loads(request.body)
    except ValueError:
        raise Refusal(400, "Problems parsing JSON") from None
    if not isinstance(body, dict) or not isinstance(body.get("query"), str):
        return Reply.of_json(
            200, {"errors": [{"message": "A query attribute must be specified and must be a string."}]}, {}
        )
    with github.lock:
        result = graphql_sync(
            _schema(),
            body["query"],
            Query(github, token).root(),
            variable_values=body.get("variables"),
            operation_name=body.get("operationName"),
            field_resolver=_resolve,
        )
    errors = result.errors or []
    was_run = not errors or any(error.path for error in errors)
    reply = {"data": result.data} if was_run else {}
    if errors:
        reply["errors"] = [_formatted(github, error) for error in errors]
    return Reply.of_json(200, reply, {})


@cache
def _schema() -> GraphQLSchema:
    # GitHub's schema breaks a newer rule of the specification, about deprecated fields.
    return build_client_schema(json.loads(GRAPHQL_SCHEMA.read_bytes()), assume_valid=True)


def _resolve(node: dict, info: GraphQLResolveInfo, **arguments: object) -> object:
    if info.field_name not in node:
        raise NotImplementedError(f"the rig does not serve {info.parent_type}.{info.field_name}")
    value = node[info.field_name]
    return value(**arguments) if callable(value) else value


def _formatted(github: "FakeGitHub", error: GraphQLError) -> dict:
    cause = error.original_error
    if isinstance(cause, Failure):
        return {"type": cause.type, **error.formatted}
    if error.path:
        github.problems.append(f"a query broke the rig:\n{''.join(traceback.format_exception(cause or error))}")
    return error.formatted
