"""stackfix apply"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from repair.cli import lab
from repair.cli.changing import add_change_arguments
from repair.cli.dispatch import run_workflow
from repair.cli.options import add_desired_state_arguments, desired_state_from, require_readable
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.workflows.change import ChangeResult
    from repair.workflows.frontend import Frontend
    from repair.workflows.options import ChangeOptions
    from repair.workflows.target import Target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_desired_state_arguments(parser)
    parser.add_argument("--plan", type=Path, metavar="DIR", help="apply the plan that `plan -o DIR` saved")
    add_change_arguments(parser)
    lab.add_rollout_arguments(parser)


def run(args: argparse.Namespace) -> int:
    desired = desired_state_from(args)
    if args.plan and desired != DesiredState():
        raise StackfixError(
            "usage", "A saved plan already holds its desired state. Give --plan or such flags, not both."
        )
    require_readable(desired.workloads)
    saved = None
    if args.plan:
        from repair.deploy.export import read_plans

        saved = read_plans(args.plan)

    def workflow(target: Target, options: ChangeOptions, frontend: Frontend) -> ChangeResult:
        from repair.workflows.apply import apply, apply_saved

        if saved is None:
            return apply(target, desired, options, frontend)
        return apply_saved(target, saved, options, frontend)

    return run_workflow(args, workflow)
