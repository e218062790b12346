"""Every adapter, by the name of its agent. Each pinned agent has a module of that name in this package."""

from importlib import import_module

from runner.agents.base import Adapter
from runner.contract.pins import PINS

ADAPTERS: dict[str, Adapter] = {name: import_module(f"runner.agents.{name}").ADAPTER for name in PINS}
