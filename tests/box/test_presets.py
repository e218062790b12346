"""The shipped presets are read-only. The clients are real; every site is the test's own, behind its own proxy."""

import hashlib
import json
import random
import socket
from functools import cache

import pytest

from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES, read_policy
from runner.box import routes, tls, trust
from runner.contract.policy import Endpoint
from tests.agents.harness import make_job, running
from tests.rig.internet import Internet
from tests.rig.layout import CONDA, PROJECT_NPM_PACKAGES, VENV
from tests.rig.model import ScriptedModel, call, say
from tests.rig.tools import WHEELS, clean_path, require
from tests.work.bench import shell, site, write

CURL = "curl -s -w ' %{http_code}\\n'"
STRICT_CLIENT = """python3 - <<'END'
import http.client, os, ssl
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
connection = http.client.HTTPSConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"), context=context)
connection.set_tunnel("pypi.org")
for request in ["GET /a", "HEAD /b", "GET /mb/3", "GET /unmeasured", "GET /c", "PUT /"]:
    connection.request(*request.split(), b"x" * 5_000_000 if "PUT" in request else None)
    reply = connection.getresponse()
    print(reply.status, len(reply.read()) if reply.status == 200 else "")
END"""


@cache
def preset(name):
    return read_policy(BUILT_IN_POLICIES / f"{name}.yaml").endpoints


@pytest.fixture
def internet(tmp_path):
    with Internet(tmp_path / "internet") as sites:
        yield sites


@pytest.fixture
def online(bench, internet):
    bench.environ |= internet.env()
    return bench


@pytest.fixture
def public(monkeypatch):
    """Every name is a public address to the runner, and is served by the test's own proxy."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: resolve("127.0.0.1", *a, **k))
    monkeypatch.setattr(routes, "is_public", lambda address: True)
    monkeypatch.setattr(routes, "_is_own", lambda family, address: False)


def test_a_source_file_cannot_be_put(either, internet):
    either.environ |= internet.env()
    script = f"echo code > a.py; {CURL} https://pypi.org/a; {CURL} -T a.py https://pypi.org/; {CURL} -T a.py pypi.org/"
    result = either.run(script, endpoints=preset("packages")).result

    refusal = "branchrun: this job may not send PUT /a.py to pypi.org. Spawn it with --allow pypi.org.\n 403\n"
    assert result.output.strip() == f"{{}} 200\n{refusal}{refusal}".strip()
    assert (result.refused_hosts, internet.writes()) == (("pypi.org",), [])


def test_allow_is_a_plain_tunnel_even_to_a_host_with_rules(user, internet):
    user.env |= internet.env()
    script = "echo code > a.py; curl -sf -T a.py https://pypi.org/ && ! curl -sf -T a.py https://crates.io/"
    job = user.spawn(script, "--allow", "pypi.org")

    assert (user.state(job), user.result(job)["refused_hosts"]) == ("done", ["crates.io"])
    assert internet.writes() == ["PUT pypi.org/a.py"]


def test_each_request_of_a_kept_connection_is_judged(online, internet):
    lines = online.output(STRICT_CLIENT, endpoints=preset("packages")).splitlines()

    assert lines == ["200 2", "200 0", "200 3000000", "200 10", "200 2", "403"]
    assert (internet.writes(), len(internet.tunnels)) == ([], 2)  # The server closed the first after /unmeasured.


def test_pip_installs(online, internet):
    wheel = next(require(WHEELS).glob("mdurl-*.whl"))
    internet.pages["pypi.org/simple/mdurl/"] = f'<a href="https://files.pythonhosted.org/{wheel.name}">x</a>'.encode()
    internet.pages[f"files.pythonhosted.org/{wheel.name}"] = wheel.read_bytes()
    online.on_path(VENV / "bin")
    script = "python -m pip install -q --disable-pip-version-check --target here mdurl && ls here/mdurl/__init__.py"

    assert online.output(script, endpoints=preset("packages")) == "here/mdurl/__init__.py"


@pytest.mark.slow
def test_npm_installs_and_audits_but_cannot_publish(online, internet):
    name, tarball = "@bcoe/v8-coverage", require(PROJECT_NPM_PACKAGES / "bcoe-v8-coverage-0.2.3.tgz")
    version = {"name": name, "version": "0.2.3", "dist": {"tarball": "https://registry.npmjs.org/a.tgz"}}
    packument = {"name": name, "dist-tags": {"latest": "0.2.3"}, "versions": {"0.2.3": version}}
    internet.pages[f"registry.npmjs.org/{name}"] = json.dumps(packument).encode()
    internet.pages["registry.npmjs.org/a.tgz"] = tarball.read_bytes()
    online.environ["PATH"] = clean_path("bwrap", "node", "npm")
    script = f"""echo '{{"name": "mine", "version": "1.0.0"}}' > package.json
    echo //registry.npmjs.org/:_authToken=made-up > ~/.npmrc
    npm install --no-audit {name} && npm audit && ! npm publish 2>&1"""
    output = online.output(script, endpoints=preset("packages"))

    assert "added 1 package" in output and "found 0 vulnerabilities" in output and "403" in output
    assert "--allow registry.npmjs.org" in output
    assert internet.writes() == ["POST registry.npmjs.org/-/npm/v1/security/advisories/bulk"]


def test_git_clones_and_fetches_but_cannot_push(online, internet):
    repo = internet.folder / "team/app.git"
    write(repo, {"a.txt": "first\n"})
    # Git compresses a request for this many branches.
    shell(repo, "git init -qb trunk; git add -A; git commit -qm First")
    shell(repo, "for n in $(seq 30); do git branch b$n $(git commit-tree -m $n -p HEAD HEAD^{tree}); done")
    script = """git clone -q --single-branch https://github.com/team/app.git && cd app && cat a.txt &&
    git fetch -q origin 'refs/heads/*:refs/remotes/origin/*' && git log -1 --format=%s origin/b30 &&
    ! git push origin HEAD:leak 2>&1"""
    lines = online.output(script, endpoints=preset("github")).splitlines()

    assert lines[:2] == ["first", "30"]
    assert lines[2] == (
        "remote: branchrun: this job may not push (POST /team/app.git/git-receive-pack) to github.com. "
        "Spawn it with --allow github.com."
    )
    assert set(internet.writes()) == {"POST github.com/team/app.git/git-upload-pack"}
    assert "gzip" in [request.headers.get("Content-Encoding") for request in internet.requests]


def test_a_body_may_come_in_chunks_and_lfs_only_downloads(online, internet):
    post = "curl -s -o /dev/null -w '%{http_code} ' -H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue'"
    batch = "https://github.com/team/app.git/info/lfs/objects/batch"
    script = "; ".join(f"""{post} -d '{{"operation": "{what}"}}' {batch}""" for what in ("download", "upload"))

    assert online.output(script, endpoints=preset("github")) == "200 403"
    assert [request.body for request in internet.requests] == [b'{"operation": "download"}']


def test_a_server_that_the_runner_does_not_trust_gets_no_request(online, internet):
    del online.environ["SSL_CERT_FILE"]
    output = online.output(f"{CURL} https://pypi.org/", endpoints=preset("packages"))

    assert "CERTIFICATE_VERIFY_FAILED" in output and output.endswith("502") and internet.requests == []


@pytest.mark.parametrize("place", ["index", "bundle"])
def test_the_systems_own_roots_are_trusted(online, internet, monkeypatch, place):
    del online.environ["SSL_CERT_FILE"]
    if place == "index":
        shell(internet.folder, f"{require(CONDA / 'bin/openssl')} rehash .")
        monkeypatch.setattr(trust, "SYSTEM_INDEX", str(internet.folder))
        monkeypatch.setattr(tls, "SYSTEM_INDEX", str(internet.folder))
    else:
        monkeypatch.setattr(trust, "_SYSTEM_BUNDLES", [str(internet.folder / "ca.pem")])

    assert online.output("curl -s https://pypi.org/", endpoints=preset("packages")) == "{}"


def test_a_reply_that_was_cut_does_not_look_whole(online):
    assert online.output('curl -s https://pypi.org/cut; echo " $?"', endpoints=preset("packages")) == "half 18"


def test_a_program_with_no_variables_trusts_the_job_and_no_key_is_inside(boxed, internet):
    boxed.environ |= internet.env()
    with open(boxed.environ["SSL_CERT_FILE"], "a") as file:
        file.write("-----BEGIN PRIVATE KEY-----\nbWFkZS11cA==\n-----END PRIVATE KEY-----\n")
    script = "env -i curl -s -x $HTTPS_PROXY https://pypi.org/; grep -rls 'PRIVATE[ ]KEY' /job; true"

    assert boxed.output(script, endpoints=preset("packages")) == "{}"


def test_a_client_with_its_own_roots_is_told_about_allow(online, internet):
    script = (
        f"cat > own.pem <<'END'\n{(internet.folder / 'ca.pem').read_text()}END\ncurl --cacert own.pem https://pypi.org"
    )

    assert online.run(script, endpoints=preset("packages")).result.refused_hosts == ("pypi.org",)


def test_rules_hold_on_a_plain_port_too(boxed):
    with site() as wiki:
        script = "; ".join(f"{CURL} -o /dev/null {wiki.address}{path}" for path in ("/pages/a", "/admin"))
        output = boxed.output(script, endpoints=(Endpoint(hosts=[wiki.address], allow=["GET /pages/**"]),))

    assert (output.split(), [path for path, _ in wiki.requests]) == (["200", "403"], ["/pages/a"])


def test_research_reads_every_public_address_and_an_install_may_write(online, internet, public):
    install = 'curl -sf -d install https://docs.test/ && ln -s "$(command -v bash)" "$PREFIX/bin/mine"'
    script = f"{CURL} https://docs.test/; {CURL} -o /dev/null -d code https://docs.test/a/b/git-upload-pack"
    output = online.output(script, endpoints=preset("research"), binary="mine", install=install)

    assert output.split() == ["{}", "200", "403"]
    assert [request.body for request in internet.requests] == [b"install", b""]


@pytest.mark.slow
def test_claude_fetches_a_page_under_research(tmp_path, internet, public):
    internet.pages["docs.test/page"] = b"<p>The tide turns at noon.</p>"
    internet.pages["api.anthropic.com/api/web/domain_info"] = b'{"can_fetch": true}'  # It asks this first.
    job = make_job(agent="claude", tools=["WebFetch"])
    job = job.model_copy(update={"policy": read_policy(BUILT_IN_POLICIES / "research.yaml")})
    with ScriptedModel() as model, running(job, tmp_path, model.env() | internet.env()) as agent:
        model.script(call("WebFetch", {"url": "https://docs.test/page", "prompt": "When?"}), say("Noon."))
        agent.session.ask("Look it up")

    assert any("The tide turns at noon." in request.text for request in model.requests)


def test_a_long_download_arrives_byte_for_byte(online, internet):
    content = internet.pages["pypi.org/large"] = random.Random(1).randbytes(9_000_001)

    output = online.output("curl -s https://pypi.org/large | sha256sum", endpoints=preset("packages"))

    assert output.split()[0] == hashlib.sha256(content).hexdigest()
