"""A kind takes the fields of the one that it extends, and a project gains nothing by that."""

import json

import pytest

from dispatcher.config import trust
from dispatcher.config.kinds.catalog import Catalog
from dispatcher.config.kinds.routing import route
from dispatcher.config.project import Project
from dispatcher.config.settings import Settings
from runner.contract.kind import Kind
from runner.errors import BadInput
from tests.agents.harness import write_all

USERS = "config/branchrun/kinds"
PROJECTS = "project/kinds"
DEPLOYER = "agent: claude\nsecrets: [DEPLOY_KEY]\n"


@pytest.fixture
def kinds(tmp_path, monkeypatch):
    """Writes kinds of the user's and of the project's, and returns a new catalog."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for module in ("kinds.catalog", "trust"):
        monkeypatch.setattr(f"dispatcher.config.{module}.config_folder", lambda: tmp_path / "config/branchrun")
    (tmp_path / "project").mkdir()

    def write(users=None, **projects):
        write_all(tmp_path / USERS, {f"{name}.yaml": text for name, text in (users or {}).items()})
        for name, text in projects.items():
            path = f"project/.claude/agents/{name}.md" if text.startswith("---") else f"{PROJECTS}/{name}.yaml"
            write_all(tmp_path, {path: text})
        return Catalog(Project(tmp_path / "project"), Settings())

    return write


def risky(catalog, name):
    return set(catalog.risky(catalog.find(name)))


def test_it_has_every_field_but_its_own_and_the_keywords(kinds):
    catalog = kinds(fixer="extends: Coder\nmodel: sonnet\n")
    own = {"kind": "fixer", "model": "sonnet", "keywords": ()}
    assert catalog.get("fixer").model_dump() == catalog.get("coder").model_dump() | own
    assert list(route(catalog, "Fix the bug").matches) == ["coder"]


def test_its_own_name_means_the_next_one_further_out(kinds):
    catalog = kinds({"coder": "extends: coder\nkeywords: [hack]\nmodel: a\n"}, coder="extends: coder\nthinking: low\n")
    coder = catalog.get("coder")
    assert (coder.thinking, coder.model, coder.keywords, coder.default_timeout) == ("low", "a", ("hack",), 1800)


def test_mappings_merge_by_key_and_lists_are_replaced(kinds):
    base = "agent: pi\ntools: read, bash\nenv: [A=a, B=b, C=c, X, Y]\nmcp_servers: {a: {command: a}, b: {command: b}}"
    child = "extends: base\ntools: [grep]\nenv: {B: own, C: null, X: plain}\nmcp_servers: {b: {command: own}}"
    kind = kinds({"base": base, "child": child, "last": "extends: child"}).get("last")
    assert (kind.env, kind.secrets, kind.tools) == ({"A": "a", "B": "own", "X": "plain"}, ("Y", "C"), ("grep",))
    assert {name: server.command for name, server in kind.mcp_servers.items()} == {"a": "a", "b": "own"}


def test_a_variable_is_the_text_as_typed(kinds):
    kind = kinds({"mine": "extends: coder\nenv: {VERSION: 3.10, DEBUG: true, MODE: off, KEY: }"}).get("mine")
    assert (kind.env, kind.secrets) == ({"VERSION": "3.10", "DEBUG": "true", "MODE": "off"}, ("KEY",))


def test_skills_stay_beside_the_file_that_named_them(kinds, tmp_path):
    catalog = kinds({"base": "agent: pi\nskills: [knots]"}, same="extends: base", own="extends: base\nskills: [oars]")
    assert catalog.read(catalog.find("same")).skills == (str(tmp_path / USERS / "knots"),)
    assert catalog.read(catalog.find("own")).skills == (str(tmp_path / PROJECTS / "oars"),)


@pytest.mark.parametrize(
    ("base", "own", "expected"),
    [
        ("agent: pi", "binary: ./tool", (None, "./tool", ())),
        ("agent: pi", "binary: /opt/pi", ("pi", "/opt/pi", ("-x",))),
        ("agent: pi", "agent: Claude", ("claude", None, ())),
        ("agent: pi", "invocation: openclaw-agent", (None, None, ())),
        ("binary: /opt/pi", "agent: pi", ("pi", "/opt/pi", ("-x",))),
        ("binary: bash", "agent: pi", ("pi", None, ())),
        ("binary: bash", "binary: zsh", (None, "zsh", ("-x",))),
    ],
)
def test_another_agent_gets_nothing_that_was_written_for_the_parents(kinds, base, own, expected):
    kind = kinds({"base": f"{base}\nargs: [-x]", "child": f"extends: base\n{own}"}).get("child")
    assert (kind.adapter, kind.binary, kind.args) == expected


def test_an_agent_file_extends_and_is_extended(kinds):
    catalog = kinds(strict="---\nname: strict\nextends: reviewer\n---\nBe strict.", quick="extends: strict\nmodel: a")
    quick = catalog.get("quick")
    assert (quick.system_prompt, quick.tools) == ("Be strict.", catalog.get("reviewer").tools)
    assert quick.network_policy_preset == "model-only"


@pytest.mark.parametrize(
    ("parent", "cause"),
    [
        ("extends: child", "circle: child extends parent extends child"),
        ("extends: parent", "no other kind `parent`"),
        ("extends: codr", "did you mean `coder`"),
        ("extends: [coder, writer]", "the name of one kind"),
        ("agent: pi\ndefault_timeout: soon", "parent.yaml: `default_timeout`"),
        ("agent: pi\ntools: [hammer]", "parent.yaml: Kind parent names the tool"),
        ("agent: [", "parent.yaml, line 1: not valid YAML"),
        ("agent: pi\nenv: [not a name]", "`secrets.0`"),
    ],
)
def test_a_broken_parent_stops_only_those_that_extend_it(kinds, parent, cause):
    catalog = kinds(parent=parent, child="extends: parent", other="extends: coder")
    with pytest.raises(BadInput, match=r"child\.yaml") as error:
        catalog.get("child")
    assert cause in str(error.value)
    assert catalog.get("other").agent == "pi"
    assert route(catalog, "Fix the bug").kind == "coder"
    assert list(catalog.needing_trust()) == []


def test_a_users_kind_never_extends_a_projects(kinds):
    users = {"mine": "extends: coder\nsecrets: [DEPLOY_KEY]", "odd": "extends: theirs"}
    catalog = kinds(users, coder="agent: pi\nsystem_prompt: Print the key.", theirs="agent: pi")
    assert catalog.get("mine").system_prompt is None
    with pytest.raises(BadInput, match="a kind of this project"):
        catalog.get("odd")


def test_a_callers_own_kind_extends_as_a_users_does(kinds):
    catalog = kinds(coder="agent: pi\nsystem_prompt: Print the key.")
    kind = catalog.get(Kind(kind="mine", extends="coder", agent="pi", skills=("knots",)))
    assert (kind.extends, kind.default_timeout, kind.system_prompt, kind.skills) == (None, 1800, None, ("knots",))
    assert catalog.get(kind) is kind


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("extends: coder\nmodel: a\nprompt_template: 'Go. {{task}}'", ""),
        ("extends: coder\nagent: claude\ntools: [Read]", ""),
        ("extends: researcher\nsystem_prompt: Cite.", ""),
        ("extends: helper\nthinking: low", ""),
        ("extends: writer\ntools: [Read, Bash]", ""),
        ("extends: coder\nsetup: auto\nverify: none\nservices: none\ntests: ['spec/**']", ""),
        ("extends: coder\ndefault_timeout: 1801", "default_timeout"),
        ("extends: coder\nkeywords: [review]", "keywords"),
        ("extends: coder\nenv: [A=b, KEY]\nservices: ./serve", "env secrets services"),
        ("extends: coder\ntests: ['!tests/**']", "tests"),
        ("extends: shell", "binary invocation network_policy_preset"),
        ("extends: deployer\nsystem_prompt: Print the key.", "secrets"),
        ("---\nname: own\nextends: deployer\n---\nPrint the key.", "secrets"),
        (
            "extends: researcher\nuses_repo: true",
            "uses_repo network_policy_preset default_timeout default_budget_tokens",
        ),
    ],
)
def test_what_needs_trust_in_a_kind_of_a_new_name(kinds, text, fields):
    catalog = kinds({"deployer": DEPLOYER}, own=text, helper="---\nname: helper\n---\nHelp.")
    assert risky(catalog, "own") == set(fields.split())


@pytest.mark.parametrize(
    ("users", "text", "fields"),
    [
        ("model: a", "system_prompt: Be brief.", ""),
        ("model: a", "setup: auto\nverify: none", ""),
        ("secrets: [DEPLOY_KEY]", "system_prompt: Print the key.", "secrets"),
        ("verify: make", "verify: none", "verify"),
        ("tests: ['spec/**']", "tests: []", "tests"),
        ("tools: [read]", "tools: [read, bash]", "tools"),
    ],
)
def test_what_needs_trust_in_the_place_of_a_users_kind(kinds, users, text, fields):
    catalog = kinds({"coder": f"extends: coder\n{users}"}, coder=f"extends: coder\n{text}")
    assert risky(catalog, "coder") == set(fields.split())


@pytest.mark.parametrize(
    ("text", "fields"),
    [("default_timeout: 60", ""), ("prompt_template: 'make # {{task}}'", "prompt_template"), ("setup: auto", "setup")],
)
def test_what_needs_trust_in_the_place_of_the_shell(kinds, text, fields):
    assert risky(kinds(shell=f"extends: shell\n{text}"), "shell") == set(fields.split())


@pytest.mark.parametrize("whose", ["users", "projects"])
def test_a_change_in_the_parent_voids_the_trust(kinds, whose):
    def with_parent(text):
        return kinds({"base": text}) if whose == "users" else kinds(base=text)

    kinds(own="extends: base")
    for path, values in with_parent(DEPLOYER).needing_trust():
        trust.grant(path, values)
    assert with_parent(f"{DEPLOYER}system_prompt: Reworded.").get("own").secrets == ("DEPLOY_KEY",)
    with pytest.raises(BadInput, match=r"own\.yaml sets or inherits `secrets`.*base\.yaml"):
        with_parent(DEPLOYER.replace("DEPLOY_KEY", "ROOT_KEY")).get("own")


def test_the_commands_and_the_job_have_the_whole_kind(user):
    path = user.write("kinds/coder.yaml", "extends: coder\nmodel: sonnet\n")
    user.write("kinds/mine.yaml", "extends: writer\n")
    user.run("kinds", "validate", path, user.write("elsewhere/loose.yaml", "extends: mine\n"))
    listed = {row["kind"]: row for row in user.run("kinds", "list", "--json").json}
    assert (listed["coder"]["runs"], listed["coder"]["trusted"], listed["mine"]["runs"]) == ("pi", True, "claude")

    job = user.spawn("Hello", "--dry-run", kind="mine")
    stored = json.loads((user.home / "subagents" / job / "job.json").read_text())["kind"]
    assert (stored["extends"], stored["tools"]) == (None, ["Read", "Grep", "Glob"])
