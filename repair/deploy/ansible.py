"""Runs a playbook with ansible-runner, clear of its traps."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repair.deploy import settings
from repair.deploy.files import open_to_others, write_files
from repair.host import scratch
from repair.model import program
from repair.model.errors import StackfixError

LOCALHOST = "localhost"
HOST_NAME = re.compile(r"(?!(all|ungrouped)$)([A-Za-z0-9_][A-Za-z0-9_.@+-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)")
"""The names that Ansible cannot take for a pattern."""
NEEDED_BYTES = 20 * 10**6
# Ansible makes sockets below it, and a socket's path holds 108 bytes.
LONGEST_PLACE = 30
_STATUSES = {
    "runner_on_start": "started",
    "runner_on_ok": "ok",
    "runner_on_failed": "failed",
    "runner_on_unreachable": "unreachable",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Connection:
    """How to reach the hosts. With no inventory there is one: this machine."""

    inventory: tuple[str, ...] = ()
    become_password: str | None = field(default=None, repr=False)
    arguments: tuple[str, ...] = ()
    """More arguments for ansible-playbook, such as --forks or --ask-vault-pass."""
    passwords: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Answers to further prompts, by a pattern for the prompt."""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    host: str
    task: str
    status: str
    """One of started, ok, failed and unreachable."""
    result: Mapping[str, Any] = field(default_factory=dict)
    """What the host said: outside text."""


@contextlib.contextmanager
def work_directory(files: Mapping[str, str]) -> Iterator[Path]:
    """Yield a new private directory on a disk that is not full, with the files in its `project` directory."""
    for place in map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")):
        if _is_usable(place):
            with tempfile.TemporaryDirectory(prefix="stackfix-", dir=place, ignore_cleanup_errors=True) as name:
                if not open_to_others(Path(name)):
                    write_files(files, Path(name, "project"))
                    yield Path(name)
                    return
    raise StackfixError("no-space", "No temporary directory is both private and has 20 MB free. Free some in /tmp.", 1)


def _is_usable(place: Path) -> bool:
    has_usable_name = scratch.is_plain(str(place)) and len(str(place)) <= LONGEST_PLACE
    return has_usable_name and os.access(place, os.W_OK) and shutil.disk_usage(place).free > NEEDED_BYTES


def run_playbook(
    work: Path,
    playbook: str,
    connection: Connection,
    on_event: Callable[[Event], None],
    *,
    hosts: Sequence[str] = (),
    variables: Mapping[str, Any] | None = None,
    check: bool = False,
    cancelled: Callable[[], bool] = lambda: False,
    on_output: Callable[[str], None] = lambda text: None,
) -> str:
    """Run a playbook of the work directory. Return the end of Ansible's output, which says why a host had no events."""
    import ansible_runner

    passwords = dict(connection.passwords)
    argv = list(connection.arguments)
    if check:
        argv.append("--check")
    if connection.become_password is not None:
        passwords[r"^BECOME password.*:\s*$"] = connection.become_password
        argv.append("--ask-become-pass")
    for source in connection.inventory or [_local_inventory(work)]:
        argv += ["--inventory", source]
    if connection.inventory:
        _link_variables(work)
    if hosts:
        write_files({"limit": "".join(f"{host}\n" for host in hosts)}, work)
        argv += ["--limit", f"@{work / 'limit'}"]
    environment = settings.for_lab(work) if connection.inventory else settings.for_this_machine(work)
    environment.update(connection.environment)
    output: list[str] = []

    def handle(event: dict[str, Any]) -> bool:
        if text := _COLOUR.sub("", event.get("stdout", "")).strip():
            output.append(text)
            on_output(text)
        if status := _STATUSES.get(event.get("event", "")):
            data = event.get("event_data", {})
            result = data["res"] if isinstance(data.get("res"), dict) else {}
            on_event(Event(data.get("host", ""), data.get("task", ""), status, result))
        return False  # nothing is kept on disk

    with tempfile.TemporaryDirectory(dir=work, ignore_cleanup_errors=True) as private:
        runner = ansible_runner.interface.init_runner(
            private_data_dir=private,
            ident="run",
            host_cwd=str(work),
            playbook=str(work / "project" / playbook),
            cmdline=shlex.join(argv),
            extravars={**(variables or {}), **({} if connection.inventory else _own_python())},
            envvars=environment,
            passwords=passwords,
            suppress_env_files=True,
            quiet=True,
            event_handler=handle,
            status_handler=lambda status, runner_config: _forget_environment(private),
            cancel_callback=cancelled,
        )
        runner.config.env = environment | _added_by_runner(runner.config.env, os.environ | environment)
        runner.config.cwd = _users_directory(private) if connection.inventory else str(work)
        runner.config.pexpect_timeout = 0.2
        runner.config.suppress_output_file = True
        runner.run()
    return "\n".join(output[-20:])


def _own_python() -> dict[str, str]:
    """Return the variable that lends the single file's Python to this machine, if it is safe for root to run."""
    single_file = program.bundle()
    if not single_file or open_to_others(Path(single_file)):
        return {}
    # Ansible would take a path with braces for a template.
    return {} if "{" in str(single_file) else {"stackfix_single_file": str(single_file)}


def _added_by_runner(its_own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that ansible-runner needs. It also copies in all of this process's, wanted or not."""
    added = {name: value for name, value in its_own.items() if value != given.get(name)}
    # ansible-runner turns it off. Ansible's default is on, and only the user's own settings may change that.
    added.pop("ANSIBLE_HOST_KEY_CHECKING", None)
    return added


def _forget_environment(private: str) -> None:
    """Delete ansible-runner's record of the environment, which holds proxy passwords too."""
    Path(private, "artifacts", "run", "command").unlink(missing_ok=True)


def _local_inventory(work: Path) -> str:
    become = " ansible_become=false" if os.geteuid() == 0 else ""
    write_files({"inventory.ini": f"{LOCALHOST} ansible_connection=local{become}\n", "ansible.cfg": ""}, work)
    return str(work / "inventory.ini")


def _link_variables(work: Path) -> None:
    """Link the working directory's variables beside the playbook, which is where ansible-playbook looks for them."""
    for name in ("group_vars", "host_vars"):
        if os.path.isdir(name) and not os.path.lexists(work / "project" / name):
            (work / "project" / name).symlink_to(Path(name).absolute())


def _users_directory(private: str) -> str:
    """Return a link to the working directory, where Ansible finds the user's own ansible.cfg.

    ansible-runner fails on a name that is not UTF-8.
    """
    link = Path(private, "cwd")
    try:
        link.symlink_to(os.getcwd())
        os.stat(f"{link}/.")
    except OSError as error:
        message = f"Cannot use the working directory: {error.strerror}. Change to another."
        raise StackfixError("bad-input", message) from None
    return str(link)
