"""A plan for one host: what is wrong, what it should become, and the steps between."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from repair.model.codes import Code
from repair.model.errors import ResolutionError
from repair.model.findings import Finding, NotRun
from repair.model.package_change import Change
from repair.model.remedy import Remedy, paragraph
from repair.model.stack import Stack
from repair.model.steps import ChangePackages, Step


@dataclass(frozen=True)
class Blocked:
    code: Code
    reason: str
    remedies: tuple[Remedy, ...] = ()

    @classmethod
    def by(cls, error: ResolutionError) -> Blocked:
        return cls(error.code, error.message, error.remedies)

    @property
    def message(self) -> str:
        return paragraph(self.reason, self.remedies)

    def to_json(self) -> dict[str, str]:
        return {"code": self.code.value, "message": self.message}


@dataclass(frozen=True)
class Plan:
    name: str
    description: str = ""
    """The system and its GPUs, in a line."""
    manager: str = ""
    """Which package manager's actions execute it on the host."""
    gpus: tuple[str, ...] = ()
    """The PCI device ids that it was made for, as four hex digits each, sorted."""
    findings: tuple[Finding, ...] = ()
    not_run: tuple[NotRun, ...] = ()
    blocked: Blocked | None = None
    now: Stack = field(default_factory=Stack)
    target: Stack | None = None
    steps: tuple[Step, ...] = ()
    reboot: bool = False
    disturbs_gpu: bool = False
    """It removes or replaces a driver or a toolkit that running jobs may be using."""
    advice: tuple[Remedy, ...] = ()
    """What is left for a person, such as a pip command."""
    remember: Mapping[str, Any] = field(default_factory=dict)
    """The desired state to store on the host once it is applied, with `latest` resolved."""
    asked: Mapping[str, Any] = field(default_factory=dict)
    """The desired state as it was typed, so that the same command resumes this plan after an interruption."""
    action: Literal["apply", "rollback", "unpin"] = "apply"
    undoes: int = 0
    """The journal entry that a rollback undoes."""
    removal: str = "purge"
    """The package manager's word for removing a package."""
    guessed_kernel: str = ""
    """Taken to boot next, where the steps depend on that and it could not be read. The host checks it."""
    inputs: tuple[str, ...] | None = None
    """Digests of the pins and the private settings that it was made from, if known. The host checks them."""

    @property
    def install(self) -> tuple[Change, ...]:
        return tuple(change for step in self.steps if isinstance(step, ChangePackages) for change in step.install)

    @property
    def remove(self) -> tuple[Change, ...]:
        return tuple(change for step in self.steps if isinstance(step, ChangePackages) for change in step.remove)
