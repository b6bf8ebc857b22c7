"""Whether the frameworks in a user's Python environment can use a machine's GPUs.

The checks are imported on first use, so a machine without a framework pays only for looking for one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from repair.environment.discovery import active_environment, find_environment
from repair.environment.site_packages import Environment
from repair.model.codes import Code

if TYPE_CHECKING:
    from repair.machine.model import Machine
    from repair.model.findings import Finding, NotRun

__all__ = [
    "Environment",
    "active_environment",
    "check_environment",
    "environment_findings",
    "find_environment",
    "findings_without_gpu",
]

_ABOUT_THE_BUILD = (Code.DRIVER_TOO_OLD, Code.GPU_TOO_OLD, Code.GPU_TOO_NEW, Code.PTX_TOO_NEW, Code.CPU_ONLY_BUILD)


def check_environment(
    environment: Environment, machine: Machine, is_local: bool = True
) -> tuple[list[Finding], list[NotRun]]:
    """Check each framework in the environment. Return the findings, and the checks that could not run.

    Unless `is_local`, the machine is another host, and this machine's system libraries do not count.
    """
    from repair.environment.check import check_frameworks

    return check_frameworks(environment, machine, is_local)


def environment_findings(machine: Machine, is_local: bool = True) -> list[Finding]:
    """Return the findings about the active environment, for `explain` to weigh.

    Where the build itself must be replaced, what the same command fixes along the way is left out.
    """
    environment = active_environment()
    if environment is None:
        return []
    findings = check_environment(environment, machine, is_local)[0]
    replacements = {finding.remedy for finding in findings if finding.code in _ABOUT_THE_BUILD and finding.remedy}
    return [finding for finding in findings if finding.code in _ABOUT_THE_BUILD or finding.remedy not in replacements]


def findings_without_gpu(name: str) -> list[Finding]:
    """Return what `explain` can weigh on the machine `name`, which has no GPU. Empty without an active framework."""
    environment = active_environment()
    if environment is None:
        return []
    from repair.environment.without_gpu import findings

    return findings(environment, name)
