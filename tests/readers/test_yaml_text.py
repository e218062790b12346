"""Unquoted YAML: text stays whole, and real comments stay comments."""

import json

import pytest
import yaml

from dispatcher.config.kinds.manifests import BUILT_IN
from dispatcher.config.userfiles import parse_yaml, read_yaml
from runner.errors import BadInput
from tests.readers.table import Reader, batch

BATCH = Reader("b.yaml", batch, "")


@pytest.mark.parametrize(
    "task",
    ["Fix issue #123 in the parser", "#12 is broken", "See #12: it's #general", "1.10", "yes", "2026-01-01", "1:30"],
)
def test_a_task_is_what_was_typed(tmp_path, task):
    assert BATCH.of(tmp_path, f"- {task}\n- {task}\r- task: {task}\n") == [{"task": task}] * 3


@pytest.mark.parametrize(
    "item",
    [
        *("task: Fix # of retries", "# of retries", "! grep x", "!important fix", "&more tests", "*all* tests"),
        *("{task: Fix a, then b}", "[WIP]", "[WIP] Fix it", "Fix this:", '"Save" #12 is broken', "{{name}} is wrong"),
        *("Fix the bug\n  #urgent in the parser", '"Fix" #abc now'),
        *("Fix issue\n  #123 too", "#12 is broken\n  since Monday", "task: a\n  title: Fix # of retries"),
        *("task: a\n  verify: ! grep TODO a", "task: a\n  verify: [ -f a ]"),
    ],
)
def test_what_yaml_would_alter_is_refused_with_the_mend(tmp_path, item):
    with pytest.raises(BadInput, match=r"b\.yaml, line [23]\b.* in quotes"):
        BATCH.of(tmp_path, f"- Fine\n- {item}\n")


def test_an_items_other_text_stays_whole_and_its_comments_go(tmp_path):
    text = """\
# All of them
- task: 'Fix # of retries' # why
  title: Fix #12 for good
  closes: #12 # the report
  repo: octo/app #3
  name: 1.10
  timeout: 60 # seconds
  kind: coder #the usual
  verify: grep -q "a #b" c
  setup: auto # as inferred
- task: {issue: 12, country: no, version: 1.5, due: 2026-01-01}
"""
    first, second = BATCH.of(tmp_path, text)

    assert first == {
        "task": "Fix # of retries",
        "title": "Fix #12 for good",
        "closes": ("#12",),
        "repo": "octo/app #3",
        "name": "1.10",
        "timeout": 60,
        "kind": "coder",
        "verify": 'grep -q "a #b" c',
        "setup": "auto",
    }
    assert json.dumps(second["task"]) == '{"issue": 12, "country": "no", "version": 1.5, "due": "2026-01-01"}'


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("prompt_template: Count the # of {{task}}", "Count the # of {{task}}"),
        ("template: Fix #12 with $INPUT", "Fix #12 with $INPUT"),
        ("system_prompt: # none yet", None),
        ("description: For #general # ours", "For #general"),
        ("verify: pytest -q # it's quick", "pytest -q"),
        ("env: {A: 3.10, B: off, KEY}", {"A": "3.10", "B": "off", "KEY": None}),
        ("output_schema:\n  template: a # why", {"template": "a"}),
        ("budget: {tokens: 3,000,000, usd: 2}", {"tokens": "3,000,000", "usd": 2}),
        ("timeout: 1:30", "1:30"),
        ("timeout: 010", "010"),
        ("a: [&b {x: 1, y: 2}, {<<: *b, y: 3}]", [{"x": 1, "y": 2}, {"x": 1, "y": 3}]),
    ],
)
def test_other_files_mean_what_was_typed(text, meant):
    assert list(parse_yaml(text, "a.yaml").values()) == [meant]


def test_a_fraction_keeps_its_spelling_and_is_written_as_a_number():
    fields = parse_yaml("a: 100.000", "a.yaml")

    assert (fields["a"].text, json.dumps(fields)) == ("100.000", '{"a": 100.0}')


def test_the_shipped_kinds_and_presets_read_as_any_yaml_reader_has_them():
    files = sorted(BUILT_IN.rglob("*.yaml"))

    assert files
    assert [read_yaml(path) for path in files] == [yaml.safe_load(path.read_bytes()) for path in files]


def test_a_comment_is_no_part_of_a_checkpoint():
    assert parse_yaml("human_checkpoints:\n- production deploy  #1 risk\n", "a") == {
        "human_checkpoints": ["production deploy"]
    }
