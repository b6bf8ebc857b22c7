"""Regular expressions that are compiled at their first use.

A healthy machine needs few of the probe's, and compiling them all takes a sixth of its time.
"""

import re

MYPY = False
if MYPY:
    from typing import Any, AnyStr


class _Pattern:
    def __init__(self, pattern: "str | bytes", flags: int = 0) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> "Any":
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def compile(pattern: "AnyStr", flags: int = 0) -> "re.Pattern[AnyStr]":
    """Return what has the methods of a compiled pattern. The functions of `re` do not take it."""
    return _Pattern(pattern, flags)  # type: ignore[return-value]
