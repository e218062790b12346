"""Whose usage limit a job meets, and which providers may stand in for one that is at its limit."""

import hashlib
import os
from functools import lru_cache

from runner.contract.providers import OWN_MODELS, PROVIDERS, SIZES, STAKE_MODELS, Provider


def account_name(provider: Provider, key: str) -> str:
    """Name an account, in a form that may be committed. `key` is empty for a login, whose token keeps changing."""
    return f"{provider.name}-{_digest(provider.base_url, provider.secret or '', key)}"


@lru_cache(maxsize=64)
def _digest(address: str, secret: str, key: str) -> str:
    place = os.fsencode(f"{address} {secret}")
    if not key:
        return hashlib.sha256(place).hexdigest()[:8]
    return hashlib.scrypt(os.fsencode(key), salt=place, n=2**10, r=8, p=1, dklen=4).hex()


def serves(provider: Provider, model: str) -> bool:
    """Return whether the provider can be trusted to have a model that was asked for by name.

    A job that waits loses only time, so a doubt counts as no.
    """
    makers = [name for name, pattern in OWN_MODELS.items() if pattern.fullmatch(model)]
    if provider.name in makers or (model in SIZES and provider.name in STAKE_MODELS):
        return True
    if provider.model:
        return provider.model == model
    # The kind lists a provider of its own with no other model.
    return provider.name not in PROVIDERS or (provider.name == "openrouter" and "/" in model)
