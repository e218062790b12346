"""Whether a change to a test file only adds tests. It is read by its indentation, so that any language will do."""

import re
from pathlib import PurePosixPath

from runner.contract.filetypes import is_test_setting

_DEFINITION = re.compile(
    r"\s*(?:\w+ )*?(?:def|class|func|fn|void|function) (\w+)"
    r"""|\s*(?:await )?(?:\w+\.)?(?:it|test|describe|Run)\(\s*["'`]([^"'`]+)"""
    r"|(?:(?:const|let|var) )?(\w+) *(?::[^=]+)?=(?!=)"
)
_IMPORT = re.compile(r"\s*(import|from|use|using)\b|.*\brequire\(")
_COMMENT = re.compile(r"\s*(#(?!\[)|//|/?\*|$)")
_ENDS_THE_RUN = re.compile(r"\b(os\._exit|pytest\.exit|atexit)\b")
_HOOK = re.compile(r"\bdef pytest_(?!configure|addoption|generate_tests)|\bcollect_ignore|\bautouse\b[\s\S]*\bskip")
_SWITCHES_OFF = re.compile(r"(?i)\b(skip\w*|xfail|expectedFailure|load_tests|__test__)\b")


def only_adds_tests(path: str, old: str, new: str) -> bool:
    is_fixtures = PurePosixPath(path).name == "conftest.py"
    if is_test_setting(path) and not is_fixtures:
        return False
    if not old.strip():
        return not (_ENDS_THE_RUN.search(new) or _HOOK.search(new))
    rest, added = _without_new_definitions(_code(new), old)
    # A new test may skip itself. Anything else that is new could do that to the old ones.
    helpers = "\n".join(text for name, text in added.items() if not _is_test(name))
    return rest == _code(old) and not any(rule.search(helpers) for rule in (_ENDS_THE_RUN, _HOOK, _SWITCHES_OFF))


def new_tests(old: str, new: str) -> set[str]:
    """Return the names of the tests that only the new text has."""
    names = (_defined(line) for line in new.splitlines())
    return {name for name in names if name and _is_test(name) and not mentions(old, name)}


def _is_test(name: str) -> bool:
    return " " in name or name.lower().startswith("test")


def _defined(line: str) -> str | None:
    match = _DEFINITION.match(line)
    return match[match.lastindex or 0] if match else None


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _code(text: str) -> list[str]:
    """Return the lines that are no comment and no import."""
    lines = [line.rstrip() for line in text.splitlines() if not _COMMENT.match(line)]
    code, position = [], 0
    while position < len(lines):
        if _IMPORT.match(lines[position]):
            position = _end_of_block(lines, position)
        else:
            code.append(lines[position])
            position += 1
    return code


def _without_new_definitions(lines: list[str], old: str) -> tuple[list[str], dict[str, str]]:
    """Return the other lines, and the text of each definition whose name the old text does not know."""
    rest, added, position = [], {}, 0
    while position < len(lines):
        head = position
        while head < len(lines) and lines[head].lstrip().startswith(("@", "#[")):
            head = _end_of_block(lines, head)
        name = _defined(lines[head]) if head < len(lines) else None
        if name and not mentions(old, name):
            end = _end_of_block(lines, head)
            added[name], position = "\n".join(lines[position:end]), end
        else:
            rest.append(lines[position])
            position += 1
    return rest, added


def _end_of_block(lines: list[str], start: int) -> int:
    """Return the position after a line, the lines indented below it, and its closing brackets."""
    depth = _depth(lines[start])
    for position in range(start + 1, len(lines)):
        line = lines[position]
        if _depth(line) < depth or (_depth(line) == depth and line[depth] not in ")]}"):
            return position
    return len(lines)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
