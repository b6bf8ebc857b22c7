"""The hosts of an inventory and their desired states, as Ansible itself reads them."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from repair.deploy import settings
from repair.host.text import redact
from repair.lab import limits
from repair.lab.names import folded, in_order
from repair.lab.variables import desired_state_of, slurm_node_of
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError

# Left alone, Ansible warns about a source that it cannot parse, or a pattern that matches nothing, and goes on.
_STRICT = {
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "True",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "True",
    "ANSIBLE_HOST_PATTERN_MISMATCH": "error",
    "ANSIBLE_INVENTORY_EXPORT": "False",
    "ANSIBLE_VERBOSITY": "0",
}
# The closing line, and the INI parser's view of a YAML file.
_NOISE = re.compile(r"^Completely failed to parse|Invalid host pattern '(---|\S+:)' supplied.*\.ya?ml\b")
_YAML_LIST = re.compile(rb"(?:[ \t\r]*\n|[ \t]*#.*\n|---.*\n)*-\s")
_VARIABLE_DIRS = ("group_vars", "host_vars")


@dataclass(frozen=True)
class InventoryHost:
    """A host as the inventory has it."""

    name: str
    desired: DesiredState
    slurm_node: str = ""
    address: str = ""
    """Its ansible_host and ansible_port, unrendered."""


class PendingHosts(Mapping[str, InventoryHost]):
    """The hosts of an inventory that is still being read. Any use waits for that, and raises its error."""

    def __init__(self, reading: Future[list[InventoryHost]]) -> None:
        self._reading = reading

    @cached_property
    def _hosts(self) -> dict[str, InventoryHost]:
        return {host.name: host for host in self._reading.result()}

    def __getitem__(self, name: str) -> InventoryHost:
        return self._hosts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._hosts)

    def __len__(self) -> int:
        return len(self._hosts)


class _NoMatch(Exception):
    """A part of the limit."""


def read_inventory(
    sources: Sequence[str],
    limit: str | None,
    vault_words: Sequence[str] = (),
    vault_password: str | None = None,
    plans: bool = True,
    drains: bool = True,
) -> list[InventoryHost]:
    """Return the hosts in natural order. One bad variable refuses the whole run, before any host is contacted.

    Only a run that `plans` reads the desired states, and only one that `drains` reads Slurm's names for the hosts.
    So the others work with an inventory that is written for the role, with templates.
    """
    words = [*(f"--inventory={source}" for source in sources), *vault_words]
    listing = _chosen(words, limit, vault_password)
    variables, names = listing.get("_meta", {}).get("hostvars", {}), _names(listing)[0]
    if not names:
        raise StackfixError("no-hosts", "The inventory has no hosts. List them one a line, or give them: -i a,b,")
    hosts = []
    refused: dict[str, list[str]] = {}
    for name in in_order(names):
        own = variables.get(name, {})
        address = f"{own.get('ansible_host', '')}:{own.get('ansible_port', '')}"
        try:
            desired = desired_state_of(own) if plans else DesiredState()
            hosts.append(InventoryHost(name, desired, slurm_node_of(own) if drains else "", address))
        except StackfixError as error:
            refused.setdefault(error.message, []).append(name)
    if refused:
        raise StackfixError("bad-variable", "\n".join(f"{folded(some)}: {why}" for why, some in refused.items()))
    return hosts


def _chosen(words: Sequence[str], limit: str | None, vault_password: str | None) -> dict[str, Any]:
    """List the hosts that the limit chooses. The whole inventory is read too only for a range or an empty result."""
    whole = cache(lambda: _listing(words, vault_password))
    if limit is None:
        return whole()
    if limits.RANGE.search(limit):
        limit = limits.with_ranges_spelt_out(limit, *_names(whole()))
    try:
        listing = _listing([*words, f"--limit={limit}"], vault_password)
    except _NoMatch as pattern:
        raise limits.no_match(str(pattern), *_names(whole())) from None
    if not _names(listing)[0]:
        raise StackfixError("no-hosts", f"-l {limit} leaves no host. {limits.contents(*_names(whole()))}")
    return listing


def _names(listing: dict[str, Any]) -> tuple[set[str], set[str]]:
    """Return the names of the hosts, and those of the groups."""
    groups = {name: group for name, group in listing.items() if name != "_meta"}
    return {_plain(name) for group in groups.values() for name in group.get("hosts", ())}, set(groups)


def readable(source: str, scratch: Path) -> str:
    """Return `source`, or a copy in `scratch` if Ansible would misread one of its files.

    That is a file that is not plain UTF-8, or a playbook such as site.yml in a directory.
    """
    path = Path(source).absolute()
    if not os.path.exists(path):
        if "," not in source:
            raise StackfixError("bad-inventory", f"There is no inventory {source}. {_meant(source)}")
        return source
    directory = path if path.is_dir() else path.parent
    try:
        files = list(path.rglob("*")) if path.is_dir() else [path]
        for name in _VARIABLE_DIRS:
            files += (directory / name).rglob("*")
        converted = _converted_to_utf8(files, path)
        if path.is_dir():
            converted |= {file: b"" for file in path.iterdir() if _is_playbook(file, converted)}
        if not converted:
            return source
        _mirror(directory, scratch, converted)
    except (OSError, UnicodeError) as error:
        raise StackfixError("bad-inventory", f"Cannot read the inventory {source}: {error}.") from None
    return str(scratch / path.relative_to(directory))


def _meant(source: str) -> str:
    """Suggest what a source that does not exist may have been meant as."""
    path = Path(source)
    with contextlib.suppress(OSError):
        if close := get_close_matches(path.name, os.listdir(path.parent), 1, 0.8):
            return f"Did you mean {path.with_name(close[0])}?"
    return "Check the path." if "/" in source else f"If that is a host, add a comma: -i {source},"


def _is_playbook(file: Path, converted: dict[Path, bytes]) -> bool:
    """Say whether the file is a YAML list. An inventory is a mapping."""
    is_yaml = file.suffix in (".yml", ".yaml") and file.is_file() and os.access(file, os.R_OK)
    return is_yaml and bool(_YAML_LIST.match(converted.get(file) or file.read_bytes()))


def _converted_to_utf8(files: list[Path], source: Path) -> dict[Path, bytes]:
    """Return the content, as plain UTF-8, of each file that is in another Unicode encoding."""
    converted = {}
    for file in files:
        is_ignored_by_ansible = file.name.startswith(".") and file != source
        if is_ignored_by_ansible or not file.is_file() or not os.access(file, os.R_OK):
            continue
        with file.open("rb") as opened:
            encoding = json.detect_encoding(opened.read(4))
        if encoding != "utf-8":
            converted[file] = file.read_text(encoding=encoding).encode()
    return converted


def _mirror(directory: Path, copy: Path, converted: dict[Path, bytes]) -> None:
    """Make `copy` hold the converted files, and links to everything else in `directory`."""
    copy.mkdir()
    for entry in directory.iterdir():
        if entry in converted:
            (copy / entry.name).write_bytes(converted[entry])
        elif any(entry in file.parents for file in converted):
            _mirror(entry, copy / entry.name, converted)
        else:
            (copy / entry.name).symlink_to(entry)


def _listing(words: Sequence[str], vault_password: str | None) -> dict[str, Any]:
    """Run `ansible-inventory --list`. Its answer holds every variable, passwords too, so it never leaves memory."""
    with tempfile.TemporaryDirectory(prefix="stackfix-") as scratch:
        environment = settings.for_lab(Path(scratch)) | _STRICT
        done = subprocess.run(
            [shutil.which("ansible-inventory", path=environment["PATH"]) or "ansible-inventory", "--list", *words],
            input="" if vault_password is None else f"{vault_password}\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            start_new_session=True,  # with no terminal, it takes the vault's password from standard input
        )
    try:
        listing: dict[str, Any] = json.loads("" if done.returncode else done.stdout[done.stdout.find("{") :])
    except ValueError:
        raise _refusal(done.stderr) from None
    return listing


def _refusal(errors: str) -> Exception:
    """Return the error to raise for what ansible-inventory printed."""
    # The lines of a file that Ansible quotes may hold a password.
    errors = re.sub(r"(?ms)^ *[0-9]+ .*?$|^The offending line appears to be:.*?\^ here", "", errors)
    parts = [" ".join(part.split()) for part in re.split(r"\[(?:WARNING|ERROR)\]:|ERROR!", redact(errors))]
    said = " ".join(parts)
    if match := re.search(r"Could not match supplied host pattern, ignoring: (\S+)", said):
        return _NoMatch(match[1])
    if "no vault secrets" in said or "vault password" in said.lower() or "Decryption failed" in said:
        advice = "Give its password with --ask-vault-pass or --vault-password-file."
        return StackfixError("bad-inventory", f"The inventory's vault could not be opened. {advice}")
    # Each of Ansible's parsers has its say, and says it twice.
    telling: dict[str, str] = {}
    for part in parts[1:] or parts:
        cause = re.sub(r"^Failed to parse inventory with '\w+' plugin: | Failed to parse inventory with .*", "", part)
        place = re.search(r"Origin: (/\S+)", part)
        telling.setdefault(cause[:400], f" ({place[1]})" if place and place[1] not in cause else "")
    lines = [cause + place for cause, place in telling.items()]
    lines = [line for line in lines if not _NOISE.search(line)] or lines
    return StackfixError("bad-inventory", "\n".join(["Ansible cannot read the inventory.", *lines]))


def _plain(name: Any) -> str:
    return str(name["__ansible_unsafe"] if isinstance(name, dict) else name)
