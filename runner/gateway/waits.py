"""The many ways in which a provider says how long to stay away."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from runner.gateway.wire import Json, at, objects

LONGEST = 366 * 86_400  # Seconds. Anything beyond it is a mistake.
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)(?![a-z])"
IN_WORDS = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{AMOUNT} ?)+)", re.IGNORECASE)
ON_A_DATE = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")


def named_wait(error: Json, headers: Mapping[str, str], now: datetime, *, is_limit: bool) -> float | None:
    """Return the seconds that an error asks for. The names of `headers` are in lower case.

    Only for a limit do reset times and the message count: any other error has the same headers, and may quote anything.
    """
    passed_on = at(error, "metadata", "headers")  # OpenRouter's place for them.
    if isinstance(passed_on, dict):
        headers = {name.lower(): str(value) for name, value in passed_on.items()} | dict(headers)
    said = [
        _seconds(headers.get("retry-after-ms", "") + "ms", now) or _seconds(headers.get("retry-after"), now),
        *(_seconds(detail.get("retryDelay"), now) for detail in objects(error.get("details"))),
    ]
    if is_limit:
        said += [window_reset(error, headers, now), _in_message(str(error.get("message")), now)]
        if not any(said):  # These say when a limit is wholly restored, which is later than there is room again.
            said += [_seconds(reset, now) for reset in _resets_of_empty_limits(headers)]
    return max(filter(None, said), default=None)


def window_reset(error: Json, headers: Mapping[str, str], now: datetime) -> float | None:
    """Return the seconds until a subscription's window opens again, if that is what was used up."""
    if headers.get("anthropic-ratelimit-unified-status") == "rejected":
        return _seconds(headers.get("anthropic-ratelimit-unified-reset"), now)
    return _seconds(error.get("resets_at"), now) or _seconds(error.get("resets_in_seconds"), now)


def _resets_of_empty_limits(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if "ratelimit" in name and "reset" in name and headers.get(name.replace("reset", "remaining")) == "0":
            yield value


def _in_message(message: str, now: datetime) -> float | None:
    if date := ON_A_DATE.search(message):
        return _seconds(f"{date[1]}T{date[2]}Z", now)
    words = IN_WORDS.search(message)
    return _seconds(words[1], now) if words else None


def _seconds(value: object, now: datetime) -> float | None:
    """Read seconds, a span such as `1m30s`, a date, or a Unix time in seconds or milliseconds."""
    text = str(value).strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        seconds = float(text)
        if seconds > 1e12:
            seconds /= 1000
        if seconds > 1e9:
            seconds -= now.timestamp()
    elif re.fullmatch(rf"(?:{AMOUNT} ?)+", text.lower()):
        seconds = sum(float(count) * _unit(unit) for count, unit in re.findall(AMOUNT, text.lower()))
    elif date := _date(text):
        seconds = (date - now).total_seconds()
    else:
        return None
    return seconds if 0 < seconds < LONGEST else None


def _unit(name: str) -> float:
    return UNITS["ms" if name.startswith(("ms", "milli")) else name[0]]


def _date(text: str) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            date = parse(text)
        except (ValueError, OverflowError):
            continue
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
