"""Every reader of files that come from outside, each with a file that it reads."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dispatcher import Dispatcher
from dispatcher.config.kinds.agent_files import agent_fields, agent_kind
from dispatcher.config.kinds.manifests import read_kind, read_policy
from dispatcher.config.project import Project
from dispatcher.config.settings import project_file
from dispatcher.config.userfiles import read_bytes, read_text
from dispatcher.features.chains.files import read_chains
from dispatcher.features.collect.notes import Notes
from dispatcher.features.contexts.file import read_context
from dispatcher.features.intake.mail import MAIL_LIMIT, parse_mail
from dispatcher.features.missions.files import PROFILE, parse_brief, read_mission, read_profile
from dispatcher.features.teams.files import read_teams
from dispatcher.reconcile.budget.home import chosen_limits
from dispatcher.reconcile.imported import imported
from dispatcher.spawn.batch import read_batch
from dispatcher.spawn.inference import infer
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.repo_list import read_repos
from dispatcher.spawn.request import SpawnRequest
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.file import Ledger
from runner.contract.mission import Profile


class Reader(NamedTuple):
    file: str
    read: Callable[[Path], Any]  # What it returns has nothing that depends on lines or on the time.
    sample: str

    def of(self, folder, content):
        path = folder / self.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.read(path)


def batch(path):
    usual = dict(SpawnRequest())
    return [{name: value for name, value in item if value != usual.get(name, value)} for item in read_batch(path, {})]


def tasks(path):
    return [(read_task(item, path.parent), item.model_dump_json(exclude={"source"})) for item in read_batch(path, {})]


def service_at(folder):
    return Dispatcher(home=folder, project=folder).service


def ledger(path):
    path.with_suffix(".index").unlink(missing_ok=True)
    return [entry.to_line() for entry in Ledger(path).select()]


def left_result(path):
    entry = Entry.model_validate_json(LEDGER).model_copy(update={"workdir": str(path.parent)})
    return json.dumps(imported(service_at(path.parent), entry).fields, ensure_ascii=False).encode()


def checklist(path):
    notes = Notes(path)
    notes.update("Pending", ["- new"])
    return [line.strip() for line in notes.lines if line.strip()]


def inferred(*others):
    def read(path):
        files = dict.fromkeys(others, b"{}") | {path.name: read_bytes(path, 2_000_000)}
        return infer(files, files.__getitem__, "")

    return read


def mission(path):
    return read_mission(path.parent, None, Profile()).model_dump_json(exclude={"run", "text"})


LEDGER = (
    '{"id":"a1","kind":"writer","status":"done","workdir":"w","budget_tokens":20000,"round":1,"async":false,'
    '"ts_utc":"2026-11-02T09:15:00Z"}\n'
)
READERS = {
    "batch in YAML": Reader(
        "b.yaml",
        tasks,
        "- &base {task: 'One', timeout: 60, budget_usd: 1.5}\n- <<: *base\n  task: {issue: 12, say: [a, b]}\n"
        "  env: {A: 3.10}\n  closes: #12\n- Fix issue #123\n",
    ),
    "batch in JSON Lines": Reader("b.jsonl", tasks, '{"task": "One", "timeout": 60, "after": [1]}\n"Two"\n'),
    "batch in JSON": Reader("b.json", tasks, '[\n {"task": {"n": 1.5}, "budget_tokens": 900},\n "Two"\n]\n'),
    "batch in CSV": Reader(
        "b.csv", tasks, 'Task,Budget Tokens,hold,label,env\n"One,\n""two""",900,TRUE,"a, b",A=1\nThree,,,,\n'
    ),
    "task file": Reader(
        "t.md", lambda path: read_task(SpawnRequest(task_file=path), path.parent)[0].strip(), "# Fix\n\nit #1\n"
    ),
    "settings": Reader(
        ".branchrun/config.yaml",
        lambda path: project_file(path.parents[1]),
        "daily_token_limit: 1000\npoll_interval: 0.5\nhold_patterns: 'a+, b{2}'\nmodels: {openai: {low: mini}}\n"
        "setup:\n- make # all\nverify: make test\nenv: {A: 1, KEY: }\nprotect: ['*.lock']\nallow: a.example:443\n",
    ),
    "kind": Reader(
        "own.yaml",
        lambda path: read_kind(path).to_bytes(),
        "description: Mine\nagent: claude\ndefault_timeout: 60\ntools: read, bash(git diff:*)\nenv: [A=1, KEY]\n"
        "prompt_template: |\n  Do {{task}}\n  now\nproviders: [{name: own, prices: {input: 1.5, output: 2}}]\n"
        "output_schema: {type: object, properties: {n: {maximum: 1.5, pattern: a+}}}\n",
    ),
    "preset": Reader(
        "own.yaml",
        lambda path: read_policy(path).to_bytes(),
        "endpoints:\n- hosts: [a.example]\n  allow: [GET /a/**]\nbinaries: [claude]\n",
    ),
    "preset of another tool": Reader(
        "own.yaml",
        lambda path: read_policy(path).to_bytes(),
        "preset: {name: docs, description: Reads}\nnetwork_policies:\n  wiki:\n    endpoints:\n    - host: a.example\n"
        "      port: 443\n      rules:\n      - allow: {method: GET, path: '/pages/**'}\n"
        "    binaries:\n    - {path: /usr/local/bin/claude}\n",
    ),
    "agent file": Reader(
        "own.md",
        lambda path: agent_kind(agent_fields(path, "claude"), path, None).to_bytes(),
        "---\nname: own\ndescription: Moves\ntools: Read, Bash(git diff:*)\nmodel: inherit\nmaxTurns: 5\n---\nGo.\n",
    ),
    "chains": Reader(
        "agent-chain.yaml",
        lambda path: [(chain.name, chain.steps) for chain in read_chains(path)],
        "chains:\n- name: up\n  steps:\n  - agent: coder\n    template: Fix $INPUT\n"
        "two:\n  steps: [{agent: a, prompt: b}]\n",
    ),
    "teams": Reader("teams.yaml", read_teams, "teams:\n- name: up\n  agents: [coder, reviewer]\ntwo: a, b\n"),
    "mission": Reader(
        "goals.md",
        mission,
        "---\nmission_id: cut\npriority: high\nbudget: {children_max: 6, usd_hard: 20, tokens_hard: 3000000}\n"
        "human_checkpoints: deploy, drop table\n---\nHalve it.\n",
    ),
    "brief": Reader(
        "brief.md",
        lambda path: parse_brief(read_text(path), path).to_bytes(),
        "---\nmodel: mini\nallowed_tools: Read Edit\nmax_turns: 5\n---\nDo it.\n",
    ),
    "profile": Reader(
        PROFILE, lambda path: read_profile(Project(path.parents[2])), "## Skills\n- one\n\n## User notes\nBe brief.\n"
    ),
    "context file": Reader(
        "c.md",
        lambda path: read_context(path).items,
        "# Subagent Context: a\n\n## Metadata\n- created: now\n\n---\n## External Message\nHi\n\n---\n"
        "## Directive — Round 1 — 2026-01-01T00:00:00Z\n````verbatim\nGo\n````\n",
    ),
    "checklist": Reader("HEARTBEAT.md", checklist, "# List\n\n```\n## Pending\n```\n## Pending\n- old\n"),
    "repo list": Reader("repos", lambda path: read_repos(service_at(path.parent), path), "octo/app # one\nocto/b@v1\n"),
    "repo list in JSON": Reader(
        "repos", lambda path: read_repos(service_at(path.parent), path), '[{"nameWithOwner": "octo/app"}]\n'
    ),
    "email": Reader(
        "m.eml",
        lambda path: parse_mail(read_bytes(path, MAIL_LIMIT), path),
        'From: a@b.example\nSubject: =?utf-8?q?Fix?=\nContent-Type: multipart/mixed; boundary="b"\n\n--b\n'
        "Content-Type: text/html; charset=utf-8\n\n<p>Fix <a href=x>it</a></p>\n--b\n"
        'Content-Disposition: attachment; filename="a.txt"\nContent-Transfer-Encoding: base64\n\nYQ==\n--b--\n',
    ),
    "ledger": Reader("ledger.jsonl", ledger, LEDGER),
    "budget": Reader(
        "budget.json",
        lambda path: chosen_limits(service_at(path.parent)),
        '{"date_utc": "2026-11-02", "daily_limit": 200000, "spent_by_kind": {"writer": 20000}}\n',
    ),
    "result of another tool": Reader(
        "result.json", left_result, '{"status": "done", "summary": "Wrote it", "files_changed": ["a.md"]}\n'
    ),
    "pyproject": Reader(
        "pyproject.toml",
        inferred(),
        '[project]\nname = "a"\nrequires-python = ">=3.9"\n[project.optional-dependencies]\ntest = ["pytest>=7"]\n'
        '[dependency-groups]\ndev = ["b", {include-group = "dev"}]\n',
    ),
    "setup.py": Reader("setup.py", inferred(), "setup(tests_require=['pytest'], extras_require={'test': ['a']})\n"),
    "tox": Reader("tox.ini", inferred("setup.py", "requirements.txt"), "[testenv]\ndeps =\n  pytest\n  -r a.txt\n"),
    "package.json": Reader(
        "package.json", inferred(), '{"packageManager": "pnpm@9.1.0", "scripts": {"test": "jest"}, "workspaces": []}\n'
    ),
    "yarn": Reader(".yarnrc.yml", inferred("package.json", "yarn.lock"), "yarnPath: .yarn/y.cjs\nplugins: [{a: b}]\n"),
    "cargo": Reader("Cargo.toml", inferred(), '[package]\nname = "a"\n[workspace]\nmembers = ["a/*"]\n'),
}
