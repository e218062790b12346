"""Spawning one task with --pr in fifty repos."""

import sys

from tests.benchmark.stage import SPAWN, Row, seconds

REPOS = 50
IN_TURN = "from dispatcher.spawn import obstacles; obstacles.AT_ONCE = 1; from dispatcher.cli import main; main()"


def fifty(stage):
    """Time the spawn, which reads each repo and tries the token's write access, eight repos at a time.

    Measured: 8.3 s and 60 REST calls, against 33.4 s for a repo at a time (0.25x).
    """
    github, user = stage.github, stage.user("campaign")
    with stage.no_latency():
        names = [f"octo/campaign-{number}" for number in range(REPOS)]
        for name in names:
            github.create_repo(name).commit({"pyproject.toml": "[project]\nname = 'app'\n"})
        user.run("secrets", "set", "REPO_TOKEN", stdin=github.token)
        user.run("init", "--secret", "REPO_TOKEN")
    user.env["REPO_TOKEN"] = github.token  # With the secret at hand, the spawn also checks that it may write.
    command = (*SPAWN, "--substrate", "gha", "--repos", user.write("repos.txt", "\n".join(names)), "--pr", "A task")
    with stage.no_limits():
        in_turn = seconds(user, *command, program=(sys.executable, "-P", "-c", IN_TURN))
    github.requests.clear()
    ours = seconds(user, *command)
    figure = f"{ours:.1f} s, {sum(request.is_api for request in github.requests)} REST calls"
    work = f"`spawn --pr --async` in {REPOS} private repos"
    yield Row(work, figure, f"{in_turn:.1f} s, a repo at a time", f"{ours / in_turn:.2f}x", "", None)
