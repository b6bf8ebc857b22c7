"""Compares version specifiers."""

from __future__ import annotations

from packaging.specifiers import SpecifierSet

from repair.versions import Version


def are_disjoint(one: SpecifierSet, other: SpecifierSet) -> bool:
    """Say whether no version meets both. If any does, so does one that is at or just above a bound."""
    both = one & other
    candidates = ["0"]
    for clause in both:
        bound = clause.version.removesuffix(".*")
        candidates.append(bound)
        if version := Version.find(f"{bound}.0" if bound.isdigit() else bound):
            *leading, last = version.parts[: bound.count(".") + 1]
            candidates += [f"{version}.0.0.1", ".".join(map(str, [*leading, last + 1]))]
    is_arbitrary = any(clause.operator == "===" for clause in both)
    return not (is_arbitrary or any(both.contains(candidate, prereleases=True) for candidate in candidates))
