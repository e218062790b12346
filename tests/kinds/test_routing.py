"""A task finds its kind by keywords, and its model by what is at stake."""

import pytest

from dispatcher.config.kinds.asked_agent import asked_agent
from runner.contract.providers import STAKE_MODELS


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("Fix the failing tests", "coder"),
        ("DEBUGGING a crash", "coder"),
        ("Review the pull\nrequest that fixes it", "reviewer"),
        ("Draft a blog post", "writer"),
        ("Compare three databases", "researcher"),
        ("A prefix, a contest and a barcode", "researcher"),
        ("你好", "researcher"),
        ("Review, then fix", "reviewer"),
        ("Fix, then review", "coder"),
    ],
)
def test_keywords_choose_the_kind(user, task, kind):
    assert user.run("route", task).stdout == f"{kind}\n"


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        ("Use codex to fix the failing test and debug the crash", "codex"),
        ("Refactor the parser with OpenCode.", "opencode"),
        ("Fix the build using the codex CLI, please", "codex"),
        ("Please ask opencode to review the codex parser", "opencode"),
        ("With opencode, rename the module", "opencode"),
        ("Fix the bug.\nUse `codex`.", "codex"),
        ("Use codex, not claude, to fix it", "codex"),
        ("codex: fix the lint errors", "codex"),
        ("Can you have Claude Code audit this?", "claude"),
        ("Translate the README with the gemini CLI", "gemini"),
        ("Use codex:\nfix the lint errors", "codex"),
        ("Implement image captions using Gemini", None),
        ("Write a blog post on coding with Claude", None),
        ("Write release notes. New: sign in with Codex", None),
        ("Summarize this email:\nHi team,\nplease use codex to fix the login.", None),
        ("Ask pi to fix the test", "pi"),
        ("Use the pi agent to fix the test", "pi"),
        ("Use opencode for the refactoring", "opencode"),
        ("Implement it with codex and run the tests", "codex"),
        ("Use gemini for the embeddings", None),
        ("Hand this to openclaw", "openclaw"),
        ("Fix the codex parser", None),
        ("Print 100 digits of pi", None),
        ("Use pi to compute the area", None),
        ("Compare claude and gemini", None),
        ("Compare claude with codex", None),
        ("Codex, Claude and Gemini: a survey", None),
        ("Don't use codex to fix this", None),
        ("How do I use codex to fix a bug?", None),
        ("Make the tool work with opencode", None),
        ("Migrate the app to use gemini", None),
        ("Fix the integration with codex", None),
        ("Write a post about coding with claude", None),
        ("Use codex.py as the model for the new adapter", None),
        ("Use the codex adapter to see how it is done", None),
        ('Translate "Use codex to fix it" into German', None),
        ("Answer this:\n> use codex to fix it", None),
    ],
)
def test_to_mention_an_agent_is_not_to_ask_for_it(task, agent):
    asked = asked_agent(task)

    assert (asked and asked.agent) == agent


def test_the_agent_that_is_asked_for_wins_over_keywords(user):
    task = "Use opencode to fix the bug"

    assert user.run("route", task, "--explain").lines[:3] == ["opencode", "opencode: use opencode", "coder: fix, bug"]
    assert user.run("spawn", task, "--substrate", "local", "--dry-run", "--json").json["kind"] == "opencode"


def test_a_route_is_explained_and_spawn_takes_it(user):
    user.write("task.md", "\ufeffAudit the code,\r\nand fix each bug")

    assert user.run("route", "--task-file", "task.md", "--explain").lines[:3] == [
        "coder",
        "coder: code, fix, bug",
        "reviewer: audit",
    ]
    assert "No kind's keywords" in user.run("route", "-", "--explain", stdin="hm").stdout
    ran = user.run("spawn", "--task-file", "task.md", "--dry-run", "--json")
    assert ran.json["kind"] == "coder" and "Routed to coder" in ran.stderr
    assert "empty" in user.run("route", " ", code=2).stderr


def test_own_kinds_bring_keywords_or_inherit_them(user):
    user.write("kinds/translator.yaml", "agent: pi\nkeywords: translate, 翻译, c++\n")
    user.write("kinds/broken.yaml", "keywords: [translate\n")
    user.write(".pi/agents/coder.md", "---\nname: coder\n---\nOur own.")
    user.write("kinds/reviewer.yaml", "agent: pi\nkeywords: []\n")

    routes = {task: user.run("route", task).lines[0] for task in ("请翻译这个", "In C++", "Fix it", "Review it")}

    assert list(routes.values()) == ["translator", "translator", "coder", "researcher"]


def test_the_stake_picks_the_model(user):
    def model(*args):
        command = user.result(user.spawn("x", "--dry-run", *args, kind="picky"))["would_invoke"]
        return command[command.index("--model") + 1]

    user.write("kinds/picky.yaml", "agent: claude\nmodel: claude-own\n")
    assert model() == "claude-own"
    assert {stake: model("--stake", stake) for stake in ("low", "normal", "high")} == STAKE_MODELS["anthropic"]
    user.write(user.config / "config.yaml", "models: {anthropic: {high: claude-huge}}\n")
    assert (model("--stake", "HIGH"), model("--stake", "low")) == ("claude-huge", STAKE_MODELS["anthropic"]["low"])
    assert model("--stake", "high", "--model", "claude-named") == "claude-named"
    assert "'low', 'normal' or 'high'" in user.run("spawn", "x", "--stake", "huge", code=2).stderr
