"""Looking at many repos or issues at once, and naming in one error all that cannot be used."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError, CredentialsError, Unreachable

AT_ONCE = 8  # GitHub allows a hundred, and asks for restraint.
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def look_at_all(service: Service, look: Callable[[K], V], keys: Iterable[K]) -> dict[K, V | BranchrunError]:
    """Return what `look` returns or raises for each. An outage or a rate limit is about none of them, and ends it."""

    def outcome(key: K) -> V | BranchrunError:
        try:
            return look(key)
        except Unreachable:
            raise
        except BranchrunError as error:
            return error

    keys = list(dict.fromkeys(keys))
    if len(keys) < 2:
        return {key: outcome(key) for key in keys}
    from concurrent.futures import ThreadPoolExecutor

    if service.access.is_app:
        service.access.token()  # Or each thread would make one.
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        return dict(zip(keys, pool.map(outcome, keys), strict=True))
    except Unreachable as error:
        advice = "Nothing was started. Run the command again later."
        raise Unreachable(f"{str(error).rstrip('.')}. {advice}", error.retry_after) from error
    finally:
        pool.shutdown(cancel_futures=True)


class Obstacles:
    """What stands in the way of a spawn, by the repo or the issue that it is about."""

    def __init__(self, noun: str, total: int) -> None:
        self._noun, self._total = noun, total
        self._errors: dict[str, tuple[str, BranchrunError]] = {}

    def __bool__(self) -> bool:
        return bool(self._errors)

    def add(self, name: str, error: BranchrunError, label: str | None = None) -> None:
        """Note the first error of each. With nothing else to look at, raise it as it is."""
        if self._total < 2:
            raise error
        self._errors.setdefault(name, (label or name, error))

    def raise_any(self) -> None:
        if not self._errors:
            return
        errors, names = [error for _, error in self._errors.values()], dict[str, list[str]]()
        for label, error in self._errors.values():
            names.setdefault(str(error), []).append(label)
        if len(names) == 1 and len(errors) >= self._total:  # Such as an option that suits none of them.
            raise errors[0]
        head = f"{len(errors):,} of {self._total:,} {self._noun}s cannot be used, so nothing was started:"
        lines = [f"  {', '.join(alike)}: {said}" for said, alike in names.items()]
        is_about_tokens = all(isinstance(error, CredentialsError) for error in errors)
        raise (CredentialsError if is_about_tokens else BadInput)("\n".join([head, *lines]))
