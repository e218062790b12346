"""Subscriptions: a CLI's own login, for people who have no API key.

The agent gets the short-lived access token only. A refresh inside the box would rotate the refresh token, and so
log the user out of their own CLI.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.contract.base import now
from runner.contract.job import Job
from runner.contract.providers import CLAUDE_TOKEN

HOW_TO_LOG_IN = {
    ("claude", "anthropic"): f"set {CLAUDE_TOKEN} from `claude setup-token`",
    ("codex", "openai"): "run `codex login` (local jobs without max_turns or a dollar cap)",
}


@dataclass(frozen=True)
class Login:
    provider: str
    credential: str = field(repr=False)  # In the form that the CLI reads.
    secret_values: tuple[str, ...] = field(repr=False)
    host: str


def find_login(agent: str, job: Job, environ: Mapping[str, str]) -> Login | None:
    local = job.substrate == "local"
    if agent == "claude":
        token = environ.get(CLAUDE_TOKEN) or (_claude_token(environ) if local else None)
        return Login("anthropic", token, (token,), "api.anthropic.com") if token else None
    # codex reports nothing until it ends, and its own limit knows neither turns nor dollars.
    if agent == "codex" and local and job.kind.max_turns is None and job.limits.budget_usd is None:
        return _codex_login(environ)
    return None


def _claude_token(environ: Mapping[str, str]) -> str | None:
    saved = _saved(environ, "CLAUDE_CONFIG_DIR", ".claude", ".credentials.json", "claudeAiOauth")
    expired = (saved.get("expiresAt") or float("inf")) < time.time() * 1000
    return None if expired else saved.get("accessToken")


def _codex_login(environ: Mapping[str, str]) -> Login | None:
    tokens = _saved(environ, "CODEX_HOME", ".codex", "auth.json", "tokens")
    if not (tokens.get("access_token") and tokens.get("id_token")):
        return None
    auth = {"auth_mode": "chatgpt", "tokens": {**tokens, "refresh_token": ""}, "last_refresh": now().isoformat()}
    return Login("openai", json.dumps(auth), (tokens["access_token"], tokens["id_token"]), "chatgpt.com")


def _saved(environ: Mapping[str, str], variable: str, folder: str, name: str, section: str) -> dict[str, Any]:
    """Read one section of a CLI's login file. A file that is missing or damaged is no login."""
    if not (environ.get(variable) or environ.get("HOME")):
        return {}
    path = Path(environ.get(variable) or Path(environ["HOME"], folder), name)
    try:
        return dict(json.loads(path.read_bytes())[section])
    except (OSError, ValueError, KeyError, TypeError):
        return {}
