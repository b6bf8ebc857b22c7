"""How wide the locks on a driver can be. A lock knows no source, and dnf moves each package as far as it can."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from repair.backends.base import PinScope
from repair.backends.dnf import hooks, locks
from repair.backends.dnf.families import Family
from repair.backends.dnf.locks import Lock
from repair.backends.dnf.package_index import PackageIndex
from repair.backends.dnf.records import Record
from repair.backends.package_index import names_of
from repair.backends.pinning import FOLLOWS_BRANCH_NOTE, untied_note
from repair.knowledge.components import COMPANIONS, DRIVER_CORE
from repair.versions import Version


@dataclass(frozen=True)
class Width:
    extent: Version | None
    """The branch or the release within which packages may move. None holds each at its exact version."""
    note: str = ""

    @property
    def follows_branch(self) -> bool:
        return self.extent is not None and len(self.extent.parts) == 1


def width_of(
    index: PackageIndex, family: Family, state: Mapping[str, Record], scope: PinScope, displaced: list[Lock]
) -> Width:
    """Choose the widest locks under which the driver still moves as one set."""
    if reason := _why_frozen(index, family, state, scope, displaced):
        return Width(None, f"Its updates will wait for --update, because {reason}.")
    if not scope.follows_branch:
        return Width(family.version)
    if untied := _untied(index, state):
        return Width(family.version, untied_note(untied))
    if family.needs_asking:
        return Width(family.version, "dnf's settings would leave a later release's module out, so that will wait.")
    return Width(family.version.cut(1), FOLLOWS_BRANCH_NOTE)


def _why_frozen(
    index: PackageIndex, family: Family, state: Mapping[str, Record], scope: PinScope, displaced: list[Lock]
) -> str:
    """Say why even a rebuild has to stay out; empty if it need not."""
    names = family.names
    present = [record for record in state.values() if record.name in names]
    if any(any(map(lock.names, present)) for lock in _standing_locks(index, displaced)):
        return "your own locks name a part of it"
    if names_of(present) & names_of(index.excluded):
        return "an `exclude` setting of dnf hides a part of it"
    if len(index.packagers_of(names)) > 1:
        return "two sources have packages of the same names"
    if not (scope.guards_kernel and hooks.can_run(index, state)):
        return "no hook could keep dnf-automatic from taking them"
    return ""


def _standing_locks(index: PackageIndex, displaced: list[Lock]) -> list[Lock]:
    """Return the administrator's locks that stay, and their exclusions even where a plan has commented them out."""
    text = index.snapshot.files.get(index.settings.lock_file, "").replace(locks.DISABLED, "")
    exclusions = [
        lock for lock in locks.obeyed(index.settings.lock_file, text) if lock.excludes_versions and not lock.ours
    ]
    displaced_lines = {lock.lines for lock in displaced}
    return exclusions + [lock for lock in index.admin_locks if lock.lines not in displaced_lines]


def _untied(index: PackageIndex, state: Mapping[str, Record]) -> str:
    """Name a companion, such as Fabric Manager, that an upgrade could leave behind the driver; empty if none."""
    core = names_of(index.among(state.values(), *DRIVER_CORE))

    def is_tied(record: Record) -> bool:
        for need in record.requires:
            name, equals, _ = need.partition(" = ")
            if equals and name.partition("(")[0] in core:
                return True
        return False

    return min((record.name for record in index.among(state.values(), *COMPANIONS) if not is_tied(record)), default="")
