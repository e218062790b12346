"""The pinned packages under the names of PyPI and npm's registry, where an inferred set-up looks for them."""

import json
from collections import defaultdict

from packaging.utils import parse_wheel_filename

from tests.rig.layout import LOCKED_WHEELS, PROJECT_NPM_PACKAGES, PROJECT_WHEELS
from tests.rig.tools import require


def pypi_pages() -> dict[str, bytes]:
    pages = defaultdict(bytes)
    for wheel in (*require(PROJECT_WHEELS).glob("*.whl"), *require(LOCKED_WHEELS).glob("*.whl")):
        place = f"files.pythonhosted.org/packages/{wheel.name}"
        pages[place] = wheel.read_bytes()
        link = f'<a href="https://{place}">{wheel.name}</a>'
        pages[f"pypi.org/simple/{parse_wheel_filename(wheel.name)[0]}/"] += link.encode()
    return pages


def npm_pages() -> dict[str, bytes]:
    pages, versions = {}, defaultdict(dict)
    for tarball in require(PROJECT_NPM_PACKAGES).glob("*.tgz"):
        manifest = json.loads(tarball.with_suffix(".json").read_text())
        place = f"registry.npmjs.org/{manifest['name']}/-/{tarball.name}"
        pages[place] = tarball.read_bytes()
        versions[manifest["name"]][manifest["version"]] = manifest | {"dist": {"tarball": f"https://{place}"}}
    for name, each in versions.items():
        pages[f"registry.npmjs.org/{name}"] = json.dumps({"name": name, "versions": each}).encode()
    return pages
