"""Chains: each step gets the answer and the code of the one before."""

import json
import subprocess

import pytest

from tests.kinds.saved import every_way

FILE = ".pi/agents/agent-chain.yaml"
TRICKY = """it's $INPUT, "$ORIGINAL" {{task}} $(touch pwned) 任务"""
LISTED = """\
chains:
  - name: relay
    description: Передай
    steps:
      - agent: echo
        template: "1<$INPUT>"
        description: First
      - agent: ECHO
        template: "2<$ORIGINAL|$INPUT|$INPUTS>"
"""
MAPPED = """\
Relay:
  Description: Передай
  steps:
    - agent: echo
      prompt: "1<$INPUT>"
      description: First
    - agent: ECHO
      prompt: "2<$ORIGINAL|$INPUT|$INPUTS>"
"""
BUILD = """\
build:
  steps:
    - {agent: shell, prompt: 'cat seed.txt > one.txt; printf %s "$ORIGINAL"'}
    - {agent: echo, prompt: "<$ORIGINAL|$INPUT>"}
    - {agent: in-repo, prompt: 'cat one.txt > two.txt; cat two.txt; printf %s "$INPUT=${ORIGINAL}"'}
"""


@pytest.fixture(autouse=True)
def kinds(user):
    user.write(user.config / "kinds/echo.yaml", "binary: cat\ndefault_budget_tokens: 0\n")
    script = "binary: bash\ninvocation: prompt-file\ndefault_budget_tokens: 0\n"
    user.write(user.config / "kinds/in-repo.yaml", script + "uses_repo: true\n")
    user.write(user.config / "kinds/quoting.yaml", script + """prompt_template: 'echo "{{task}}"'\n""")


def prepare_build(user):
    user.write(user.folder / "home" / FILE, BUILD)
    user.write("seed.txt", "seed\n")
    subprocess.run(["git", "init", "-q"], cwd=user.project, env=user.env, check=True)


def check_build(user, ids):
    result = user.result(ids[-1])
    assert result["output"] == f"seed\n<{TRICKY}|{TRICKY}>={TRICKY}"
    assert result["files_changed"] == ["one.txt", "two.txt"]


def test_answers_and_code_pass_along_and_text_stays_text(user):
    prepare_build(user)

    ids = user.run("chain", "build", TRICKY).lines

    check_build(user, ids)
    assert [user.entry(job)["name"] for job in ids] == ["1-shell", "2-echo", "3-in-repo"]


@pytest.mark.parametrize("hold", [False, True])
def test_a_chain_on_gha_needs_one_run_and_no_dispatcher(user, state, hold):
    prepare_build(user)
    on_gha = ("--substrate", "gha", "--repo", ".", "--async")
    ids = user.run("chain", "build", "-", *on_gha, *["--hold"] * hold, stdin=TRICKY).lines
    if hold:
        assert not state.runs
        user.run("approve", ids[0])

    state.runs[0].start().wait()

    assert [json.loads(state.read(f"job/{job}", "result.json"))["status"] for job in ids] == ["done"] * 3
    check_build(user, ids)
    assert len(state.runs) == 1


@pytest.mark.in_ci("local")
def test_a_failed_step_fails_the_rest_and_retry_resumes(user, substrate):
    steps = ["echo $INPUT$RANDOM | tee a.txt", "sleep 2; echo $INPUT", 'test "$INPUT" = "$(cat a.txt)" && echo $INPUT']
    user.write(FILE, json.dumps({"slow": {"steps": [{"agent": "shell", "prompt": step} for step in steps]}}))
    assert "kinds trust" in user.run("chain", "slow", "x", code=2).stderr
    user.run("kinds", "trust")
    command = ("chain", "slow", "x", "--group", "once", "--async")
    first, second, third = ids = user.run(*command).lines
    assert user.run(*command).lines == ids
    user.run("wait", first)
    user.run("cancel", second)
    user.run("wait", third, code=1)
    assert user.state(third) == "failed/dependency"

    again = user.run("retry", third).lines

    assert [user.entry(job)["retry_of"] for job in again] == [second, third]
    assert user.result(again[-1])["output"] == user.result(first)["output"]
    user.run("wait", "--group", "once")


@every_way
def test_both_dialects_read_the_same_however_they_were_saved(user, saved):
    for text in (LISTED, MAPPED):
        user.write(FILE, saved(text))

        [chain] = user.run("chain", "--list", "--json").json
        with user.api() as jobs:
            folders = [jobs.files(entry) for entry in jobs.chain("relay", "$INPUT", dry_run=True)]

        assert (chain["description"], chain["steps"][0]["description"]) == ("Передай", "First")
        assert [(folder / "prompt.txt").read_text() for folder in folders] == ["1<$INPUT>", "2<$INPUT|$INPUT|$INPUTS>"]
        assert [json.loads((folder / "job.json").read_text())["input_at"] for folder in folders] == [[], [9]]


def test_the_projects_chains_hide_the_users(user):
    user.write(FILE, LISTED)
    user.write(user.folder / "home/.pi/agent/agents/agent-chain.yml", "relay: {steps: [{agent: pi}]}\n" + BUILD)

    rows = [line.split() for line in user.run("chain", "--list").lines[1:]]

    assert [" ".join(row) for row in rows] == ["relay echo > ECHO Передай", "build shell > echo > in-repo"]
    assert "did you mean `relay`" in user.run("chain", "realy", "x", code=2).stderr
    assert "other agents for your chain relay" in user.run("chain", "relay", "x", code=2).stderr
    user.run("kinds", "trust")
    assert "line 5: this step needs your text" in user.run("chain", "relay", code=2).stderr
    user.run("chain", code=2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a:\n  steps:\n    - agent: echo\n\n    - agent: reviwer\n", "line 5: There is no kind `reviwer` (did you"),
        ("a:\n  steps:\n    - {agent: echo, templat: x}\n", "line 3: unknown field `templat`"),
        ("a:\n  steps:\n    - {agent: echo, template: x, prompt: y}\n", "line 3: `prompt` is another word"),
        ("a:\n  steps:\n    - template: x\n", "line 3: `agent`: field required"),
        ("a:\n  steps:\n    - agent: echo\n    - agent: shell\n", "line 4: kind shell runs its task as a script"),
        ("a:\n  steps:\n    - {agent: quoting, prompt: $ORIGINAL}\n", "line 3: kind quoting must have {{task}} on"),
        ("a:\n  steps: []\n", "chain `a`: it has no steps"),
        ("chains:\n  - {name: a, steps: [{agent: pi}]}\n  - {name: A, steps: [{agent: pi}]}\n", "line 3: two chains"),
        ("chains:\n  - steps: [{agent: pi}]\n", "line 2: `name`: field required"),
        ("chains: a\n", "`chains` must be a list"),
        ("- a\n", "must start with `chains:`"),
        ("a:\n  steps:\n  - agent: x: y\n", "line 3: not valid YAML"),
    ],
)
def test_a_bad_chain_is_named_by_its_line_and_nothing_starts(user, text, complaint):
    path = user.write(user.folder / "home" / FILE, text)

    said = user.run("chain", "a", "text", code=2).stderr

    assert str(path) in said and complaint in said
    assert user.ledger() == []
