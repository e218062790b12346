"""Presets that were written for another tool."""

import pytest

from dispatcher.config.kinds.manifests import read_policy
from runner.contract.access import READING
from runner.errors import BadInput
from tests.rig.internet import Internet

PRESET = """\
preset: {name: docs-reader, description: Reads the wiki}
network_policies:
  wiki:
    name: wiki
    endpoints:
      - host: wiki.example
        port: 443
        protocol: rest
        enforcement: enforce
        tls: terminate
        rules:
          - allow: {method: GET, path: "/pages/**"}
          - allow: {method: post, path: /search}
      - {host: files.example, port: 443, access: full}
      - {host: "*.docs.example", access: read-only}
      - {host: localhost, port: 8080, access: local-only}
    binaries:
      - {path: /usr/local/bin/claude}
  model:
    endpoints:
      - {host: api.anthropic.com, port: 443, access: full}
      - {host: integrate.api.nvidia.com, port: 443, rules: [{allow: {method: "*", path: "/**"}}]}
    binaries: [{path: /usr/local/bin/claude}, {path: /usr/local/bin/pi}]
"""


def read(tmp_path, text):
    (tmp_path / "theirs.yaml").write_text(text)
    return read_policy(tmp_path / "theirs.yaml")


def test_it_loads_with_its_rules_and_without_the_models_hosts(tmp_path):
    policy = read(tmp_path, PRESET)

    assert (policy.name, policy.description, policy.binaries) == ("docs-reader", "Reads the wiki", ("claude", "pi"))
    assert (policy.hosts, {endpoint.hosts[0]: endpoint.allow for endpoint in policy.endpoints}) == (
        (),
        {
            "wiki.example:443": ("GET /pages/**", "POST /search"),
            "files.example:443": ("* /**",),
            "*.docs.example": READING,
        },
    )


def test_a_job_is_held_to_them(user, tmp_path):
    user.write(user.config / "kinds/policies/theirs.yaml", PRESET)
    kind = "binary: bash\ninvocation: prompt-file\ndefault_budget_tokens: 0\nnetwork_policy_preset: docs-reader\n"
    user.write(user.config / "kinds/reader.yaml", kind)
    urls = "wiki.example/pages/a/b wiki.example/admin 'files.example/a -X PUT' api.anthropic.com"
    with Internet(tmp_path / "internet") as internet:
        user.env |= internet.env()
        job = user.spawn(f"for url in {urls}; do curl -s https://$url; done; true", kind="reader")

    assert [request.target for request in internet.requests] == ["/pages/a/b", "/a"]
    assert user.result(job)["refused_hosts"] == ["wiki.example", "api.anthropic.com"]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("access: full}", "access: some}", "`endpoints.1.access`: input should be 'full'"),
        (", access: full}", "}", "give files.example either `rules` or `access`"),
        ("tls: terminate", "access: full", "give wiki.example either `rules` or `access`"),
        ("tls: terminate", "deny_rules: []", "unknown field `endpoints.0.deny_rules`"),
        ("- allow: {method: GET", "- deny: {method: GET", "unknown field `endpoints.0.rules.0.deny`"),
        ("path: /search", "path: search", "`post search` is not a method and a path"),
        ("path: /search", "path: '/search?q=*'", "with no query"),
        ("host: wiki.example", "host: https://wiki.example", "Leave out any scheme and path"),
        ("port: 443\n", "port: 70000\n", "`endpoints.0.port`"),
        ("{path: /usr/local/bin/claude}\n", "claude\n", "`binaries.0`: it must hold `name: value` pairs"),
        ("preset: {", "hosts: [a.example]\npreset: {", "unknown field `hosts`"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, old, new, says):
    with pytest.raises(BadInput, match=r"theirs\.yaml") as caught:
        read(tmp_path, PRESET.replace(old, new, 1))

    assert says in str(caught.value)
