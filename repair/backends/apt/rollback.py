"""apt's part in a rollback."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from repair.backends.apt import preferences, reverse_depends
from repair.backends.apt.package_index import PackageIndex
from repair.backends.reverse_depends import Dependencies
from repair.backends.rollback import RollbackBackend
from repair.host.apt.places import STATUS
from repair.machine.snapshot import Snapshot


class AptRollback(RollbackBackend):
    name = "apt"
    removal = "purge"
    can_remove_running_kernel = True

    def dependencies(self, snapshot: Snapshot, restored: Mapping[str, str]) -> Dependencies:
        if STATUS not in snapshot.files:
            return {}
        return reverse_depends.dependencies_in(snapshot, restored)

    def admin_pin_files(self, files: Mapping[str, str]) -> Sequence[str]:
        return preferences.paths_in_order(files)

    def left_alone(self, snapshot: Snapshot) -> tuple[str, ...]:
        if STATUS not in snapshot.files:
            return ()
        return PackageIndex(snapshot).left_alone
