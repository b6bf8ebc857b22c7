"""What is known of a machine once it has been assessed. An earlier run's is read back without the checks' code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from repair.machine.kernels import OtherModule
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.findings import Finding, NotRun, Severity, worst_first

NEXT_UPGRADE = "next upgrade"


class Assessment(NamedTuple):
    machine: Machine
    findings: tuple[Finding, ...]
    not_run: tuple[NotRun, ...]
    upgraded: Machine
    """The machine as its next system upgrade would leave it."""
    other_modules: tuple[OtherModule, ...] = ()

    @property
    def upgrade_would_break(self) -> bool:
        return self.has_finding(Code.UPGRADE_WOULD_BREAK)

    @property
    def is_complete(self) -> bool:
        """False where the package manager's simulation failed, which it may not do the next time."""
        return all(skipped.check != NEXT_UPGRADE for skipped in self.not_run)

    def has_finding(self, code: Code, severity: Severity | None = None) -> bool:
        return any(finding.code == code and severity in (None, finding.severity) for finding in self.findings)

    def with_more(self, findings: Iterable[Finding], not_run: Iterable[NotRun]) -> Assessment:
        return self._replace(findings=worst_first([*self.findings, *findings]), not_run=(*self.not_run, *not_run))
