"""A scheduler's question about this machine: can GPU jobs run on it now?"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from repair.assess.assessment import assess
from repair.checks import gpu_health
from repair.facts import local
from repair.host.gputest.health import read_health
from repair.host.transaction import lease
from repair.machine.loader import USER_PATH
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.findings import Finding
from repair.workflows.deadline import within
from repair.workflows.gpu_results import with_gpu_results
from repair.workflows.report import Report

# So that a driver that hangs is reported as a fault, and not as a check that ran out of time.
_SHARE_OF_NVML = 0.6


@dataclass(frozen=True)
class Verdict:
    status: Literal["OK", "FAULT", "UNKNOWN"]
    reason: str

    @classmethod
    def by(cls, fault: Finding) -> Verdict:
        return cls("FAULT", f"{fault.code}: {fault.message}")

    @property
    def exit_code(self) -> int:
        return {"OK": 0, "FAULT": 2, "UNKNOWN": 3}[self.status]


def health_check(seconds: float) -> Verdict:
    """Judge this machine within `seconds`. It computes nothing, and judges no user's environment."""
    try:
        return within(seconds, lambda: _check(seconds))
    except StackfixError as error:
        return Verdict("UNKNOWN", error.message)


def _check(seconds: float) -> Verdict:
    os.environ.pop(USER_PATH, None)
    # First, since the probe would hang in the same driver.
    health = read_health(seconds * _SHARE_OF_NVML)
    for step in health["steps"]:
        if step["outcome"] == "hung":
            return Verdict.by(gpu_health.hang_in(step))
    facts = local.local_facts(local.local_snapshot(), gpu_test=False, gpu_health=lambda: health, with_journal=False)
    return verdict_on(Report.of(with_gpu_results(assess(facts.snapshot), facts), facts), lease.is_taken())


def verdict_on(report: Report, is_being_changed: bool) -> Verdict:
    """Judge a report. Half-way through a change of packages, only a fault of the hardware is certain."""
    for fault in report.stop_jobs:
        if fault.code == Code.HARDWARE_FAULT:
            return Verdict.by(fault)
    if is_being_changed:
        return Verdict("UNKNOWN", "Another stackfix is changing this machine.")
    for finding in report.findings:
        if finding.code == Code.PACKAGE_LOCK:
            return Verdict("UNKNOWN", finding.message)
    if report.stop_jobs:
        return Verdict.by(report.stop_jobs[0])
    sentences = ["No fault keeps GPU jobs from running now."]
    for skipped in report.not_run:
        if skipped.check == gpu_health.CHECK:
            sentences.append(f"The hardware was not read: {skipped.reason}.")
    if others := dict.fromkeys(finding.code.value for finding in report.findings if finding.severity != "note"):
        sentences.append(f"See stackfix verify for: {', '.join(others)}.")
    return Verdict("OK", " ".join(sentences))
