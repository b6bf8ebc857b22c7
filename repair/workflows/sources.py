"""Where a workflow's hosts come from: this machine, saved snapshots, or a lab.

The imports wait, so that this machine's probe can start before the code that judges it is loaded.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repair.facts import local
from repair.facts.prefetch import reap
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.facts.host_facts import HostError, HostFacts
    from repair.lab.hosts import Lab
    from repair.machine.snapshot import Snapshot
    from repair.workflows.post_reboot import PostReboot
    from repair.workflows.report import Report


class Source(ABC):
    is_single: bool
    """It is one machine, so an error there is raised. Otherwise the error is reported beside the other hosts."""
    is_local = False

    @abstractmethod
    def read(
        self, *, gpu_test: bool = False, gpu_health: bool = False, journal: bool = False
    ) -> Iterator[HostFacts | HostError]:
        """Yield the facts of each host, one at a time. The GPU test includes the GPUs' health."""

    def prefetch(self) -> Source:
        """Start the next read now, in the background, if this kind of source can."""
        return self

    def close_rebooted(self, reports: Sequence[Report]) -> PostReboot | None:
        """Close the journal entries that waited for a reboot, where the host has had it and is now verified."""
        return None


class LocalSource(Source):
    """This machine."""

    is_single = True
    is_local = True

    def __init__(self) -> None:
        self._begun: Callable[[], Snapshot] | None = None

    def prefetch(self) -> LocalSource:
        self._begun = local.begin_snapshot()
        return self

    def read(self, *, gpu_test: bool = False, gpu_health: bool = False, journal: bool = False) -> Iterator[HostFacts]:
        finish_snapshot = self._begun or local.begin_snapshot()
        self._begun = None
        # Where the probe keeps every core busy, NVML does better beside the checks, which keep only one.
        snapshot = finish_snapshot() if local.probe_fills_the_cores() else None
        health = local.begin_gpu_health() if gpu_health or gpu_test else None
        yield local.local_facts(snapshot or finish_snapshot(), gpu_test, health, journal)
        reap()

    def close_rebooted(self, reports: Sequence[Report]) -> PostReboot | None:
        (report,) = reports
        if not report.reboot_state:
            return None
        from repair.workflows.post_reboot import close_after_reboot

        return close_after_reboot(report.host_findings)


class SnapshotSource(Source):
    """Saved snapshots. With `unique_names`, a host that has an earlier one's name gets its file's name too."""

    def __init__(self, paths: Sequence[Path], unique_names: bool = False) -> None:
        self._paths = paths
        self._unique_names = unique_names
        self.is_single = len(paths) == 1

    def read(
        self, *, gpu_test: bool = False, gpu_health: bool = False, journal: bool = False
    ) -> Iterator[HostFacts | HostError]:
        from dataclasses import replace

        from repair.facts.host_facts import HostError, HostFacts
        from repair.machine.snapshot import load

        seen: set[str] = set()
        for path in self._paths:
            try:
                snapshot = load(path)
            except StackfixError as error:
                if self.is_single:
                    raise
                yield HostError(str(path), error)
                continue
            if self._unique_names and snapshot.name in seen:
                snapshot = replace(snapshot, name=f"{snapshot.name} ({path})")
            seen.add(snapshot.name)
            yield HostFacts(snapshot)


class LabSource(Source):
    """A lab's hosts. `reader(lab, **parts)` may stand in for `lab.read`, to show progress.

    Journal entries are closed only if `is_root` says that the lab's connection becomes root.
    """

    is_single = False

    def __init__(
        self, lab: Lab, reader: Callable[..., Iterator[HostFacts | HostError]] | None = None, is_root: bool = False
    ) -> None:
        self._lab = lab
        self._reader = reader
        self._is_root = is_root

    def read(
        self, *, gpu_test: bool = False, gpu_health: bool = False, journal: bool = False
    ) -> Iterator[HostFacts | HostError]:
        if self._reader:
            return self._reader(self._lab, gpu_test=gpu_test, gpu_health=gpu_health, journal=journal)
        return self._lab.read(gpu_test=gpu_test, gpu_health=gpu_health, journal=journal)

    def close_rebooted(self, reports: Sequence[Report]) -> None:
        from repair.deploy.plays import close_journal_entries

        rebooted = [report for report in reports if report.reboot_state == "rebooted"]
        verified = [report.name for report in rebooted if not report.stack_has_faults]
        if verified and self._is_root:
            close_journal_entries(self._lab.remote.connection, verified)
