"""Makes a plan from a snapshot and a desired state. The only process started is the package manager's simulation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from repair.assess import updates
from repair.assess.assessment import assess_with_backend
from repair.assess.prediction import changed_names, touches
from repair.assess.result import Assessment
from repair.assess.summary import describe, inputs_of, stack_of
from repair.backends.base import Backend, CannotSimulate
from repair.backends.package_sources import Sources
from repair.checks import container_toolkit
from repair.checks.package_state import pins_are_outdated
from repair.checks.suite import FIXED_BY_ANY_CHANGE
from repair.knowledge.components import USED_BY_RUNNING_JOBS, PackageKind
from repair.knowledge.container_toolkit import BASE
from repair.machine.kernels import next_is_guessed
from repair.machine.model import Machine
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError, StackfixError
from repair.model.plan import Blocked, Plan
from repair.model.steps import ChangePackages, EnsureModule, RefreshInitramfs, RunUninstaller, Step
from repair.planner import path_policy, preconditions
from repair.planner.activation import activation
from repair.planner.advice import advice
from repair.planner.reasons import reasons
from repair.planner.resolver.decision_log import DecisionLog
from repair.planner.resolver.solution import Solution
from repair.planner.resolver.solver import Solver
from repair.planner.resolver.suggestions import suggestions
from repair.planner.rollback.resume import as_asked, unfinished_plan
from repair.planner.source_changes import Refresher, with_source_changes
from repair.planner.step_builder import persistent_steps


def make_plan(snapshot: Snapshot, asked: DesiredState, refresher: Refresher | None = None) -> Plan:
    """Return the plan that takes a host to the state that is asked for, or a blocked plan that says why none does.

    An interrupted change comes first. With a `refresher` the host is live, and its package lists may be fetched anew.
    """
    if unfinished := unfinished_plan(snapshot, asked):
        if refresher is None:
            return path_policy.without_untrusted_steps(unfinished)
        return unfinished

    def plan_again(refreshed: Snapshot) -> Plan:
        DecisionLog(snapshot.name).note("Planning again, with refreshed package lists.")
        return _plan_snapshot(refreshed, asked)[0]

    plan, sources = _plan_snapshot(snapshot, asked)
    if sources:
        plan = with_source_changes(plan, snapshot, asked, sources, plan_again, refresher)
    path_policy.require_allowed_paths(plan)
    return replace(plan, inputs=inputs_of(snapshot))


def _plan_snapshot(snapshot: Snapshot, asked: DesiredState) -> tuple[Plan, Sources | None]:
    """Plan with the package lists that the snapshot holds. Return the plan and the host's package sources."""
    with assess_with_backend(snapshot) as (assessment, backend):
        machine = assessment.machine
        plan = Plan(
            name=machine.name,
            description=describe(machine),
            gpus=tuple(sorted(f"{gpu.device_id:04x}" for gpu in machine.gpus)),
            findings=assessment.findings,
            not_run=assessment.not_run,
            now=stack_of(machine),
            asked=as_asked(asked),
        )
        if backend is None:
            return replace(plan, blocked=Blocked.by(preconditions.unsupported(machine))), None
        plan = replace(plan, manager=backend.name, removal=backend.removal)
        sources = backend.sources(machine)
        try:
            preconditions.require_plannable(machine, asked)
            preconditions.require_usual_places(machine)
            return _with_steps(plan, assessment, backend, asked), sources
        except ResolutionError as error:
            return replace(plan, blocked=Blocked.by(error)), sources
        except CannotSimulate as reason:
            message = f"Cannot plan for {machine.name}: {reason}. Plan on a machine of its own kind."
            raise StackfixError("cannot-simulate", message) from None


def _with_steps(plan: Plan, assessment: Assessment, backend: Backend, asked: DesiredState) -> Plan:
    """Solve the request, and fill in the plan's target, steps and advice. Raise ResolutionError if it is blocked."""
    now = assessment.machine
    remembered = DesiredState.remembered(now.files)
    images = []
    if asked.workloads:  # most plans have none, and skip these slow imports
        from repair.images import check as image_check
        from repair.images.loader import images_for

        images = images_for(asked.workloads, now)
    runs_containers = container_toolkit.is_managed(now) and container_toolkit.has_engine(now)
    if images and runs_containers and asked.containers is None:
        asked = replace(asked, containers=True)
    desired = asked.over(remembered)
    # An update moves on from a driver that is remembered, but not from one that is asked for, nor from none.
    moves_on = asked.update and not asked.driver and desired.driver != "none"
    if moves_on:
        desired = replace(desired, driver=None)
    preconditions.require_driver_for_the_rest(desired, asked)
    for image in images:
        image_check.require_possible(image, now)

    log = DecisionLog(now.name)
    solution = _solve(Solver(assessment, backend), desired, asked, remembered, log)
    if moves_on:
        desired = replace(desired, driver=updates.driver_to_remember(remembered.driver, solution.after.driver_version))

    writes_pins = _writes_pins(assessment, solution, desired, asked)
    steps = persistent_steps(now, solution, backend, desired, writes_pins)
    steps = _with_reasons(steps, reasons(assessment, solution, log))
    if steps:
        preconditions.require_persistent_root(now)
    activating = activation(now, solution)

    stays_pinned = now.packages.pinned and not solution.request.driverless
    target = replace(stack_of(solution.after), pinned=writes_pins or stays_pinned)
    if solution.cudnn:
        target = replace(target, cudnn=str(solution.cudnn))
    findings = plan.findings
    if writes_pins:
        findings = tuple(finding for finding in findings if finding.code not in FIXED_BY_ANY_CHANGE)
    if desired.containers:  # this is the plan that the finding suggests
        findings = tuple(
            replace(finding, remedy=None) if finding.remedy == container_toolkit.SET_UP else finding
            for finding in findings
        )
    return replace(
        plan,
        findings=findings,
        target=target,
        steps=(*steps, *activating.steps),
        reboot=activating.needs_reboot,
        disturbs_gpu=_disturbs_gpu(now, solution),
        advice=tuple(advice(assessment, solution)),
        guessed_kernel=_guessed_kernel(now, steps),
        remember=_to_remember(desired, solution),
    )


def _solve(
    solver: Solver, desired: DesiredState, asked: DesiredState, remembered: DesiredState, log: DecisionLog
) -> Solution:
    """Run the solver. If it fails, add to its error the suggestions, and the flags that the host remembers."""
    log.note(f"Resolving {' '.join(desired.as_flags()) or 'with no flags'}.")
    try:
        return solver.solve(desired, asked, log)
    except ResolutionError as error:
        log.note(f"No candidate is left. {error.message}")
        error.remedies = suggestions(error, solver, desired, asked, log)
        inherited = remembered.without(*asked.to_remember()).as_flags()
        if inherited and error.code != Code.WOULD_REMOVE:
            error.message += f" This machine remembers {' '.join(inherited)}."
        raise


def _with_reasons(steps: list[Step], sentences: list[str]) -> list[Step]:
    """Begin the transaction's note with the reasons for its choices."""
    explained = []
    for step in steps:
        if isinstance(step, ChangePackages):
            step = replace(step, note=" ".join([*sentences, step.note]).strip())
        explained.append(step)
    return explained


def _writes_pins(assessment: Assessment, solution: Solution, desired: DesiredState, asked: DesiredState) -> bool:
    now = assessment.machine
    vendor_owns_pins = now.system.dgx and not desired.driver
    if vendor_owns_pins or solution.request.driverless:
        return False
    changes_stack = touches(now, solution.simulation, *PackageKind)
    needs_protection = assessment.upgrade_would_break or solution.holds_kernel or pins_are_outdated(now)
    frees_container_toolkit = asked.containers is False and bool(now.wants_containers) and now.packages.pinned
    return changes_stack or asked.asks_for_pins or needs_protection or frees_container_toolkit


def _guessed_kernel(now: Machine, steps: list[Step]) -> str:
    """Name the kernel that is assumed to boot next, if that is a guess and the steps depend on it."""
    steps_depend_on_it = any(isinstance(step, EnsureModule | RefreshInitramfs) for step in steps)
    if steps_depend_on_it and now.next_kernel and next_is_guessed(now):
        return now.next_kernel.release
    return ""


def _disturbs_gpu(now: Machine, solution: Solution) -> bool:
    """Say whether the plan removes or replaces something that a running job may use. A new package disturbs nothing."""
    if any(isinstance(step, RunUninstaller) for step in solution.before_packages):
        return True
    simulation = solution.simulation
    # The toolkit's scripts reload systemd, which can take the GPUs from running containers.
    runs_containers = any(engine.containers for engine in now.containers.needing_toolkit)
    changes_toolkit = container_toolkit.is_installed(now) and BASE in changed_names(simulation)
    if runs_containers and changes_toolkit:
        return True
    replaced = [change for change in simulation.install if change.previous]
    for change in (*simulation.remove, *replaced):
        classification = now.packages.by_name[change.name].classification
        if classification and classification.kind in USED_BY_RUNNING_JOBS:
            return True
    return False


def _to_remember(desired: DesiredState, solution: Solution) -> dict[str, Any]:
    """Return the desired state for the host to store, with each `keep` and `latest` resolved."""
    resolved = replace(desired, driver=_resolved_driver(desired.driver, solution.after))
    if "latest" in desired.cuda:
        resolved = replace(resolved, cuda=tuple(map(str, solution.goal.toolkits)))
    if desired.cudnn == "latest":
        resolved = replace(resolved, cudnn=str(solution.cudnn))
    return resolved.to_remember()


def _resolved_driver(requested: str | None, after: Machine) -> str | None:
    """Resolve `keep` to the release, and `latest` to its branch."""
    if not after.owns_driver:
        return None
    if requested not in ("keep", "latest"):
        return requested
    if after.driver_version is None:
        return None
    if requested == "latest":
        return str(after.driver_version.major)
    return str(after.driver_version)
