"""The inputs of the last simulation that passed. While they are the same, another would give the same answer."""

import contextlib
import glob
import hashlib
import os
import shlex
import time

from ..cache import are_settled, identities
from ..locations import APT_HOOK_FILE, KERNEL_GUARD_FILE, RUN_DIR
from ..system import disk
from . import apt_get, dpkg

MYPY = False
if MYPY:
    from typing import Callable

    from ..package_manager import Transaction
    from ..system.shell import Shell

RECORD = RUN_DIR + "/simulated"
# The pins are not among these: a transaction brings its own.
_PLACES = {
    "status": "Dir::State::status/f",
    "marks": "Dir::State::extended_states/f",
    "sources": "Dir::Etc::SourceList/f",
    "source_parts": "Dir::Etc::SourceParts/d",
    "lists": "Dir::State::Lists/d",
}
# A run learns these as it makes the backup. Only the real transaction reads them.
_NOT_SIMULATED = ("superseded", "attempted")
# What a plan itself adds to apt's settings before its transaction. None of it bears on what apt would install.
_OWN_HOOKS = tuple('"[ ! -f {0} ] || sh {0} '.format(path) for path in (APT_HOOK_FILE, KERNEL_GUARD_FILE))
_HOOK_GROUPS = ("AptCli", "DPkg::Post-Invoke", "APT::Update")


def unless_passed(shell: "Shell", transaction: "Transaction", simulate: "Callable[[], list[str]]") -> "list[str]":
    """Return the objections of `simulate`, or none if it has had none to these very inputs."""
    inputs = _digest_of_inputs(shell, transaction)
    if inputs and disk.read_bytes(RECORD) == inputs:
        return []
    objections = simulate()
    may_write = bool(shell.log_path)  # check mode writes nothing, not even a log
    if inputs and may_write and not objections and inputs == _digest_of_inputs(shell, transaction):
        with contextlib.suppress(OSError):
            disk.write(RECORD, inputs, 0o600)
    return objections


def forget() -> None:
    disk.remove(RECORD)


def _digest_of_inputs(shell: "Shell", transaction: "Transaction") -> "bytes | None":
    """Return a digest of all that the simulation reads, or None where that cannot be known."""
    if transaction.private_lists or transaction.saved_in:  # the simulation itself fetches their lists
        return None
    dump_status, dump = shell.attempt(["apt-config", "dump"], log=False)
    places = _places(shell)
    if dump_status or places.keys() != _PLACES.keys():
        return None
    settings = apt_get.SETTINGS + [line for line in dump.splitlines() if _may_matter(line)]
    paths = [dpkg.STATUS, places["status"], places["marks"], places["sources"]]
    paths += sorted(glob.glob(dpkg.UPDATES)) + _files_in(places["source_parts"])
    try:
        contents = [(path, disk.sha256(path)) for path in paths if os.path.isfile(path)]
    except OSError:
        return None
    lists = [path for path in _files_in(places["lists"]) if os.path.basename(path) != "lock"]
    stamps = list(identities(lists))
    if len(stamps) < len(lists) or not are_settled(stamps, time.time()):
        return None
    return hashlib.sha256(ascii((_request(transaction), settings, contents, stamps)).encode()).digest()


def _places(shell: "Shell") -> "dict[str, str]":
    """Return where apt's settings put each of its files."""
    command = ["apt-config", "shell"]
    for name, setting in _PLACES.items():
        command += [name, setting]
    try:
        words = shlex.split(shell.attempt(command, log=False)[1])
    except ValueError:
        return {}
    return {name: path for name, _, path in (word.partition("=") for word in words)}


def _may_matter(setting: str) -> bool:
    is_empty_group = setting.startswith(_HOOK_GROUPS) and setting.endswith(' "";')
    is_own_hook = setting.partition(" ")[2].startswith(_OWN_HOOKS)
    return not (is_empty_group or is_own_hook or setting.startswith("Unattended-Upgrade"))


def _files_in(directory: str) -> "list[str]":
    return sorted(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(directory), "*"))))


def _request(transaction: "Transaction") -> "list[tuple[str, object]]":
    """Return the transaction's fields, in an order that every process shares."""
    fields = []  # type: list[tuple[str, object]]
    for name, value in sorted(vars(transaction).items()):
        if isinstance(value, dict):
            value = sorted(value.items())
        elif isinstance(value, set):
            value = sorted(value)
        if name not in _NOT_SIMULATED:
            fields.append((name, value))
    return fields
