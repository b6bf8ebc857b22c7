"""Gets a resolution from wheels alone for a project whose pins are old, or have no wheels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from repair.knowledge import frameworks, wheels
from repair.versions import Version
from repair.workloads import uv
from repair.workloads.model import Versions
from repair.workloads.wanted import exact_pin

_MOST_ROUNDS = 6
_PYTHONS_OF_OLD_PINS = ("3.10", "3.8")  # between them, they have wheels of most releases since 2019
_TIED_TO_TORCH = (*wheels.TORCH_COMPANIONS, "torchdata", "torchtext", "triton")


def bears_on_gpu(name: str) -> bool:
    return bool(frameworks.canonical_name(name) or wheels.extension(name)) or name in _TIED_TO_TORCH


def pythons_to_try(preferred: str, allowed: Sequence[str]) -> list[str]:
    """List the preferred Python, and then the older ones that the project allows."""
    older = [one for one in _PYTHONS_OF_OLD_PINS if Version.parse(one) < Version.parse(preferred)]
    return [preferred, *(one for one in older if one in allowed or not allowed)]


def resolve_those_with_wheels(
    named: Collection[str], pythons: Sequence[str], attempt: Callable[[str, tuple[str, ...]], None]
) -> None:
    """Attempt each Python, and then again without packages that have no wheel.

    If nothing helps, or none of the `named` packages would be left, raise the first failure: or the last, if it shows
    that the requirements contradict each other.
    """
    excluded: set[str] = set()
    failures: list[uv.Unresolved] = []
    for _ in range(_MOST_ROUNDS):
        lacking = {}
        for python in pythons:
            try:
                return attempt(python, tuple(sorted(excluded)))
            except uv.Unresolved as failure:
                if not failure.is_conflict:
                    raise
                failures.append(failure)
                lacking[python] = {name for name in failure.without_wheels if not bears_on_gpu(name)}
        # What even the oldest Python lacks has no wheel at all. A Python that lacks another would only fail again.
        dropped = next(filter(None, reversed(lacking.values())), set())
        excluded |= dropped
        pythons = [python for python in pythons if lacking[python] & dropped]
        if excluded.issuperset(named):
            break
    raise failures[-1] if failures[-1].is_contradiction else failures[0]


def ask_as_pip_would(ask: Callable[[uv.Question], Versions], question: uv.Question) -> tuple[uv.Question, Versions]:
    """Resolve, without the packages whose lack of a wheel holds a GPU package back. Return the question that did.

    pip would build those from source. uv may not, and goes back to a release that is years older instead.
    """
    versions = ask(question)
    for requirement in map(Requirement, question.requirements):
        if not _may_be_held_back(requirement, versions):
            continue
        attempt = question
        for _ in range(_MOST_ROUNDS):
            later = f"{requirement.name}>{versions[requirement.name].partition('+')[0]}"
            try:
                answer = ask(replace(attempt, constraints=(*attempt.constraints, later), preferred=()))
            except uv.Unresolved as failure:
                lacking = {name for name in failure.without_wheels if not bears_on_gpu(name)}
                if lacking.issubset(attempt.excluded):
                    break
                attempt = replace(attempt, excluded=tuple(sorted({*attempt.excluded, *lacking})))
            else:
                if answer == versions:
                    break
                question, versions = attempt, answer
    return question, versions


def _may_be_held_back(requirement: Requirement, versions: Versions) -> bool:
    """Say whether it is a loose requirement for a package whose own requirements are many, and change."""
    is_heavy = frameworks.canonical_name(requirement.name) == "tensorflow" or wheels.other_builds(requirement.name)
    return bool(is_heavy) and requirement.name in versions and not exact_pin([requirement])
