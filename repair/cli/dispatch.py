"""Sends apply, rollback and unpin to this machine or to a lab."""

from __future__ import annotations

import argparse

from repair.cli import lab
from repair.cli.changing import Workflow


def run_workflow(args: argparse.Namespace, workflow: Workflow) -> int:
    """Run the workflow on the hosts that the flags choose, and return the exit code."""
    if lab.is_wanted(args):
        from repair.cli.lab_change import change_lab

        return change_lab(args, workflow)
    from repair.workflows.sources import LocalSource

    source = LocalSource().prefetch()  # before the imports, so that they overlap
    from repair.cli.local_change import change_this_machine

    return change_this_machine(args, workflow, source)
