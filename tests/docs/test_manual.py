"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import json
import re
import runpy
import sys

import jsonschema
import pytest

from dispatcher.cli import COMMANDS
from runner.git import git
from tests.rig.layout import ROOT, VENV

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAX_WORDS = 16_000
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_current():
    generated = runpy.run_path(str(ROOT / "docs/generate.py"))["generated"]()

    stale = [name for name, text in generated.items() if (ROOT / "docs" / name).read_text() != text]

    assert stale == [], "run docs/generate.py"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text())
        ):
            path = page.parent / target if target else page
            assert path.exists() and (not anchor or anchor in anchors(path)), f"{page.name}: {target}#{anchor}"
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_manual_stays_short_and_each_page_says_when_to_use_it():
    written = [page for page in PAGES if page.name != "reference.md"]

    assert sum(len(page.read_text().split()) for page in written) <= MAX_WORDS
    assert [page.name for page in PAGES[1:] if not re.match(r"# .*\n\n(Use|Read) ", page.read_text())] == []


def test_help_groups_the_commands_and_leads_with_examples(user):
    text = user.run("--help").stdout

    assert text.index("branchrun spawn --kind coder") < min(text.index(f"─ {heading} ─") for heading in COMMANDS)


def test_a_real_record_fits_the_schemas(user):
    folder = user.home / "subagents" / user.spawn("echo x > a.txt", "--verify", "true")
    records = {name: (folder / f"{name}.json").read_text() for name in ("job", "claim", "result")}
    records |= {"event": (folder / "events.jsonl").read_text().splitlines()[0], "entry": json.dumps(user.ledger()[-1])}

    for name, text in records.items():
        jsonschema.validate(json.loads(text), json.loads((ROOT / f"docs/schemas/{name}.json").read_text()))


@pytest.mark.slow
@pytest.mark.in_ci(*(page for page in PAGES if page.name not in ("jobs.md", "orchestration.md", "inbox.md")))
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text()) and page.name != "tutorial.md"],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, user, github, model):
    """In order, in one git repo, with a model that always answers "done"."""
    user.install("node", "claude", "codex", "pi")
    github.mode = "direct"
    github.runner_env |= {name: url for name, url in model.env().items() if name.endswith("_URL")} | {
        "PATH": user.env["PATH"]
    }
    user.env |= model.env() | {"PATH": f"{user.env['PATH']}:{VENV / 'bin'}"}
    if re.search(
        r"branchrun (init|backup)|--substrate gha", "".join(code for _, code in EXAMPLE.findall(page.read_text()))
    ):
        user.env |= github.env()
        if "branchrun init" not in page.read_text():
            user.run("init")
    user.write("main.py", "print('hello')\n")
    for command in (("init",), ("add", "."), ("-c", "user.name=n", "-c", "user.email=n@n", "commit", "-m", "Start")):
        git(*command, cwd=user.project)

    for language, code in EXAMPLE.findall(page.read_text()):
        program = ("bash", "-euo", "pipefail", "-c") if language == "sh" else (sys.executable, "-c")
        example = user.start(code, program=program)
        said = example.communicate()[1]
        assert example.returncode == 0, f"{code}\n{said}"
