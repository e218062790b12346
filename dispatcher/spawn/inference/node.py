"""npm, pnpm and both lines of Yarn."""

import re

from dispatcher.spawn.inference.plan import Plan, if_missing, leaving_no
from dispatcher.spawn.inference.tree import Folder, is_member, string, strings, table

# Of competing lock files, npm's is the one that a stray `npm install` leaves, so it comes last.
_LOCKS = {"pnpm": ("pnpm-lock.yaml",), "yarn": ("yarn.lock",), "npm": ("package-lock.json", "npm-shrinkwrap.json")}
_SETTINGS = {"pnpm": "pnpm-workspace.yaml", "yarn": ".yarnrc.yml"}
_OTHER_LOCKS = ("bun.lock", "bun.lockb", "deno.lock")
_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "workspaces")
_PINNED = re.compile(r"(npm|pnpm|yarn)@[\^~]?(\d{1,4}(?:\.\d{1,4}){0,2}(?:-[\w.]{1,30})?)(\+.*)?", re.ASCII)
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}
_USUAL_PNPM, _USUAL_BERRY = "10", "4"
_BERRY_FOR_LOCK = {"4": "2", "5": "3", "6": "3"}


def node(folder: Folder) -> Plan | None:
    manifest = folder.json("package.json")
    is_project = any(manifest.get(key) for key in (*_NEEDS, "scripts")) or folder.has("pnpm-workspace.yaml")
    if not is_project:  # Such as one that only says {"type": "module"}.
        return None
    root = _workspace(folder)
    tool, version = _manager(root)
    if tool is None:
        return Plan(root, [], None)
    script = string(manifest, "scripts", "test")
    check = f"{tool} test" if script and "no test specified" not in script else None
    if tool == "pnpm":
        return Plan(root, _pnpm(root, version), check)
    if tool == "yarn":
        return Plan(root, _yarn(root, version), check)
    return Plan(root, _npm(root), check)


def _workspace(folder: Folder) -> Folder:
    if any(folder.has(*locks) for locks in _LOCKS.values()):
        return folder
    for root in folder.parents():
        manifest = root.json("package.json")
        globs = strings(manifest, "workspaces") + strings(manifest, "workspaces", "packages")
        if root.has("pnpm-workspace.yaml"):
            globs += strings(root.yaml("pnpm-workspace.yaml"), "packages")
        if is_member(folder, root, globs, [glob[1:] for glob in globs if glob.startswith("!")]):
            return root
    return folder


def _manager(root: Folder) -> tuple[str | None, str | None]:
    """Return the package manager, unless it is none of ours, and the version that the repo pins."""
    manifest = root.json("package.json")
    if pinned := _PINNED.fullmatch(string(manifest, "packageManager")):
        return pinned[1], pinned[2]
    locked = [tool for tool, locks in _LOCKS.items() if root.has(*locks)]
    named = [string(manifest, "devEngines", "packageManager", "name")]
    named += [tool for tool, settings in _SETTINGS.items() if root.has(settings)]
    named += [tool for tool in _LOCKS if tool in table(manifest, "engines")]
    for tool in (*named, *locked):
        if tool in (locked or _LOCKS):
            return tool, None
    return (None if root.has(*_OTHER_LOCKS) else "npm"), None


def _npm(root: Folder) -> list[str]:
    manifest = root.json("package.json")
    if not any(manifest.get(key) for key in _NEEDS):
        return []
    command = "npm ci" if root.has(*_LOCKS["npm"]) else "npm install --no-package-lock"
    return [f"{command} --no-audit --no-fund"]


def _pnpm(root: Folder, version: str | None) -> list[str]:
    if not version:
        found = re.search(r"^lockfileVersion: ['\"]?(\d+)", root.text("pnpm-lock.yaml"), re.MULTILINE)
        version = _PNPM_FOR_LOCK.get(found[1] if found else "", _USUAL_PNPM)
    option = "--frozen-lockfile" if root.has("pnpm-lock.yaml") else "--no-lockfile"
    return [f"npm install -g pnpm@{version}", f"pnpm install {option}"]


def _yarn(root: Folder, version: str | None) -> list[str]:
    if not version:
        found = re.search(r"^__metadata:\n +version: (\d+)", root.text("yarn.lock"), re.MULTILINE)
        is_berry = found or (root.has(".yarnrc.yml") and not root.text("yarn.lock"))
        version = _BERRY_FOR_LOCK.get(found[1] if found else "", _USUAL_BERRY) if is_berry else "1"
    classic = if_missing("yarn", "npm install -g yarn@1")
    if version.partition(".")[0] in ("0", "1"):
        return [classic, "yarn install --frozen-lockfile" if root.has("yarn.lock") else "yarn install --no-lockfile"]
    install = (
        "yarn install --immutable" if root.has("yarn.lock") else leaving_no("yarn.lock", "yarn install --no-immutable")
    )
    is_vendored = root.has(string(root.yaml(".yarnrc.yml"), "yarnPath"))  # Then any Yarn hands over to that one.
    return [classic if is_vendored else f"npm install -g @yarnpkg/cli-dist@{version}", install]
