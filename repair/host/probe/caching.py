"""Lets the caller of the probe keep what is slow to read."""

from .reader import Reader

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable

    # Takes a name, the patterns of the files that some work stands for, its other inputs, and the work.
    Cache = Callable[[str, Iterable[str], str, Callable[[], "tuple[Any, bool]"]], Any]

INDEXES = "indexes"


def no_cache(name: str, patterns: "Iterable[str]", facts: str, work: "Callable[[], tuple[Any, bool]]") -> "Any":
    return work()[0]


def remembered(
    reader: Reader,
    cache: "Cache",
    name: str,
    patterns: "Iterable[str]",
    facts: object,
    read: "Callable[[Reader], None]",
) -> None:
    """Record what `read` records. If it depends on more than those files and `facts`, it must clear `may_be_kept`."""

    def work() -> "tuple[Any, bool]":
        own = Reader()
        read(own)
        has_failed = own.unreadable or any(result["status"] for result in own.commands.values())
        return own.recorded(), own.may_be_kept and not has_failed

    reader.add(cache(name, patterns, repr(facts), work))
