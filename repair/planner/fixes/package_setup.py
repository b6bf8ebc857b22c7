"""Restores the users and systemd units that the purge of another driver removed from installed packages."""

from __future__ import annotations

from dataclasses import replace

from repair.machine.model import Machine
from repair.model.steps import ReconfigurePackages, Step
from repair.planner.wording import listed, some


def fix(after: Machine) -> tuple[Machine, list[Step]]:
    """Reconfigure the packages that have lost a user or a unit."""
    names: list[str] = []
    lost: list[str] = []
    for package in after.packages.installed:
        if package.lost:
            names.append(package.name)
            lost += package.lost
    if not names or not after.owns_driver:
        return after, []
    step = ReconfigurePackages(
        title=f"Reconfigure {some(names)}", note=f"This restores {listed(lost)}.", packages=tuple(names)
    )
    installed = tuple(package._replace(lost=()) for package in after.packages.installed)
    return replace(after, packages=replace(after.packages, installed=installed)), [step]
