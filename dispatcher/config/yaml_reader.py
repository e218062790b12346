"""Building values from YAML's events, so that every limit holds while a file is read, and no text is cut."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from dispatcher.config.parsed import Allowance, Located
from dispatcher.config.yaml_text import BATCH_FIELDS, FIELDS, PROSE, Style, lost_text, style_below, typed
from runner.contract.amounts import written
from runner.errors import BadInput

_CORE = "tag:yaml.org,2002:"
_TAGS = {None, *(_CORE + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_COMMENT = re.compile(r"[ \t]*+#[^\n\x85\u2028\u2029]*")
_WORD_BELOW = re.compile(r"[ \t]*+\n( *+)#[^\s#]")
_SHELL_TEST = re.compile(r"\[ +(-[a-z] |! )")
_QUOTE = "Put the whole text in quotes"


class _Dumper(yaml.SafeDumper):
    def represent_number(self, number: float) -> yaml.Node:
        node = self.represent_float(number)
        node.value = written(number) if node.value == repr(number) else node.value
        return node


_Dumper.add_multi_representer(float, _Dumper.represent_number)
_Dumper.add_representer(float, _Dumper.represent_number)


def write_document(value: Any) -> str:
    """Return settings as YAML that reads back as the same."""
    return yaml.dump(value, Dumper=_Dumper)


def read_document(text: str, allowance: Allowance, first_line: int) -> Any:
    return _Reader(text, allowance, FIELDS, first_line).read(Style.VALUE)


def read_items(text: str, allowance: Allowance, most: int) -> Any:
    """Return a batch. Of a list with more than `most` items, only one more is read."""
    return _Reader(text, allowance, BATCH_FIELDS, most=most).read(Style.TASK)


class _Parser(yaml.SafeLoader):
    """Notes where the last `-` or `:` ended, which events do not tell."""

    sign_end = 0

    def get_token(self) -> Any:
        token = super().get_token()
        if isinstance(token, yaml.BlockEntryToken | yaml.ValueToken):
            self.sign_end = token.end_mark.index
        return token


class _Scalar(NamedTuple):
    event: Any
    sign_end: int  # Of the `-` or `:` before it.
    in_flow: bool
    meanings: dict[Style, Any]  # An alias may bring it to fields of any style.


class _Collection(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


@dataclass
class _Reader:
    text: str
    allowance: Allowance
    fields: Mapping[str, Style]
    first_line: int = 1
    most: int | None = None

    def read(self, style: Style) -> Any:
        self._anchors: dict[str, _Scalar | _Collection] = {}
        self._unused: dict[str, Any] = {}  # Anchors in front of prose, which may be its first word.
        self._deepest = 0
        self.text = re.sub(r"\r\n?", "\n", self.text)
        try:
            self._parser: Any = _Parser(self.text)
            return self._document(style)
        except yaml.MarkedYAMLError as error:
            line = (error.problem_mark.line if error.problem_mark else 0) + self.first_line
            raise BadInput(
                f"{self.allowance.source}, line {line}: not valid YAML: {error.problem}. Check quotes and indentation. "
                "Text that starts with a sign, or holds `: ` or ` #`, goes in quotes as a whole."
            ) from error
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise BadInput(f"{self.allowance.source} is not valid YAML: {str(error).splitlines()[0]}.") from error

    def _document(self, style: Style) -> Any:
        self._parser.get_event()
        if not isinstance(self._parser.get_event(), yaml.DocumentStartEvent):
            return None
        value = self._value(self._parser.get_event(), style, 0)
        if self.most is not None and isinstance(value, list) and len(value) > self.most:
            return value
        self._parser.get_event()
        if not isinstance(event := self._parser.get_event(), yaml.StreamEndEvent):
            raise self._error(event, "a second document starts here. Remove the `---`")
        for name, event in self._unused.items():
            raise self._error(event, f"YAML would drop `&{name[:40]}`. {_QUOTE}")
        return value

    def _value(self, event: Any, style: Style, depth: int, *, in_flow: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, style, depth)
        if event.tag not in _TAGS:
            shown = event.tag.replace(_CORE, "!!")[:40]
            raise self._error(event, f"not valid YAML: `{shown}` would be read as a tag. {_QUOTE}")
        if isinstance(event, yaml.ScalarEvent):
            scalar = _Scalar(event, self._parser.sign_end, in_flow, {})
            if event.anchor:
                self._anchors[event.anchor] = scalar
                if style in PROSE and not event.style:
                    self._unused[event.anchor] = event
            return self._scalar(scalar, style, depth)
        values, characters, deepest = self.allowance.values, self.allowance.characters, self._deepest
        self._deepest = depth
        self._spend(1, 0, depth)
        if style is Style.TASK and depth:
            is_item = depth == 1 and isinstance(event, yaml.MappingStartEvent)
            style = Style.VALUE if is_item else Style.TASK_DATA
        build = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence
        value = build(event, style, depth + 1)
        if event.anchor:
            size = self.allowance.values - values, self.allowance.characters - characters
            self._anchors[event.anchor] = _Collection(value, *size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, style: Style, depth: int) -> Any:
        if (named := self._anchors.get(event.anchor)) is None:
            raise self._error(event, f"not valid YAML: `*{event.anchor[:40]}` names no anchor. {_QUOTE}")
        self._unused.pop(event.anchor, None)
        if isinstance(named, _Scalar):
            return self._scalar(named, style, depth)
        self._spend(named.values, named.characters, depth + named.height)
        return named.value

    def _scalar(self, scalar: _Scalar, style: Style, depth: int) -> Any:
        if style not in scalar.meanings:
            scalar.meanings[style] = self._meaning(scalar, style)
        value = scalar.meanings[style]
        self._spend(1, len(value if isinstance(value, str) else scalar.event.value), depth)
        return value

    def _meaning(self, scalar: _Scalar, style: Style) -> Any:
        event = scalar.event
        comment = _COMMENT.match(self.text, event.end_mark.index)
        if event.style in ("'", '"') and style is Style.TASK and comment and re.match(r"\s*+#[^\s#]", comment[0]):
            raise self._error(event, f"YAML would drop what follows the quotes. {_QUOTE}, or start a comment with `# `")
        if event.style:
            return self._characters(event)
        if style in PROSE:
            self._check_lines_around(scalar, style)
        lost = lost_text(event.value, comment[0].rstrip(), style) if comment else ""
        if lost is None or (lost and scalar.in_flow):
            raise self._error(event, f"`#` may start a comment here, or be part of the text. {_QUOTE}")
        if lost or event.tag == _CORE + "str":
            return (event.value + lost).strip()
        return typed(event.value, style)

    def _check_lines_around(self, scalar: _Scalar, style: Style) -> None:
        """Refuse text of several lines whose first or last one YAML takes for a comment."""
        event = scalar.event
        if style is Style.COMMAND or scalar.in_flow or not event.value:
            return
        above = _COMMENT.match(self.text, scalar.sign_end, event.start_mark.index) if scalar.sign_end else None
        below = _WORD_BELOW.match(self.text, event.end_mark.index)
        lost_above = above and lost_text("", above[0].rstrip(), style) != ""
        lost_below = below and len(below[1]) > self._indent_at(scalar.sign_end)
        if lost_above or lost_below:
            raise self._error(event, f"YAML would drop the part of this text that starts with `#`. {_QUOTE}")

    def _indent_at(self, index: int) -> int:
        """Return the column at which the entry starts whose `-` or `:` ends at this index."""
        line = self.text[self.text.rfind("\n", 0, index) + 1 : index]
        return len(line) - max(1, len(line.lstrip("- ")))

    def _characters(self, event: Any) -> str:
        """Return quoted text. JSON writes an emoji as two escapes, which YAML leaves apart."""
        try:
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeError as error:
            raise self._error(event, "a `\\u` escape is half of a character, and no UTF-8 text. Mend it") from error

    def _sequence(self, start: Any, style: Style, depth: int) -> Located:
        if style is Style.COMMAND and _SHELL_TEST.match(self.text, start.start_mark.index):
            raise self._error(start, f"YAML would read this command as a list. {_QUOTE}")
        items = Located()
        items.lines = []
        is_batch = style is Style.TASK
        before = None
        while not isinstance(event := self._parser.get_event(), yaml.SequenceEndEvent):
            if is_batch and start.flow_style and _is_unquoted(before) and _is_unquoted(event):
                raise self._error(event, "a comma may part two tasks here, or be part of one. Put each in quotes")
            items.lines.append(event.start_mark.line + self.first_line)
            items.append(self._value(event, style, depth, in_flow=bool(start.flow_style)))
            if is_batch and self.most is not None and len(items) > self.most:
                break
            before = event
        return items

    def _mapping(self, start: Any, style: Style, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        in_flow, may_be_cut = bool(start.flow_style), style not in (Style.VARIABLE, Style.SCHEMA)
        last, first = "", None  # The entry before, and the event of its value.
        while not isinstance(key_event := self._parser.get_event(), yaml.MappingEndEvent):
            key = self._key(key_event, depth)
            event = self._parser.get_event()
            has_colon = self._parser.sign_end > key_event.start_mark.index
            if in_flow and may_be_cut and not has_colon and _is_unquoted(first):
                own[last] = self._whole_number(first, key_event)
                continue
            if key in own:
                raise self._error(key_event, f"`{key[:80]}` is given twice. Keep one")
            below = style if key == "<<" else style_below(style, key, self.fields)
            own[key] = self._value(event, below, depth, in_flow=in_flow)
            last, first = key, event
        return self._merged(own.pop("<<"), start) | own if "<<" in own else own

    def _key(self, event: Any, depth: int) -> str:
        named = self._anchors.get(event.anchor or "") if isinstance(event, yaml.AliasEvent) else None
        scalar = named.event if isinstance(named, _Scalar) else event
        if not isinstance(scalar, yaml.ScalarEvent) or scalar.tag not in _TAGS:
            raise self._error(event, f"not valid YAML: a key must be a name. If this is text: {_QUOTE.lower()}")
        self._value(event, Style.WORD, depth)
        return self._characters(scalar)

    def _whole_number(self, first: Any, rest: Any) -> str:
        """Return `3,000` of `{tokens: 3,000}`, where YAML sees a key `000`. Refuse any other text that a comma cuts."""
        start, end = first.end_mark.index - len(first.value), rest.end_mark.index
        if end - start > 100 or not re.fullmatch(r"\$?[0-9]+(,[0-9][0-9.]*)+", number := self.text[start:end]):
            raise self._error(rest, f"between braces, a comma would cut the text before it short. {_QUOTE}")
        return number

    def _merged(self, given: Any, start: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for part in reversed(given if isinstance(given, list) else [given]):
            if not isinstance(part, dict):
                raise self._error(start, "not valid YAML: `<<` takes a mapping, or a list of them. Mend it")
            merged |= part
        return merged

    def _spend(self, values: int, characters: int, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        self.allowance.spend(values, characters, depth)

    def _error(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self.allowance.source}, line {event.start_mark.line + self.first_line}: {problem}.")


def _is_unquoted(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and bool(event.value)
