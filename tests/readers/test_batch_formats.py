"""Batches as spreadsheets and programs save them."""

import json

import pytest

from runner.errors import BadInput
from tests.readers.table import Reader, batch

ITEMS = [{"task": 'Fix "a", then; b\nand c', "budget_tokens": 900, "hold": True}, {"task": "Two"}]
CELL = '"Fix ""a"", then; b\nand c"'


def read(folder, name, content):
    return Reader(name, batch, "").of(folder, content)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", f"task,budget_tokens,hold\n{CELL},900,true\nTwo,,\n"),
        ("b.CSV", f"\ufeffTask;Budget Tokens;HOLD\n{CELL};900;TRUE\nTwo;;FALSE\n".replace("\n", "\r\n")),
        ("b.csv", f"sep=;\nHold;BudgetTokens;task\nyes;900;{CELL}\n;;Two"),
        ("b.tsv", f"task\tbudget-tokens\thold\n{CELL}\t900\tTrue\nTwo\n"),
        ("b.csv", f"Sprint 12,,,,\n,,,,\ntask,budget tokens,hold,,\n{CELL},900,TRUE,,\n,,,,\n\nTwo,,,,\n,,,,\n"),
        ("b.csv", f"hold, budget_tokens, task\ntrue, 900, {CELL}\n, , Two\n"),
        ("b.txt", f'"task","budget_tokens","hold"\r{CELL},"900","1"\r"Two","",""\r'),
        ("b.json", json.dumps(ITEMS, indent="\t")),
        ("b.json", json.dumps([ITEMS[0], "Two"])),
        ("stdin", json.dumps(ITEMS, indent=2)),
    ],
)
def test_every_form_holds_the_same_jobs(tmp_path, name, text):
    assert read(tmp_path, name, text) == ITEMS


def test_in_a_single_column_a_comma_is_part_of_the_task(tmp_path):
    items = read(tmp_path, "b.csv", 'Task\nFix a, b; and c\n"Quoted, too"\n007\n')

    assert [item["task"] for item in items] == ["Fix a, b; and c", "Quoted, too", "007"]


def test_a_list_is_split_only_where_no_value_can_hold_the_separator(tmp_path):
    text = 'task,label,label,env,services,after\nGo,"a, b",c,"A=1,2\nKEY","serve a,b; x","[""x, y""]"\n'

    assert read(tmp_path, "b.csv", text) == [
        {
            "task": "Go",
            "label": ("a", "b", "c"),
            "env": ("A=1,2", "KEY"),
            "services": ("serve a,b; x",),
            "after": ("x, y",),
        }
    ]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("b.csv", "Plan\ntask,Timout\na,1\n", "line 2: unknown column `Timout` (did you mean `timeout`"),
        ("b.csv", "task,Task\na,b\n", "line 1: there are two columns `task`"),
        ("b.csv", "Fix a\nFix b\n", "has no column `task`"),
        ("b.csv", "Task\ntask,kind\na,coder\n", "line 2 names columns, and so does line 1"),
        ("b.csv", "task,kind\n", "holds no items"),
        ("b.csv", "kind,task\ncoder,Fix a,b\n", "line 2: 'b' is in column 3, which has no name"),
        ("b.csv", "task,title\nFix a, then b\n", "line 2: the `task` may go on"),
        ("b.csv", 'task\na\n"Save" is broken\n', "line 3: a cell starts with a quote"),
        ("b.csv", 'task,kind\n"a,coder\nb,coder\n', "line 2: a cell starts with a quote"),
        ("b.csv", 'task,hold\n"a\nb",\n\nc,maybe\n', "line 5: `hold`"),
        ("b.csv", 'task,env\na,"A=1, B=2"\n', "line 2: `env` may hold one variable or several"),
        ("b.csv", "task,timeout\na,7\nTotal,7\n", "line 3 is a row of totals"),
        ("b.csv", "task,verify\na,TRUE\n", "line 2: `verify` cannot be true or false"),
        ("b.csv", "task,unconfined\na,TRUE\n", "line 2: a file cannot set `unconfined`"),
        ("b.csv", "task\nné\n".encode("cp1252"), "Save it as CSV UTF-8"),
        ("b.xlsx", b"PK\x03\x04\x14\0", "is a workbook. Save the sheet as CSV"),
        ("b.json", '[\n "a",\n {"task": "b",\n  "hold": tru}\n]', "line 4: not valid JSON"),
        ("b.json", '[\n "a",\n\n {"task": "b", "timout": 1}\n]', "line 4: unknown field `timout`"),
        ("b.json", '["a",\n"b"', "line 2: not valid JSON: the array never ends"),
        ("b.json", '["a"]\n["b"]', "line 1: not valid JSON: the array ends early"),
        ("b.json", "[]", "holds no items"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, name, content, complaint):
    with pytest.raises(BadInput) as refused:
        read(tmp_path, name, content)

    assert complaint in str(refused.value)


def test_a_table_becomes_jobs(user):
    user.write("plan.csv", "\ufeffTask;Timeout\r\necho a, b #1;7\r\n")

    [job] = user.run("spawn", "--kind", "shell", "--batch", "plan.csv", "--dry-run").lines

    folder = user.home / "subagents" / job
    assert (folder / "task.txt").read_text() == "echo a, b #1"
    assert json.loads((folder / "job.json").read_text())["limits"]["timeout"] == 7
