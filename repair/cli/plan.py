"""stackfix plan"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from repair.cli import hosts
from repair.cli.options import add_desired_state_arguments, desired_state_from, require_readable
from repair.model.errors import EXIT_BAD_INPUT

if TYPE_CHECKING:
    from repair.facts.host_facts import HostError
    from repair.model.plan import Plan
    from repair.model.remedy import Remedy

BLOCKED, CHANGES_PENDING = 1, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hosts.add_host_arguments(parser)
    add_desired_state_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, help="save the plan, with a playbook that needs no stackfix"
    )
    parser.add_argument("--show-files", action="store_true", help="print the pins and scripts that the plan writes")
    parser.add_argument("--detailed-exitcode", action="store_true", help="exit with 2 when there are changes to make")


def run(args: argparse.Namespace) -> int:
    this_machine = hosts.begin_here(args)
    desired = desired_state_from(args)
    require_readable(desired.workloads)
    with hosts.source(args, this_machine) as source:
        from repair.model.plan import Plan
        from repair.workflows.plan import plan

        results = plan(source, desired)
    plans = [result for result in results if isinstance(result, Plan)]
    if args.output:
        _save(plans, args.output, inventory=not source.is_single)
    if args.json:
        _print_json(results)
    else:
        _print_for_people(args, results, plans, source.is_single)

    if len(plans) < len(results):
        return EXIT_BAD_INPUT
    if any(plan.blocked for plan in plans):
        return BLOCKED
    if args.detailed_exitcode and any(plan.steps for plan in plans):
        return CHANGES_PENDING
    return 0


def _print_json(results: list[Plan | HostError]) -> None:
    from repair.facts.host_facts import HostError
    from repair.model.plan_storage import plan_to_json
    from repair.terminal import print_json

    print_json({"hosts": [one.to_json() if isinstance(one, HostError) else plan_to_json(one) for one in results]})


def _print_for_people(
    args: argparse.Namespace, results: list[Plan | HostError], plans: list[Plan], is_single: bool
) -> None:
    from repair.terminal import print_lines
    from repair.views.plan import file_lines, plan_lines

    names = [result.name for result in results]
    selector = hosts.selector(args, names)
    # No one command applies the plans of several snapshots, and an example is no machine.
    can_apply = args.example is None and (is_single or bool(args.inventory))
    go_ahead = selector.remedy(_go_ahead(args), names) if can_apply else None
    if is_single:
        print_lines(plan_lines(selector.plan(plans[0], names), go_ahead))
    else:
        from repair.views.lab_plan import lab_plan_lines

        print_lines(lab_plan_lines(results, selector, go_ahead))
    if args.show_files:
        print_lines(file_lines(plans))


def _save(plans: list[Plan], directory: Path, inventory: bool) -> None:
    from repair.deploy.export import write_playbook
    from repair.terminal import escape_control_chars, print_lines

    if unblocked := [plan for plan in plans if not plan.blocked]:
        write_playbook(unblocked, directory, inventory)
        message = f"Saved the plan and its playbook in {directory}"
    else:
        message = f"Nothing was saved in {directory}: there is no plan."
    print_lines([escape_control_chars(message)], sys.stderr)


def _go_ahead(args: argparse.Namespace) -> Remedy:
    from repair.model.remedy import Remedy, stackfix

    flags = ["--plan", str(args.output)] if args.output else desired_state_from(args).as_flags()
    return Remedy("To go ahead", stackfix("apply", *flags))
