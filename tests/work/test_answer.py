"""The JSON object that ends an answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.contract.kind import Kind
from runner.stop import JobFailure
from runner.work.answer import data_of, judge, question_in, summarise
from runner.work.closing import final_object
from tests.work.bench import site

TEXT = st.text(alphabet='{}[]"\\`\n a')
VALUES = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8)
AGENT = Kind(kind="agent", agent="pi")
SCRIPT = Kind(kind="script", binary="bash", default_budget_tokens=0)
REPORT = '{"status": "failed", "summary": "No luck."}'


def with_schema(schema):
    return AGENT.model_copy(update={"output_schema": schema})


def ending(answer, kind=AGENT):
    try:
        if question := question_in(answer, kind):
            raise question
        judge(answer, kind)
    except JobFailure as failure:
        return failure.reason, failure.summary
    return None, summarise(answer, data_of(answer, kind))


@given(
    TEXT,
    st.dictionaries(TEXT, VALUES),
    st.sampled_from(["{}", "{}\n", "```json\n{}\n```\n"]),
    st.sampled_from([None, 2]),
)
def test_the_last_object_is_found_after_any_text(before, data, frame, indent):
    assert final_object(f"{before}\n{frame.format(json.dumps(data, indent=indent))}") == data


@pytest.mark.parametrize(
    "answer",
    ['{"a": 1} and more', "int main() { return 0; }", '{"a": NaN}', '"a": 1}', "[1]", '{"a":' * 99 + "1" + "}" * 99],
)
def test_other_endings_give_no_data(answer):
    assert final_object(answer) is None


def test_the_summary_is_the_stated_one_or_the_first_paragraph():
    assert summarise("One\nline.\n\nMore.", {"summary": 3}) == "One line."
    assert summarise("Text.", {"summary": "Stated."}) == "Stated."
    assert len(summarise("word " * 1000, None)) == 500


@pytest.mark.parametrize(("answer", "schema"), [("No JSON.", {}), ("{}", {"required": ["a"]}), ("{}", {"type": 5})])
def test_what_does_not_fit_a_schema_fails_as_output(answer, schema):
    with pytest.raises(JobFailure) as failure:
        judge(answer, with_schema(schema))

    assert failure.value.reason == "output"


def test_a_schema_cannot_make_the_runner_download():
    with site(lambda path: b"{}") as server, pytest.raises(JobFailure, match="unusable"):
        judge("{}", with_schema({"$ref": f"http://{server.address}/schema"}))

    assert server.requests == []


@pytest.mark.parametrize(
    "closing",
    [
        f"{REPORT}\n\nLet me know if you need more.",
        f"{REPORT} Sorry about that.",
        f"{REPORT}.",
        f"{REPORT}\r\n",
        f"```json\n{REPORT}\n```\n\nSorry.",
        f"~~~\n{REPORT}\n~~~",
        f"My result is `{REPORT}`, sadly.",
        f"**{REPORT}**",
        f"> {REPORT}",
        f"<result>{REPORT}</result>",
        f"{REPORT}\n\n{'A long account of what was tried. ' * 200}",
        f'{REPORT}\n\nThe config that I tried:\n{{"port": 1}}',
        f'{REPORT}\n\nThe health check says:\n```json\n{{"status": "ok", "db": false}}\n```',
        f'{{"status": "done", "summary": "At first."}}\nOn second thoughts:\n{REPORT}\nSorry.',
        '{\n  "summary": "No luck.",\n  "status": "failed"\n}\nSorry.',
        '{"Status": "FAILED", "Summary": "No luck."}',
        '{"status": "failed", "summary": "No\nluck."}',
        '{"status": "failed", "summary": "No luck.",}',
        '{"status": "failed", "summary": "No luck."',
        '{"status": "failed", "summary": "No luck.", "files": ["a",]}',
        "{'status': 'failed', 'summary': 'No luck.'}",
        '{status: "failed", summary: "No luck."}',
        "{\u201cstatus\u201d: \u201cfailed\u201d, \u201csummary\u201d: \u201cNo luck.\u201d}",
        '{\\"status\\": \\"failed\\", \\"summary\\": \\"No luck.\\"}',
    ],
)
def test_the_closing_json_counts_as_models_write_it(closing):
    assert ending(f"I tried.\n\n{closing}") == ("agent", "The agent reports that it did not succeed: No luck.")


def test_quotes_in_a_summary_do_not_hide_the_status():
    assert ending('{"status": "failed", "summary": "The "x" test, alas."}')[1].endswith('The "x" test, alas.')
    assert ending('Sorry.\n{"status": "failed"}\nGoodbye.')[0] == "agent"


@pytest.mark.parametrize("frame", ["I cannot.\n{}\nSorry.", "Result:\n{}\nSorry.", "I cannot. {}", "Here it is:\n{}"])
def test_a_report_may_have_fields_of_its_own(frame):
    assert ending(frame.format('{"status": "failed", "error": "no network"}'))[0] == "agent"


@pytest.mark.parametrize(
    "answer",
    [
        'It now returns:\n{"status": "error", "code": 4}\nAll tests pass.',
        'It returns {"status": "failed"} for a bad key.',
        f'It used to say {REPORT}.\n{{"status": "done", "summary": "Mended."}}\nBye.',
        '{"status": "done", "summary": "Mended.", "checks": [{"status": "failed", "summary": "Before."}]}\nBye.',
        "Use this:\n```js\nres.json({ status: 'error', code })\n```\nThat is all.",
        '{"status": "done", "summary": "Mended."}\nA bad key now gives:\n{"status": "error", "code": 4}',
        '{"status": "success"}',
        '{"status": 500}',
        '{"status": "done: no failed tests"}',
        "{" * 100_000 + "\n" + '{"status":' * 50_000,
    ],
    ids=lambda answer: answer[:30],
)
def test_what_an_answer_only_quotes_does_not_fail_it(answer):
    assert ending(answer)[0] is None


@pytest.mark.parametrize(
    "status",
    [
        "partial",
        "Partially done",
        "partial_success",
        "blocked",
        "incomplete",
        "failed: x",
        "failed to build",
        "blocked_on_credentials",
    ],
)
def test_less_than_the_task_is_not_done(status):
    assert ending(json.dumps({"status": status}))[0] == "agent"


@pytest.mark.parametrize(
    "answer",
    [
        '{"status": "question", "summary": "Which port?"}',
        '{"status": "needs_input", "summary": "I am stuck.", "question": "Which port?"}',
        '{"status": "input-required", "questions": ["Which port?"]}',
        '{"status": "needsClarification", "summary": "Which port?"} Thanks.',
        '{"status": "blocked", "question": "Which port?"}',
        'I looked.\n\nWhich port?\n\n{"status": "waiting for user input", "summary": "I need the port."}',
        'Which port?\n{"status": "NEED_INFO"}',
    ],
)
def test_a_question_is_the_summary(answer):
    assert ending(answer) == ("question", "Which port?")


def test_a_script_is_judged_only_by_what_it_prints_last():
    assert ending(f"{REPORT}\nAll is well.", SCRIPT)[0] is None
    assert ending('{"id": 7, "status": "in_progress"}', SCRIPT)[0] is None
    assert ending(f"Working.\n{REPORT}", SCRIPT)[0] == "agent"


def test_an_object_for_a_schema_may_be_followed_by_words():
    assert data_of('Here:\n```json\n{"a": {\n"b": 1}}\n```\nEnjoy.', with_schema({})) == {"a": {"b": 1}}
