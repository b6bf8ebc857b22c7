"""Plans as the files of a self-contained playbook. No text from a plan is ever evaluated."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from repair import __version__
from repair.deploy.ansible import HOST_NAME
from repair.deploy.bundle import import_support, support_files
from repair.deploy.collection import NAME
from repair.host.actions.registry import check_plan
from repair.host.system.failure import Failure
from repair.host.transaction.tasks import module_of, options_of
from repair.model.errors import StackfixError
from repair.model.plan import Plan
from repair.model.plan_storage import plan_to_json, to_data
from repair.model.steps import Download, Step, WriteFiles
from repair.rendering import render
from repair.terminal import escape_control_chars

PLAYBOOK = "playbook.yml"
PHASES = {
    "begin": "Check that the plan still fits this machine",
    "secure": "Make the backup for rollback",
    "finish": "Check the result and close the journal entry",
}
BUSY = ("busy", "gpu-busy", "package-lock")
"""The codes with which a host is skipped, and has not failed."""
COMMENT_WIDTH = 110


def _needs_play(plan: Plan) -> bool:
    return not plan.blocked and bool(plan.steps or plan.remember or plan.undoes)


def is_shown(task: str) -> bool:
    """Return whether a task is a phase or a step, and not the playbook's own bookkeeping."""
    return task[:1].isdigit() or task in PHASES.values()


def _step_name(number: int, step: Step) -> str:
    """Return the task's name, without braces: Ansible evaluates names where !unsafe does not reach."""
    title = escape_control_chars(step.title).replace("{", "(").replace("}", ")")
    return f"{number}. {textwrap.shorten(title, 300, placeholder='…')}"


def playbook_files(
    plans: Sequence[Plan], inventory: bool, rolling: bool = False, importable: bool = False
) -> dict[str, str]:
    """Return the playbook's files by path. Hosts with the same plan share a play.

    Without an `inventory`, the one plan is for the machine that it is run on.
    A `rolling` playbook takes its hosts in batches by itself, as no stackfix will drive it.
    An `importable` one finds its collection under `import_playbook` too.
    """
    from repair.deploy.yaml_text import as_list_item  # a run with nothing to change needs no YAML

    groups: dict[str, list[Plan]] = {}
    for plan in filter(_needs_play, plans):
        groups.setdefault(_for_any_host(plan), []).append(plan)
    files, plays, all_hosts = support_files(), [], []
    render_file = partial(render, version=__version__, list_item=as_list_item)
    for number, (text, group) in enumerate(groups.items(), 1):
        files[f"plans/{number}.json"] = text
        tasks = _tasks(number, group[0])
        files[f"plans/{number}.yml"] = render_file(
            "steps.yml.j2", number=number, phases=PHASES, tasks=tasks, importable=importable
        )
        for task in tasks:
            if task and task["file"]:
                files[f"plans/{task['file']}"] = render_file("step.yml.j2", number=number, task=task)
        name = f"Plan {number} for the NVIDIA stack ({group[0].action})"
        hosts = [_host_name(plan) for plan in group] if inventory else "localhost"
        plays.append({"name": name, "hosts": hosts, "number": number})
        all_hosts += [plan.name for plan in group]
    files[PLAYBOOK] = render_file(
        "playbook.yml.j2", plays=plays, hosts=all_hosts, inventory=inventory, rolling=rolling, importable=importable
    )
    return files | import_support() if importable else files


def _for_any_host(plan: Plan) -> str:
    """Return the plan as the host gets it: JSON, without its name and findings."""
    data = plan_to_json(replace(plan, name="", description="", findings=(), not_run=()))
    try:
        check_plan(data)
    except Failure as failure:
        raise StackfixError(failure.code, f"{plan.name}: {failure.message}") from None
    return json.dumps(data, indent=1, sort_keys=True) + "\n"


def _host_name(plan: Plan) -> str:
    if not HOST_NAME.fullmatch(plan.name):
        raise StackfixError(
            "bad-host", f"Ansible would read the host name {plan.name!r} as a pattern. Rename the host."
        )
    return plan.name


def _tasks(play: int, plan: Plan) -> list[dict[str, Any] | None]:
    """Return a task for each step. None stands for the backup: after the downloads, and before the first change."""
    tasks: list[dict[str, Any] | None] = [_task(play, number, step) for number, step in enumerate(plan.steps, 1)]
    downloads = list(takewhile(lambda step: isinstance(step, Download), plan.steps))
    tasks.insert(len(downloads), None)
    return tasks


def _task(play: int, number: int, step: Step) -> dict[str, Any]:
    note = escape_control_chars(step.note).encode("ascii", "replace").decode().replace("noqa", "no qa")
    comment = textwrap.wrap(note, COMMENT_WIDTH)
    if not step.reversible:
        comment.append("Rollback cannot undo this step.")
    module, options = f"{NAME}.{module_of(step.kind)}", options_of(number, to_data(step))
    # The hooks are long scripts, which would bury the pins and the packages.
    file = f"{play}-step-{number}.yml" if isinstance(step, WriteFiles) else ""
    return {"name": _step_name(number, step), "comment": comment, "module": module, "options": options, "file": file}
