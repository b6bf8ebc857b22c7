"""The status that a host's findings give its change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from repair.model.codes import Code
from repair.model.findings import Finding

if TYPE_CHECKING:
    from repair.model.plan import Plan

if TYPE_CHECKING:
    from repair.lab.rollout import RolloutHost

FAULTS_REMAIN = "faults-remain"


class Criteria(NamedTuple):
    """Where one machine and a lab judge the same findings differently."""

    new_live_fault_fails: bool
    """A fault in the running state that the plan did not know of fails the change."""
    rollback_must_be_healthy: bool
    """A host that is back at a state with faults needs a person, and is not simply done."""
    fault_fails_unchanged_host: bool
    """An apply that has nothing to do fails on a fault that packages or files should have fixed."""


ONE_MACHINE = Criteria(new_live_fault_fails=False, rollback_must_be_healthy=False, fault_fails_unchanged_host=True)
# Here the status also decides whether the change reaches the next hosts, and whether this one gets jobs again.
ROLLOUT = Criteria(new_live_fault_fails=True, rollback_must_be_healthy=True, fault_fails_unchanged_host=False)


def conclude(host: RolloutHost, criteria: Criteria) -> None:
    """End a host that has just been verified, with the status that its findings give."""
    action = host.plan.action
    findings = () if action == "unpin" else host.findings
    failed = has_unfixed_faults(host.plan, findings) or (criteria.new_live_fault_fails and _has_new_fault(host))
    may_keep_faults = action == "rollback" and not criteria.rollback_must_be_healthy
    if failed:
        host.end("failed", FAULTS_REMAIN, "Faults remain.")
    elif next_boot_lacks_module(findings):
        host.end("needs-person")
    elif host.reboot_due:
        host.end("needs-reboot")
    elif needs_person(findings) and not may_keep_faults:
        host.end("needs-person")
    else:
        host.end("done")


def has_unfixed_faults(plan: Plan, findings: Iterable[Finding]) -> bool:
    """Return whether an apply left faults that packages or files should have fixed. A rollback may go back to such."""
    if plan.action != "apply":
        return False
    return any(not fault.live and not fault.needs_person for fault in faults_in(findings))


def next_boot_lacks_module(findings: Iterable[Finding]) -> bool:
    """Return whether a reboot would take the driver away. If only the running kernel lacks it, a reboot is the fix."""
    return any(fault.code == Code.MODULE_NOT_BUILT and not fault.live for fault in faults_in(findings))


def needs_person(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "fault" or finding.needs_person for finding in findings)


def faults_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "fault"]


def of_the_stack(findings: Iterable[Finding]) -> list[Finding]:
    """Leave out the hardware's faults. No change causes one and no rollback clears it, so they never judge a change."""
    return [finding for finding in findings if finding.code != Code.HARDWARE_FAULT]


def _has_new_fault(host: RolloutHost) -> bool:
    """Return whether the apply may have caused a fault. Before a due reboot, the running state says nothing."""
    if host.plan.action != "apply" or host.reboot_due:
        return False
    known = {finding.code for finding in host.plan.findings}
    faults = faults_in(of_the_stack(host.findings))
    return any(fault.code not in known and not fault.needs_person for fault in faults)
