"""Checks each host's stack, and computes on its GPUs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from repair.facts.host_facts import HostError, HostFacts, for_each_host
from repair.model.findings import Finding, NotRun
from repair.workflows.plan_cache import PlanCache
from repair.workflows.report import Report
from repair.workflows.sources import Source

if TYPE_CHECKING:
    from repair.machine.model import Machine
    from repair.workflows.post_reboot import PostReboot

    _Check = Callable[[Machine], tuple[list[Finding], list[NotRun]]]


class VerifyResult(NamedTuple):
    reports: list[Report]
    """One for each host, in the source's order."""
    post_reboot: PostReboot | None = None
    """What became of a change on this machine that was waiting for its reboot."""


def verify(
    source: Source, gpu_test: bool = True, environment: str | None = None, workloads: Sequence[str] = ()
) -> VerifyResult:
    """Report on every host, and close the changes that have had their reboot and work.

    `environment` is the directory or the conda name of a Python environment on this machine. Without it, this
    machine is judged with its active one. `workloads` are the values of --for.
    """
    cache = PlanCache(source.is_local)
    cache.prepare_report()
    users_checks = [*_environment_checks(environment, source.is_local), *_workload_checks(workloads, source.is_local)]

    def report_on(facts: HostFacts) -> Report:
        report = cache.report(facts)
        for check in users_checks:
            report = report.with_users(*check(cache.assess(facts).machine))
        return report

    reports = []
    for result in for_each_host(source.read(gpu_test=gpu_test, gpu_health=True), report_on, source.is_single):
        if isinstance(result, HostError):
            reports.append(Report(result.name, error=result.error))
        else:
            reports.append(result)
    return VerifyResult(reports, source.close_rebooted(reports))


def _environment_checks(named: str | None, is_local: bool) -> list[_Check]:
    from repair.environment import active_environment, check_environment, find_environment

    if named is not None:
        return [partial(check_environment, find_environment(named), is_local=is_local)]
    active = active_environment()
    if active and not is_local:
        left_out = NotRun(f"the active environment {active.root}", "--env compares it with other hosts")
        return [lambda machine: ([], [left_out])]
    return [partial(check_environment, active)] if active else []


def _workload_checks(words: Sequence[str], is_local: bool) -> list[_Check]:
    if not words:
        return []
    from repair.workflows.workloads import loader_for
    from repair.workloads.check import check_workload
    from repair.workloads.listing import is_image

    checks: list[_Check] = [partial(check_workload, workload) for workload in loader_for(is_local).load(words)]
    if any(map(is_image, words)):
        from repair.images import check, loader

        loader.require_readable(words)
        checks += [partial(check.check_image, word) for word in filter(is_image, words)]
    return checks
