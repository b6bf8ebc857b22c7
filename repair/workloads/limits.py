"""Finds the limits that keep what an old project leaves open at the releases of its time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import parse

from repair.versions import Version
from repair.workloads import age, pip_command, uv
from repair.workloads.model import Versions, Workload
from repair.workloads.wanted import exact_pin, is_of_a_build

_MONTH = timedelta(days=30)
_OLDEST_SETUPTOOLS = Version.parse("59.5.0")  # a much older one breaks a .pth file that conda's leaves behind
_BREAK_IN_MINOR_RELEASES = ("numpy", "scipy")
_FIRST_YEAR = 1990  # a larger major is a date, as certifi's is

Answer = tuple[uv.Question, Versions]


@dataclass(frozen=True)
class Days:
    of_pins: date
    """Soon after the newest release that the project names. What its pins require worked with them then."""
    of_code: date
    """For the packages that it names and leaves open."""


def days_of(workload: Workload, requirements: Sequence[Requirement], released: date) -> Days:
    """Date the packages of a command, whose framework came out on `released`."""
    known = age.first_days(requirements, workload.release_days)
    of_pins = max([released, *known.values()]) + _MONTH
    if workload.age:
        return Days(of_pins, max(of_pins, workload.age.day))
    if known and not _left_open(workload.requirements):
        return Days(of_pins, of_pins)
    # A late commit is as often a small fix, by someone who did not install the project again.
    history = age.by_history(workload.listing)
    return Days(of_pins, max(of_pins, min(released + age.YEAR, history.day if history else date.max)))


def of_compiled(workload: Workload, day: date) -> Iterator[str]:
    """Yield a limit for each open package that compiles, which uv leaves out."""
    if workload.listing.project.idiom != "pip":  # the others would compile it a second time
        return
    from_index = {one.package for one in workload.extensions_of_kind("compiled") if not one.requirement}
    for name, days in workload.release_days(sorted(from_index & _left_open(workload.requirements))).items():
        own = ",".join(str(one.specifier) for one in workload.requirements if one.name == name)
        if allowed := list(SpecifierSet(own).filter(version for version in days if days[version] <= day)):
            yield f"{name}<={max(allowed, key=parse)}"


def _left_open(requirements: Sequence[Requirement]) -> set[str]:
    pinned = {one.name for one in requirements if exact_pin([one])}
    return {one.name for one in requirements if not is_of_a_build(one.name)} - pinned


@dataclass(frozen=True)
class Search:
    requirements: Sequence[Requirement]
    ask: Callable[[uv.Question], Answer]
    """Resolves, leaving out what cannot be had without building it."""
    newest: Callable[[Collection[str], str, date | None], Versions]
    """Returns the newest release of each package for a Python on a day, whatever it requires."""

    def limits(self, question: uv.Question, resolved: Versions, days: Days) -> tuple[tuple[str, ...], Answer]:
        """Return the limits for what was `resolved` as of the code's day, and today's answer with them."""
        # A release that needs a package without a wheel holds uv back, and would not hold pip back.
        then, today = (self.newest(resolved.keys(), question.python, day) for day in (days.of_code, None))
        question = replace(question, preferred=uv.pins(resolved))
        if days.of_pins + _MONTH < days.of_code:
            with suppress(uv.Unresolved):  # the open packages need something later than the pins did
                if earlier := self._required_by_pins(question, then, days.of_pins):
                    kept = [f"{name}>={resolved[name]}" for name in sorted(_left_open(self.requirements) & then.keys())]
                    return self._confirmed(question, {**then, **earlier}, today, kept)
        return self._confirmed(question, then, today)

    def _required_by_pins(self, question: uv.Question, then: Versions, day: date) -> Versions:
        """Return the releases that only the pinned packages asked for on that day, where those were others."""
        named = {one.name for one in self.requirements}
        pins = [one for one in self.requirements if exact_pin([one]) and not is_of_a_build(one.name)]
        if not pins:
            return {}
        _, found = self.ask(replace(question, requirements=uv.plain(pins), as_of=day, preferred=()))
        return {
            name: version for name, version in found.items() if then.get(name, version) != version and name not in named
        }

    def _confirmed(
        self, question: uv.Question, then: Versions, today: Versions, kept: Sequence[str] = ()
    ) -> tuple[tuple[str, ...], Answer]:
        if (Version.find(then.get("setuptools", "")) or _OLDEST_SETUPTOOLS) < _OLDEST_SETUPTOOLS:
            then = {**then, "setuptools": str(_OLDEST_SETUPTOOLS)}
        limits = tuple(_changed_since(then, today, self.requirements))
        return limits, self.ask(replace(question, requirements=(*question.requirements, *limits, *kept)))


def _changed_since(then: Versions, today: Versions, requirements: Sequence[Requirement]) -> Iterator[str]:
    """Yield a limit for each package of which today's release may no longer do what the project's code expects."""
    named = {one.name for one in requirements}
    pinned = {one.name for one in requirements if exact_pin([one])}
    for name, text in then.items():
        old, new = Version.find(text), Version.find(today.get(name, ""))
        if old is None or old.major > _FIRST_YEAR or name in pinned or pip_command.is_brought_by_a_build(name):
            continue
        breaks_in_minor = name in named or name in _BREAK_IN_MINOR_RELEASES or old.major == 0
        length = 2 if breaks_in_minor else 1
        if not is_of_a_build(name) and (new is None or name == "setuptools" or new.parts[:length] > old.parts[:length]):
            yield f"{name}<={text.partition('+')[0]}"
