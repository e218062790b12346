"""Which requests a policy allows, and what a child or a later round makes of it."""

import h11
import pytest

from dispatcher.config.kinds.manifests import BUILT_IN, BUILT_IN_POLICIES, read_kind, read_policy
from runner.box.judge import objection
from runner.box.routes import Route, Routes
from runner.contract.access import permits
from runner.contract.policy import Endpoint, Policy, narrowed
from tests.agents.harness import make_job


def preset(name, *allowed):
    return read_policy(BUILT_IN_POLICIES / f"{name}.yaml").model_copy(update={"hosts": allowed})


def ruled(host, *allow):
    return Policy(name="own", endpoints=[Endpoint(hosts=[host], allow=allow)])


def route(policy, host, port=443, **kind):
    return Routes(make_job(agent="claude", **kind).model_copy(update={"policy": policy}), (), {}).find(host, port)


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("/**", ["/", "/@scope%2fname", "/a/../b"], []),
        ("/pages/**", ["/pages/", "/pages/a/b", "/pages/a%2Fb", "/pages/a..b"], ["/pages", "/pagesx", "//pages/a"]),
        ("/pages/**", [], ["/pages/../x", "/pages/%2e%2E/x", "/pages/..%2fx", "/pages/..;/x", "/pages/..\\x"]),
        ("/pages/**", [], ["/pages/%252e%252e/x", "/pages/a/..", "/pages%2fa"]),
        ("/*/*/git-upload-pack", ["/a/b.git/git-upload-pack"], ["/a/b%2fc/git-upload-pack", "/a/git-upload-pack"]),
        ("/**/raw", ["/raw", "/a/b/raw"], ["/araw", "/raw/a"]),
        ("/@ours%2f*", ["/@ours%2fa", "/@ours%2Fa"], ["/@theirs%2fa"]),
        ("/a.b", ["/a.b"], ["/axb"]),
    ],
)
def test_a_path_must_match_however_a_server_reads_it(pattern, matching, others):
    assert [path for path in matching + others if permits([f"GET {pattern}"], "GET", path)] == matching


@pytest.mark.parametrize(
    ("line", "headers", "says"),
    [
        ("GET /a?b=c", {"Host": "GitHub.com:443", "Content-Length": "0", "Upgrade": "h2c"}, None),
        ("GET /a/b/info/refs?service=git-upload-pack", {}, None),
        ("POST /a/b/git-upload-pack", {"Transfer-Encoding": "chunked"}, None),
        ("POST /a/b/git-receive-pack", {}, "send POST /a/b/git-receive-pack to github.com"),
        ("POST /a/b/issues?/git-upload-pack", {}, "send POST /a/b/issues to"),
        ("POST /a/b#/git-upload-pack", {}, "send POST"),
        ("GET /a/b/info/refs?x=1&service=git-receive%2dpack", {}, "push"),
        ("get /", {}, "send get"),
        ("GET https://other.test/", {}, "send GET"),
        ("GET /", {"Host": "other.test"}, "another host"),
        ("GET /", {"Host": "github.com:8443"}, "another host"),
        ("GET /", {"Content-Length": "4"}, "with a body"),
        ("OPTIONS /", {"Transfer-Encoding": "chunked"}, "with a body"),
        ("GET /", {"Upgrade": "websocket"}, "upgrade"),
        ("GET /", {"X-HTTP-Method-Override": "PUT"}, "another method"),
        ("POST /a/b/git-upload-pack", {"Transfer-Encoding": "chunked", "Content-Length": "4"}, "two lengths"),
    ],
)
def test_what_github_takes_for_reading(line, headers, says):
    method, target = line.split()
    request = h11.Request(method=method, target=target, headers=[*({"Host": "github.com"} | headers).items()])
    found = objection(route(preset("github"), "github.com"), request)

    assert found is None if says is None else says in found


def test_rules_that_allow_a_push_allow_its_first_question():
    request = h11.Request(method="GET", target="/a/info/refs?service=git-receive-pack", headers=[("Host", "git.test")])

    assert objection(route(ruled("git.test", "GET", "POST /a/*"), "git.test"), request) is None


def test_an_endpoint_is_no_way_around_the_gateway():
    own = {"providers": [{"name": "own", "base_url": "https://llm.corp.test/v1"}]}
    for found in (
        route(ruled("*.openai.com", "*"), "api.openai.com"),
        route(ruled("*.test", "*"), "llm.corp.test", **own),
    ):
        assert permits(found.allow, "GET", "/") and not permits(found.allow, "POST", "/v1/responses")
    assert route(ruled("*.test", "*"), "wiki.corp.test", **own).is_tunnel


@pytest.mark.parametrize(
    ("host", "port", "name"), [("a.test", 443, "a.test"), ("a.test", 22, "a.test:22"), ("::1", 443, "[::1]:443")]
)
def test_a_refused_host_is_named_as_allow_takes_it(host, port, name):
    assert Route(host, port, (), ()).name == name


def test_only_research_is_open_and_the_reviewer_has_no_network():
    assert [path.stem for path in BUILT_IN_POLICIES.iterdir() if read_policy(path).is_open] == ["research"]
    assert not any(read_policy(path).hosts for path in BUILT_IN_POLICIES.iterdir())
    assert read_kind(BUILT_IN / "reviewer.yaml").network_policy_preset == "model-only"


@pytest.mark.parametrize(
    ("name", "old_hosts", "added"),
    [
        ("packages", ["pypi.org", "crates.io", "db.test:5432"], ["db.test:5432"]),
        ("github", ["github.com", "*.github.com", "*.githubusercontent.com", "pypi.org"], ["pypi.org"]),
        ("research", ["*", "localhost:8000"], ["localhost:8000"]),
        ("research", ["pypi.org"], []),  # The child of a lead that had `packages`.
    ],
)
def test_the_preset_of_an_old_job_does_not_count_as_allowed(name, old_hosts, added):
    assert Policy(name=name, hosts=old_hosts).added_to(preset(name)) == added


def test_a_presets_host_that_was_allowed_stays_allowed():
    assert preset("packages", "pypi.org").added_to(preset("packages")) == ["pypi.org"]


@pytest.mark.parametrize(
    ("one", "other", "allowed"),
    [
        (preset("packages"), preset("packages"), ["GET /a", "GET /b/c", "POST /-/npm/v1/security/audits"]),
        (preset("packages"), preset("research"), ["GET /a", "GET /b/c"]),
        (preset("packages"), preset("model-only"), []),
        (preset("research"), Policy(name="own", hosts=["registry.npmjs.org"]), ["GET /a", "GET /b/c"]),
        (preset("packages"), ruled("*.npmjs.org", "* /b/**"), ["GET /b/c"]),
        (ruled("registry.npmjs.org", "PUT /*"), ruled("registry.npmjs.org", "*"), ["PUT /a"]),
        (ruled("registry.npmjs.org", "GET /b/**"), ruled("registry.npmjs.org", "GET /a"), []),
    ],
)
def test_a_child_may_send_only_what_both_allow(one, other, allowed):
    requests = ["GET /a", "GET /b/c", "PUT /a", "POST /-/npm/v1/security/audits"]
    for child in (narrowed(one, other), narrowed(other, one)):
        rules = route(Policy.model_validate_json(child.to_bytes()), "registry.npmjs.org").allow
        assert [request for request in requests if permits(rules, *request.split())] == allowed
        assert not child.is_open
