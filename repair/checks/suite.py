"""Runs every check."""

from __future__ import annotations

from repair.checks import (
    companions,
    containers,
    display,
    driver_set,
    driverless,
    gpus,
    kernel_log,
    libraries,
    loading,
    modules,
    package_state,
    platforms,
    shadowing,
    toolkits,
)
from repair.machine.kernels import next_is_guessed
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.findings import Finding, NotRun, worst_first

CHECKS = (
    platforms,
    gpus,
    driver_set,
    modules,
    loading,
    display,
    driverless,
    shadowing,
    toolkits,
    libraries,
    companions,
    containers,
    kernel_log,
    package_state,
)
# After --driver none nothing runs on the GPUs, so these have nothing to judge.
_ONLY_FOR_COMPUTING = (gpus, shadowing, toolkits, libraries, kernel_log)
# Notes on what every repair does anyway: pin, and put the toolkit where people find it.
FIXED_BY_ANY_CHANGE = (Code.NOT_PINNED, Code.TOOLKIT_NOT_ON_PATH)
# Each of these is reported elsewhere, or is missing on many a healthy machine.
_OPTIONAL_FACTS = (
    "dmesg",
    "gcc",
    "graphics-libraries",
    "modinfo ",
    "mokutil ",
    "/sys/bus/pci/devices",
    "/boot/config-",
    "/boot/grub",
    "/sys/class/infiniband",
    "/run/systemd/sessions",
)


def run_checks(machine: Machine) -> tuple[Finding, ...]:
    """Return every check's findings, worst first. Beside a fault, leave out the notes that its repair settles."""
    findings: list[Finding] = []
    computes = driver_set.has_driver(machine) or not machine.wants_no_driver
    for subject in CHECKS:
        if computes or subject not in _ONLY_FOR_COMPUTING:
            findings += subject.check(machine)
    if any(map(_is_fixable_fault, findings)):
        findings = [finding for finding in findings if finding.code not in FIXED_BY_ANY_CHANGE]
    return worst_first(findings)


def fixable_faults(machine: Machine) -> list[Finding]:
    """Return the faults on disk, which a plan has to clear. Those of the running state end with a reboot or by hand."""
    return list(filter(_is_fixable_fault, run_checks(machine)))


def _is_fixable_fault(finding: Finding) -> bool:
    return finding.severity == "fault" and not finding.live


def not_run(machine: Machine) -> tuple[NotRun, ...]:
    """List the checks that could not run on this machine, each with the reason."""
    skipped = []
    if not machine.packages.known:
        skipped.append(NotRun("packages", f"stackfix cannot read the package database of {machine.system.name}"))
    for setting in machine.packages.moved_settings:
        skipped.append(NotRun(f"apt's {setting}", "it leads to an unusual place, which stackfix does not read"))
    if machine.system.platform in ("wsl", "container") and not machine.gpus:
        skipped.append(NotRun("GPU support", "the GPUs' PCI ids cannot be seen from here"))
    if machine.system.driver_manager:
        skipped.append(NotRun("kernel modules", f"they belong to {machine.system.driver_manager}"))
    if machine.owns_driver and machine.next_kernel and next_is_guessed(machine):
        reason = f"only root may read GRUB's choice here, so it is taken to be {machine.next_kernel.release}"
        skipped.append(NotRun("next boot's kernel", reason))
    if machine.gpus and machine.driver.kernel_log is None:
        skipped.append(NotRun("kernel log", "only root may read it here", needs_root=True))
    skipped += containers.not_run(machine)
    for fact, reason in machine.unreadable.items():
        if not fact.startswith(_OPTIONAL_FACTS):
            skipped.append(NotRun(fact, reason))
    return tuple(skipped)
