"""What `verify` found on one host: small enough to keep for hundreds.

An earlier run's report is read back without the model of a machine, so that is imported late.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from repair.facts.host_facts import HostError, HostFacts, RebootState
from repair.model.codes import Code
from repair.model.errors import EXIT_BAD_INPUT, StackfixError
from repair.model.findings import Finding, NotRun, Subject, exit_code, worst_first
from repair.model.stack import Stack
from repair.workflows.verdict import faults_in, of_the_stack

if TYPE_CHECKING:
    from repair.assess.result import Assessment

STATES = ("healthy", "warning", "fault", "not read")
"""By exit code."""
_WAITING = {
    Code.SECURITY_UPDATE: "security",
    Code.KERNEL_HELD: "kernel",
    Code.NEWER_RELEASE: "driver",
    Code.DRIVER_LEFT_OVER: "driver",
    Code.BRANCH_ENDED: "branch",
}
WAITING_KINDS = (*dict.fromkeys(_WAITING.values()), "containers")
# These are fixes that a host lacks. The other kinds are only newer, and wait only where a pin holds them back.
_WAITING_WITHOUT_PINS = {"security", "kernel"}


@dataclass(frozen=True)
class Report:
    name: str
    description: str = ""
    gpus: tuple[str, ...] = ()
    stack: Stack = field(default_factory=Stack)
    findings: tuple[Finding, ...] = ()
    not_run: tuple[NotRun, ...] = ()
    reboot_state: RebootState = ""
    error: StackfixError | None = None
    """Why the host could not be read."""
    of_user: frozenset[Finding] = frozenset()
    """Those of `findings` that are about an environment or a workload."""
    kernel: str = ""
    """The release that is running."""
    stop_jobs: tuple[Finding, ...] = ()
    """Those of `findings` that keep GPU jobs from running now."""
    containers: str = ""
    """Its container engines and their versions. Empty where it has none."""

    @classmethod
    def of(cls, assessment: Assessment, facts: HostFacts) -> Report:
        from repair.assess.job_readiness import faults_that_stop_jobs
        from repair.assess.summary import describe, stack_of

        machine = assessment.machine
        return cls(
            name=machine.name,
            description=describe(machine),
            gpus=tuple(sorted(gpu.name for gpu in machine.gpus)),
            stack=stack_of(machine),
            findings=assessment.findings,
            not_run=assessment.not_run,
            reboot_state=facts.reboot_state,
            kernel=machine.running_kernel.release if machine.running_kernel else "",
            stop_jobs=faults_that_stop_jobs(machine, assessment.findings),
            containers=machine.containers.summary,
        )

    def with_users(self, findings: Sequence[Finding], not_run: Sequence[NotRun]) -> Report:
        """Add what was found about an environment or a workload. A note that it makes a fault is not repeated."""
        faults = {(finding.code, finding.message) for finding in findings if finding.severity == "fault"}
        kept = [one for one in self.findings if one.severity != "note" or (one.code, one.message) not in faults]
        return replace(
            self,
            findings=worst_first([*kept, *findings]),
            not_run=(*self.not_run, *not_run),
            of_user=self.of_user | (frozenset(findings) - frozenset(self.host_findings)),
        )

    @property
    def host_findings(self) -> list[Finding]:
        """The findings about the host itself. Only these say whether a change to it has worked."""
        return [finding for finding in self.findings if finding not in self.of_user]

    @property
    def waiting(self) -> tuple[str, ...]:
        """The kinds of update that wait for --update. A finding with no remedy is about one that is not available."""
        kinds = {_kind_of_update(finding) for finding in self.findings if finding.remedy}
        if not self.stack.pinned:
            kinds &= _WAITING_WITHOUT_PINS
        return tuple(kind for kind in WAITING_KINDS if kind in kinds)

    @property
    def exit_code(self) -> int:
        """The state as a monitoring system's number."""
        return EXIT_BAD_INPUT if self.error else exit_code(self.findings)

    @property
    def state(self) -> str:
        return STATES[self.exit_code]

    @property
    def stack_has_faults(self) -> bool:
        return bool(faults_in(of_the_stack(self.host_findings)))

    def to_json(self) -> dict[str, Any]:
        if self.error:
            return HostError(self.name, self.error).to_json()
        return {
            "name": self.name,
            "description": self.description,
            "now": asdict(self.stack),
            "findings": [finding.to_json() for finding in self.findings],
            "not_run": [skipped.to_json() for skipped in self.not_run],
        }


def _kind_of_update(finding: Finding) -> str | None:
    if finding.subject == Subject.CONTAINER_TOOLKIT:
        return "containers"
    return _WAITING.get(finding.code)
