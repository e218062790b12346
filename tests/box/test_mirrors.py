"""What is taken over from the user's settings, and which jobs then reach a mirror."""

import os
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES, read_policy
from runner.box.aliases import Aliases, hidden_stream, real_target
from runner.box.authority import Authority
from runner.box.java_store import as_store, certificates_in
from runner.box.open import open_box
from runner.box.routes import Routes
from runner.box.settings.base import clean_url
from runner.box.settings.tools import read_settings
from runner.contract.access import permits
from runner.contract.hosts import Rule
from runner.contract.policy import Endpoint
from tests.rig.internet import Internet
from tests.rig.server import Handler, LoopbackServer
from tests.work.bench import site, write

SECRET = "made-up-secret"
PACKAGES = read_policy(BUILT_IN_POLICIES / "packages.yaml").endpoints
FILES = {
    ".config/pip/pip.conf": f"""[global]
index_url = https://other.test/simple
proxy = http://me:{SECRET}@proxy.test
client-cert = /keys/{SECRET}.pem
[install]
index-url = https://me:{SECRET}@pip.test/simple
extra-index-url =
    http://extra.test:8080/simple?token={SECRET}
    file:///wheels
trusted-host = extra.test unrelated.test
""",
    ".config/uv/uv.toml": f"""publish-url = "https://{SECRET}.test"
[[index]]
url = "https://{SECRET}@uv.test/simple"
default = true
[[index]]
url = "https://more.test/simple"
""",
    ".npmrc": f"""; registry=https://comment.test/
registry = "https://npm.test/all/"
@ours:registry=https://${{SCOPE_HOST}}/ours/ ; ours
@paid:registry=https://paid.test/${{NPM_TOKEN}}/
//npm.test/all/:_authToken={SECRET}
key="{SECRET}"
""",
    ".yarnrc": f'"@ours:registry" "https://yarn.test/"\n"//yarn.test/:_authToken" "{SECRET}"\n',
    ".yarnrc.yml": f"npmScopes:\n  ours:\n    npmRegistryServer: http://berry.test\n    npmAuthToken: {SECRET}\n",
    ".cargo/config.toml": f"""[source.crates-io]
replace-with = "first"
[source.first]
replace-with = "ours"
[registries.ours]
index = "sparse+https://cargo.test/index/"
token = "{SECRET}"
[registries.older]
index = "https://git.test/index.git"
""",
    ".config/go/env": f"GOPROXY=https://me:{SECRET}@go.test|direct\nGONOSUMDB=ours.test\nGOAUTH=echo {SECRET}\n",
    ".m2/settings.xml": f"""<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
<servers><server><id>ours</id><password>{SECRET}</password></server></servers>
<mirrors>
  <mirror><id>ours</id><mirrorOf>central</mirrorOf><url> https://maven.test/all </url></mirror>
  <mirror><id>stop</id><mirrorOf>*</mirrorOf><url>http://blocked.test/</url><blocked>true</blocked></mirror>
</mirrors>
<profiles>
  <profile><id>on</id><properties><password>{SECRET}</password></properties>
    <repositories><repository><id>more</id><url>https://active.test/</url></repository></repositories></profile>
  <profile><id>off</id>
    <repositories><repository><id>idle</id><url>https://idle.test/</url></repository></repositories></profile>
</profiles>
<activeProfiles><activeProfile>on</activeProfile></activeProfiles>
</settings>
""",
}
HOSTS = {"pip", "extra", "uv", "more", "npm", "scope", "yarn", "berry", "cargo", "git", "go", "maven", "active"}


def taken_over(home, files, **variables):
    """The files and variables for the box, and the first labels of the mirrors' hosts."""
    write(home, files)
    found = read_settings({"HOME": str(home), "PATH": "", **variables})
    texts = {name: text for each in found for name, text in (each.files | each.variables).items() if text}
    return texts, {mirror.server.host.removesuffix(".test") for each in found for mirror in each.mirrors}


def routes(bench, variables, **policy):
    return Routes(bench.job(**policy), (), bench.environ | variables)


@pytest.fixture
def internet(tmp_path):
    with Internet(tmp_path / "internet") as sites:
        yield sites


def test_every_tools_file_gives_its_mirrors_and_no_credential(tmp_path):
    texts, hosts = taken_over(tmp_path, FILES, SCOPE_HOST="scope.test", NPM_TOKEN="plain")

    assert (set(texts), hosts) == (set(FILES), HOSTS)
    assert SECRET not in str(texts)
    assert texts[".npmrc"] == "registry=https://npm.test/all/\n@ours:registry=https://scope.test/ours/\n"
    assert texts[".config/go/env"] == "GOPROXY=https://go.test|direct\nGONOSUMDB=ours.test\n"
    assert "trusted-host = extra.test\n" in texts[".config/pip/pip.conf"]
    assert 'replace-with = "ours"' in texts[".cargo/config.toml"]


def test_a_file_that_windows_saved_gives_the_same(tmp_path):
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in FILES.items()}

    assert taken_over(tmp_path / "windows", saved) == taken_over(tmp_path / "plain", FILES)


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\x00[<url>",
        "index = 3\nsource = [1]\npip = 'a'\nhttp = 1\nregistries = {a = 1}\nindex-url = 4\nfind-links = [[]]",
        "[source.crates-io]\nreplace-with = 'a'\n[source.a]\nreplace-with = 'crates-io'",
        "npmScopes: [a]\nnetworkSettings: a\nnpmRegistryServer: {a: b}\nenableStrictSsl: []",
        "[global]\nindex-url = http://[\ncert = /a\0b\nregistry=http://a:b/\ncafile=/a\0b\nGOPROXY=http://a:99999",
        '<?xml version="1.0" encoding="unknown"?><settings><url>a</url></settings>',
    ],
)
def test_a_file_that_makes_no_sense_is_passed_over(tmp_path, content):
    found = taken_over(tmp_path, dict.fromkeys(FILES, content), PIP_EXTRA_INDEX_URL="https://pip.test/")

    assert found[1] == {"pip"}


def test_variables_win_over_files_and_go_into_files_where_a_project_can_win(tmp_path):
    names = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER")
    variables = dict.fromkeys((*names, "GOPROXY", "CARGO_REGISTRIES_OURS_INDEX"), f"https://{SECRET}@variable.test/")

    texts, hosts = taken_over(tmp_path, FILES, **variables)

    assert {name for name, text in texts.items() if "https://variable.test/" in text} == set(FILES) - {
        ".m2/settings.xml"
    }
    assert hosts.isdisjoint({"pip", "uv", "npm", "go", "cargo"}) and SECRET not in str(texts)


@pytest.mark.parametrize(
    "path",
    [
        "/artifactory/api/pypi/python3-remote-cache-2/simple",
        "/root/pypi/+simple/",
        "/api/v4/projects/12345678/packages/npm/",
        "/org/0f8fad5b-d9cb-469f-a165-70867728950e/_packaging/OurFeed@Local/pypi/simple/",
        "/repository/MavenCentralProxy/",
    ],
)
def test_a_usual_address_is_kept(path):
    assert clean_url(f"https://me:p@ss@mirror.test:8443{path}?key=a#b") == f"https://mirror.test:8443{path}"


@pytest.mark.parametrize(
    "url",
    [
        "https://mirror.test/a8Kq2LmZ0pXw7RtY/team/python/simple/",
        "https://mirror.test/qWeRtyUiop-asdF_gHjk/team/",
        "https://mirror.test/a8Kq2LmZ0pXw/team/",
        "https://dl.cloudsmith.io/madeupwords/team/repo/python/simple/",
        "https://pypi.fury.io/madeupwords/team/",
        "https://mirror.test/t/made-up/simple",
        "https://mirror.test/F/feed/0f8fad5b-d9cb-469f-a165-70867728950e/npm/",
        "https://mirror.test/simple;token=made-up",
        "https://me:123/word@mirror.test/",
        "https://me:123#word@mirror.test/",
        "https://*/",
        "ssh://git@mirror.test/index",
    ],
)
def test_an_address_that_may_hold_a_token_or_is_no_web_server_is_dropped(url):
    assert clean_url(url) == ""


def test_a_mirror_is_read_only_but_for_an_audit_and_a_git_fetch(bare):
    write(bare.home, FILES)
    found = routes(bare, {}, endpoints=PACKAGES, hosts=("pypi.org",))

    def allows(host, request, port=443):
        return permits(found.find(host, port).allow, *request.split())

    assert allows("pip.test", "GET /files/a") and allows("extra.test", "HEAD /", 8080)
    assert allows("npm.test", "POST /all/-/npm/v1/security/advisories/bulk")
    assert allows("git.test", "POST /index.git/git-upload-pack")
    assert not (allows("pip.test", "POST /") or allows("npm.test", "PUT /all/a") or allows("extra.test", "GET /"))


@pytest.mark.parametrize(
    ("policy", "applies", "reaches"),
    [
        ({"hosts": ("pypi.org",)}, True, True),
        ({"hosts": ("localhost:3141",)}, True, True),
        ({}, False, False),
        ({"hosts": ("registry.npmjs.org",)}, False, False),
        ({"endpoints": (Endpoint(hosts=["pypi.org"], allow=["GET /simple/one/**"]),)}, False, False),
        ({"hosts": ("*",)}, False, False),
    ],
)
def test_a_mirror_is_only_for_a_job_that_may_read_its_registry(bare, policy, applies, reaches):
    found = routes(bare, {"PIP_INDEX_URL": "http://localhost:3141/simple"}, **policy)

    assert any(settings.mirrors for settings in found.settings) is applies
    assert bool(found.find("localhost", 3141).allow) is reaches


def test_a_loopback_mirror_takes_no_upload(boxed):
    with site() as mirror:
        boxed.environ["GOPROXY"] = f"http://{mirror.address}"
        script = f"curl -s {mirror.address}; curl -s -o /dev/null -w ' %{{http_code}}' -d code {mirror.address}"

        assert boxed.output(script, endpoints=PACKAGES) == "hello 403"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".pip/pip.conf", "[global]\ncert = ~/ca.pem"),
        (".pip/pip.conf", "[global]\ntrusted-host = mirror.test"),
        (".npmrc", "cafile=${HOME}/ca.pem"),
        (".npmrc", 'ca[]="INLINE"'),
        (".cargo/config.toml", 'http.cainfo = "ca.pem"'),
        (".mavenrc", 'MAVEN_OPTS="-Djavax.net.ssl.trustStore=$HOME/ca.p12 -Djavax.net.ssl.trustStorePassword=word"'),
    ],
)
def test_the_proxy_trusts_a_mirror_as_the_users_tools_do(bench, internet, name, text):
    authority = (internet.folder / "ca.pem").read_text()
    entry = pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(authority.encode()), b"ours")
    store = pkcs12.serialize_java_truststore([entry], BestAvailableEncryption(b"word"))
    key = "-----BEGIN PRIVATE KEY-----\nbWFkZS11cA==\n-----END PRIVATE KEY-----\n"
    text = text.replace("INLINE", authority.replace("\n", "\\n"))
    write(bench.home, {"ca.pem": authority + key, "ca.p12": store, name: text})
    bench.environ |= {"HTTPS_PROXY": internet.url, "PIP_INDEX_URL": "https://mirror.test/"}
    script = "curl -s https://mirror.test/; grep -rls 'PRIVATE[ ]KEY' ~ $BRANCHRUN_INPUT/..; true"

    assert bench.output(script, endpoints=PACKAGES) == "{}"


def test_a_java_store_leaves_out_a_certificate_that_is_cut_short():
    whole = Authority().certificate
    cut = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(whole.decode())[:-9]).encode()

    assert certificates_in(as_store([cut, whole]), None) == [whole]


def test_two_jobs_start_with_the_same_home_and_variables(boxed):
    write(boxed.home, FILES | {"venv/pyvenv.cfg": "", "venv/bin/python3": "#!/bin/sh\n"})
    boxed.on_path(boxed.home / "venv/bin")

    def start(name):
        with open_box(boxed.job(endpoints=PACKAGES), boxed.folder / name, boxed.environ) as box:
            home = box.home.outside
            files = {os.path.relpath(path, home): path.read_bytes() for path in home.rglob("*") if path.is_file()}
            return files, {**box.variables, "BRANCHRUN_JOB_ID": ""}

    assert (first := start("one")) == start("other")
    assert first[0].keys() > FILES.keys()


def test_a_check_gets_the_settings_as_they_were(either):
    either.environ["npm_config_registry"] = "https://mirror.test/"
    options = {"repo": either.repo({"a": ""}), "verify": "grep mirror.test ~/.npmrc", "endpoints": PACKAGES}

    assert either.run("rm ~/.npmrc && touch b", **options).result.verification.verdict == "still_passes"


def test_a_box_reads_a_mirror_and_never_learns_its_path(boxed, internet):
    url = "https://mirror.test/sesame/npm"
    internet.pages |= {"mirror.test/sesame/npm/a": f"{url}/a.tgz".encode(), "mirror.test/sesame/npm/a.tgz": b"\0hello"}
    boxed.environ |= internet.env() | dict.fromkeys(("npm_config_registry", "MVNW_REPOURL", "GOPROXY"), url)
    script = "curl -s $MVNW_REPOURL/a | tee ~/page | xargs curl -s | tr -d '\\0'; env >~/env; grep -rl sesam[e] ~; true"

    assert boxed.output(script, endpoints=PACKAGES) == "hello"
    assert boxed.output(script, hosts=("mirror.test",)) == "hello"


SERVER = Rule("mirror.test", 443)


def test_no_tools_file_has_a_part_of_a_path_that_is_the_users_own(tmp_path):
    write(tmp_path, {name: text.replace(".test/", ".test/sesame/") for name, text in FILES.items()})
    environ = {"HOME": str(tmp_path), "PATH": "", "GOPROXY": "go.test/repository/go-proxy/sesame"}

    texts = str([each.files for each in read_settings(environ, Aliases(tmp_path / "workspace"))])

    assert "sesame" not in texts and "https://go.test/repository/go-proxy/branchrun-hidden-" in texts


@pytest.mark.parametrize(
    "page",
    [
        '{"tarball": "https://mirror.test/ONE/npm/TWO/a.tgz", "bin": "lib/ab1/sesame", "name": "sesame"}',
        '<a href="/ONE/files/a.whl">sesame</a> <a href=../../TWO/a.whl> https://other.test:8443/ONE',
        r"https:\/\/mirror.test\/ONE\/npm\/TWO?next=%2FONE%2Fnpm%2FTWO /ab1c",
    ],
)
def test_a_page_has_aliases_in_its_addresses_however_it_is_split(tmp_path, page):
    aliases = Aliases(tmp_path).of(SERVER, "/ab1/npm/sesame/")
    real = page.replace("ONE", "ab1").replace("TWO", "sesame").encode()
    shown = page.replace("ONE", "branchrun-hidden-1").replace("TWO", "branchrun-hidden-2").encode()

    for cut in range(len(real)):
        assert b"".join(hidden_stream(aliases, [real[:cut], real[cut:]])) == shown
    assert real_target(aliases, "/branchrun-hidden-1/files/branchrun-hidden-2") == "/ab1/files/branchrun-hidden-2"


def test_a_path_that_the_projects_lock_file_names_gets_no_alias(tmp_path):
    write(tmp_path, {"web/package-lock.json": "https://mirror.test/ours/a.tgz", "rc": "https://mirror.test/sesame/"})
    (tmp_path / "yarn.lock").symlink_to("rc")

    assert [bool(Aliases(tmp_path).of(SERVER, path)) for path in ("/ours/", "/our", "/sesame")] == [False, True, True]


def test_a_mirrors_redirects_and_errors_do_not_tell_its_path(boxed):
    class Mirror(Handler):
        def do_GET(self):
            status = {"/sesame/old": 302, "/sesame/new": 200, "/sesame/packed": 200}.get(self.path, 404)
            body = b"hello" if status == 200 and "Range" not in self.headers else b"no such repository: sesame"
            self.send_response(status, "sesame")
            self.send_header("Location", "/sesame/new")
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Encoding", "gzip" if "packed" in self.path else "identity")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = LoopbackServer(Mirror)
    try:
        boxed.environ["MVNW_REPOURL"] = f"{server.url}/sesame"
        said = boxed.output("curl -siL -r 0-99 $MVNW_REPOURL/{old,none,packed}", endpoints=PACKAGES)
    finally:
        server.stop()

    assert "sesame" not in said and all(word in said for word in ("hello", "404", "only compressed"))
