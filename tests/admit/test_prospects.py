"""A job that is sure to fail is refused at its spawn, and so is its dry run."""

import shutil

import pytest

from tests.rig.user import STATE_REPO

KEY = {"ANTHROPIC_API_KEY": "made-up-key"}
OWN = "{name: mine, base_url: 'http://127.0.0.1:9/v1', model: tiny}"


@pytest.fixture
def user(user):
    user.lends = False
    return user


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    ("kind", "args", "env", "says"),
    [
        ("agent: claude", ["x"], {}, "no key for a model. Set ANTHROPIC_API_KEY"),
        ("agent: claude", ["x"], KEY | {"PATH": "bare"}, "nor is npm"),
        ("binary: /opt/absent/aider", ["x"], {}, "give kind mine an `install` command"),
        ("binary: cat\nsecrets: [DB_URL]", ["x"], {}, "needs the variable DB_URL"),
        ("binary: echo\ninvocation: prompt-arg", ["x" * 200_000], {}, "over 128 KB"),
        ("binary: cat\nsubstrate: gha", ["x"], {}, "needs a GitHub token"),
        ("binary: cat", ["--budget-tokens", "999999999999", "x"], {}, "Lower --budget-tokens"),
    ],
    ids=["key", "npm", "program", "variable", "argument", "token", "budget"],
)
def test_both_are_refused_alike(user, dry_run, kind, args, env, says):
    user.write(user.config / "kinds/mine.yaml", kind)
    if "PATH" in env:
        (user.folder / "git").symlink_to(shutil.which("git"))
        env = env | {"PATH": str(user.folder), "BRANCHRUN_UNCONFINED": "true"}

    ran = user.run("spawn", "--kind", "mine", *dry_run, *args, env=env, code=None)

    assert ran.code and says in ran.stderr
    assert (ran.stdout, user.ledger()) == ("", [])


def test_a_dry_run_knows_that_a_dollar_cap_needs_a_price(user):
    user.could_run_agents()
    user.write(user.config / "kinds/mine.yaml", f"agent: pi\nproviders: [{OWN}]")

    assert "price of tiny" in user.run("spawn", "--kind", "mine", "--dry-run", "--budget-usd", 1, "x", code=2).stderr


def test_a_dry_run_shows_the_agent_that_has_a_key(user):
    user.install("npm")
    user.write(user.config / "kinds/mine.yaml", "agent: codex\nfallback_agents: [claude]")

    assert user.result(user.spawn("x", "--dry-run", kind="mine", env=KEY))["would_invoke"][0] == "claude"


def test_a_held_job_may_get_its_key_later(user):
    assert user.state(user.spawn("x", "--hold", "--async", kind="writer")) == "queued/approval"


def without_key(user, **env):
    return user.run("spawn", "--kind", "writer", "x", env=env, code=2).stderr


def test_no_key_points_to_init_or_to_the_state_repo_of_the_settings(user):
    assert "`branchrun init` sets up" in without_key(user)
    assert "--substrate gha" in without_key(user, BRANCHRUN_STATE_REPO="octo/jobs")


def test_a_fresh_machine_finds_the_state_repo_by_its_token(user, new_user, github):
    fresh = new_user(**github.env())
    assert "--substrate gha" not in without_key(fresh)
    user.run("init", env=github.env())

    assert f"--substrate gha, to run it on GitHub Actions with the keys stored in {STATE_REPO}" in without_key(fresh)


def test_a_dry_run_on_gha_needs_a_key_there_and_writes_nothing(user, state, github):
    args = ("spawn", "--kind", "codex", "--dry-run", "x")
    assert "OPENAI_API_KEY with `branchrun secrets set" in user.run(*args, code=2).stderr

    state.secrets["OPENAI_API_KEY"] = "made-up-key"

    assert user.state(user.run(*args).stdout.strip()) == "done"
    assert not state.runs


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("--repo", "octo/absent"), "octo/absent"),
        (("--repo", "octo/app", "--substrate", "gha"), "REPO_TOKEN"),
        (("--repo", "octo/app", "--pr", "--repo-secret", "READER"), "write"),
    ],
)
def test_a_dry_run_is_refused_for_a_repo_that_the_job_could_not_use(user, state, github, arguments, says):
    github.create_repo("octo/app").commit({"a": "a\n"})
    user.env["READER"] = github.add_token({"contents": "read"}, repos=["octo/app"])

    real, dry = (
        user.run("spawn", "--kind", "shell", *arguments, *more, "true", code=None) for more in ((), ["--dry-run"])
    )

    assert (dry.code, dry.stderr) == (real.code, real.stderr)
    assert dry.code > 0 and says in dry.stderr and not user.ledger()
