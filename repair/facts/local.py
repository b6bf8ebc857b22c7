"""Gathers the facts of this machine. The imports wait, so that the probe can start first."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from repair.facts.prefetch import are_cores_short, prefetch, reap
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.facts.host_facts import HostFacts
    from repair.host.probe import caching
    from repair.machine.snapshot import Snapshot


def begin_snapshot() -> Callable[[], Snapshot]:
    """Start the probe in the background. Return a function that waits for its snapshot."""
    if sys.platform != "linux":
        raise StackfixError(
            "unsupported-system", "stackfix reads only Linux machines. Here, use --snapshot or --example."
        )
    from repair.host import probe

    def open_cache() -> caching.Cache:
        from repair.facts.cache import own_cache

        return own_cache().cached

    finish = probe.begin_snapshot(open_cache, prefetch)
    from repair.machine.snapshot import Snapshot

    return lambda: Snapshot.from_json(finish())


def probe_fills_the_cores() -> bool:
    """Say whether cores are short, and the probe has no earlier run's reading of the indexes to go by."""
    from repair.host.cache import has_entry
    from repair.host.probe.caching import INDEXES

    return are_cores_short() and not has_entry(INDEXES)


def local_snapshot() -> Snapshot:
    snapshot = begin_snapshot()()
    reap()
    return snapshot


def local_facts(
    snapshot: Snapshot, gpu_test: bool, gpu_health: Callable[[], Mapping[str, Any]] | None, with_journal: bool
) -> HostFacts:
    """Add to this machine's snapshot what only a live host can give."""
    from repair.facts.host_facts import HostFacts
    from repair.host.transaction import journal

    return HostFacts(
        snapshot,
        boot=journal.boot_id(),
        journal=journal.texts() if with_journal else {},
        gpu_test=_test_gpus if gpu_test else None,
        gpu_health=gpu_health,
        refresh=_refresh,
    )


def _refresh(request: dict[str, Any]) -> dict[str, Any]:
    from repair.host.probe.refreshed import refreshed

    return refreshed(request)


def _test_gpus() -> dict[str, Any]:
    from repair.host import container_test, gputest

    results = gputest.run_all()
    return {**results, "containers": container_test.run_all(results["gpus"])}


def begin_gpu_health() -> Callable[[], dict[str, Any]]:
    """Start reading the GPUs' health in the background. Return a function that waits for the reading."""
    from repair.host.gputest.health import read_health

    return cache(prefetch(read_health, gives_way=True))
