"""The REST side. To add a route, list its operation in operations.txt and write a function with `@route`."""

from tests.rig.github.rest import accounts, actions, commits, issues, jobs, pulls
from tests.rig.github.rest.router import serve

__all__ = ["accounts", "actions", "commits", "issues", "jobs", "pulls", "serve"]
