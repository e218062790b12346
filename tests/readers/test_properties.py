"""What holds for every reader, on files that are made up from a fixed seed. `--whole` makes up many more."""

import csv
import io
import json
import os
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from runner.errors import BadInput
from tests.kinds.saved import WAYS
from tests.readers.table import READERS, Reader, batch

TIMES = 15 if os.environ.get("WHOLE_TABLES") else 1
every_reader = pytest.mark.parametrize("reader", READERS.values(), ids=READERS)


def seeded(examples):
    return settings(
        max_examples=examples * TIMES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )


def laughs(levels):
    """Return a YAML list whose last item, `*a{levels}`, stands for 9 ** levels values."""
    rows = [f"&a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(levels + 1)]
    return f"[{', '.join(rows)}]"


VALUES = [
    *("", "null", "true", "[]", "{}", "[[]]", "[1]", "[null]", "{a: b}", '{"a": 1}', '""', "-1", "0", "1.5", "1e999"),
    *("NaN", ".inf", "9" * 19, "9" * 400, "9" * 5000, "2026-01-01", "2026-13-45", "0001-01-01T00:00:00+23:00"),
    *('"\\ud800"', '"\\0"', '"\\u0000"', '"\\UFFFFFFFF"', "'a{99999999999}'", f"'{'(' * 600}'", "~nobody/a"),
    *("[" * 2000 + "]" * 2000, '{"a":' * 300 + "1" + "}" * 300, "&r [*r]", "!!binary a", "!!set {a}", "!!int a"),
    *(laughs(12), f"{{a: {laughs(12)}, *a12 : 1}}", "{<<: 1}", f"[&s {'x' * 20_000}, {'*s, ' * 500}]"),
]
SIGNS = [*"\n\r\t :,;#-'\"\\[]{}()<>&*!|%@`=?\x85\u2028\ufeff\0é😀", ": ", "- ", " #", "---\n", "\n  "]
TOKEN = re.compile(r'"[^"\n]*"|\[[^\[\]\n]*\]|[\w.+-]+|.', re.DOTALL)


@st.composite
def damaged(draw, sample):
    """Return the sample with some of its words replaced, repeated or dropped."""
    tokens = TOKEN.findall(sample)
    words = [at for at, token in enumerate(tokens) if token.strip() and token not in SIGNS]
    places = st.integers(0, len(tokens) - 1)
    edit = st.tuples(st.sampled_from(words), st.sampled_from(VALUES)) | st.tuples(
        places, st.sampled_from([*SIGNS, *tokens, "", "\udcff"])
    )
    for at, text in draw(st.lists(edit, min_size=1, max_size=3)):
        tokens[at] = text
    return "".join(tokens).encode(errors="surrogateescape")


@pytest.fixture(autouse=True)
def nobodys_machine(monkeypatch, user):
    monkeypatch.setattr(os, "environ", user.env)


@every_reader
@seeded(40)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(reader, tmp_path, data):
    try:
        reader.of(tmp_path, data.draw(damaged(reader.sample)))
    except BadInput as error:
        assert 0 < len(str(error).encode()) < 5000


@pytest.mark.parametrize("name", ["batch in YAML", "settings", "kind", "preset", "chains", "teams", "mission"])
@seeded(30)
@given(data=st.data())
def test_aliases_exhaust_no_memory_wherever_they_stand(name, tmp_path, data):
    tokens = TOKEN.findall(READERS[name].sample)
    values = [at + 2 for at, token in enumerate(tokens[:-2]) if token == ":" and tokens[at + 1] == " "]
    tokens[data.draw(st.sampled_from(values))] = laughs(12)

    with pytest.raises(BadInput, match=r"values\. Split it|not valid YAML"):
        READERS[name].of(tmp_path, "".join(tokens))


@every_reader
@seeded(6)
@given(ways=st.sets(st.sampled_from(sorted(WAYS)), min_size=1))
def test_a_file_reads_the_same_however_it_was_saved(reader, tmp_path, ways):
    text = reader.sample
    for way in ("blank-lines", "no-last-newline", "crlf", "bom"):
        text = WAYS[way](text) if way in ways else text

    assert reader.of(tmp_path, text) == reader.of(tmp_path, reader.sample)


WORDS = ["Fix", "it", "#12", "#", "#a", "1.10", "010", "1:30", "yes", "2026-01-01", "a,", "b;", "note:", "é😀", "it's"]
WORDS += ["!", "!a", "&a", "*a", "[a]", "{a}", "-", "?", "|", ">", "%", "@a", "`a`", "a#b", '"a"b', "$INPUT", "<<", "="]
TASKS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)
# Alone, these are the right way to write something else: an empty block, a list or a mapping.
OTHER_YAML = re.compile(r"(&a )?([|>]|\[a\]|\{a\})( #.*)?")
UNQUOTED = [
    ("b.yaml", "- {}\n"),
    ("b.yaml", "- task: {}\n  hold: true\n"),
    ("b.yaml", "- task:\n    {}\n"),
    ("b.yaml", "- {{task: {}, hold: true}}\n"),
    ("b.csv", "task\n{}\n"),
    ("b.csv", "task,title\n{},Mine\n"),
    ("b.csv", "task,title\n{}\n"),
    ("b.csv", "kind;task\ncoder;{}\n"),
]


@pytest.mark.parametrize(("file", "form"), UNQUOTED)
@seeded(120)
@example(task="Fix a, it #12")
@given(task=TASKS.filter(lambda task: not OTHER_YAML.fullmatch(task)))
def test_an_unquoted_task_comes_back_whole_or_is_refused(tmp_path, file, form, task):
    with suppress(BadInput):
        [item] = Reader(file, batch, "").of(tmp_path, form.format(task))

        if isinstance(item.get("task"), dict | list):  # On a line of its own, `note: a` is a task in JSON.
            assert "\n    " in form
            return
        # A separator at the very end may be the format's own. No task at all is refused by the spawn.
        assert item.get("task") in (task, task.removesuffix(",").strip(), task.removesuffix(";"), None)


def as_csv(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["Task", "Timeout"], *([row["task"], 7] for row in rows)])
    return text.getvalue()


@seeded(60)
@given(st.lists(st.text([*SIGNS[:-5], "a"], min_size=1).map(lambda text: f"a{text}b"), min_size=1, max_size=3))
def test_every_format_gives_back_the_tasks_that_a_program_wrote(tmp_path, texts):
    rows = [{"task": re.sub("[\0\r]", "", text), "timeout": 7} for text in texts]
    files = [("b.json", json.dumps(rows, indent=2)), ("b.yaml", json.dumps(rows))]
    files += [("b.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows))]
    files += [("b.csv", as_csv(rows, separator)) for separator in ",;\t"]

    for file, text in files:
        assert Reader(file, batch, "").of(tmp_path, text) == rows
