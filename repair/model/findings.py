"""What the checks say about a machine. docs/reference/findings.md lists the codes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from repair.model.codes import Code
from repair.model.remedy import Remedy

Severity = Literal["fault", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "note")
NOT_STORED = {"stored": False}
"""Marks a field that only steers the present run. Stored plans leave it out."""


class Subject(Enum):
    """Tells apart findings of one code, where a suggestion or a summary depends on it."""

    TOOLKIT = auto()
    KERNEL_HEADERS = auto()
    CONTAINER_TOOLKIT = auto()


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    message: str
    evidence: tuple[str, ...] = ()
    remedy: Remedy | None = None
    """What a person can do, where `stackfix plan` is not the whole answer."""
    live: bool = False
    """About the running state or a user's environment, so no simulated package change can clear it."""
    needs_person: bool = False
    """Only a reboot or someone at the console finishes it."""
    subject: Subject | None = field(default=None, compare=False, metadata=NOT_STORED)

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        if self.remedy is None:
            return ()
        return (self.remedy,)

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code.value,
            "severity": self.severity,
            "message": self.message,
            "evidence": list(self.evidence),
            "remedy": str(self.remedy or ""),
        }


@dataclass(frozen=True)
class NotRun:
    """A check that could not run, and why."""

    check: str
    reason: str
    needs_root: bool = field(default=False, compare=False, metadata=NOT_STORED)

    def to_json(self) -> dict[str, Any]:
        return {"check": self.check, "reason": self.reason}


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort by severity, and drop duplicates."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity)))


def exit_code(findings: Iterable[Finding]) -> int:
    """Return 2 for a fault, 1 for a warning, else 0, as monitoring systems expect."""
    return max((2 - SEVERITIES.index(finding.severity) for finding in findings), default=0)
