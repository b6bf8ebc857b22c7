"""Everything that can be said about a snapshot without planning: what `verify` reports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from repair.assess import kept_back
from repair.assess.result import NEXT_UPGRADE, Assessment
from repair.assess.time_limit import bounded
from repair.assess.upgrade_risk import upgrade_risks
from repair.backends.base import Backend, CannotSimulate, Unsolvable
from repair.backends.registry import backend_for
from repair.checks import suite
from repair.knowledge import components, gpus
from repair.machine.kernels import read_other_modules
from repair.machine.packages import Packages
from repair.machine.reading import read_machine
from repair.machine.snapshot import Snapshot
from repair.machine.system import read_system
from repair.model.findings import NotRun


def prepare() -> None:
    """Load what every assessment needs and no snapshot decides, for a caller that is waiting for one."""
    gpus.identify(0)
    components.matches("deb", "nvidia-driver")


def assess(snapshot: Snapshot) -> Assessment:
    """Run every check on a snapshot, and simulate its next system upgrade."""
    with assess_with_backend(snapshot) as (assessment, _):
        return assessment


@contextmanager
def assess_with_backend(snapshot: Snapshot) -> Iterator[tuple[Assessment, Backend | None]]:
    """Assess a snapshot, and keep its backend open for planning. An unsupported distribution has None."""
    system = read_system(snapshot)
    with bounded(snapshot.name), backend_for(snapshot, system) or nullcontext() as backend:
        if backend:
            backend.begin_upgrade()
        packages = backend.packages if backend else Packages(known=False)
        machine = read_machine(snapshot, system, packages)
        assessment = Assessment(
            machine=machine,
            findings=suite.run_checks(machine),
            not_run=suite.not_run(machine),
            upgraded=machine,
            other_modules=read_other_modules(snapshot),
        )
        if backend:
            assessment = _with_backend_findings(assessment, backend)
        yield assessment, backend


def _with_backend_findings(assessment: Assessment, backend: Backend) -> Assessment:
    """Add what only the package manager can tell: its configuration, the next upgrade, and what is kept back."""
    machine, packages = assessment.machine, assessment.machine.packages
    findings = list(backend.findings(machine))
    not_run = []
    upgraded = None
    try:
        can_simulate_upgrade = packages.stack and not (packages.interrupted or packages.unmet)
        if can_simulate_upgrade:
            if kept_back.followed_driver(machine):
                backend.driver_candidates(machine)  # needed below, and apt is still at work
            risks, upgraded = upgrade_risks(machine, backend)
            findings += risks
        findings += kept_back.findings(machine, upgraded, backend)
    except (CannotSimulate, Unsolvable) as reason:
        not_run.append(NotRun(NEXT_UPGRADE, str(reason).rstrip(".")))
    return assessment.with_more(findings, not_run)._replace(upgraded=upgraded or machine)
