"""Cargo, Go and Maven. They only download: a build would read the sources, and so miss the cache at every change."""

from dispatcher.spawn.inference.plan import Plan, leaving_no
from dispatcher.spawn.inference.tree import Folder, strings

# Maven 3.8's own version of this plugin looks for a project's other modules in the registry.
_GO_OFFLINE = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:go-offline"


def cargo(folder: Folder) -> Plan | None:
    if not folder.has("Cargo.toml"):
        return None
    root = _cargo_workspace(folder)
    fetch = "cargo fetch --locked" if root.has("Cargo.lock") else leaving_no("Cargo.lock", "cargo fetch")
    return Plan(root, [fetch], "cargo test")


def _cargo_workspace(folder: Folder) -> Folder:
    if folder.has("Cargo.lock"):
        return folder
    for root in (folder, *folder.parents()):
        if "workspace" in (manifest := root.toml("Cargo.toml")):
            excluded = [f"{root.at(name).path}/" for name in strings(manifest, "workspace", "exclude")]
            return folder if f"{folder.path}/".startswith(tuple(excluded)) else root
    return folder


def go(folder: Folder) -> Plan | None:
    if not folder.has("go.mod", "go.work"):
        return None
    return Plan(folder, ["go mod download"], "go test ./..." if folder.has("go.mod") else None)


def maven(folder: Folder) -> Plan | None:
    if not folder.has("pom.xml"):
        return None
    root = folder
    for parent in folder.parents():
        if f"<module>{parent.way_to(root)}</module>" in parent.text("pom.xml"):
            root = parent
    program = '"$(command -v mvn || echo ./mvnw)"' if root.has("mvnw") else "mvn"
    return Plan(root, [f"{program} -B -q {_GO_OFFLINE}"], "./mvnw test" if folder.has("mvnw") else "mvn test")
