"""Turns a simulated transaction into a solution: adds the fixes, predicts the machine, and validates it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from repair.assess.prediction import after_transaction, touches
from repair.assess.result import Assessment
from repair.backends.base import Backend, Request, Simulation
from repair.knowledge.components import PackageKind
from repair.machine.model import Machine
from repair.model.desired_state import DesiredState
from repair.model.steps import Step
from repair.planner import fallback_kernels, other_modules
from repair.planner.fixes import (
    containers,
    display,
    driverless,
    kernel_modules,
    package_setup,
    search_paths,
    unpackaged,
)
from repair.planner.resolver import trial_builds, validation
from repair.planner.resolver.goals import Goal
from repair.planner.resolver.request_builder import Attempt
from repair.versions import Version


@dataclass(frozen=True)
class Solution:
    """A valid way to reach the desired state. step_builder puts its steps in order."""

    goal: Goal
    request: Request
    simulation: Simulation
    after: Machine
    """The machine as the whole plan leaves it."""
    cudnn: Version | None
    """The version that meets --cudnn."""
    before_packages: tuple[Step, ...]
    after_packages: tuple[Step, ...]
    trials: tuple[Step, ...] = ()
    container_steps: tuple[Step, ...] = ()
    holds_kernel: bool = False
    """It relies on the boot guard to skip a kernel that can have no module."""


def validated_solution(
    assessment: Assessment,
    backend: Backend,
    attempt: Attempt,
    simulation: Simulation,
    asked: DesiredState,
    holds_kernel: bool,
) -> Solution:
    """Complete an attempt with the steps around its transaction. Raise ResolutionError if the result is not valid."""
    now, goal, request = assessment.machine, attempt.goal, attempt.request
    validation.require_no_unmanaged_change(now, simulation)

    # Each fix returns the machine as it leaves it, and its steps.
    after = replace(now, wants_no_driver=request.driverless, wants_headless=request.headless)
    after = replace(after, wants_containers=goal.desired.containers)
    after, cleanup_steps = unpackaged.remove(after, request, attempt.libraries.unpackaged_to_remove)
    after = after_transaction(
        after, simulation, by_stackfix=True, holds_kernel=holds_kernel, retries_builds=goal.desired.update
    )
    fix_modules = driverless.fix if request.driverless else kernel_modules.fix
    after, module_steps = fix_modules(now, after, simulation)
    after, x_steps = display.fix_x_config(after)
    changes_stack = asked.names_a_stack or _changes_more_than_container_toolkit(now, simulation)
    only_removes_driver = request.driverless and not goal.toolkits
    after, path_steps = search_paths.fix(now, after, goal.toolkits, changes_stack and not only_removes_driver)
    after, setup_steps = package_setup.fix(after)
    after, container_steps = containers.fix(now, after, asked)
    fallback_steps = fallback_kernels.builds(now, after, simulation)

    validation.require_as_requested(now, after, request)
    validation.require_no_losses(now, after, request, goal)
    validation.require_no_stray(after)
    validation.require_no_fault(after)
    other_modules.require_none_lost(assessment.other_modules, now, after)
    # Last, so that --allow-remove is suggested only where it is all that is missing.
    validation.require_no_unmanaged_removal(now, simulation, goal.desired)

    after, exclusion_steps = trial_builds.exclude_failing_kernels(now, after)
    return Solution(
        goal=goal,
        request=request,
        simulation=simulation,
        after=after,
        cudnn=attempt.libraries.cudnn,
        before_packages=(*exclusion_steps, *cleanup_steps),
        after_packages=(*setup_steps, *module_steps, *x_steps, *path_steps, *fallback_steps),
        container_steps=tuple(container_steps),
        trials=tuple(trial_builds.trials(now, after, simulation, backend)),
        holds_kernel=holds_kernel or trial_builds.excludes_another_kernel(now, after),
    )


def _changes_more_than_container_toolkit(now: Machine, simulation: Simulation) -> bool:
    if not touches(now, simulation, PackageKind.CONTAINER_TOOLKIT):
        return bool(simulation.install or simulation.remove)
    return touches(now, simulation, *set(PackageKind) - {PackageKind.CONTAINER_TOOLKIT})
