"""How old a project is, and which builds are of its time."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement

from repair.knowledge import wheels
from repair.knowledge.frameworks import Build
from repair.workloads import uv
from repair.workloads.files import history
from repair.workloads.listing import Listing
from repair.workloads.model import Age, Choice, Part, ReleaseDays, Workload
from repair.workloads.wanted import exact_pin, is_of_a_build

YEAR = timedelta(days=365)
_OLD_AFTER = 2 * YEAR
_SELDOM_RUNS_AFTER = 4 * YEAR
_FEWEST_PINS, _FEWEST_BOUNDS = 3, 6  # fewer are as often forgotten in a project that is kept up
# Only `pip freeze` pins several of these.
_NEVER_NAMED_BY_HAND = frozenset(("certifi", "idna", "markupsafe", "mpmath", "python-dateutil", "six", "urllib3"))
_FEWEST_OF_A_FREEZE = 3


def _is_old(day: date | None, after: timedelta = _OLD_AFTER) -> bool:
    return day is not None and wheels.last_release_date() - day > after


def by_history(listing: Listing) -> Age | None:
    """Date a project by its last commit, or else by its files' times if those are old. A copy has new ones."""
    if listing.is_typed:
        return None
    path = listing.project.path
    if day := history.last_commit(path):
        return Age(day, "its last commit")
    day = history.last_modified(path, Path(listing.words[0]) if os.path.isdir(listing.words[0]) else path.parent)
    return Age(day, "its files' times") if day and _is_old(day) else None


def of_old_project(listing: Listing, requirements: Sequence[Requirement], release_days: ReleaseDays) -> Age | None:
    """Return a project's age if it is old. Without a history, its newest pin or lower bound dates it."""
    age = by_history(listing)
    pinned = {one.name for one in requirements if exact_pin([one])}
    has_enough = len(pinned) >= _FEWEST_PINS or sum(bool(one.specifier) for one in requirements) >= _FEWEST_BOUNDS
    if age is None and has_enough and not listing.is_typed:
        days = first_days(requirements, release_days)
        if len(pinned & days.keys()) >= _FEWEST_PINS or len(days) >= _FEWEST_BOUNDS:
            age = Age(max(days.values()) + YEAR / 2, "the releases that it names")
    return age if age and _is_old(age.day) else None


def first_days(requirements: Sequence[Requirement], release_days: ReleaseDays) -> dict[str, date]:
    """Return the day on which each pin or lower bound could first be met, where the index tells."""
    bounded = [one for one in map(Requirement, uv.plain(requirements)) if not one.specifier.contains("0")]
    releases, found = release_days([one.name for one in bounded]), {}
    for requirement in bounded:
        days = releases.get(requirement.name, {})
        if allowed := list(requirement.specifier.filter(days)):
            found[requirement.name] = min(days[version] for version in allowed)
    return found


def released(build: Build) -> date | None:
    """Return when a build came out. One that is newer than the tables is of today."""
    releases = wheels.releases_of(build.framework)
    if releases and releases[-1].released and build.version > releases[-1].version:
        return wheels.last_release_date()
    release = wheels.release_for(build.framework, build.version)
    return release.released if release else None


def lateness(build: Build, part: Part, workload: Workload) -> timedelta:
    """Return how long after an old project's code a build came out, if the project leaves the release open."""
    day = released(build) if workload.age and part.is_open else None
    return max(day - workload.age.day, timedelta()) if day and workload.age else timedelta()


def is_too_late(build: Build, part: Part, workload: Workload) -> bool:
    return lateness(build, part, workload) > YEAR


def takes_limits(workload: Workload) -> bool:
    """Say whether the command can hold back the packages that the project leaves open."""
    project = workload.listing.project
    return project.idiom in ("pip", "conda") and not (project.is_locked or project.has_hashes)


def goes_back(workload: Workload) -> bool:
    """Say whether the command takes a framework of the project's time. Only pip's can take the rest back with it."""
    return workload.age is not None and workload.listing.project.idiom == "pip" and takes_limits(workload)


def _newest_release(choice: Choice) -> date | None:
    return max(filter(None, map(released, choice.builds)), default=None)


def of_old_framework(choice: Choice) -> date | None:
    """Return when the newest chosen framework came out, if it or the project is old, and limits can be added."""
    newest = _newest_release(choice)
    is_old = _is_old(newest) or goes_back(choice.workload)
    return newest if is_old and takes_limits(choice.workload) else None


def lacks_limits(choice: Choice) -> bool:
    """Say whether an old framework gets today's packages beside it, from a command that cannot hold them back."""
    project = choice.workload.listing.project
    is_old = _is_old(_newest_release(choice))
    return is_old and not (takes_limits(choice.workload) or project.is_locked or project.has_hashes)


def needs_limits(choice: Choice) -> bool:
    """Say whether the command is only right with the limits that a dry run finds."""
    others = [one for one in choice.workload.requirements if not is_of_a_build(one.name)]
    is_frozen = sum(one.name in _NEVER_NAMED_BY_HAND for one in others) >= _FEWEST_OF_A_FREEZE
    leaves_some_open = not (is_frozen and all(exact_pin([one]) for one in others))
    is_project = not choice.workload.listing.is_typed
    return is_project and bool(others) and leaves_some_open and of_old_framework(choice) is not None


def doubts_as_written(judged: Choice) -> Iterator[str]:
    """Say why an old project may not run with what a plain installation gives it today."""
    workload, day = judged.workload, of_old_framework(judged)
    late = [one.build for one in judged.options if is_too_late(one.build, one.part, workload)]
    if late:
        yield f"{workload.age}, and it leaves the release open. {_may_lack(late)}"
    elif day and _is_old(day, _SELDOM_RUNS_AFTER) and needs_limits(judged):
        yield f"Its framework is of {day.year}, and the packages that it leaves open get today's releases."


def account(choice: Choice) -> Iterator[str]:
    """Say how the project's age bears on the chosen builds."""
    workload = choice.workload
    late = [one.build for one in choice.options if is_too_late(one.build, one.part, workload)]
    earlier = [one.build for one in choice.options if one.part.is_open and not one.is_as_written]
    if late and goes_back(workload):
        yield f"It may still fail. {workload.age}, and no build of that time is known to run here. {_may_lack(late)}"
    elif late:
        yield f"It may still fail. {workload.age}, and it leaves the release open. {_may_lack(late)}"
    elif earlier and goes_back(workload):
        names = " and ".join(map(str, earlier))
        yield f"{workload.age}, so the command takes {names}, the nearest to that time. For another release, pin it."


def _may_lack(builds: Sequence[Build]) -> str:
    return f"A release as late as {' and '.join(map(str, builds))} may lack what that code calls."
