"""Assesses and plans hosts, doing the work once for those whose inputs are the same."""

from __future__ import annotations

import glob
import hashlib
import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from repair.facts.cache import cached_object
from repair.facts.host_facts import HostFacts
from repair.host.cache import has_entry
from repair.knowledge import table
from repair.machine.snapshot import Snapshot
from repair.model import program
from repair.terminal import is_showing_tool_output
from repair.workflows.report import Report

if TYPE_CHECKING:
    from repair.assess.result import Assessment
    from repair.backends import simulator
    from repair.model.desired_state import DesiredState
    from repair.model.plan import Plan
    from repair.workloads.loader import Loader

# An assessment holds a whole package database.
KEPT_ASSESSMENTS = 16
_ASSESSMENT = "assessment"
_SOLVER = "/usr/bin/apt-get"
# An engine that started before this program was installed does not know of it.
_CONTAINER_HOOK = "/nvidia-container-runtime-hook"
T = TypeVar("T")


class PlanCache:
    def __init__(self, is_local: bool = False) -> None:
        self._is_local = is_local
        self._simulations: simulator.Memory = {}
        self._assessments: dict[str, Assessment] = {}
        self._plans: dict[tuple[str, DesiredState], Plan] = {}
        self._latest: tuple[Snapshot, str] | None = None

    def assess(self, facts: HostFacts) -> Assessment:
        """Run the checks on the host's snapshot."""
        key = self._digest(facts.snapshot)
        if key not in self._assessments:
            if len(self._assessments) >= KEPT_ASSESSMENTS:
                oldest = next(iter(self._assessments))
                del self._assessments[oldest]

            def work() -> tuple[Assessment, bool]:
                assessment = self._assess(facts)
                return assessment, assessment.is_complete

            self._assessments[key] = self._recall(_ASSESSMENT, facts, None, work) if self._is_local else work()[0]
        assessment = self._assessments[key]
        return assessment._replace(machine=replace(assessment.machine, name=facts.name))

    def report(self, facts: HostFacts) -> Report:
        """Report on the host. The same snapshot and the same readings of its GPUs give an earlier run's report."""
        test_is_still_to_run = self._is_local and facts.gpu_test is not None
        if not facts.is_live or test_is_still_to_run:
            return Report.of(self.verify(facts), facts)

        def work() -> tuple[Report, bool]:
            assessment = self.verify(facts)
            return Report.of(assessment, facts), assessment.is_complete

        if self._is_local and not has_entry(_ASSESSMENT):
            self.assess(facts)  # it is needed in any case, and the GPUs are still being read
        readings = [read() if read else None for read in (facts.gpu_health, facts.gpu_test)]
        entry = "report" if self._is_local else f"report-{hashlib.sha256(facts.name.encode()).hexdigest()[:16]}"
        return self._recall(entry, facts, (facts.name, facts.boot, readings), work)

    def prepare_report(self) -> None:
        """Load the checks while this machine's probe runs, unless an earlier run's results may do instead."""
        if not self._is_local:
            return
        import_module("pickle")
        import_module("repair.host.gputest.health")
        if not has_entry(_ASSESSMENT):
            import_module("repair.workflows.gpu_results")
            import_module("repair.assess.assessment").prepare()

    def prepare_plan(self) -> None:
        """Load the planner while this machine's probe runs."""
        if self._is_local:
            import_module("repair.planner.planning")
            import_module("jinja2")
            import_module("repair.assess.assessment").prepare()

    def _recall(self, entry: str, facts: HostFacts, readings: object, work: Callable[[], tuple[T, bool]]) -> T:
        """Return what an earlier run made of the same snapshot on the same day, or else do `work`."""
        if is_showing_tool_output():
            return work()[0]
        site_tables = [f"{glob.escape(str(directory))}/*" for directory in table.site_directories()]
        inputs = self._digest(facts.snapshot), facts.snapshot.taken[:10], readings, program.words()
        # The order of the directories counts too: the last one's rows win.
        return cached_object(entry, [_SOLVER, *site_tables], repr((inputs, site_tables)), work)

    def _digest(self, snapshot: Snapshot) -> str:
        if self._latest is None or self._latest[0] is not snapshot:
            self._latest = snapshot, _digest(snapshot)
        return self._latest[1]

    def _assess(self, facts: HostFacts) -> Assessment:
        from repair.assess.assessment import assess
        from repair.backends import simulator

        # A lone machine has no other to share a simulation with.
        with nullcontext() if self._is_local else simulator.shared(self._simulations, facts.simulate):
            return assess(facts.snapshot)

    def plan(self, facts: HostFacts, requested: DesiredState) -> Plan:
        """Plan the host. The inventory's variables fill in what `requested` leaves open."""
        import logging

        from repair.backends import simulator
        from repair.planner.planning import make_plan

        log = logging.getLogger(__name__)
        desired = requested.over(facts.desired)
        key = self._digest(facts.snapshot), desired
        if key in self._plans:
            log.debug("%s gets the plan of %s, whose inputs are the same", facts.name, self._plans[key].name)
        else:
            log.debug("Planning %s", facts.name)
            workloads = self._loader.in_use() if desired.workloads else nullcontext()
            with simulator.shared(self._simulations, facts.simulate), workloads:
                self._plans[key] = make_plan(facts.snapshot, desired, facts.refresh)
        return replace(self._plans[key], name=facts.name)

    @cached_property
    def _loader(self) -> Loader:
        from repair.workflows.workloads import loader_for

        return loader_for(self._is_local)

    def verify(self, facts: HostFacts) -> Assessment:
        """Run the checks, and add the verdict on the host's GPUs."""
        from repair.workflows.gpu_results import with_gpu_results

        return with_gpu_results(self.assess(facts), facts)


def _digest(snapshot: Snapshot) -> str:
    """Hash all but the name, the time of day, and those times of files that no check compares with anything."""
    paths = snapshot.paths
    lists_initramfs = any(name.startswith("initramfs ") for name in snapshot.commands)
    if not lists_initramfs:
        has_running_engine = "started" in snapshot.output("containers")
        paths = {
            path: info if has_running_engine and path.endswith(_CONTAINER_HOOK) else replace(info, changed=0)
            for path, info in paths.items()
        }
    inputs = replace(snapshot, name="", taken="", paths=paths)
    return hashlib.sha256(json.dumps(inputs, default=vars, sort_keys=True).encode()).hexdigest()
