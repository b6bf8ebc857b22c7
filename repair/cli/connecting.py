"""From a lab's flags to its hosts: the inventory, the passwords and the settings of SSH."""

from __future__ import annotations

import argparse
import contextlib
import getpass
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from repair.cli.lab import reads_as_root
from repair.deploy import settings
from repair.deploy.ansible import Connection
from repair.lab.hosts import Lab
from repair.lab.inventory import PendingHosts, read_inventory, readable
from repair.lab.remote_query import READ_TIMEOUT, RemoteQuery, prepare_queries
from repair.model.errors import StackfixError
from repair.terminal import escape_control_chars, print_lines
from repair.views.live import CLEAR_LINE, on_terminal

# Nobody sits at Ansible's terminal, so ssh's questions are declined. Many hosts may ask at once.
_SSH_QUESTIONS = {r"continue connecting \(yes/no.*\)\? ?": "no\n" * 50, r"Enter passphrase for key.*: ?": "\n" * 50}
# Without these, ssh waits for hours on a link that has gone silent.
_KEEP_ALIVE = "-o ServerAliveInterval=15 -o ServerAliveCountMax=8"


@contextlib.contextmanager
def opened(args: argparse.Namespace) -> Iterator[Lab]:
    """Begin to read the inventory, ask for the passwords, and yield the lab. No host is contacted yet."""
    if args.limit is not None and not args.limit.strip(" ,:"):  # an unset shell variable must not mean every host
        raise StackfixError("usage", "-l is empty. Name hosts or groups, or leave it out.")
    vault_argv = [f"--vault-password-file={file}" for file in args.vault_password_file or ()]
    has_vault_file = bool(vault_argv)
    asks_by_setting = settings.is_on("ANSIBLE_ASK_VAULT_PASS", "defaults", "ask_vault_pass") and not has_vault_file
    vault_password = None
    if args.ask_vault_pass or asks_by_setting:
        vault_password = _password("Vault password: ")
        vault_argv.append("--ask-vault-pass")
    with tempfile.TemporaryDirectory(prefix="stackfix-") as scratch, ThreadPoolExecutor(1) as pool:
        sources = tuple(readable(source, Path(scratch, str(n))) for n, source in enumerate(args.inventory))
        plans, drains = args.command in ("plan", "apply"), args.changing and args.slurm is not None
        reading = pool.submit(read_inventory, sources, args.limit, vault_argv, vault_password, plans, drains)
        prepare_queries()
        # Each start of Ansible takes half a second, so the first query's may overlap with this one.
        hosts = PendingHosts(reading)
        if _asks_for_ssh(args) or _asks_for_sudo(args):
            reading.result()  # an error comes before the question
        connection = _connection(args, sources, vault_argv, vault_password)
        remote = RemoteQuery(connection, args.timeout or READ_TIMEOUT, _show if args.verbose else lambda text: None)
        lab = Lab(hosts, remote)
        yield lab.as_root() if reads_as_root(args) else lab


def _connection(
    args: argparse.Namespace, sources: tuple[str, ...], vault_argv: list[str], vault_password: str | None
) -> Connection:
    given = {"user": args.user, "private-key": args.private_key, "forks": args.forks}
    argv = [*vault_argv, *(f"--{flag}={value}" for flag, value in given.items() if value)]
    passwords = dict(_SSH_QUESTIONS)
    if vault_password is not None:
        passwords[r"Vault password.*:\s*$"] = vault_password
    if _asks_for_ssh(args):
        passwords[r"SSH password:\s*$"] = _password("SSH password: ")
        argv.append("--ask-pass")
    become_password = _password("Password for sudo: ") if _asks_for_sudo(args) else None
    return Connection(sources, become_password, tuple(argv), passwords, _keep_alive())


def _asks_for_ssh(args: argparse.Namespace) -> bool:
    return bool(args.ask_pass) or settings.is_on("ANSIBLE_ASK_PASS", "defaults", "ask_pass")


def _asks_for_sudo(args: argparse.Namespace) -> bool:
    always_becomes = settings.is_on("ANSIBLE_BECOME", "privilege_escalation", "become")
    asks_by_setting = settings.is_on("ANSIBLE_BECOME_ASK_PASS", "privilege_escalation", "become_ask_pass")
    needs_root = args.changing or args.become or always_becomes
    return bool(args.ask_become_pass or (asks_by_setting and needs_root))


def _keep_alive() -> dict[str, str]:
    """Return the environment that turns on ssh's keep-alive, unless that would replace a setting of the user's."""
    is_set = settings.of_user("ANSIBLE_SSH_EXTRA_ARGS", "ssh_connection", "ssh_extra_args") is not None
    return {} if is_set else {"ANSIBLE_SSH_EXTRA_ARGS": _KEEP_ALIVE}


def _password(prompt: str) -> str:
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise StackfixError("password-needed", "There is no terminal to ask for the password on.") from None


def _show(text: str) -> None:
    sys.stderr.write(CLEAR_LINE if on_terminal() else "")  # of the count of hosts
    print_lines(map(escape_control_chars, text.splitlines()), sys.stderr)
