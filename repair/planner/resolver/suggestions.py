"""Suggests what to do when a desired state cannot be met. A suggested command has been solved, exactly as it is worded.

A request may have several obstacles at once. So the search first relaxes it until it can be met at all, and then
restores each part as far as it can.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from repair.checks import modules
from repair.knowledge.components import LIBRARIES, PackageKind
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError
from repair.model.findings import Subject
from repair.model.remedy import Remedy, stackfix
from repair.planner.resolver.decision_log import DecisionLog
from repair.planner.resolver.solution import Solution
from repair.planner.resolver.solver import Solver
from repair.versions import Version

# Errors whose own remedy is all that there is to say.
_NEED_NO_SEARCH = (
    Code.WOULD_REMOVE,
    Code.CONTAINER_TOOLKIT,
    Code.CONTAINER_CONFIG,
    Code.LIBRARY_SHADOWED,
    Code.LICENCE_NEEDED,
    Code.GPUS_IRRECONCILABLE,
    Code.GPU_UNKNOWN,
    Code.VERSION_UNKNOWN,
)
_NO_HEADERS = Remedy(
    "No source offers them. Install a newer kernel with its headers and boot it, "
    "or install the headers of that kernel, and plan again."
)


def suggestions(
    error: ResolutionError, solver: Solver, desired: DesiredState, asked: DesiredState, log: DecisionLog
) -> tuple[Remedy, ...]:
    """Return what to do about `error`. `desired` is `asked` completed by what the host remembers."""
    from repair.planner.resolver import framework_builds  # slow, and most plans succeed

    if error.code in _NEED_NO_SEARCH or framework_builds.is_contradictory(error):
        return error.remedies
    search = _Search(solver, desired, asked)
    remedies = (
        _suggest_update(error, search) or _suggest_nearest(error, search) or _suggest_manual_change(error, search)
    )
    log.note(f"Other requests tried in search of a suggestion: {search.trials}. Their candidates are not logged.")
    if error.code == Code.NOT_AVAILABLE and not asked.driver:
        return *remedies, *framework_builds.without_root(desired, solver.machine)
    return remedies


def _suggest_update(error: ResolutionError, search: _Search) -> tuple[Remedy, ...]:
    """Suggest --update where the obstacle is a remembered driver, or a driver that does not compile."""
    desired, asked = search.desired, search.asked
    if asked.driver or asked.update:
        return ()
    if desired.driver:
        purpose = "To move on from it"
    elif _failing_kernel(error, search.machine):
        purpose = "To try a later build of the driver"
    else:
        return ()
    if not search.solve(replace(desired, driver=None, update=True)):
        return ()
    return (Remedy(purpose, stackfix("plan", *replace(asked, update=True).as_flags())),)


def _suggest_nearest(error: ResolutionError, search: _Search) -> tuple[Remedy, ...]:
    """Suggest the nearest request that can be met, if there is one."""
    found = search.nearest()
    if found is None:
        return ()
    suggested, solution = found
    goal, desired = solution.goal, search.desired
    command = stackfix("plan", *suggested.as_flags())
    for choice in goal.choices:
        is_another_release = not set(choice.workload.listing.words) <= set(desired.workloads)
        if is_another_release:
            for_the_gpu = error.remedies if error.code in (Code.GPU_TOO_OLD, Code.GPU_TOO_NEW) else ()
            return *for_the_gpu, Remedy(f"The nearest release that runs here is {choice.builds[0].version}", command)
    toolkit_dropped_gpu = error.code == Code.GPU_TOO_OLD and error.subject is Subject.TOOLKIT
    if toolkit_dropped_gpu and goal.toolkits and suggested.cuda != desired.cuda:
        return (Remedy(f"The newest available that it runs is {goal.toolkits[-1]}", command),)
    nearest = Remedy("The nearest request that can be met", command)
    if error.code in (Code.NOT_AVAILABLE, Code.PACKAGE_CONFLICT):
        return *error.remedies, nearest
    return (nearest,)


def _suggest_manual_change(error: ResolutionError, search: _Search) -> tuple[Remedy, ...]:
    """Say what has to change on the machine, since no other request helps."""
    machine, backend = search.machine, search.backend
    if kernel := _failing_kernel(error, machine):
        return Remedy(f"Remove the packages of kernel {kernel}, and plan again."), backend.how_to_get_more(machine)
    if error.subject is Subject.KERNEL_HEADERS:
        return (_NO_HEADERS,)
    remedies = list(error.remedies or [backend.how_to_get_more(machine)])
    if search.framework_is_the_obstacle():
        workloads = " and ".join(search.desired.workloads)
        if error.code in (Code.GPU_TOO_OLD, Code.GPU_TOO_NEW):  # no repository changes the GPU
            return error.remedies or (Remedy(f"Run {workloads} on another GPU, or change the release that it pins."),)
        remedies.insert(0, Remedy(f"No release near {workloads} runs with what is available either."))
        if not any(remedy.adds_repository for remedy in remedies):
            remedies.append(Remedy("Run it on a newer system or GPU, or plan without --for."))
    return tuple(remedies)


def _failing_kernel(error: ResolutionError, machine: Machine) -> str:
    """Name the next boot's kernel if the driver does not compile for it, and another one has the module."""
    upcoming = machine.next_kernel
    if error.code != Code.MODULE_NOT_BUILT or upcoming is None or upcoming.module:
        return ""
    if modules.some_kernel_has_module(machine) and modules.source_fails_on(machine, upcoming):
        return upcoming.release
    return ""


class _Search:
    """Solves variations of a desired state that has failed. They are not the user's request, so they are not logged."""

    def __init__(self, solver: Solver, desired: DesiredState, asked: DesiredState) -> None:
        self._solver = solver
        self.machine = solver.machine
        self.backend = solver.backend
        self.desired = desired
        self.asked = asked
        self.trials = 0
        self._solutions: dict[DesiredState, Solution | None] = {desired: None}

    def solve(self, state: DesiredState) -> Solution | None:
        if state not in self._solutions:
            self.trials += 1
            try:
                self._solutions[state] = self._solver.solve(state, state, DecisionLog("", muted=True))
            except ResolutionError:
                self._solutions[state] = None
        return self._solutions[state]

    def framework_is_the_obstacle(self) -> bool:
        """Say whether the request can be met only without --for."""
        solvable = self._first_solvable(self._relaxed())
        return bool(self.desired.framework and solvable and not solvable.framework)

    def nearest(self) -> tuple[DesiredState, Solution] | None:
        """Return the nearest request that can be met, as the user would type it, and its solution."""
        solvable = self._first_solvable(self._relaxed())
        if solvable is None:
            return None
        for name, values in self._values_to_restore().items():
            solvable = self._restore(solvable, name, values)
        remembered = DesiredState.remembered(self.machine.files)
        for suggested in self._spellings(solvable):
            if not suggested.as_flags():
                continue
            if solution := self.solve(suggested.over(remembered)):
                return suggested, solution
        return None

    def _first_solvable(self, states: Iterable[DesiredState]) -> DesiredState | None:
        return next(filter(self.solve, states), None)

    def _relaxed(self) -> Iterator[DesiredState]:
        """Yield the request with as few constraints as possible. Those that remove nothing come first."""
        desired, machine = self.desired, self.machine
        frameworks = [desired.framework]
        if desired.framework:
            from repair.planner.resolver import framework_builds

            frameworks += [*(near.framework for near in framework_builds.nearest_releases(desired, machine)), None]

        cudas: list[tuple[str, ...]] = [()]
        if desired.cuda or machine.toolkits:
            cudas.insert(0, ("latest",))
        if machine.toolkits:
            cudas.append(("none",))

        cudnns: list[str | None] = [None]
        if desired.cudnn:
            cudnns.insert(0, "latest")
        if machine.cudnns:
            cudnns.append("none")

        removable = list(desired.allow_remove)
        for package, library in machine.packages.of_kind(*LIBRARIES):
            if library.kind != PackageKind.CUDNN:  # which has `--cudnn none`
                removable.append(package.name)

        free = replace(desired, driver=None, module=None, reinstall=False, allow_remove=tuple(dict.fromkeys(removable)))
        for framework, cuda, cudnn in product(frameworks, cudas, cudnns):
            yield replace(free, framework=framework, cuda=cuda, cudnn=cudnn)

    def _values_to_restore(self) -> dict[str, list[Any]]:
        """Return each field with the values to try, nearest first. An earlier field is restored first, and so wins."""
        desired = self.desired
        cudnns = [desired.cudnn]
        if desired.cudnn:
            cudnns.append(desired.cudnn.partition(".")[0])
        return {
            "allow_remove": [desired.allow_remove],
            "driver": [desired.driver],
            "cuda": [desired.cuda, *self._other_toolkits()],
            "cudnn": cudnns,
            "module": [desired.module],
            "reinstall": [desired.reinstall],
        }

    def _restore(self, solvable: DesiredState, name: str, values: list[Any]) -> DesiredState:
        """Give one field the first of these values with which the request can still be met."""
        for value in values:
            nearer = replace(solvable, **{name: value})
            if self.solve(nearer):
                return nearer
        return solvable

    def _other_toolkits(self) -> list[tuple[str, ...]]:
        """List the --cuda flags with another toolkit in place of the newest one named: the older ones first."""
        words = {}
        for word in self.desired.cuda:
            if version := Version.find(word):
                words[version] = word
        if not words:
            return []
        newest = max(words)
        rest = [word for word in self.desired.cuda if word != words[newest]]
        older: list[tuple[str, ...]] = []
        newer: list[tuple[str, ...]] = []
        for version in sorted({candidate.version for candidate in self.backend.toolkit_candidates()}):
            flags = tuple(dict.fromkeys([*rest, str(version)]))
            if version < newest:
                older.insert(0, flags)
            elif not version.within(newest):
                newer.append(flags)
        return older + newer

    def _spellings(self, solvable: DesiredState) -> list[DesiredState]:
        """Return two ways to type a request: with the versions of its solution spelled out, and as it is.

        Both name only what the user asked for, and what had to change.
        """
        solution = self._solutions[solvable]
        assert solution
        # The plan puts the flags for a repository back into every command that it suggests.
        plain = replace(solvable, desktop=self.asked.desktop, add_repo=None, repo_key=None)
        spelled_out = {}
        for name, value in _definite_values(solvable, solution).items():
            had_to_change = getattr(solvable, name) != getattr(self.desired, name)
            if getattr(self.asked, name) or had_to_change:
                spelled_out[name] = value
            else:
                plain = plain.without(name)
        return [replace(plain, **spelled_out), plain]


def _definite_values(state: DesiredState, solution: Solution) -> dict[str, Any]:
    """Return, for each field that can leave a choice, what the solution chose."""
    after = solution.after
    driver, cudnn = state.driver, state.cudnn
    if not driver and after.driver_version:
        driver = str(after.driver_version.major)
    if solution.cudnn:
        cudnn = str(solution.cudnn.series)
    cuda = tuple(map(str, solution.goal.toolkits)) or state.cuda
    return {"driver": driver, "module": after.module_flavour, "cuda": cuda, "cudnn": cudnn}
