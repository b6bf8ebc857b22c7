"""Which packages need a manual mark, so that autoremove leaves the stack whole."""

from __future__ import annotations

from collections.abc import Mapping, Set

from repair.backends.base import Simulation
from repair.backends.package_index import BaseIndex, P
from repair.backends.selection import Selection
from repair.knowledge.components import DRIVER_SET, LIBRARIES, PackageKind

_ALWAYS_KEPT = (*DRIVER_SET, PackageKind.TOOLKIT, *LIBRARIES)
_GOES_WITH_ITS_OWNER = (PackageKind.SIDE_BY_SIDE, PackageKind.TRANSITIONAL, PackageKind.EGL_PLATFORM)


def with_marks(index: BaseIndex[P], simulation: Simulation, marks: Set[str]) -> Simulation:
    """Add the manual marks to a simulation: those of new packages, and those of installed ones."""
    installed = index.installed.keys()
    return simulation._replace(wanted=tuple(sorted(marks - installed)), keep=tuple(sorted(marks & installed)))


def marks_needed(
    index: BaseIndex[P], selection: Selection[P], after: Mapping[str, P], never_marked: Set[str] = frozenset()
) -> set[str]:
    """Return the keys of the fewest packages to mark manual. Every other automatic mark survives.

    `never_marked` are the packages that the package manager keeps by other means than a dependency.
    """
    before = index.installed
    manual_before = before.keys() - index.automatic
    was_needed = index.dependencies(before).needed_keys(map(before.__getitem__, manual_before))
    marks = (selection.manual - before.keys()) & after.keys()
    dependencies = index.dependencies(after)
    safe = dependencies.needed_keys(map(after.__getitem__, (manual_before | marks) & after.keys()))

    orphans = {}
    for key in after.keys() - safe - never_marked:
        if _must_stay(index, after[key], is_selected=key in selection.install, was_needed=key in was_needed):
            orphans[key] = dependencies.needed_keys([after[key]])
    # The one that needs the most goes first, since its mark protects all of those.
    for key in sorted(orphans, key=lambda orphan: (-len(orphans[orphan]), orphan)):
        if key not in safe:
            marks.add(key)
            safe |= orphans[key]
    return marks


def _must_stay(index: BaseIndex[P], package: P, is_selected: bool, was_needed: bool) -> bool:
    """Say whether a package that nothing needs any more has to be kept from autoremove."""
    classification = index.classify(package)
    if classification is None:
        return is_selected
    is_shared_by_toolkits = classification.kind == PackageKind.TOOLKIT_PART and classification.version is None
    is_old_kernels_module = bool(classification.kernel) and not is_selected
    if classification.kind in _GOES_WITH_ITS_OWNER or is_shared_by_toolkits or is_old_kernels_module:
        return False
    return classification.kind in _ALWAYS_KEPT or was_needed or is_selected
