"""The tutorial leads to a merged pull request, when its commands are typed as they stand."""

import re

import pytest

from tests.rig.github import FINE_GRAINED
from tests.rig.layout import ROOT, VENV
from tests.rig.model import run, say

FIX = (
    """printf 'import re\\ndef slug(title):\\n    return "-".join(re.findall("[a-z]+", title.lower()))\\n' > slug.py"""
)
DOCSTRING = """sed -i '/^def /a\\    "Return a slug."' slug.py"""


def agent(request):
    """Fix the bug, or answer the review, each with one command."""
    is_review = "Add a docstring" in request.text
    if ("Return a slug" if is_review else "findall") in request.text:
        return say('{"status": "done", "summary": "Done."}')
    return run(DOCSTRING if is_review else FIX)


@pytest.mark.slow
def test_the_tutorial_ends_with_a_merged_fix(user, github, model):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    *to_the_pull_request, review, pull_and_test = blocks
    repo = github.create_repo("octo/slug")
    model.script(agent)
    user.install("node", "pi")
    github.mode = "direct"
    github.runner_env |= {"ANTHROPIC_BASE_URL": model.url, "PATH": user.env["PATH"]}
    user.env |= model.env("anthropic") | github.env() | {"PATH": f"{user.env['PATH']}:{VENV / 'bin'}"}
    user.env["REPO_TOKEN"] = github.add_token(FINE_GRAINED, login="octo", repos=["octo/slug"])
    helper = f"!f() {{ echo username=octo; echo password={github.token}; }}; f"
    user.write(user.folder / "home/.gitconfig", f'[user]\nname = n\nemail = n@n\n[credential]\nhelper = "{helper}"\n')

    def type_in(*commands):
        script = "\n".join(commands).replace("https://github.com/YOU", f"{user.env['GITHUB_SERVER_URL']}/octo")
        shell = user.start(script, program=("bash", "-euo", "pipefail", "-c"))
        printed, said = shell.communicate()
        assert shell.returncode == 0, said
        return printed, said

    printed, said = type_in(*to_the_pull_request, 'echo "$JOB"')
    assert said.count("done, proven") == 2
    assert said.splitlines()[-1].endswith("/octo/slug/pull/1")

    [pull] = repo.pulls
    repo.add_line_comment(pull, "slug.py", 2, "Add a docstring", user="octo")
    assert "done, proven" in type_in("cd slug", f"JOB={printed.split()[-1]}", review)[1]

    repo.merge(pull)
    type_in("cd slug", pull_and_test)
    assert "Return a slug" in (user.project / "slug/slug.py").read_text()
