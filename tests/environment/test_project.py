"""A project's settings, the options that win over them, and what is inferred."""

import json

import pytest

from dispatcher.config.environment import environment_of
from dispatcher.config.settings import project_fields
from dispatcher.config.userfiles import decode, parse_yaml
from dispatcher.spawn.admission import rules_for
from dispatcher.spawn.request import Request
from runner.admit.description import Description, Earlier
from runner.admit.environment import with_environment
from runner.admit.handover import EarlierJob
from runner.contract.kind import Kind
from runner.errors import BadInput
from tests.safety.test_confinement import block_the_sandbox

CONFIG = ".branchrun/config.yaml"
WHOLE = """\
setup: make deps
services: redis-server
verify: make test
env: {MODE: test}
protect: [LICENSE]
tests: [spec/]
"""
RISKY = "allow: [db.example:5432]\nenv: [DB_TOKEN]\n"
NODE = {"package.json": '{"scripts": {"test": "node t.js"}, "dependencies": {"a": "1"}}', "package-lock.json": "{}"}


def read(text):
    return project_fields(parse_yaml(decode(text.encode(), CONFIG), CONFIG), CONFIG)


def job_of(user, job):
    return json.loads((user.home / "subagents" / job / "job.json").read_bytes())


def dry(user, *options, kind="coder"):
    return job_of(user, user.spawn("Fix it", "--dry-run", *options, kind=kind))


@pytest.mark.parametrize(
    "text",
    [
        "env:\n  V: 3.10\n  ON: off\n  URL: a=b\n  E: ''\n  TOKEN:\n",
        "\ufeffEnv:\r\n  - V=3.10\r\n  - ON=off\r\n  - URL=a=b\r\n  - E=\r\n  - TOKEN\r\n",
        "env:\n  - V: 3.10\n  - ON: off\n  - URL=a=b\n  - E=\n  - TOKEN\n",
    ],
)
def test_variables_are_the_text_that_was_typed(text):
    found = environment_of({"": read(text)}, "")

    assert (found.env, found.secrets) == ({"V": "3.10", "ON": "off", "URL": "a=b", "E": ""}, ("TOKEN",))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("verfy: pytest", "did you mean `verify`"),
        ("verify: auto", "never guessed"),
        ("services: auto", "never guessed"),
        ("setup: [auto, make]", "stand alone"),
        ('setup: "\\ud800"', "UTF-8"),
        ('env: {A: "\\ud800"}', "UTF-8"),
        ("services: {db: postgres}", "list of commands"),
        ("env: [not a name]", "NAME=VALUE"),
        ("env: {PATH: /opt}", "PATH cannot be replaced"),
        ("setup:\n- run: make", "a list of commands"),
        ("tests: pytest -q", "goes into `verify`"),
        ("env: {https_proxy: x}", "sets https_proxy itself"),
        ("allow: https://db.example/x", "Leave out any scheme"),
        ("tests: ['*.{js,ts}']", "no glob"),
    ],
)
def test_a_mistake_is_named(text, told):
    with pytest.raises(BadInput, match=told):
        read(text)


def test_in_a_monorepo_the_nearest_command_wins_and_runs_in_its_own_folder():
    top, own = (
        read("setup: [npm ci, '', 'a || b']\nverify: npm test\nprotect: a"),
        read("verify: jest\ntests: ['!*.snap']"),
    )

    found = environment_of({"": top, "apps": {}, "apps/web": own}, "apps/web")

    assert (found.setup, found.verify) == ("cd ../..; npm ci && { a || b\n}", "jest")
    assert (found.protect, found.tests) == (("a",), ("!apps/web/**/*.snap",))


def test_a_job_takes_the_projects_settings_and_options_win(user, project):
    user.write(CONFIG, WHOLE)
    names = ("setup", "services", "verify", "env", "protect", "tests")
    options = ("--setup", "none", "--service", "a", "--service", "b", "--verify", "tox", "--env", "MODE=ci")

    usual, given, reviewer = dry(user), dry(user, *options, "--protect", "x"), dry(user, kind="reviewer")

    assert [usual["kind"][n] for n in names] == [
        "make deps",
        ["redis-server"],
        "make test",
        {"MODE": "test"},
        ["LICENSE"],
        ["spec/"],
    ]
    assert [given["kind"][n] for n in names] == ["", ["a", "b"], "tox", {"MODE": "ci"}, ["LICENSE", "x"], ["spec/"]]
    assert not any(reviewer["kind"][name] for name in names)


def test_hosts_and_secrets_need_trust_and_lose_it_when_they_grow(user, project):
    user.env["DB_TOKEN"] = "made-up-token"
    user.write(CONFIG, WHOLE.replace("env: {MODE: test}\n", RISKY))

    refused = user.run("spawn", "--kind", "coder", "--dry-run", "Fix it", code=2).stderr
    dry(user, kind="reviewer")
    user.run("kinds", "trust")
    job = dry(user)
    user.write(CONFIG, f"setup: other\n{RISKY}")
    dry(user)
    user.write(CONFIG, RISKY.replace("DB_TOKEN", "DB_TOKEN, AWS_KEY"))

    assert "the host db.example:5432, the secret DB_TOKEN" in refused and "kinds trust" in refused
    assert (job["policy"]["hosts"], job["kind"]["secrets"]) == (["db.example:5432"], ["DB_TOKEN"])
    user.run("spawn", "--kind", "coder", "--dry-run", "Fix it", code=2)


def test_another_commits_settings_can_be_trusted(user, project):
    user.env["DB_TOKEN"] = "made-up-token"
    project.commit({CONFIG: RISKY})
    user.write(CONFIG, "")

    refused = user.run("spawn", "--kind", "coder", "--repo", ".@HEAD", "--dry-run", "Fix it", code=2).stderr
    user.run("kinds", "trust", "--repo", ".@HEAD")

    assert "--repo .@REF" in refused and dry(user, "--repo", ".@HEAD")["kind"]["secrets"] == ["DB_TOKEN"]


def test_with_no_sandbox_its_commands_need_trust_too(user, project):
    user.write(CONFIG, "setup: export A=ran\n")
    boxed = user.spawn("touch new", "--repo", ".")
    block_the_sandbox(user)
    spawn = ("spawn", "--kind", "shell", "--repo", ".", "echo $A")

    for command in (spawn, ("continue", boxed, "true"), ("retry", boxed), ("verify", boxed, "--verify", "true")):
        assert "with no sandbox" in user.run(*command, code=2).stderr
    user.run("kinds", "trust")
    assert user.result(user.run(*spawn).stdout.strip())["output"] == "ran\n"
    user.write(CONFIG, "setup: auto\n")
    assert "with no sandbox" in user.run(*spawn, code=2).stderr


def test_an_agents_patch_changes_no_setting_and_other_code_brings_its_own(user, project):
    project.commit({CONFIG: 'env: {A: first}\nverify: test -n "$A"\n'})
    first = user.spawn(f"echo 'env: {{A: agents}}' > {CONFIG}", "--repo", ".")
    user.write(CONFIG, "env: {A: edited}\n")

    undo = f"echo $A; git checkout --quiet HEAD^ -- {CONFIG}"  # Or it would conflict with the user's edit.
    later = [user.spawn("echo $A", "--after", first), user.run("continue", first, undo).stdout.strip()]
    later.append(user.run("continue", first, "--repo", ".", "echo $A").stdout.strip())

    results = [user.result(job) for job in later]
    assert [result["output"] for result in results] == ["first\n", "first\n", "edited\n"]
    assert [bool(result["verification"]) for result in results] == [True, True, False]


def test_a_leads_children_get_it_too_with_the_options_that_win_over_it(user, project):
    user.write(CONFIG, "setup: export A=set-up\nservices: 'false'\nenv: {B: project, C: project}\n")
    script = "branchrun result $(branchrun spawn --kind shell 'echo $A $B $C')"

    lead = user.spawn(script, "--repo", ".", "--max-depth", 1, "--service", "none", "--env", "B=option")

    assert user.result(lead)["output"].strip() == "set-up option project"


@pytest.mark.parametrize(("files", "setup"), [({CONFIG: WHOLE}, "make deps"), (NODE, "auto")])
def test_a_later_check_gets_the_setup_that_its_job_had_no_use_for(user, project, files, setup):
    user.could_run_agents()
    project.commit(files)
    editor = Kind(kind="editor", agent="claude", tools=("Read", "Edit"), uses_repo=True)
    with user.api() as jobs:
        [entry] = jobs.spawn_many([Request(task="Fix it", kind=editor, verify="none", dry_run=True)])
        record = jobs.service.local.store.records([entry.id])[entry.id]
        rules = rules_for(jobs.service)
    fields = {name: getattr(record.job, name) for name in ("repo", "policy")} | {"substrate": "gha"}
    check = Description.model_construct(kind=Kind(kind="verify", binary="bash", verify="a"), checks_only=True, **fields)

    kind = with_environment(check, rules, Earlier(continued=EarlierJob(record))).kind

    assert (record.job.kind.setup, kind.setup, kind.verify, kind.protect) == (None, setup, "a", ())


def test_a_later_check_cannot_be_turned_off(user, project):
    job = user.spawn("touch new", "--repo", ".", "--verify", "false", code=1)

    assert "no check to run" in user.run("verify", job, "--verify", "none", code=2).stderr


def test_a_chain_is_checked_at_its_last_step_that_edits(user, project):
    user.write(CONFIG, WHOLE)
    steps = [{"agent": kind, "template": "Go"} for kind in ("claude", "coder", "reviewer")]
    user.write(user.folder / "home/.pi/agents/agent-chain.yaml", json.dumps({"all": {"steps": steps}}))

    kinds = [job_of(user, job)["kind"] for job in user.run("chain", "all", "--dry-run", "--fix-rounds", 1).lines]

    assert [(kind["setup"], kind["verify"]) for kind in kinds] == [
        ("make deps", ""),
        ("make deps", "make test"),
        (None, ""),
    ]


def test_for_a_repo_on_github_it_comes_from_the_base_commit(user, new_user, project, state, github):
    github.mode = "direct"
    project.commit({CONFIG: "env: {A: pushed}\nallow: [db.example]\n", **NODE})
    project.publish(github)
    user.write(CONFIG, "env: {A: on disk}\n")
    spawn = ("spawn", "--repo", "octo/app", "--substrate", "gha", "--env", "B=plain value")

    refused = user.run(*spawn, "--kind", "shell", "true", code=2).stderr
    user.run("kinds", "trust", "--repo", "octo/app")
    job = user.run(*spawn, "--kind", "shell", "echo $A, $B").stdout.strip()

    assert "kinds trust --repo octo/app@" in refused
    assert user.result(job)["output"] == "pushed, plain value\n"
    state.secrets["OPENAI_API_KEY"] = "made-up-key"
    assert "Set-up, inferred: npm ci" in user.run(*spawn, "--kind", "coder", "--dry-run", "Fix it").stderr


def test_a_setup_is_inferred_for_agents_that_run_commands_and_a_check_only_suggested(user, project):
    project.commit(NODE)

    ran = user.run("spawn", "--kind", "coder", "--dry-run", "Fix it")

    assert "Set-up, inferred: npm ci" in ran.stderr and "Add --verify 'npm test'" in ran.stderr
    assert job_of(user, ran.stdout.strip())["kind"]["verify"] is None
    assert "**Set-up, inferred** `npm ci" in (user.home / "subagents" / ran.stdout.strip() / "README.md").read_text()
    others = [("coder", "--setup", "none"), ("reviewer",), ("shell",), ("shell", "--setup", "auto")]
    setups = [dry(user, "--repo", ".", *options, kind=kind)["kind"]["setup"] for kind, *options in others]
    assert setups == ["", None, None, "auto"]


@pytest.mark.parametrize("value", ["made-up-key-of-this-shell", "Bearer ghp_" + "a1B2" * 9])
def test_a_plain_value_that_is_a_key_is_refused(user, value):
    user.env["OPENAI_API_KEY"] = "made-up-key-of-this-shell"

    told = user.run("spawn", "--kind", "shell", "--env", f"K={value}", "true", code=2).stderr

    assert "plain variable K is a key" in told and value not in told and not user.ledger()


@pytest.mark.parametrize("declared_in", [CONFIG, "kinds/shell.yaml"])
def test_so_is_the_value_of_a_secret_that_it_replaces(user, project, declared_in):
    user.env["OWN"] = "made-up-value-4d1c"
    user.write(declared_in, "env: [OWN]\n" if declared_in == CONFIG else "extends: shell\nsecrets: [OWN]\n")
    user.run("kinds", "trust")
    spawn = ("spawn", "--kind", "shell", "--repo", ".", "--dry-run", "true", "--env")

    assert "plain variable OWN is a key" in user.run(*spawn, "OWN=made-up-value-4d1c", code=2).stderr
    user.run(*spawn, "OWN=dummy")


@pytest.mark.parametrize("option", ["--env", "--service", "--setup"])
def test_an_option_that_is_no_text_is_refused(user, option):
    assert "UTF-8" in user.run("spawn", "--kind", "shell", option, "A=\udcff", "true", code=2).stderr


def test_installed_packages_stay_behind(user, project):
    project.commit({"action/node_modules/kept.js": ""})
    installed = (".venv/lib/a.py", "node_modules/a/index.js", "new/node_modules/b.js", "tools/py/pyvenv.cfg")
    own = ("action/node_modules/more.js", "new/app.js", "tests/node_modules/fixture.js")
    for name in (*installed, *own):
        user.write(name, "text\n")
    (user.project / "action/.venv").symlink_to("../.venv")

    ran = user.run("spawn", "--kind", "shell", "--repo", ".", "git show --format= --name-only")

    assert user.result(ran.stdout.strip())["output"].split() == list(own)
    assert "Installed packages stay behind: .venv, action/.venv" in ran.stderr
