"""The tools whose settings are taken over, under the registry that their mirrors stand in for."""

from collections.abc import Callable, Mapping

from runner.box.aliases import Aliases
from runner.box.settings import cargo, go, java, node, python
from runner.box.settings.base import Settings

NPM_REGISTRY = "registry.npmjs.org"
REGISTRIES: dict[str, tuple[Callable[[Settings], None], ...]] = {
    "pypi.org": (python.pip, python.uv),
    NPM_REGISTRY: (node.npm, node.yarn, node.berry, node.corepack),
    "index.crates.io": (cargo.cargo,),
    "proxy.golang.org": (go.go,),
    "repo.maven.apache.org": (java.maven, java.trust_store),
}


def read_settings(environ: Mapping[str, str], aliases: Aliases | None = None) -> list[Settings]:
    """Return each tool's settings on this machine."""
    found = []
    for registry, tools in REGISTRIES.items():
        for take_over in tools:
            settings = Settings(registry, environ, aliases)
            take_over(settings)
            found.append(settings)
    return found
