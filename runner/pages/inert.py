"""An agent's Markdown for people to read, made so that it cannot mention, link, load or close anything.

Its code is written anew and all other backticks are escaped, so GitHub sees code exactly where we do. Addresses become
code too. Everywhere else an invisible character breaks whatever GitHub would act on.
"""

import re

from runner.pages.markdown import JOINER, block, code, printable

_FENCE = re.compile(r"( *)(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
# GitHub draws these, or offers to apply them.
_ACTIVE_LANGUAGES = ("mermaid", "math", "geojson", "topojson", "stl", "suggestion")
_ACTIVE = re.compile(
    r"""(?xi)
    @ | \#(?=\d) | GH\\?-(?=\d) | :(?=\\?/) | www(?=\\?\.) | (?:issues|pull)\\?/(?=\d)  # Mentions and addresses.
    | <(?=\S) | &(?=\#|\w+;) | \](?=[(\[:]) | !(?=\[)                                   # HTML, links and images.
    | \\(?=[a-z]) | \$ | ~~(?=~)                                                        # Formulas, and more fences.
    """
)
_CODE_OR_ADDRESS = re.compile(r"(?<!`)(`{1,9})([^`].{0,500}?)(?<!`)\1(?!`)|(https?://[^\s`<>()\[\]]*[\w/])")
_CLOSING = re.compile(r"(?i)\b(clos|fi|resolv)(?=(?:e[sd]?|x(?:e[sd])?):?\s+\S*(?:#|GH-|/issues/|/pull/)\d)")


def inert(text: str) -> str:
    parts: list[str] = []
    lines = iter(printable(text.replace("\r\n", "\n")).strip("\n").split("\n"))
    for line in lines:
        if not (fence := _FENCE.fullmatch(line)):
            # Its headings stay below the page's own.
            parts.append(_line(re.sub(r"^ {0,3}#{1,2}(?= )", "###", line)))
            continue
        indent, marks, language = fence.groups()
        content = []
        for inner in lines:
            if inner.strip().startswith(marks) and not inner.strip().strip(marks[0]):
                break
            content.append(inner.removeprefix(indent))
        is_plain = re.fullmatch(r"[\w+-]{1,20}", language) and language.lower() not in _ACTIVE_LANGUAGES
        parts += ["", block("\n".join(content), language if is_plain else "text"), ""]
    return "\n".join(parts).strip("\n")


def _line(line: str) -> str:
    parts, end = [], 0
    for match in _CODE_OR_ADDRESS.finditer(line):
        quoted = match[2] or match[3]
        # In a table, a bar ends the cell and with it the code.
        parts += [_words(line[end : match.start()]), code(_words(quoted) if "|" in quoted else quoted)]
        end = match.end()
    text = ""
    for part in [*parts, _words(line[end:])]:
        would_join = part.startswith("`") and text.endswith(("`", "\\"))
        text += JOINER + part if would_join else part
    return text


def _words(text: str) -> str:
    return re.sub(r"\\*`", r"\\`", _ACTIVE.sub(rf"\g<0>{JOINER}", text))


def closing_nothing(text: str) -> str:
    """Break closing keywords in code too: a squash merge makes a commit message of the description."""
    return _CLOSING.sub(rf"\1{JOINER}", text)
