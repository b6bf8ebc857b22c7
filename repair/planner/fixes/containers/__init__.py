"""Sets the container engines up for GPUs where that is asked for, and elsewhere repairs only what is broken."""

from __future__ import annotations

from repair.checks.containers.engines import syntax_errors
from repair.checks.containers.scope import is_in_scope, is_left_alone
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError
from repair.model.remedy import Remedy
from repair.model.steps import Step
from repair.planner.fixes.containers import cdi, settings


def fix(now: Machine, after: Machine, asked: DesiredState) -> tuple[Machine, list[Step]]:
    """Edit the engines' settings, then see to the CDI spec. Raise ResolutionError for a file that cannot be read."""
    if after.wants_no_driver:
        return cdi.remove(after)
    if not is_in_scope(after) or is_left_alone(after):
        return after, []
    if after.wants_containers:
        _require_known_settings(after, asked)
    after, edits = settings.fix(after)
    after, spec_steps = cdi.fix(now, after)
    return after, [*edits, *spec_steps]


def _require_known_settings(machine: Machine, asked: DesiredState) -> None:
    for engine in machine.containers.engines:
        for message, remedy in syntax_errors(engine):
            raise ResolutionError(Code.CONTAINER_CONFIG, message, remedy)
        for file in engine.files:
            if file.unreadable and asked.containers:
                message = f"Only root may read {file.path}, which {engine.title}'s set-up depends on."
                raise ResolutionError(Code.CONTAINER_CONFIG, message, Remedy("Plan with sudo, or with -b in a lab."))
