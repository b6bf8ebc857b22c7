"""The terminal's side of apply, rollback and unpin on this machine."""

from __future__ import annotations

import argparse
import contextlib
import getpass
import sys
from collections.abc import Iterator, Sequence

from repair import terminal
from repair.cli.changing import (
    FAILED,
    Workflow,
    confirmed,
    exit_code,
    on_a_terminal,
    options_from,
    say,
    stopping_safely,
)
from repair.cli.surroundings import with_sudo
from repair.deploy.ansible import Event
from repair.deploy.causes import WRONG_PASSWORD
from repair.deploy.execution import Stop
from repair.facts.host_facts import HostError
from repair.lab.rollout import RolloutHost
from repair.model.errors import StackfixError
from repair.views import local_change as view
from repair.views.progress import Progress
from repair.workflows.frontend import Frontend
from repair.workflows.local_target import LocalTarget
from repair.workflows.sources import Source


def change_this_machine(args: argparse.Namespace, workflow: Workflow, source: Source) -> int:
    frontend = LocalFrontend(args)
    (host,) = workflow(LocalTarget(source), options_from(args), frontend).hosts
    if not frontend.has_shown_reboot:
        say(args, *view.closing_lines(host))
    if args.json:
        terminal.print_json(view.change_json(host))
    return exit_code([view.local_status(host)])


class LocalFrontend(Frontend):
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._progress = Progress()
        self.has_shown_reboot = False

    def planned(self, hosts: Sequence[RolloutHost], errors: Sequence[HostError]) -> None:
        say(self._args, *view.opening_lines(hosts[0]))

    def confirm(self, hosts: Sequence[RolloutHost]) -> bool:
        return confirmed(self._args)

    def sudo_password(self) -> str | None:
        return _ask_password() if self._args.ask_become_pass else None

    def another_sudo_password(self, was_wrong: bool) -> str | None:
        if not on_a_terminal():
            return None
        problem = WRONG_PASSWORD if was_wrong else "That needs root."
        say(self._args, f"{problem} If you have no sudo, press Enter.")
        return _ask_password()

    @contextlib.contextmanager
    def during_playbook(self, stop: Stop) -> Iterator[None]:
        """Catch Ctrl-C only here: at a prompt or during the verification it ends the command at once."""
        self._progress = Progress(verbose=bool(self._args.verbose), is_check=self._args.check)
        say(self._args, "")
        with stopping_safely(stop, self._progress.say), self._progress.shown():
            yield

    def on_event(self, event: Event) -> None:
        self._progress.on_event(event)

    def on_output(self, text: str) -> None:
        self._progress.on_output(text)

    def executed(self, host: RolloutHost) -> None:
        say(self._args, "", *view.note_lines(host))
        if host.run and host.run.status != "done":
            # Root would execute a saved plan as it is, without the settings that only root can read.
            is_saved_plan = bool(getattr(self._args, "plan", None))
            as_root = None if is_saved_plan else with_sudo(*sys.argv[1:])
            terminal.say(view.failure_lines(host.run, host.plan, as_root), sys.stderr)

    def verified(self, host: RolloutHost) -> None:
        if host.run:  # otherwise the plan has just shown the same findings
            say(self._args, *view.verification_lines(host))

    def reboot_answered(self, event: Event) -> None:
        self.has_shown_reboot = True
        say(self._args, *view.reboot_lines(event))


def _ask_password() -> str:
    try:
        return getpass.getpass("Password for sudo: ")
    except EOFError:
        raise StackfixError("password-needed", "-K got no password. Run it in a terminal.", FAILED) from None
