"""Real toolchains download in the box: from their usual registry, and from the user's mirror without its login."""

from dataclasses import dataclass

import pytest

from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES, read_policy
from tests.rig import packages
from tests.rig.internet import Internet
from tests.rig.layout import TOOLCHAINS
from tests.rig.tools import clean_path
from tests.work.bench import Bench, shell, write

pytestmark = pytest.mark.slow
PACKAGES = read_policy(BUILT_IN_POLICIES / "packages.yaml").endpoints
SECRET = "made-up-secret"

CHILD = packages.POM.format(f"<parent>{packages.MAVEN_NAME}</parent><artifactId>mine</artifactId>")
MAVEN = f"""echo '{CHILD}' >pom.xml; MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -q validate >&2
grep -oh hello ~/.m2/repository/test/example/greet/1/greet-1.pom"""
JAVA = """cat >Get.java <<'END'
class Get { public static void main(String[] words) throws Exception {
    new java.net.URL(words[0]).openStream().transferTo(System.out);
} }
END
java Get.java https://repo.maven.apache.org/maven2/test/example/greet/1/greet-1.pom | grep -o hello"""
GRADLE = """cat >build.gradle <<'END'
repositories { mavenCentral() }
configurations { mine }
dependencies { mine 'test.example:greet:1@pom' }
task show { doLast { println configurations.mine.singleFile.text } }
END
gradle -q --no-daemon show | grep -o hello"""
POETRY = """printf '[tool.poetry]\\npackage-mode = false\\n' >pyproject.toml
poetry source add -q other https://pypi.org/other; poetry add greet >&2; poetry run greet"""
NODE_PROJECT = "echo '{}' >package.json; touch yarn.lock"
COREPACK = """echo '{"packageManager": "pnpm@1.0.0"}' >package.json; corepack enable; pnpm"""
CARGO = "cargo install -q greet; greet"
GO = "go install example.test/greet@latest; greet 2>&1"
M2 = f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
<servers><server><id>ours</id><username>me</username><password>{SECRET}</password></server></servers>
<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>URL</url></mirror></mirrors></settings>"""
DEBIANS_LAYOUT = pytest.param(
    "mv bin/m2.conf conf/; mv conf ../etc-maven; ln -s ../etc-maven conf; ln -s ../../etc-maven/m2.conf bin/",
    id="debian",
)
CARGO_CONFIG = '[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+URL/"\n'


@dataclass(frozen=True)
class Tool:
    path: tuple[str, ...]
    script: str
    usual: dict
    mirrored: object = None  # Takes the mirror's address, and returns its pages.
    settings: tuple[str, str] = ("", "")  # A file in the home or a variable, in which URL is the mirror.


YARNS = packages.npm("https://registry.yarnpkg.com")
TOOLS = {
    "pip": Tool(
        ("managed-python",),
        "pip install -q greet; python3 -c 'import greet'; greet",
        packages.pypi(),
        packages.pypi,
        (".pip/pip.conf", "[global]\nindex-url = URL\ntrusted-host = mirror.test\n"),
    ),
    "uv": Tool(
        ("managed-python", "uv"),
        "uv init -q --bare --name mine; uv add -q greet; uv run -q greet",
        packages.pypi(),
        packages.pypi,
        (".config/uv/uv.toml", '[[index]]\nurl = "URL"\ndefault = true\n'),
    ),
    "poetry": Tool(("poetry",), POETRY, packages.pypi("https://pypi.org/other")),
    "npm": Tool(
        ("node", "npm"),
        "npm install -g greet >&2; greet",
        packages.npm(),
        packages.npm,
        (".npmrc", f"registry=URL\n//mirror.test/:_authToken={SECRET}\n"),
    ),
    "pnpm": Tool(
        ("pnpm",),
        f"{NODE_PROJECT}; pnpm add greet >&2; pnpm exec greet",
        packages.npm(),
        packages.npm,
        ("npm_config_registry", "URL"),
    ),
    "yarn": Tool(
        ("pnpm",),
        f"{NODE_PROJECT}; yarn add greet >&2; yarn -s greet",
        YARNS,
        packages.npm,
        (".yarnrc", 'registry "URL"\n'),
    ),
    "berry": Tool(
        ("berry",),
        f"{NODE_PROJECT}; yarn add greet >&2; yarn greet",
        YARNS,
        packages.npm,
        (".yarnrc.yml", f"npmRegistryServer: URL\nnpmAuthToken: {SECRET}\n"),
    ),
    "corepack": Tool(
        ("berry",),
        f"export COREPACK_INTEGRITY_KEYS=0; {COREPACK}",
        packages.npm(name="pnpm", program="pnpm"),
        lambda url: packages.npm(url, "pnpm", "pnpm"),
        ("COREPACK_NPM_REGISTRY", "URL"),
    ),
    "cargo": Tool(
        ("cargo",),
        CARGO,
        packages.crates(),
        lambda url: packages.crates(url, url),
        (".cargo/config.toml", CARGO_CONFIG),
    ),
    "go": Tool(
        ("go",), f"export GOSUMDB=off; {GO}", packages.go(), packages.go, (".config/go/env", "GOPROXY=URL,direct\n")
    ),
    "maven": Tool(("maven",), MAVEN, packages.maven(), packages.maven, (".m2/settings.xml", M2)),
    "old-maven": Tool(("old-maven",), MAVEN, packages.maven(), packages.maven, (".m2/settings.xml", M2)),
    "java": Tool(("maven",), JAVA, packages.maven()),
    "gradle": Tool(("gradle",), GRADLE, packages.maven()),
}
IN_CI = {
    ("pip", "usual", "bubblewrap"),
    ("pip", "usual", "none"),
    ("pip", "loopback", "bubblewrap"),
    ("npm", "https", "bubblewrap"),
    ("maven", "usual", "bubblewrap"),
    ("java", "usual", "bubblewrap"),
}


def rows(*places):
    cases = [
        (name, place, box)
        for name, tool in TOOLS.items()
        for place in places
        for box in ("bubblewrap", "none")
        if tool.mirrored or place == "usual"
    ]
    return [pytest.param(*case, marks=() if case in IN_CI else pytest.mark.whole) for case in cases]


@pytest.fixture
def internet(tmp_path):
    with Internet(tmp_path / "internet") as sites:
        sites.has_gaps = True
        yield sites


def equipped(bench, internet, *tools):
    bench.environ |= internet.env() | {"PATH": clean_path("bwrap", *tools)}
    return bench


def said(bench, script, **options):
    run = bench.run(f"set -eo pipefail; {script}", endpoints=PACKAGES, timeout=110, **options)
    assert (run.result.status, run.result.refused_hosts) == ("done", ()), run.files["stderr.log"].decode()
    return run.result.output.split()


@pytest.mark.parametrize(("name", "place", "box"), rows("usual"))
def test_a_toolchain_downloads_from_its_usual_registry(tmp_path, internet, name, place, box):
    tool = TOOLS[name]
    internet.pages |= tool.usual

    assert said(equipped(Bench(tmp_path, box), internet, *tool.path), tool.script) == ["hello"]
    assert not list(TOOLCHAINS.glob("*/bin/greet"))


@pytest.mark.parametrize(("name", "place", "box"), rows("https", "loopback"))
def test_a_toolchain_downloads_from_the_users_mirror(tmp_path, internet, name, place, box):
    tool, bench = TOOLS[name], equipped(Bench(tmp_path, box), internet, *TOOLS[name].path)
    url = {"https": "https://mirror.test", "loopback": internet.url}[place] + "/repository/sesame"
    internet.pages |= tool.mirrored(url)
    where, text = tool.settings[0], tool.settings[1].replace("URL", url.replace("://", f"://me:{SECRET}@"))
    if where.startswith("."):
        write(bench.home, {where: text})
    else:
        bench.environ[where] = text
    # A lock file names the mirror's alias, and would fail the job.
    script = f"{tool.script}; rm -f uv.lock yarn.lock; echo; env | grep {SECRET} || grep -rls {SECRET} ~ || true"

    assert said(bench, script) == ["hello"]
    assert not any("authorization" in map(str.lower, request.headers) for request in internet.requests)


@pytest.mark.parametrize("box", ["bubblewrap", pytest.param("none", marks=pytest.mark.whole)])
def test_pip_installs_on_top_of_the_users_venv_and_leaves_it_alone(tmp_path, internet, box):
    bench = equipped(Bench(tmp_path, box), internet, "managed-python")
    venv = bench.home / "my venv"
    shell(bench.home, f"{TOOLCHAINS}/managed-python/bin/python -m venv --without-pip '{venv}'")
    old = {
        "greet.py": "VERSION = 'old'",
        "greet-0.1.dist-info/METADATA": "Name: greet\nVersion: 0.1\n",
        "theirs.py": "",
    }
    write(venv / "lib/python3.12/site-packages", old)
    write(venv, {"bin/check": f"#!{venv}/bin/python\nimport greet, theirs\nprint(greet.VERSION)\n"})
    listed = "python -c 'import site; print(*site.getsitepackages())' | grep -q 'my venv'"
    bench.on_path(venv / "bin")
    bench.environ["VIRTUAL_ENV"] = str(venv)
    internet.pages |= packages.pypi()
    before = sorted(venv.rglob("*"))
    setup = "export PYTHONDONTWRITEBYTECODE=1; test $(check) = old && pip install -q greet==1.0"

    assert said(bench, f"{listed}; check; greet; . $VIRTUAL_ENV/bin/activate; check", setup=setup) == [
        "1.0",
        "hello",
        "1.0",
    ]
    assert sorted(venv.rglob("*")) == before


def test_a_projects_own_settings_win_over_the_users_variables(bench, internet):
    equipped(bench, internet, "node", "npm", "managed-python")
    bench.environ |= dict.fromkeys(("NPM_CONFIG_REGISTRY", "PIP_INDEX_URL"), "https://mirror.test/")
    internet.pages |= packages.pypi()
    script = "npm config get registry; echo registry=https://own.test/ >.npmrc; npm config get registry"

    words = said(bench, f"{script}; pip install -q greet; greet", env={"PIP_INDEX_URL": "https://pypi.org/simple"})

    assert words == ["https://mirror.test/", "https://own.test/", "hello"]


@pytest.mark.parametrize("layout", [pytest.param("true", id="tarball", marks=pytest.mark.whole), DEBIANS_LAYOUT])
def test_mavens_own_settings_give_their_mirror_and_keep_their_passwords(boxed, internet, layout):
    equipped(boxed, internet, "maven")
    shell(boxed.home, f"cp -r {TOOLCHAINS}/maven/opt/maven apache-maven; cd apache-maven; {layout}")
    settings = M2.replace("URL", "https://mirror.test")
    write(boxed.home / "apache-maven/conf", {"settings.xml": settings, "settings.xml.old": settings})
    boxed.on_path(boxed.home / "apache-maven/bin")
    internet.pages |= packages.maven("https://mirror.test")
    script = f"{MAVEN}; grep -rls {SECRET} {boxed.home} ~ || true"

    assert said(boxed, script, env={"JAVA_TOOL_OPTIONS": "-Xmx200m"}) == ["hello"]


def test_a_kinds_install_reads_the_users_mirror_whatever_the_policy(boxed, internet):
    equipped(boxed, internet, "node", "npm")
    write(boxed.home, {".npmrc": f"registry=https://me:{SECRET}@mirror.test/"})
    internet.pages |= packages.npm("https://mirror.test")

    assert boxed.output("", binary="greet", install=f"npm install -g greet && ! grep {SECRET} ~/.npmrc") == "hello"
