"""Subscriptions: a CLI's own login, for people who have no API key.

Only the short-lived access token is used. A refresh would rotate the refresh token, and so log the user out of
their own CLI.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.contract.base import Substrate
from runner.contract.providers import CLAUDE_TOKEN, PROVIDERS, Provider
from runner.gateway.credentials import Credential

CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
ACCOUNT_HEADER = "chatgpt-account-id"
LOGIN_FOLDERS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")  # The variables that say where a login is kept.
HOW_TO_LOG_IN = {
    ("claude", "anthropic"): f"set {CLAUDE_TOKEN} from `claude setup-token`",
    ("codex", "openai"): "run `codex login` (local jobs only)",
}


def takes_login(agent: str | None, provider: Provider) -> bool:
    """Return whether a login may stand in for the key. It goes only where its provider's own key would."""
    return (agent, provider.name) in HOW_TO_LOG_IN and provider.secret == PROVIDERS[provider.name].secret


def find_login(provider: Provider, substrate: Substrate, environ: Mapping[str, str]) -> Credential | None:
    if provider.name == "anthropic" and (token := environ.get(CLAUDE_TOKEN, "").strip()):
        return Credential(token, f"the login in {CLAUDE_TOKEN}", "Renew it with `claude setup-token`", is_login=True)
    if substrate != "local":
        return None
    return _claude_login(environ) if provider.name == "anthropic" else _codex_login(environ)


def for_login(provider: Provider) -> Provider:
    """Return the provider as a subscriber reaches it."""
    if provider.base_url == PROVIDERS["openai"].base_url and provider.name == "openai":
        return replace(provider, base_url=CHATGPT_URL, apis=("responses",))
    return provider


def _claude_login(environ: Mapping[str, str]) -> Credential | None:
    saved = _saved(environ, "CLAUDE_CONFIG_DIR", ".claude", ".credentials.json", "claudeAiOauth")
    expired = (saved.get("expiresAt") or float("inf")) < time.time() * 1000
    if expired or not saved.get("accessToken"):
        return None
    return Credential(saved["accessToken"], "the login of claude", "Run `claude` to renew it", is_login=True)


def _codex_login(environ: Mapping[str, str]) -> Credential | None:
    tokens = _saved(environ, "CODEX_HOME", ".codex", "auth.json", "tokens")
    if not tokens.get("access_token"):
        return None
    account = {ACCOUNT_HEADER: tokens["account_id"]} if tokens.get("account_id") else {}
    return Credential(tokens["access_token"], "the login of codex", "Run `codex login`", is_login=True, account=account)


def _saved(environ: Mapping[str, str], variable: str, folder: str, name: str, section: str) -> dict[str, Any]:
    """Read one section of a CLI's login file. A file that is missing or damaged is no login."""
    if not (environ.get(variable) or environ.get("HOME")):
        return {}
    path = Path(environ.get(variable) or Path(environ["HOME"], folder), name)
    try:
        return dict(json.loads(path.read_bytes())[section])
    except (OSError, ValueError, KeyError, TypeError):
        return {}
