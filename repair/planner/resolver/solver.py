"""Tries candidates, least change first, until one leaves a machine that passes validation.

The search is three nested loops: each goal, then each replace policy, then each driver. A candidate can be rejected by
the compatibility rules, by the package manager's simulation, or by validation of the predicted machine.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from repair.assess import driver_fit, updates
from repair.assess.result import Assessment
from repair.backends.base import Backend, DriverCandidate, Forbidden, Request, Simulation, Unsolvable
from repair.checks.package_state import pins_are_outdated
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import FaultRemains, ResolutionError
from repair.model.remedy import Remedy
from repair.planner.resolver import container_toolkit, drivers
from repair.planner.resolver.container_toolkit import ContainerToolkitChoice
from repair.planner.resolver.decision_log import DecisionLog, describe_request
from repair.planner.resolver.goals import Goal, goals
from repair.planner.resolver.replace_policy import ReplacePolicy, policies_to_try
from repair.planner.resolver.request_builder import Attempt, build_attempt
from repair.planner.resolver.solution import Solution, validated_solution
from repair.planner.resolver.validation import StrayRemains

MAX_SIMULATIONS = 40
# When this many drivers fail, the obstacle is seldom the driver, so the next policy or goal gets its turn.
MAX_DRIVERS_IN_A_ROUND = 10


class Solver:
    """Solves desired states for one machine. It simulates each request once, however many searches need it."""

    def __init__(self, assessment: Assessment, backend: Backend) -> None:
        self.assessment = assessment
        self.machine = assessment.machine
        self.backend = backend
        self._simulations: dict[Request, Simulation | ResolutionError] = {}

    def solve(self, desired: DesiredState, asked: DesiredState, log: DecisionLog) -> Solution:
        """Return the first valid solution, or raise the most useful of the rejections.

        `asked` is what the user said this time. `desired` is that, completed by what the host remembers.
        """
        containers = container_toolkit.choose(self.machine, self.backend, desired)
        candidates = drivers.candidates(self.machine, self.backend, desired, log)

        def search(among: list[DriverCandidate | None], holds_kernel: bool = False) -> Solution:
            return _Search(self, desired, asked, among, containers, holds_kernel, log).run()

        if not _can_stay_on_older_kernel(self.machine):
            return search(candidates)

        # A kernel that is known to work is better than a driver that may not.
        log.note("The next kernel has no module and an older one has. Trying first the drivers that are not in doubt.")
        with suppress(ResolutionError):
            return search(_without_doubtful(self.machine, desired, candidates) or candidates)
        log.note("Trying again, with the default boot entry kept on the older kernel.")
        with suppress(ResolutionError):
            installed_first = sorted(candidates, key=lambda candidate: candidate is not None)
            return search(installed_first, holds_kernel=True)
        log.note("Trying again, with every driver and the next kernel.")
        return search(candidates)

    def simulate(self, request: Request) -> Simulation:
        """Return the package manager's transaction for a request. Raise ResolutionError if it finds none."""
        if request not in self._simulations:
            self._simulations[request] = self._ask_backend(request)
        result = self._simulations[request]
        if isinstance(result, ResolutionError):
            raise result
        return result

    def _ask_backend(self, request: Request) -> Simulation | ResolutionError:
        try:
            return self.backend.simulate(request)
        except Forbidden as reason:
            hint = Remedy("To allow it, delete that pin, and plan again.")
            return ResolutionError(Code.PACKAGE_CONFLICT, str(reason), hint)
        except Unsolvable as reason:
            return ResolutionError(Code.PACKAGE_CONFLICT, str(reason), *reason.remedies)


@dataclass
class _Search:
    """One pass over the goals and the drivers, with the rejections so far."""

    solver: Solver
    desired: DesiredState
    asked: DesiredState
    candidates: list[DriverCandidate | None]
    containers: ContainerToolkitChoice
    holds_kernel: bool
    """The boot guard may skip a kernel that has no module."""
    log: DecisionLog
    ruled_out: list[ResolutionError] = field(default_factory=list)
    """Rejections by the rules, which cost no simulation."""
    failed: dict[tuple[Request, Goal], ResolutionError] = field(default_factory=dict)
    """Rejections by the simulation or by validation."""

    def run(self) -> Solution:
        """Return the first attempt that passes. Raise the most useful rejection if none does."""
        machine = self.solver.machine
        for goal in goals(self.desired, machine, self.solver.backend, self.log):
            if isinstance(goal, ResolutionError):
                self.ruled_out.append(goal)
                continue
            for policy in policies_to_try(machine, self.desired, self.candidates[0]):
                self.log.note(f"Looking for {goal}, {policy.description}.")
                for attempt in self._attempts(goal, policy):
                    if solution := self._try(attempt):
                        return solution
        raise self._most_useful_error()

    def _attempts(self, goal: Goal, policy: ReplacePolicy) -> Iterator[Attempt]:
        """Yield one round of attempts: those that the rules allow, and that have not failed already."""
        assessment, backend = self.solver.assessment, self.solver.backend
        limit = min(MAX_SIMULATIONS, len(self.failed) + MAX_DRIVERS_IN_A_ROUND)
        for driver, kernel in self._drivers_and_kernels(goal.desired):
            if len(self.failed) >= limit:
                self.log.note(f"Skipping the remaining drivers, after {len(self.failed)} failed attempts.")
                return
            try:
                attempt = build_attempt(assessment, backend, goal, driver, policy, kernel, self.containers, self.log)
            except ResolutionError as error:
                self.log.rejected_driver(driver, "the rules", error.message)
                self.ruled_out.append(error)
                continue
            if (attempt.request, goal) in self.failed:
                continue
            if self._is_needless_downgrade(attempt):
                reason = "It would downgrade the driver only to get other toolkits or libraries."
                self.log.rejected_request(attempt.request, "the rules", reason)
                continue
            yield attempt
            if self.containers.is_optional and attempt.request.container_toolkit:
                yield replace(attempt, request=attempt.request._replace(container_toolkit=None))

    def _drivers_and_kernels(self, desired: DesiredState) -> Iterator[tuple[DriverCandidate | None, str]]:
        """Pair each driver with each kernel to move to. Only an update moves the kernel; "" leaves it as it is."""
        machine = self.solver.machine
        moves_kernel = desired.update and machine.owns_driver and desired.driver != "none"
        for driver in self.candidates:
            if not moves_kernel:
                yield driver, ""
                continue
            for kernel in updates.kernels_for(machine, self.solver.backend, driver):
                yield driver, kernel

    def _is_needless_downgrade(self, attempt: Attempt) -> bool:
        """Say whether it downgrades a working driver only to get other toolkits or libraries than those that failed."""
        request = attempt.request
        installed = self.solver.machine.driver_version
        is_downgrade = request.driver and installed and request.driver.version < installed
        if not is_downgrade:
            return False
        for (tried, goal), error in self.failed.items():
            kept_the_driver = goal == attempt.goal and tried.driver is None
            packages_conflicted = not isinstance(error, FaultRemains)
            if kept_the_driver and packages_conflicted and _cuda_changes(tried) != _cuda_changes(request):
                return True
        return False

    def _try(self, attempt: Attempt) -> Solution | None:
        """Simulate and validate an attempt. If either rejects it, record why and return None."""
        assessment = self.solver.assessment
        will_pin = (
            self.asked.asks_for_pins
            or assessment.upgrade_would_break
            or self.holds_kernel
            or pins_are_outdated(assessment.machine)
        )
        try:
            simulation = self.solver.simulate(attempt.request._replace(pinning=will_pin))
        except ResolutionError as error:
            self.log.rejected_request(attempt.request, "the simulation", error.message)
            self.failed[attempt.request, attempt.goal] = error
            return None
        try:
            solution = validated_solution(
                assessment, self.solver.backend, attempt, simulation, self.asked, self.holds_kernel
            )
        except StrayRemains:
            raise
        except ResolutionError as error:
            self.log.rejected_request(attempt.request, "validation", error.message)
            self.failed[attempt.request, attempt.goal] = error
            return None
        name = describe_request(attempt.request)
        self.log.note(f"Chose {name}: it is the first to pass the rules, the simulation and validation.")
        return solution

    def _most_useful_error(self) -> ResolutionError:
        """Pick the rejection to report: one that only needs a permission, else one with a remedy.

        A fault that remains says least, since the findings show it already.
        """

        def vagueness(error: ResolutionError) -> tuple[bool, bool, bool]:
            needs_only_permission = error.code == Code.WOULD_REMOVE
            return not needs_only_permission, not error.remedies, isinstance(error, FaultRemains)

        return min(self.failed.values() or self.ruled_out, key=vagueness)


def _can_stay_on_older_kernel(machine: Machine) -> bool:
    """Say whether the next kernel lacks a module, and the boot guard could keep the machine on one that has it."""
    if not (machine.owns_driver and machine.system.can_hold_kernel):
        return False
    if machine.next_kernel is None or machine.next_kernel.module is not None:
        return False
    for kernel in machine.kernels:
        has_module = kernel.module and kernel.module.version == machine.driver_version
        if has_module and kernel.installed and not kernel.boots_next:
            return True
    return False


def _without_doubtful(
    machine: Machine, desired: DesiredState, candidates: list[DriverCandidate | None]
) -> list[DriverCandidate | None]:
    """Drop the drivers that are not known to work. An update keeps them, since it makes a trial build first."""
    if desired.update:
        return candidates
    return [driver for driver in candidates if driver is None or not driver_fit.is_doubtful(machine, driver)]


def _cuda_changes(request: Request) -> tuple[object, ...]:
    return request.add_toolkits, request.remove_toolkits, request.add_libraries, request.remove_libraries
