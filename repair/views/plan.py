"""A plan as people read it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from repair.host.locations import CDI_FILES, HOOK_PATTERN
from repair.model.package_change import Change
from repair.model.plan import Plan
from repair.model.remedy import Remedy
from repair.model.stack import Stack
from repair.model.steps import (
    DisableLines,
    EditSettings,
    ExtendLines,
    FileStep,
    RemoveFile,
    RestoreSettings,
    SetAside,
    WriteFile,
    WriteFiles,
)
from repair.terminal import counted, escape_control_chars, styled, wrapped
from repair.views.change import package_counts
from repair.views.findings import finding_lines, heading, not_run_lines, with_file_lines


def plan_lines(plan: Plan, go_ahead: Remedy | None = None) -> list[str]:
    """Return the whole plan. `go_ahead` has the command that would apply it."""
    return [*heading(plan.name, plan.description), *plan_body_lines(plan, go_ahead)]


def plan_body_lines(plan: Plan, go_ahead: Remedy | None = None) -> list[str]:
    """Return what follows the heading. Each section begins with an empty line."""
    sections = [
        finding_lines(plan.findings) + not_run_lines(plan.not_run),
        _stacks(plan.now, plan.target) if plan.target else [],
        _steps(plan),
        _packages(plan),
        advice_lines(plan.advice),
        _closing_lines(plan, go_ahead),
    ]
    lines = []
    for section in filter(None, sections):
        lines += ["", *section]
    return lines


def file_lines(plans: Iterable[Plan]) -> list[str]:
    """Show the text of each file that the plans write whole, once."""
    files: list[tuple[str, str]] = []
    for plan in plans:
        for step in plan.steps:
            if isinstance(step, WriteFiles):
                files += zip(step.paths, step.contents, strict=False)
            elif isinstance(step, WriteFile) and not step.base64:
                files.append((step.path, step.content))
    lines = []
    for path, text in dict.fromkeys(files):
        lines += ["", styled(escape_control_chars(path), "bold")]
        lines += [f"  {escape_control_chars(row)}".rstrip() for row in text.splitlines()]
    return lines


def advice_lines(advice: Iterable[Remedy]) -> list[str]:
    lines = []
    for remedy in advice:
        lines += with_file_lines(remedy, "  then     ", "note")
    return lines


def _cells(stack: Stack, with_module: bool) -> tuple[str, str, str]:
    driver = " ".join(filter(None, [stack.driver, stack.module if with_module else ""]))
    pinned = ", pinned" if stack.pinned and driver else ""
    return (
        escape_control_chars((driver or "none") + pinned),
        escape_control_chars(", ".join(stack.cuda) or "no toolkit"),
        escape_control_chars(stack.cudnn or "none"),
    )


def _stacks(now: Stack, target: Stack) -> list[str]:
    with_module = "open" in (now.module, target.module)
    before, after = _cells(now, with_module), _cells(target, with_module)
    width = max(map(len, before)) + 4
    rows = zip(("driver", "CUDA", "cuDNN"), before, after, strict=True)
    return [
        styled(f"  {'':<9}{'now':<{width}}after", "dim"),
        *(f"  {label:<9}{old:<{width}}{new if new == old else styled(new, 'bold')}" for label, old, new in rows),
    ]


def _steps(plan: Plan) -> list[str]:
    lines = []
    for number, step in enumerate(plan.steps, 1):
        label = f"  {number:>{len(str(len(plan.steps)))}}. "
        lines += wrapped(step.title, label)
        margin = " " * len(label)
        if isinstance(step, EditSettings | RestoreSettings):
            lines += [f"{margin}{styled('-', 'fault')} {escape_control_chars(line)}" for line in step.removed]
            lines += [f"{margin}{styled('+', 'good')} {escape_control_chars(line)}" for line in step.added]
        if step.note:
            lines += [styled(line, "dim") for line in wrapped(step.note, margin)]
        if not step.reversible:
            lines += wrapped("Rollback cannot undo this.", margin)
    return lines


def _packages(plan: Plan) -> list[str]:
    """List every package, since nothing may happen that was not shown."""
    width = min(40, max((len(change.name) for change in (*plan.install, *plan.remove)), default=0))

    def line(sign: str, style: str, change: Change, version: str) -> str:
        return f"  {styled(sign, style)} {escape_control_chars(change.name):<{width}}  {escape_control_chars(version)}"

    lines = [line("-", "fault", change, change.version) for change in plan.remove]
    for change in plan.install:
        if change.previous is None:
            lines.append(line("+", "good", change, change.version))
        elif change.previous == change.version:
            lines.append(line("~", "warning", change, f"{change.version}, again"))
        else:
            lines.append(line("~", "warning", change, f"{change.previous} → {change.version}"))
    return lines


def _closing_lines(plan: Plan, go_ahead: Remedy | None) -> list[str]:
    if plan.blocked:
        return wrapped(plan.blocked.reason, "Blocked: ", "fault", plan.blocked.remedies)
    summary = _summary(plan)
    if not (plan.steps and go_ahead):
        return wrapped(summary)
    if _only_pins_what_works(plan):
        summary += " Nothing is broken, so this can wait."
    return wrapped(summary, remedies=[go_ahead])


def _summary(plan: Plan) -> str:
    if plan.undoes and not plan.steps:
        return (
            f"Change {plan.undoes} left nothing to undo. It is marked as rolled back, "
            "so that a further rollback reaches the one before it."
        )
    if plan.steps:
        counts = [package_counts(plan)]
        for verb, number in _file_counts(plan).items():
            if number:
                counts.append(f"{counted(number, 'file')} to {verb}")
        return ", ".join(counts) + (". Needs a reboot." if plan.reboot else ".")
    if plan.reboot:
        return "Nothing to change. Needs a reboot."
    if plan.asked.get("driver") == "none":
        return "No driver is installed. `apply` remembers that none is wanted."
    if any(finding.severity == "fault" for finding in plan.findings):
        return "Nothing to change: no package or setting cures this."
    return "Nothing to change."


def _file_counts(plan: Plan) -> dict[str, int]:
    counts = {"write": 0, "edit": 0, "remove": 0}
    for step in plan.steps:
        if isinstance(step, RemoveFile):
            counts["remove"] += 1
        elif isinstance(step, DisableLines | ExtendLines | EditSettings | RestoreSettings):
            counts["edit"] += 1
        elif isinstance(step, FileStep):
            counts["write"] += 1
        elif isinstance(step, WriteFiles):
            counts["write"] += len(step.paths)
        elif isinstance(step, SetAside):
            counts["remove"] += sum(bool(re.fullmatch(HOOK_PATTERN, path) or path in CDI_FILES) for path in step.paths)
    return counts


def _only_pins_what_works(plan: Plan) -> bool:
    changes = plan.install or plan.remove or plan.reboot or plan.target != replace(plan.now, pinned=True)
    return not changes and all(finding.severity == "note" for finding in plan.findings)
