"""Keys that are missing and sources that are listed twice. Only NVIDIA's are fixed; the rest are named."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename, dirname
from typing import NamedTuple

from repair.backends.apt import source_list
from repair.backends.apt.source_list import Source
from repair.host import openpgp
from repair.host.apt.apt_view import TRUSTED
from repair.knowledge.repositories import CONTAINERS, NVIDIA, RETIRED_KEYS, Repository, repositories
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.findings import Finding, Severity
from repair.model.remedy import Remedy

_CUDA = re.compile(r"/compute/cuda/repos/([a-z0-9-]+)/[a-z0-9_-]+/$")
_MACHINE_LEARNING = re.compile(r"/compute/machine-learning/repos/[a-z0-9-]+/[a-z0-9_-]+/$")
_LOCAL = re.compile(r"^/var/(?:cuda|cudnn|nccl|nvidia-driver|nv-tensorrt)(?:-local)?-repo-[A-Za-z0-9._-]{1,99}/$")
_CONTAINERS = re.compile(r"/(?:libnvidia-container|nvidia-container-runtime|nvidia-docker)/")
_KEYRING = re.compile(r"/(?:usr/share|etc/apt)/keyrings/[\w.-]{0,80}(?:cuda|cudnn|nccl|nv)[\w.-]{0,80}\.gpg", re.A)


class NeededKey(NamedTuple):
    path: str
    exists: bool
    vendor: Repository | None = None
    """Where to fetch it, unless it is `shipped`."""
    shipped: bytes = b""


class Problem(NamedTuple):
    finding: Finding
    disable: tuple[Source, ...] = ()
    key: NeededKey | None = None


def is_nvidias(source: Source) -> bool:
    return any(form.search(source.place) for form in (_CUDA, _MACHINE_LEARNING, _LOCAL, _CONTAINERS))


def vendor_row(source: Source) -> Repository | None:
    """Return the table's row for the release that this source, or the source that it mirrors, is for."""
    if _CONTAINERS.search(source.place):
        return next((row for row in reversed(repositories()) if row.name == CONTAINERS), None)
    match = _CUDA.search(source.place)
    if not match:
        return None
    for row in reversed(repositories()):
        if row.name == NVIDIA and f"/repos/{match[1]}/" in row.address:
            return row
    return None


def _keyrings_in(snapshot: Snapshot) -> dict[str, frozenset[str]]:
    """Map the path of each keyring to the fingerprints that it holds."""
    keyrings = {}
    for line in snapshot.output("apt-keys").splitlines():
        if words := line.split():
            keyrings[words[0]] = frozenset(words[1:])
    return keyrings


def _complaint_in(snapshot: Snapshot) -> tuple[str, ...]:
    """Return the first lines with which apt refuses its list of sources; none if it accepts it."""
    result = snapshot.commands.get("apt-sources")
    if not result or not result.status or "Permission denied" in result.output:
        return ()
    return tuple(result.output.strip().splitlines()[:3])


class Health:
    def __init__(self, snapshot: Snapshot, sources: list[Source]) -> None:
        self._snapshot, self._sources = snapshot, sources
        self.keyrings = _keyrings_in(snapshot)
        self._trusted: frozenset[str] = frozenset()
        for path, keys in self.keyrings.items():
            if path == "/etc/apt/trusted.gpg" or dirname(path) == TRUSTED:
                self._trusted |= keys
        shipped_keys = snapshot.files_matching(r"/var/[^/]+/[\w.-]{1,99}(-keyring\.gpg|\.pub)")
        self._shipped = {dirname(path) + "/": path for path in shipped_keys}
        self._complaint = _complaint_in(snapshot)

    def problems(self) -> list[Problem]:
        """Return what is wrong with the sources, each with its fix where stackfix may make one."""
        groups: dict[str, list[Source]] = {}
        for source in self._sources:
            groups.setdefault(source.place, []).append(source)
        found: list[Problem] = []
        for group in groups.values():
            keeper, key_problem = group[0], None
            if is_nvidias(keeper):
                keeper = min(group, key=self._preference)
                key_problem = self._key_problem(keeper)
            found += self._duplicates(keeper, group)
            if key_problem:
                found.append(key_problem)
        if self._complaint and not any(problem.finding.severity == "fault" for problem in found):
            remedy = Remedy("Correct the line that it names.")
            message = "apt refuses its own list of sources."
            found.append(Problem(Finding(Code.REPO_CONFLICT, "fault", message, self._complaint, remedy, live=True)))
        return found

    def _preference(self, source: Source) -> tuple[bool, ...]:
        """Rank first the duplicate that cannot be disabled alone, that cuda-keyring would write, and that works."""
        owned = basename(source.path).startswith("cuda-") and source.signed_by.endswith("/cuda-archive-keyring.gpg")
        return bool(source.lines), not owned, self._key_problem(source) is not None, not source.signed_by

    def _duplicates(self, keeper: Source, group: list[Source]) -> Iterator[Problem]:
        disagree = len({(source.signed_by, source.trusted) for source in group}) > 1
        conflict = disagree and "Conflicting values" in "\n".join(self._complaint)
        others = []
        for source in group:
            if source is not keeper and (conflict or _overlaps(source, keeper)):
                others.append(source)
        if not others:
            return
        whose = "NVIDIA's repository" if is_nvidias(keeper) else "A repository"
        is_fixable = is_nvidias(keeper) and keeper.is_flat and all(source.lines for source in others)
        severity: Severity = "note"
        consequence = ", so apt warns at every update."
        if conflict:
            severity, consequence = "fault", " with different keys, so apt refuses to run."
        elif is_fixable:
            severity = "warning"
        message = f"{whose} is listed more than once{consequence}"
        finding = Finding(Code.REPO_CONFLICT, severity, message, tuple(map(str, [keeper, *others[:9]])), live=True)
        if is_fixable:
            yield Problem(finding, disable=tuple(others))
        else:
            yield _unfixable(finding, "Keep one of them.")

    def _keys_for(self, source: Source) -> frozenset[str] | None:
        """Return the keys that apt accepts for a source; None where it checks no signature, or they cannot be told."""
        if source.trusted or "apt-keys" not in self._snapshot.commands:
            return None
        keys = self._trusted
        if source.signed_by:
            names_one_file = source.signed_by.startswith("/") and "," not in source.signed_by
            if not names_one_file:
                return None
            keys = self.keyrings.get(source.signed_by, frozenset())
        if "?" in keys:
            return None
        return keys

    def _key_problem(self, source: Source) -> Problem | None:
        keys = self._keys_for(source)
        if keys is None:
            return None
        if _MACHINE_LEARNING.search(source.place):
            return _obsolete(source, works=bool(keys & RETIRED_KEYS))
        if _LOCAL.search(source.place):
            return self._never_copied(source, keys)
        row = vendor_row(source)
        if row is None or row.fingerprint in keys:
            return None
        if not _needs_vendors_key(source, row, keys):
            return None
        message = f"NVIDIA's repository is signed with the key {row.fingerprint[-8:]}, "
        if retired := " and ".join(key[-8:] for key in sorted(keys & RETIRED_KEYS)):
            message += f"and apt has only the retired {retired}"
        else:
            message += "which apt does not have"
        path = source.signed_by or f"{TRUSTED}/nvidia-{row.fingerprint[-8:].lower()}.gpg"
        return self._missing(source, f"{message}, so its updates fail.", NeededKey(path, path in self.keyrings, row))

    def _never_copied(self, source: Source, keys: frozenset[str]) -> Problem | None:
        """Report the key of a local installer's repository that was never copied to a keyring."""
        path = self._shipped.get(source.place, "")
        try:
            shipped = base64.b64decode(self._snapshot.files.get(path, ""))
            fingerprints = openpgp.fingerprints(shipped)
        except ValueError:
            return None
        if len(fingerprints) != 1 or fingerprints[0] in keys or (source.signed_by and keys):
            return None
        target = source.signed_by or f"{TRUSTED}/nvidia-{fingerprints[0][-8:].lower()}.gpg"
        message = f"The key {path} of a local installer was never copied to where apt looks, so its updates fail."
        return self._missing(source, message, NeededKey(target, target in self.keyrings, shipped=shipped))

    def _missing(self, source: Source, message: str, key: NeededKey) -> Problem:
        """Report a missing key. It is fixed only in a keyring of NVIDIA's that no other source shares."""
        users = {other.place for other in self._sources if other.signed_by == key.path}
        is_shared = key.exists and bool(users - {source.place})
        is_own_keyring = bool(_KEYRING.fullmatch(key.path)) and not is_shared
        finding = Finding(Code.REPO_KEY, "warning", message, (str(source),), live=True)
        if is_own_keyring or not source.signed_by:
            return Problem(finding, key=key)
        return _unfixable(finding, f"Add that key to {key.path[:200]}.")


def _unfixable(finding: Finding, advice: str) -> Problem:
    return Problem(replace(finding, remedy=Remedy(advice)))


def _needs_vendors_key(source: Source, row: Repository, keys: frozenset[str]) -> bool:
    """Say whether a source is surely signed with the table's key.

    A mirror may be signed by its keeper, and NVIDIA's own by a key that is newer than the table.
    """
    if source.signed_by:
        known = RETIRED_KEYS | {other.fingerprint for other in repositories()}
        return keys <= known
    is_direct = source.base.partition("/")[0] == row.address.split("/")[2]
    return is_direct or bool(keys & RETIRED_KEYS)


def _overlaps(one: Source, other: Source) -> bool:
    same_parts = one.is_flat or not set(one.components[:99]).isdisjoint(other.components[:99])
    return same_parts and one.architectures == other.architectures


def _obsolete(source: Source, works: bool) -> Problem:
    message = "NVIDIA's machine-learning repository has had no updates since April 2022"
    if works:
        successor = Remedy("Newer cuDNN and NCCL are in its CUDA repository.")
        return Problem(Finding(Code.REPO_KEY, "note", f"{message}.", (str(source),), successor, live=True))
    message += ", and apt no longer has its key."
    remedy = None if source.lines else Remedy("Take it out of that file.")
    return Problem(Finding(Code.REPO_KEY, "warning", message, (str(source),), remedy, live=True), (source,))


def findings(snapshot: Snapshot) -> list[Finding]:
    return [problem.finding for problem in Health(snapshot, source_list.of(snapshot)).problems()]
