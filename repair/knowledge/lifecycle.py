"""Which driver branches NVIDIA still maintains, and which releases fix its security bulletins."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from repair.knowledge import releases
from repair.knowledge.table import read_table
from repair.versions import Version

_LONG_LIVED = ("lts", "production")


class Fix(NamedTuple):
    bulletin: str
    date: str
    release: Version
    """The first of its branch that has it."""


def has_ended(branch: int, today: str) -> bool:
    """Say whether the branch gets no more releases. One without a date ends when a later long-lived one is out."""
    known = releases.driver_branch(branch)
    if known is None:
        return False
    if known.ends:
        return known.ends < today[:7]
    return any(later.number > branch and later.kind in _LONG_LIVED for later in releases.driver_branches())


def is_long_lived(branch: int) -> bool:
    known = releases.driver_branch(branch)
    return known is not None and known.kind in _LONG_LIVED


@cache
def fixes() -> tuple[Fix, ...]:
    """Return the security fixes of every branch, oldest first."""
    found = (Fix(row.text("bulletin"), row.text("date"), row.version("fixed_in")) for row in read_table("security"))
    return tuple(sorted(found, key=lambda fix: fix.date))


def missing_fixes(driver: Version) -> list[Fix]:
    """Return the security fixes that only later releases of the driver's branch have."""
    return [fix for fix in fixes() if fix.release.major == driver.major and fix.release > driver]


def has_fix(driver: Version, bulletin: str) -> bool:
    """Say whether a release has the fixes of one security bulletin."""
    for fix in fixes():
        if fix.bulletin == bulletin and fix.release.major == driver.major and fix.release <= driver:
            return True
    return False
