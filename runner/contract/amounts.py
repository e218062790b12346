"""Times, tokens, dollars and counts as people type them: `10m`, `500k`, `$5`. What has two readings is refused.

A reader takes text or a number, and returns a plain number. Its ValueError lacks only the name of the field.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, SupportsFloat, TypeVar

from pydantic import BeforeValidator, Field

from runner.contract.spelled import Spelled
from runner.errors import BadInput

LONGEST_TEXT = 50
LARGEST = 10**24
DAY = 86400

_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Decimal(3600)),
    **dict.fromkeys(("d", "day", "days"), Decimal(DAY)),
    **dict.fromkeys(("w", "week", "weeks"), Decimal(7 * DAY)),
}
_SCALES = {"": 1, "k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "b": 10**9, "billion": 10**9}
_NUMERAL = r"\.?[0-9](?:[0-9.,_'’]| (?=[0-9]))*(?:[eE][-+]?[0-9]{1,2})?"
_FIRST_GROUP = "[1-9][0-9]{0,2}"

_TIME = "a time, such as 90s, 10m or 1h30m"
_TOKENS = "a number of tokens, such as 500k, 1M or 500,000"
_DOLLARS = "an amount of US dollars, such as $5 or 0.50"
_COUNT = "a whole number, such as 3"
SHELL_HINT = "A shell drops an unquoted $5, and turns $10 into 0 and $1.50 into .50, so write 5 or '$5'"

N = TypeVar("N", int, float)


def seconds(value: object) -> float:
    """Read a time. A number without a unit is seconds."""
    return float(_time(value, bare=1))


def whole_seconds(value: object) -> int:
    return _whole(_time(value, bare=1), value, "seconds")


def days(value: object) -> float:
    """Read a time in days, which a number without a unit is too."""
    if months := re.fullmatch(f"({_NUMERAL}) ?m", _text(value) or ""):
        raise _ambiguous(value, f"{months[1]}min for minutes, or a number of days for months")
    return float(_time(value, bare=DAY) / DAY)


def tokens(value: object) -> int:
    """Read a number of tokens. `1m` is a million, as nothing else makes sense."""
    if (text := _text(value)) is None:
        amount = _plain(value, _TOKENS)
        if isinstance(value, float) and 0 < amount < 1000:  # JSON that others have parsed: it may have been 100.000.
            raise _ambiguous(value, f"{amount * 1000:.0f} if the dot groups digits, or else a number without a dot")
        return _whole(amount, value, "tokens")
    found = re.fullmatch(f"({_NUMERAL}) ?({'|'.join(_SCALES)}) ?(?:tokens?)?", text, re.IGNORECASE | re.ASCII)
    if not found:
        raise _unreadable(value, _TOKENS)
    amount = _numeral(found[1], value, _TOKENS, unit=found[2]) * _SCALES[found[2].lower()]
    return _whole(_within_limit(amount, value), value, "tokens")


def dollars(value: object) -> float:
    return _dollars(value, is_price=False)


def price(value: object) -> float:
    """Read what a million tokens cost. That often has three decimals, and never runs to thousands."""
    return _dollars(value, is_price=True)


def shell_dollars(value: object) -> float:
    """Read a cap that may have passed through a shell, and refuse what a shell leaves of an unquoted amount."""
    if not isinstance(value, str):
        return dollars(value)
    if value.startswith("."):
        raise ValueError(f"{_shown(value)} lacks a digit before the dot. {SHELL_HINT}")
    try:
        amount = dollars(value)
    except ValueError as error:
        if re.match(r"[$€£1-9]|0[.,]|-[0-9]", value):  # Its start has arrived, so the shell is not the cause.
            raise
        raise ValueError(f"{error}. {SHELL_HINT}") from error
    if not amount:
        raise ValueError(f"{_shown(value)} is not greater than 0. {SHELL_HINT}")
    return amount


def count(value: object) -> int:
    text = _text(value)
    amount = _plain(value, _COUNT) if text is None else _numeral(text, value, _COUNT)
    if amount != amount.to_integral_value():
        raise _unreadable(value, _COUNT)
    return int(amount)


def written(number: float) -> str:
    """Return a number as text that reads back as the same. A third decimal alone could be a group of digits."""
    text = repr(number)
    return f"{text}0" if re.fullmatch(r"[0-9]+\.[0-9]{3}", text) else text


def read(name: str, reader: Callable[[object], N], value: object) -> N:
    """Read a value that is no field of a model, such as an option or an argument, and name it in the error."""
    try:
        return reader(value)
    except ValueError as error:
        raise BadInput(f"`{name}`: {error}.") from error


def time_to_wait(timeout: float | str | None) -> float | None:
    """Read the `timeout` of a call that waits. A program's own number stands, such as one from a deadline now past."""
    return read("timeout", seconds, timeout) if isinstance(timeout, str) else timeout


# A bound that a field adds to one of these holds, but pydantic garbles it in the JSON Schema.
Seconds = Annotated[float, BeforeValidator(seconds, json_schema_input_type=float | str)]
Timeout = Annotated[int, Field(gt=0), BeforeValidator(whole_seconds, json_schema_input_type=int | str)]
Days = Annotated[float, BeforeValidator(days, json_schema_input_type=float | str)]
Tokens = Annotated[int, BeforeValidator(tokens, json_schema_input_type=int | str)]
PositiveTokens = Annotated[int, Field(gt=0), BeforeValidator(tokens, json_schema_input_type=int | str)]
TokenCap = Annotated[int, Field(gt=0, le=10**12), BeforeValidator(tokens, json_schema_input_type=int | str)]
Dollars = Annotated[float, BeforeValidator(dollars, json_schema_input_type=float | str)]
DollarCap = Annotated[float, Field(gt=0), BeforeValidator(dollars, json_schema_input_type=float | str)]
Price = Annotated[float, BeforeValidator(price, json_schema_input_type=float | str)]
Count = Annotated[int, BeforeValidator(count)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(count)]


def _time(value: object, bare: int) -> Decimal:
    """Return the seconds. A number without a unit stands for `bare` of them."""
    if (text := _text(value)) is None:
        return _plain(value, _TIME) * bare
    if re.fullmatch(_NUMERAL, text):
        return _numeral(text, value, _TIME) * bare
    if clock := re.fullmatch("([0-9]+):([0-9]{2})", text):
        large, small = int(clock[1]), int(clock[2])
        raise _ambiguous(value, f"{large}h{small}m for hours and minutes, or {large}m{small}s for minutes and seconds")
    if capital := re.fullmatch(f"({_NUMERAL}) ?M", text):
        raise _ambiguous(value, f"{capital[1]}m for minutes, or days such as 30d for months. M is a million of tokens")
    part = f"({_NUMERAL}) ?([A-Za-z]+) ?"
    parts = re.findall(part, text)
    if not parts or re.sub(part, "", text) or any(unit.lower() not in _UNITS for _, unit in parts):
        raise _unreadable(value, _TIME)
    amounts = [_numeral(numeral, value, _TIME, unit=unit) * _UNITS[unit.lower()] for numeral, unit in parts]
    return _within_limit(sum(amounts, Decimal(0)), value)


def _dollars(value: object, *, is_price: bool) -> float:
    if (text := _text(value)) is None:
        return float(_plain(value, _DOLLARS))
    sign = r"(?:(?:US)?\$|USD|dollars?)?"
    if not (found := re.fullmatch(f"{sign} ?({_NUMERAL}) ?{sign}", text, re.IGNORECASE)):
        raise _unreadable(value, _DOLLARS)
    numeral = found[1]
    if is_price and re.fullmatch(r"[0-9]+\.[0-9]{3}", numeral):
        numeral += "0"
    if is_price and re.fullmatch("[0-9]+,[0-9]+", numeral):
        raise _two_readings(numeral, value)
    return float(_numeral(numeral, value, _DOLLARS))


def _numeral(numeral: str, value: object, wanted: str, unit: str = "") -> Decimal:
    """Read digits with their marks. `value` is the whole that they are part of, and `unit` what follows them."""
    is_scaled = unit.lower() in _SCALES and unit != ""
    looks_grouped = re.fullmatch(rf"{_FIRST_GROUP}\.[0-9]{{3}}", numeral)
    has_one_comma = re.fullmatch("[0-9]+,[0-9]+", numeral)
    grouped = re.fullmatch(rf"{_FIRST_GROUP}([, '’])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:\.[0-9]*)?", numeral)
    grouped = grouped or re.fullmatch(rf"{_FIRST_GROUP}(\.)[0-9]{{3}}(?:\.[0-9]{{3}})+", numeral)
    if looks_grouped or (has_one_comma and (is_scaled or not grouped)):
        raise _two_readings(numeral, value, unit)
    digits = numeral.replace(grouped[1], "") if grouped else re.sub("(?<=[0-9])_(?=[0-9])", "", numeral)
    if not re.fullmatch(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?", digits):
        raise _unreadable(value, wanted)
    return _within_limit(Decimal(digits), value)


def _text(value: object) -> str | None:
    """Return what was typed, with plain spaces, or None for a value whose spelling is not known."""
    typed = value.text if isinstance(value, Spelled) else value
    if not isinstance(typed, str):
        return None
    if len(typed) > LONGEST_TEXT:
        return ""  # No reader takes that, and each says what it wants.
    text = " ".join(typed.split()).removeprefix("+")
    if re.match(r"\$?[-−]\$?\.?[0-9]", text):
        raise _negative(value)
    return text


def _plain(value: object, wanted: str) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, SupportsFloat):
        raise _unreadable(value, wanted)
    if isinstance(value, int) and abs(value) > LARGEST:  # Python refuses to print thousands of digits.
        raise ValueError("the number is too large. Write a smaller one")
    amount = Decimal(value if isinstance(value, int) else repr(float(value)))
    if not amount.is_finite():
        raise _unreadable(value, wanted)
    if amount < 0:
        raise _negative(value)
    return _within_limit(amount, value)


def _within_limit(amount: Decimal, value: object) -> Decimal:
    if amount > LARGEST:
        raise ValueError(f"{_shown(value)} is too large. Write a smaller number")
    return amount


def _whole(amount: Decimal, value: object, noun: str) -> int:
    if amount != amount.to_integral_value():
        raise ValueError(f"{_shown(value)} is not a whole number of {noun}. Round it, or add the unit that you mean")
    return int(amount)


def _shown(value: object) -> str:
    if isinstance(value, list | tuple | dict | set):
        return "a list or mapping"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    text = value.text if isinstance(value, Spelled) else str(value)
    if value is None or not text.strip():
        return "an empty value"
    start = " ".join(text[:LONGEST_TEXT].encode(errors="replace").decode().split())
    return f"`{start}…`" if len(text) > LONGEST_TEXT else f"`{start}`"


def _unreadable(value: object, wanted: str) -> ValueError:
    return ValueError(f"{_shown(value)} is not {wanted}")


def _negative(value: object) -> ValueError:
    return ValueError(f"{_shown(value)} is negative. Write it without the minus")


def _ambiguous(value: object, readings: str) -> ValueError:
    return ValueError(f"{_shown(value)} is ambiguous. Write {readings}")


def _two_readings(numeral: str, value: object, unit: str = "") -> ValueError:
    """Return the error for a number with one dot or comma, with a spelling of each reading that has no other."""
    whole, decimals = re.split("[.,]", numeral)
    mark, needed = "dot" if "." in numeral else "comma", decimals.rstrip("0")
    if len(needed) == len("000") and int(whole):
        needed += "0"
    fraction, grouped = f"{int(whole)}.{needed}".removesuffix("."), int(whole + decimals)
    return _ambiguous(
        value, f"{fraction}{unit} if the {mark} starts a fraction, or {grouped}{unit} if it groups digits"
    )
