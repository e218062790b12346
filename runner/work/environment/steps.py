"""Finding a step that failed in a set-up which went on. `set -e` passes over the `a` of `a && b`, and of `a | b`."""

import re
import shlex
from collections.abc import Iterator

from runner.box.base import Box
from runner.work.environment.notes import take_note

LAST_STEP = "\n\n(exit $?)"  # To put after a script, so that the exit codes of its last command are noted too.
_NOTE = ".branchrun-steps"
_FINE = ("0", "141")  # The second is a closed pipe, as in `yes | a`.
# The failure of these is an answer.
_QUESTION = r"(\w+=\S* )*(\[\[?|test|command -[vV]|which|type|hash|[ef]?grep|git grep|cmp|diff|read)\s|\(\("
_REDIRECTION = r"\s[\d&]?[<>]"
_COMMAND_ENDS = r"(?=[ \t]*([\d&]?[<>]|[;&|)`#\n]|$))"
_OR_ELSE = r"[^;\n]*[;\s})]*\|\|[\s{(!]*"
_IN_CONDITION = r"(\b(if|elif|while|until)\s((?!\b(then|do)\b)[^;\n])*|!\s+)\Z"


def watching(note: str) -> str:
    """Return what to put before a script, so that it notes each command after the exit codes of the one before.

    A command of a sourced file is noted as empty. The trap's last argument keeps `$_` as it was.
    """
    write = f'[[ -f $3 ]] && set -- "$1" ""; builtin printf "%s\\0%s\\0" "$1" "$2" >>{shlex.quote(note)} || :'
    trap = '{ _branchrun_step "${PIPESTATUS[*]-}" "$BASH_COMMAND" "${BASH_SOURCE[0]-}" "$_"; } 2>/dev/null'
    return f"_branchrun_step() {{ {write}; }}; set -T; trap {shlex.quote(trap)} DEBUG; "


def watching_in(box: Box) -> str:
    return watching(str(box.home.inside / _NOTE))


def take_steps(box: Box) -> bytes:
    return take_note(box, _NOTE)


def failed_step(script: str, steps: str) -> str | None:
    """Return the first command whose failure the script has not provided for."""
    script = script.replace("\\\n", "")
    for command, following in dict.fromkeys(_failures(script, steps)):
        if command and not (re.match(_QUESTION, command) or _is_provided_for(script, command, following)):
            return command
    return None


def _failures(script: str, steps: str) -> Iterator[tuple[str, str]]:
    """Yield each command that has failed, with the one that ran next."""
    fields = steps.split("\0")
    codes, commands = fields[::2], fields[1::2]
    for index in range(1, len(commands)):
        latest = re.findall(r"\d+", codes[index])
        ended = zip(reversed(commands[max(0, index - len(latest)) : index]), reversed(latest), strict=False)
        failed = [command for command, code in ended if code not in _FINE]
        is_repeated = codes[index] == codes[index - 1]
        if failed and not (is_repeated and _is_under_way(script, commands[index - 1], commands[index])):
            yield from ((command, commands[index]) for command in failed)


def _is_under_way(script: str, command: str, following: str) -> bool:
    """Return whether the second command starts before the first has ended, and so still sees older exit codes."""
    name = re.escape(command.partition(" ")[0])
    is_function = re.search(rf"(?<![\w-]){name}\s*\(\)|\bfunction\s+{name}\s", script)
    is_piped = re.search(rf"{_pattern(command)}[^;|\n]*\|(?!\|)&?\s*{_pattern(following)}", script)
    has_body = re.match(r"(for|case|eval|source|\.) ", command)
    is_substituted = following != command and following in command
    return bool(is_function or is_piped or has_body or is_substituted)


def _is_provided_for(script: str, command: str, following: str) -> bool:
    """Return whether the script has this command only as a condition, or with the next one as its fallback."""
    places = list(re.finditer(rf"(?<![\w./-]){_pattern(command)}{_COMMAND_ENDS}", script))
    rests = [script[place.end() :] for place in places if not re.search(_IN_CONDITION, script[: place.start()])]
    if not rests:
        return bool(places)
    fell_back = any(re.match(_OR_ELSE + _pattern(following), rest) for rest in rests)
    return fell_back and all(re.match(_OR_ELSE, rest) for rest in rests)


def _pattern(command: str) -> str:
    """Return a pattern for a command as it was written. Bash reports it with its own spaces and redirections."""
    return r"\s+".join(map(re.escape, re.split(_REDIRECTION, command)[0].split()))
