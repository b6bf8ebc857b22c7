"""Plans against the package sources as the plan itself will leave them: fixed, added to, and with fresh lists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from repair.backends.package_sources import FINDING_CODES, Addition, Sources, add_repo
from repair.host.edits import edited
from repair.host.text import decode
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.desired_state import AUTO, DesiredState
from repair.model.errors import ResolutionError, StackfixError
from repair.model.findings import NotRun, worst_first
from repair.model.plan import Blocked, Plan
from repair.model.plan_storage import to_data
from repair.model.remedy import Remedy, StackfixCommand, stackfix
from repair.model.steps import ChangePackages, Download, FileStep, RefreshLists
from repair.planner import preconditions

Refresher = Callable[[dict[str, Any]], dict[str, Any]]
"""repair.host.probe.refreshed.refreshed, run on the host that the snapshot is of."""
Planner = Callable[[Snapshot], Plan]

SECONDS_IF_ASKED = 300
SECONDS_UNASKED = 60
_NOT_FOR_THIS_MACHINE = (Code.NO_GPU, Code.JETSON, Code.DRIVER_ELSEWHERE, Code.IMAGE_MANAGED, Code.APT_FILES_MOVED)
_NO_REPOSITORY_HELPS = (
    *_NOT_FOR_THIS_MACHINE,
    Code.GPUS_IRRECONCILABLE,
    Code.LICENCE_NEEDED,
    Code.WOULD_REMOVE,
    Code.CONTAINER_CONFIG,
    Code.LIBRARY_SHADOWED,
)
_FRESH_LISTS = "fresh package lists"


def with_source_changes(
    first_plan: Plan,
    snapshot: Snapshot,
    asked: DesiredState,
    sources: Sources,
    plan_again: Planner,
    refresher: Refresher | None,
) -> Plan:
    """Add to a plan the fixes to the package sources and any --add-repo, planning again where the lists change.

    `first_plan` was made from the snapshot's own lists. Without a `refresher` nothing uses the network.
    """
    if first_plan.blocked and first_plan.blocked.code in _NOT_FOR_THIS_MACHINE:
        return first_plan
    search = _Search(first_plan, snapshot, asked, sources, plan_again, refresher)
    try:
        plan = search.best_plan()
        if plan.steps and not first_plan.steps:
            preconditions.require_persistent_root(sources.machine)
    except ResolutionError as error:
        plan = _blocked(first_plan, Blocked.by(error))

    # A later plan saw the sources already fixed, so the findings about them come from the first.
    about_sources = [finding for finding in first_plan.findings if finding.code in FINDING_CODES]
    about_the_rest = [finding for finding in plan.findings if finding.code not in FINDING_CODES]
    findings = worst_first([*about_sources, *about_the_rest])
    plan = replace(plan, findings=findings, not_run=(*plan.not_run, *dict.fromkeys(search.not_run)))
    if plan.blocked:
        return replace(plan, blocked=_with_complete_commands(plan.blocked, asked))
    return plan


class _Search:
    """Tries the sources as they are, and then with each repository that may be added."""

    def __init__(
        self,
        first_plan: Plan,
        snapshot: Snapshot,
        asked: DesiredState,
        sources: Sources,
        plan_again: Planner,
        refresher: Refresher | None,
    ) -> None:
        self._first_plan = first_plan
        self._snapshot = snapshot
        self._asked = asked
        self._sources = sources
        self._plan_again = plan_again
        self._refresher = refresher
        self._fixes, failures = sources.repairs(with_keys=refresher is not None)
        self.not_run = [NotRun("repair of a key", failure.rstrip(".")) for failure in failures]

    def best_plan(self) -> Plan:
        """Plan with the repository that is named. A bare --add-repo adds one only if the plan is blocked without."""
        asked = self._asked
        if asked.add_repo not in (None, AUTO):
            self._require_live_host()
            addition = next(self._sources.additions(asked.add_repo, asked.repo_key))
            if addition.steps:
                return self._plan_with(addition)
        plan = self._plan_without_addition()
        if asked.add_repo != AUTO or not _repository_may_help(plan):
            return plan
        self._require_live_host()
        if _lacks_container_toolkit(plan):
            plan = self._plan_with_container_repository(Addition(()), plan)
            if _lacks_container_toolkit(plan) or not _repository_may_help(plan):
                return plan
        # More is missing. NVIDIA's CUDA repository has the container toolkit too, so each is tried alone first.
        for addition in self._sources.additions(None, None):
            plan = self._plan_with(addition)
            if _lacks_container_toolkit(plan):
                plan = self._plan_with_container_repository(addition, plan)
            if not _repository_may_help(plan):
                break
        return plan

    def _plan_with_container_repository(self, beside: Addition, blocked: Plan) -> Plan:
        """Plan with the container toolkit's own repository too. Return `blocked` where there is none to add."""
        addition = self._sources.container_toolkit_addition()
        if not addition.steps:
            return blocked
        return self._plan_with(beside + addition)

    def _require_live_host(self) -> None:
        if self._refresher is None:
            problem = "A snapshot holds only the repositories that its machine had."
            raise ResolutionError(Code.NEEDS_MACHINE, problem, Remedy("On the machine itself, run", add_repo()))

    def _plan_without_addition(self) -> Plan:
        """Plan with the present sources, refreshing their lists if they are outdated and the plan depends on them."""
        plan, staleness = self._first_plan, self._sources.staleness()
        depends_on_lists = plan.blocked or plan.install or self._asked.asks_for_pins
        lists_are_outdated = staleness or self._fixes
        if not (depends_on_lists and lists_are_outdated):
            return self._with_edits(plan, self._fixes, needs_refresh=False)
        if self._refresher is None:
            if staleness:
                self.not_run.append(NotRun(_FRESH_LISTS, staleness))
            return self._with_edits(plan, self._fixes, needs_refresh=False)

        snapshot, problems = self._refresh(self._fixes, SECONDS_UNASKED)
        self._note_problems(problems)
        if snapshot.indexes:
            plan = self._plan_again(snapshot)
        return self._with_edits(plan, self._fixes, needs_refresh=plan.install != self._first_plan.install)

    def _plan_with(self, addition: Addition) -> Plan:
        """Plan with one more repository. Raise ResolutionError if its lists cannot be fetched."""
        edits = self._fixes + addition.steps
        snapshot, problems = self._refresh(edits, SECONDS_IF_ASKED)
        if not all(_has_index(snapshot, address) for address in addition.brings):
            problem = f"The new package lists could not be fetched. {' '.join(problems)}".strip()
            raise ResolutionError(Code.REPOSITORY_UNAVAILABLE, problem)
        self._note_problems(problems)
        return self._with_edits(self._plan_again(snapshot), edits, needs_refresh=True)

    def _note_problems(self, problems: list[str]) -> None:
        for problem in problems:
            self.not_run.append(NotRun(_FRESH_LISTS, problem))

    def _refresh(self, edits: tuple[FileStep, ...], seconds: int) -> tuple[Snapshot, list[str]]:
        """Have the host fetch private package lists. Return the snapshot as after `edits` and an update, and errors."""
        assert self._refresher
        snapshot, steps = self._snapshot, to_data(edits)
        answer = self._refresher({"manager": self._sources.backend, "edits": steps, "seconds": seconds})
        problems = answer.get("problems")
        if not isinstance(problems, list):
            raise StackfixError("bad-snapshot", f"{snapshot.name} gave no usable answer about its package lists.")
        # The answer is as untrusted as a snapshot, so it is parsed as one.
        wrapped: object = {"format": 1, "name": snapshot.name, "files": {}, "indexes": answer.get("indexes")}
        indexes = Snapshot.from_json(wrapped, f"What {snapshot.name} said of its package lists").indexes
        files = dict(snapshot.files)
        for step in steps:
            if not step.get("base64"):
                files[step["path"]] = decode(edited(files.get(step["path"], "").encode(), step))
        return replace(snapshot, files=files, indexes=indexes), [str(line)[:400].rstrip(".") for line in problems[:3]]

    def _with_edits(self, plan: Plan, edits: tuple[FileStep, ...], needs_refresh: bool) -> Plan:
        """Insert the edits of the sources into a plan.

        Downloads stay first, and the machine's own lists are updated only once nothing depends on them.
        """
        if plan.blocked:
            return plan
        changes_packages = any(isinstance(step, ChangePackages) for step in plan.steps)
        for finding in self._sources.findings():
            needs_manual_fix = finding.severity == "fault" and finding.remedy
            if needs_manual_fix and changes_packages:
                return _blocked(plan, Blocked(finding.code, finding.message, finding.remedies))
        if not edits and not (needs_refresh and plan.install):
            return plan
        downloads = [replace(step, refresh=True) for step in plan.steps if isinstance(step, Download)]
        rest = [step for step in plan.steps if not isinstance(step, Download)]
        return replace(plan, steps=(*downloads, *edits, *rest, RefreshLists(title="Update the package lists")))


def _repository_may_help(plan: Plan) -> bool:
    return plan.blocked is not None and plan.blocked.code not in _NO_REPOSITORY_HELPS


def _lacks_container_toolkit(plan: Plan) -> bool:
    return plan.blocked is not None and plan.blocked.code == Code.CONTAINER_TOOLKIT


def _has_index(snapshot: Snapshot, address: str) -> bool:
    return any(address in index.address.replace("/./", "/") for index in snapshot.indexes)


def _blocked(plan: Plan, blocked: Blocked) -> Plan:
    return replace(plan, blocked=blocked, target=None, steps=(), reboot=False, advice=(), remember={})


def _with_complete_commands(blocked: Blocked, asked: DesiredState) -> Blocked:
    """Complete each suggested `stackfix plan` with the flags that were given, so that it can be run as it stands."""
    remedies = []
    for remedy in blocked.remedies:
        command = remedy.command
        if not isinstance(command, StackfixCommand) or command.name != "plan":
            remedies.append(remedy)
            continue
        if not remedy.adds_repository:
            flags = [*DesiredState(add_repo=asked.add_repo, repo_key=asked.repo_key).as_flags(), *command.flags]
        elif blocked.code == Code.NEEDS_MACHINE:
            flags = asked.as_flags()
        else:
            flags = _with_repository(asked, next(iter(command.flags[1:]), AUTO)).as_flags()
        remedies.append(replace(remedy, command=stackfix("plan", *flags)))
    return replace(blocked, remedies=tuple(remedies))


def _with_repository(asked: DesiredState, name: str) -> DesiredState:
    """Put a repository into the request. A --repo-key belongs to the repository that it was given for."""
    if name == asked.add_repo:
        return asked
    return replace(asked, add_repo=name, repo_key=None)
