"""What a check's command line tells about the programs that it calls."""

import re
from pathlib import PurePosixPath

_TOKEN = re.compile(r"""(?:"[^"]*"|[<>]&|&>|[^\s;&|()"])+|[;&|()\n]""")
_QUOTED = re.compile(r"""'[^']*'|\\.|("(?:\\.|[^"\\])*")""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_TOO_INVOLVED = re.compile(r"<<|`|[$<>=(]\(|\[\[|(^|\s)#|(^|[\s;])(\{|if|for|while|until|case|function)\s")
_BEFORE_PROGRAM = re.compile(r"\w+=.*|!|time", re.DOTALL)
# After one of these, a program may be found that was not there before.
_CHANGES_PATH = re.compile(r"PATH=|install|\|\||(^|[\n;&(])\s*(\.|source|eval|export|alias)\s")

_TEST_RUNNERS = {"pytest", "tox", "nox", "jest", "mocha", "vitest", "tap", "tape", "ava", "c8", "nyc", "rspec", "bats"}
_RUNS_TESTS = re.compile(
    rf"(?m)^[^#\n]*(\b({'|'.join(sorted(_TEST_RUNNERS))}|unittest|karma|ctest|phpunit)\b| --test\b"
    r"|\b(go|cargo|npm|yarn|pnpm|bun|deno|make|mvn|gradlew?|dotnet)( run)? test\b|\b(tests?/|test_\w+\.))"
)
_NOT_FOUND = (
    r"([^\s:]+): (?:command )?not found$",
    r"^(?:bash|sh|make|env|timeout)\b.*?(?::|command) ‘?'?([^\s:'’]+)'?’?: No such file or directory$",
    r"^\S*python[\d.]*: No module named (\S+)$",
)

_LAUNCHERS = re.compile(r"python[\d.]*|-m|npx|uvx?|poetry|run|npm|pnpm|yarn|make|cargo|go|-s|--silent")
# These read files and run no test, whatever the files are called.
_READERS = {
    *("true", "cd", "echo", "cat", "cmp", "diff", "grep", "rg", "head", "tail", "jq", "ls", "wc", "git"),
    *("ruff", "black", "isort", "flake8", "pylint", "mypy", "pyright", "compileall", "py_compile", "codespell"),
    *("eslint", "prettier", "biome", "tsc", "shellcheck", "gofmt", "vet", "clippy", "fmt", "rubocop", "yamllint"),
    *("lint", "typecheck"),
}


def called_for_sure(check: str) -> list[str]:
    """Return the programs that must be on the PATH from the start, if the check is ever to pass as it is meant."""
    if _CHANGES_PATH.search(check):
        return []
    names = (words[0] for words in _commands(check) or ())
    return [name for name in dict.fromkeys(names) if re.fullmatch(r"\w[\w.+-]*", name)]


def runs_tests(script: str) -> bool:
    """Return whether a script, a recipe or a package's script starts a test runner or a test file."""
    return bool(_RUNS_TESTS.search(script))


def found_missing(check: str, exit_code: int, output: str, *, has_setup: bool) -> str | None:
    """Return the program whose absence made a run fail, if it is the check's own or a test runner.

    A program that only the code under test calls may be the very bug, and a path may be the agent's to create.
    What a package's script or a recipe calls could come with the patch, but only through a set-up.
    """
    words = set(re.findall(r"[\w./+-]+", check))
    is_indirect = not has_setup and not words.isdisjoint(("npm", "yarn", "pnpm", "make"))
    for line in reversed(output.splitlines()[-15:]):
        for match in filter(None, (re.search(pattern, line) for pattern in _NOT_FOUND)):
            name = match[1]
            is_called = (exit_code == 127 and name in words) or (
                is_indirect and line.startswith(("sh:", "make:", "/bin/sh:"))
            )
            if (is_called and "/" not in name and "PATH=" not in check) or PurePosixPath(name).name in _TEST_RUNNERS:
                return name
    return None


def only_reads_files(check: str) -> bool:
    commands = _commands(check)
    return bool(commands and all(map(_is_reader, commands)))


def _is_reader(words: list[str]) -> bool:
    if words[0] in ("test", "["):
        return True
    names = [name for word in words if not _LAUNCHERS.fullmatch(name := PurePosixPath(word).name)]
    programs = names if words[0] == "make" else names[:1]  # Each of its targets is run.
    return bool(programs) and _READERS.issuperset(programs)


def _commands(script: str) -> list[list[str]] | None:
    """Return the words of each simple command, or None for a script that takes a real shell to understand."""
    # Nothing is run from within single quotes or after a backslash.
    script = _QUOTED.sub(lambda match: re.sub(r"\\.", "", match[1] or "''"), script.replace("\\\n", " "))
    script = "\n".join([_SUBSTITUTION.sub("$X", script), *_SUBSTITUTION.findall(script)])
    if _TOO_INVOLVED.search(script):
        return None
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(script):
        if token in ";&|()\n":
            commands.append([])
        elif commands[-1] or not _BEFORE_PROGRAM.fullmatch(token):
            commands[-1].append(token)
    return [words for words in commands if words]
