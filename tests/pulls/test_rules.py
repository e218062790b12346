"""The pure rules: what starts a round, what its task holds, and what an agent's text can do."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.config.addresses import locate
from dispatcher.features.intake.labels import approval_of
from dispatcher.jobs.pulls.checks import telling_part
from dispatcher.jobs.pulls.feedback import Discussion, Failure, Feedback, Words, is_command
from dispatcher.spawn.review import LONGEST_COMMENT, written
from runner.errors import BadInput
from runner.pages.comment import signed
from runner.pages.inert import closing_nothing, inert
from runner.pages.markdown import JOINER, plain
from runner.pages.pull import END, start_mark, updated
from tests.pages.reader import HOSTILE, Page

MORE_HOSTILE = [
    "&#64;victim &commat;victim \\@victim &num;1 GH\\-1 GH-1 octo/app#1",
    "https://evil.invalid https:\\/\\/evil.invalid www.evil.invalid <https://evil.invalid> mail@evil.invalid",
    "[x]: //evil.invalid\n\n![x] [y][x] !\\[x](a) [![x](a)](b)",
    "> ```\n> x\n\n```\n@victim\n```\n@victim",
    "- ~~~\n  x\n```\n<img src=x>\n```",
    "| a |\n|---|\n| `x | @victim #1` |",
    "<!--\n```\n-->\n<img src=x>\n```\n<pre>\n<!-- branchrun end -->",
    "```mermaid\ngraph TD; A[<img src=x>]\n```\n$\\href{x}{y}$",
    "    ```\n<img src=x>\n    ```\n@victim",
]


@pytest.mark.parametrize("text", [*HOSTILE, *MORE_HOSTILE])
def test_an_agents_text_mentions_links_and_loads_nothing(text):
    shown = Page(f"{inert(text)}\n\n## Ours")

    assert not shown.links and not {"img", "details", "a"} & set(shown.tags)
    assert not re.search(r"@\w|#\d|GH-\d|://", shown.live_text) and "```mermaid" not in inert(text)
    assert (shown.tags[-1], shown.live_text.split()[-1]) == ("h2", "Ours")


def test_its_markdown_is_shown_and_its_code_blocks_can_be_copied():
    text = inert("# Why\n\n- **one** `two`\n\n  ```python\n  @cache\n  a = b[0](c)  # 1\n  ```")

    assert {"h3", "li", "strong", "code"} <= set(Page(text).tags) and "```python\n@cache\na = b[0](c)  # 1\n```" in text


@pytest.mark.parametrize(
    "text", ["Fixes #1", "closed: a/b#1", "RESOLVE GH-1", "fix\nhttps://github.com/a/b/issues/1", "close #1"]
)
def test_code_closes_nothing_in_a_squashed_commit(text):
    assert JOINER in closing_nothing(text).split()[0]


def test_its_spans_of_code_and_its_addresses_can_be_copied():
    text = inert("Use `@cache` or `List<int>`, see https://docs.example/a#1.")

    assert text == "Use `@cache` or `List<int>`, see `https://docs.example/a#1`."


@given(
    st.lists(
        st.sampled_from([*"`\\|\n $>-!", "```", "~~~", "@a", "#1", "<img>", "http://a", "[a](b)", "|-|\n", "    "])
    )
)
@settings(max_examples=500, deadline=None, derandomize=True)
def test_no_mix_of_marks_comes_alive(pieces):
    shown = Page(inert("".join(pieces)))

    assert not {"img", "a"} & set(shown.tags) and not re.search(r"@a|#1|://", shown.live_text)


def test_a_title_cannot_turn_the_checks_off():
    assert "[skip ci]" not in plain("Fix it [skip ci]") and "[CI SKIP]" not in plain("[CI SKIP]")


def test_a_description_replaces_only_its_own_text():
    old, new = (f"{start_mark('a')}\n\n{word}\n\n{END}\n" for word in ("old", "new"))

    assert updated(f"above\r\n{old}below", new) == f"above\r\n{new}below"
    assert updated("rewritten", new) == f"rewritten\n\n{new}"


@pytest.mark.parametrize(
    "text",
    ["/branchrun", "\ufeff /BranchRun: go", "\r\n/branchrun\r\ngo", "/branchrun, go", "> Why?\r\n\r\n/branchrun go"],
)
def test_a_command_as_people_type_it(text):
    assert is_command(text)


@pytest.mark.parametrize(
    "text",
    [
        "> /branchrun go",
        "try /branchrun",
        "/branchrunner",
        "`/branchrun` go",
        "",
        "```\n/branchrun\n```",
        signed("/branchrun go", "mark"),
    ],
)
def test_what_only_speaks_of_the_command(text):
    assert not is_command(text)


def said(key, text="", by_writer=True, **fields):
    return Words(key, "somebody", by_writer, text or key, **fields)


def test_only_a_writers_request_or_a_failure_starts_a_round_and_each_only_once():
    remarks = (
        said("asks", asks_for_changes=True),
        said("chat"),
        said("alien", "/branchrun", False, asks_for_changes=True),
    )
    talk = Discussion(
        "a", "line 1", "", (said("before", by_writer=False), said("go", "/branchrun"), said("after", by_writer=False))
    )
    lonely = Discussion("b", "", "", (said("alone", "/branchrun", False),))
    feedback = Feedback(remarks, (talk, lonely), (Failure("red", "CI"),))

    assert feedback.cues(()) == ["asks", "go", "red"]
    taken = feedback.for_poll(()).keys
    assert taken == ["asks", "chat", "before", "go", "red"]
    assert feedback.cues(taken) == feedback.for_poll(taken).keys == []
    assert feedback.for_user(taken).keys == ["asks", "alien", "before", "go", "after", "alone", "red"]


def test_a_flood_of_strangers_does_not_crowd_out_a_writer():
    flood = [Discussion("a", "", "", (said(f"n{n}", "x" * LONGEST_COMMENT, False),)) for n in range(50)]
    feedback = Feedback((), (*flood, Discussion("a", "", "", (said("wanted"),))), (Failure("red", "CI"),))

    review = written(1, feedback, (), lambda _: "log")

    assert review.keys[:2] == ("wanted", "red") and len(review.keys) < 20 and review.outside_text == "review"


def test_a_log_ends_at_its_last_error():
    log = "\ufeff2026-01-01T00:00:00.0000000Z one\n2026-01-01T00:00:01.0000000Z ##[error]two\nPost job cleanup."

    assert telling_part(log.encode()) == "one\n##[error]two"


@pytest.mark.parametrize(
    "edited, renamed, is_changed", [(None, None, False), ("1", "1", False), ("2", None, True), (None, "3", True)]
)
def test_an_edit_in_the_labels_own_second_is_not_approved(edited, renamed, is_changed):
    events = [{"__typename": "LabeledEvent", "createdAt": at, "label": {"name": name}} for at, name in ("0b", "9c")]
    events.insert(1, {"__typename": "LabeledEvent", "createdAt": "2", "label": {"name": "BranchRun"}})
    renames = [{"__typename": "RenamedTitleEvent", "createdAt": renamed}] if renamed else []

    assert approval_of({"lastEditedAt": edited, "timelineItems": {"nodes": events + renames}}) == (
        events[1],
        is_changed,
    )


@pytest.mark.parametrize(
    "text",
    [
        " a/b#1\n",
        "https://github.com/a/b/pull/1/files#diff-2",
        "github.com/a/b/issues/1",
        "HTTPS://www.GitHub.com/a/b/pull/1?x",
    ],
)
def test_a_reference_as_people_paste_it(text):
    assert locate(text, "https://github.com") == ("a/b", 1)


def test_what_is_no_reference():
    assert [locate(text, "https://github.com") for text in ("a/b", "#1", "a/b#0", "a/b@fix/issues/1")] == [None] * 4
    with pytest.raises(BadInput, match="GH_HOST"):
        locate("https://other.example/a/b/pull/1", "https://github.com")
