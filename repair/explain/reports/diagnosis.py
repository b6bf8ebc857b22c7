"""What one report says, and how its readers state a cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from repair.explain.advice import advice
from repair.explain.causes import Cause, Confidence, by_confidence
from repair.explain.phrases import as_quoted
from repair.model.codes import Code
from repair.model.remedy import Remedy

if TYPE_CHECKING:
    from repair.knowledge.gpus import GpuModel
    from repair.model.findings import Finding
    from repair.versions import Version

MAX_EVIDENCE_LINES = 3
_MAX_EVIDENCE_WIDTH = 128
# Each of these says why the driver is not loaded.
_REASONS_NOT_LOADED = {
    Code.MODULE_NOT_BUILT,
    Code.SECURE_BOOT,
    Code.NOUVEAU_LOADED,
    Code.GPU_DROPPED_BY_DRIVER,
    Code.GPU_TOO_NEW_FOR_DRIVER,
    Code.OPEN_MODULE_REQUIRED,
    Code.PROPRIETARY_MODULE_REQUIRED,
    Code.HARDWARE_FAULT,
}


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    """As in JSON: "bug-report", "xorg"."""
    causes: tuple[Cause, ...] = ()
    healthy: str = ""
    """Why the report looks healthy. Empty where it has a cause, and where it says too little."""
    facts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    """Errors that the present state, or a later run, shows to be over."""
    gpus: tuple[GpuModel, ...] = ()
    driver: Version | None = None


def quoted(lines: Iterable[str]) -> tuple[str, ...]:
    """Return the first few distinct lines, each cut to what a console shows in two rows."""
    found: dict[str, None] = {}
    for line in lines:
        text = as_quoted(line)
        if len(text) > _MAX_EVIDENCE_WIDTH:
            text = text[: _MAX_EVIDENCE_WIDTH - 3] + "..."
        if text:
            found[text] = None
        if len(found) == MAX_EVIDENCE_LINES:
            break
    return tuple(found)


def cause(
    code: Code, confidence: Confidence, summary: str, evidence: Iterable[str] = (), fix: Remedy | None = None
) -> Cause:
    """Build a cause, with the code's usual advice unless `fix` names a better one."""
    usual = advice()[code]
    return Cause(
        code=code,
        confidence=confidence,
        title=usual.title,
        summary=summary,
        evidence=quoted(evidence),
        fix=fix or usual.fix,
        next=None if confidence == "confirmed" else usual.next,
        in_stack=usual.in_stack,
    )


def from_finding(finding: Finding, confidence: Confidence, evidence: Iterable[str] = ()) -> Cause:
    """Turn a check's finding into a cause. `evidence` is the report's own lines, which come first."""
    return cause(finding.code, confidence, finding.message, (*evidence, *finding.evidence), finding.remedy)


def from_messages(lines: Sequence[str]) -> list[Cause]:
    """Return the causes that the engine for messages finds in some lines of a report."""
    if not lines:
        return []
    from repair.explain.ranking import judge
    from repair.explain.scanning import scan

    causes = judge(scan(["\n".join(lines)])).causes
    return [replace(each, evidence=quoted(each.evidence)) for each in causes]


def at_most_likely(found: Cause) -> Cause:
    if found.confidence != "confirmed":
        return found
    return cause(found.code, "likely", found.summary, found.evidence, found.fix)


def ranked(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """Keep the surest cause of each code, surest first. Leave out "not loaded" beside a cause that says why."""
    by_code: dict[Code, Cause] = {}
    for each in by_confidence(causes):
        by_code.setdefault(each.code, each)
    if any(each.code in _REASONS_NOT_LOADED and each.confidence != "possible" for each in by_code.values()):
        by_code.pop(Code.DRIVER_NOT_LOADED, None)
    return tuple(by_code.values())


def describe(gpu_names: Sequence[str], driver: Version | str | None, kernel: str = "") -> tuple[str, ...]:
    """Word a report's facts: ("2 x Tesla T4", "driver 550.90.07", "kernel 6.8.0-51-generic")."""
    facts = []
    for name in list(dict.fromkeys(gpu_names))[:4]:
        count = gpu_names.count(name)
        facts.append(name if count == 1 else f"{count} x {name}")
    if driver:
        facts.append(f"driver {driver}")
    if kernel:
        facts.append(f"kernel {kernel}")
    return tuple(facts)
