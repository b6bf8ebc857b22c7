"""stackfix verify"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from repair.cli import hosts, lab
from repair.cli.options import add_workload_argument
from repair.cli.surroundings import with_sudo
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.workflows.post_reboot import PostReboot
    from repair.workflows.report import Report
    from repair.workflows.verify import VerifyResult

_UNWATCHED_SECONDS = 600
_HEALTH_CHECK_SECONDS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hosts.add_host_arguments(parser)
    add_workload_argument(parser, "also judge whether it will run")
    parser.add_argument(
        "--env", metavar="DIR|NAME", help="judge this venv or conda environment, instead of the active one"
    )
    parser.add_argument("--no-gpu-test", action="store_true", help="compute nothing on the GPUs")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write the report as one self-contained page")

    monitoring = parser.add_argument_group("monitoring", "--timeout limits a check of this machine too.")
    monitoring.add_argument("--prometheus", metavar="FILE", type=Path, help="also write node_exporter's text format")
    monitoring.add_argument(
        "--health-check", action="store_true", help="for a scheduler: say in one line whether GPU jobs can run here now"
    )


def run(args: argparse.Namespace) -> int:
    if args.health_check:
        return _health_check(args)
    with _recorded(args) as record:
        result = _verify(args)
        reports = result.reports
        record += reports
        if result.post_reboot:
            _show_post_reboot(result.post_reboot)
        if not args.json:
            _show(args, reports)
    if args.json:
        from repair.terminal import print_json

        _write_page(reports, args.html)  # the files first, since a failure is then the one object
        print_json({"hosts": [report.to_json() for report in reports]})
    return max(report.exit_code for report in reports)


def _verify(args: argparse.Namespace) -> VerifyResult:
    """Verify the chosen hosts. A check of this machine gets a time limit where one is given, or nobody is watching."""
    if hosts.is_local(args) and (args.timeout or args.prometheus):
        from repair.workflows.deadline import within

        return within(args.timeout or _UNWATCHED_SECONDS, lambda: _verify_hosts(_changed(args, timeout=None)))
    if args.verbose == 1 and _is_many(args):  # the tools' output for each host would bury the notes
        from repair.terminal import show_tool_output

        show_tool_output(False)
        return _verify_hosts(_changed(args, verbose=0))
    return _verify_hosts(args)


def _verify_hosts(args: argparse.Namespace) -> VerifyResult:
    workloads = _workloads(args.workloads) if args.workloads else ()
    with hosts.source(args) as source:
        from repair.workflows.verify import verify

        return verify(source, gpu_test=not args.no_gpu_test, environment=args.env, workloads=workloads)


def _workloads(words: list[str]) -> Sequence[str]:
    from repair.model.desired_state import DesiredState

    return DesiredState(framework=tuple(dict.fromkeys(words))).workloads


def _changed(args: argparse.Namespace, **values: object) -> argparse.Namespace:
    return argparse.Namespace(**(vars(args) | values))


def _is_many(args: argparse.Namespace) -> bool:
    return bool(args.inventory) or len(args.snapshot or ()) > 1


@contextmanager
def _recorded(args: argparse.Namespace) -> Iterator[list[Report]]:
    """Yield a list for the reports, and write them for --prometheus however the block ends.

    A run that ends without reports is recorded as such, since the last run's "healthy" must not stand.
    """
    reports: list[Report] = []
    if not args.prometheus:
        yield reports
        return
    from repair.views.prometheus import write_metrics

    started = time.monotonic()
    failure = StackfixError("interrupted", "")
    try:
        yield reports
    except Exception as error:
        failure = error if isinstance(error, StackfixError) else StackfixError("probe-failed", "")
        raise
    finally:
        write_metrics(reports or [_unread(args, failure)], time.monotonic() - started, args.prometheus)


def _unread(args: argparse.Namespace, error: StackfixError) -> Report:
    """Return the report of a run that failed as a whole. Only this machine's name is known then."""
    from repair.workflows.report import Report

    return Report(os.uname().nodename.split(".")[0] if hosts.is_local(args) else "", error=error)


def _health_check(args: argparse.Namespace) -> int:
    has_other_work = args.workloads or args.env or args.html or args.prometheus or args.json
    if has_other_work or lab.is_wanted(_changed(args, timeout=None)) or not hosts.is_local(args):
        raise StackfixError("usage", "--health-check is for this machine, and takes only --timeout.")
    from repair.terminal import escape_control_chars, print_lines
    from repair.workflows.health_check import health_check

    verdict = health_check(args.timeout or _HEALTH_CHECK_SECONDS)
    print_lines([escape_control_chars(f"{verdict.status}: {verdict.reason}")])
    return verdict.exit_code


def _show(args: argparse.Namespace, reports: list[Report]) -> None:
    from repair.terminal import print_lines

    try:
        print_lines(_table(args, reports) if _is_many(args) else _verdict(args, reports[0]))
        sys.stdout.flush()
    finally:  # a monitor may read only the first line
        _write_page(reports, args.html)


def _verdict(args: argparse.Namespace, report: Report) -> list[str]:
    from repair.views.findings import verdict_lines

    as_root = with_sudo("verify") if hosts.is_local(args) else None
    return verdict_lines(report, hosts.selector(args, [report.name]), as_root)


def _table(args: argparse.Namespace, reports: list[Report]) -> list[str]:
    from repair.views.lab_table import table_lines

    selector = hosts.selector(args, [report.name for report in reports])
    can_become = bool(args.inventory) and not lab.reads_as_root(args)
    return table_lines(reports, selector, with_notes=bool(args.verbose), can_become=can_become)


def _write_page(reports: list[Report], path: Path | None) -> None:
    if path:
        from repair.terminal import escape_control_chars, print_lines
        from repair.views.lab_page import write_page

        write_page(reports, path)
        if sys.stderr.isatty():  # cron would mail it
            print_lines([escape_control_chars(f"Wrote {path}.")], sys.stderr)


def _show_post_reboot(result: PostReboot) -> None:
    from repair.terminal import escape_control_chars, print_lines, remedy_lines
    from repair.views.findings import post_reboot_remedy

    remedy = post_reboot_remedy(result, with_sudo("verify"))
    # A log keeps it on one line, for grep.
    print_lines(remedy_lines(remedy) if sys.stderr.isatty() else [escape_control_chars(str(remedy))], sys.stderr)
