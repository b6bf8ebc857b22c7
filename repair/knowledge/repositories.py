"""The repositories that stackfix can add, and the keys that sign them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import urljoin

from repair.host.text import fingerprint as text_fingerprint
from repair.host.text import redact
from repair.knowledge import rules
from repair.knowledge.gpus import GpuModel
from repair.knowledge.table import Row, read_table
from repair.model.codes import Code
from repair.versions import Version

NVIDIA, EPEL, CONTAINERS = "nvidia", "epel", "containers"
RETIRED_KEYS = frozenset({"889BEE522DA690103C4B085ED88C3D385C37D3BE", "AE09FE4BBD223A84B2CCFCE3F60F4B3D7FA2AF80"})
"""NVIDIA's keys until 2016, and until April 2022."""
_ARCH_DIRECTORIES = {"x86_64": "x86_64", "aarch64": "sbsa"}
_DEB_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_CONTAINER_MIRROR = re.compile(r"/libnvidia-container/|/stable/(deb|rpm)/\w+/$")


class Repository(NamedTuple):
    name: str
    address: str
    fingerprint: str
    keys: tuple[str, ...]
    """The addresses at which to look for the key."""
    suite: str = ""
    """Empty for a flat repository."""
    components: str = ""
    system: str = ""
    release: str = ""
    architectures: tuple[str, ...] = ()
    first_branch: int | None = None
    last_branch: int | None = None
    first_cuda: Version | None = None
    only_container_toolkit: bool = False

    def has_driver_for(self, gpu: GpuModel) -> bool:
        too_old = self.first_branch and gpu.last_branch and gpu.last_branch < self.first_branch
        too_new = self.last_branch and gpu.first_branch and gpu.first_branch > self.last_branch
        return not (too_old or too_new)

    def has_toolkit_for(self, gpu: GpuModel) -> bool:
        """Say whether its oldest toolkit still supports a GPU."""
        if self.first_cuda is None:
            return False
        found = rules.toolkit_on_gpu(self.first_cuda, gpu)
        return found is None or found.code != Code.GPU_TOO_OLD


def key_addresses(address: str, fingerprint: str) -> tuple[str, ...]:
    """List where a key may lie beside the index. NVIDIA names some key files in small letters and some in capitals."""
    short = fingerprint[-8:]
    return tuple(dict.fromkeys(f"{address}{name}.pub" for name in (short.lower(), short)))


def mirror(address: str, fingerprint: str | None, known: Mapping[str, Repository]) -> Repository | None:
    """Describe a flat repository at an address that the user gave. None if no key is given or `known` for it.

    Its address tells a mirror of the container toolkit's repository, which has another key, from one of CUDA's.
    """
    address = address.rstrip("/") + "/"
    has_container_key = CONTAINERS in known and fingerprint == known[CONTAINERS].fingerprint
    original = CONTAINERS if has_container_key or _CONTAINER_MIRROR.search(address) else NVIDIA
    if not fingerprint and original in known:
        fingerprint = known[original].fingerprint
    if not fingerprint:
        return None
    keys = key_addresses(address, fingerprint)
    if original == CONTAINERS:
        keys = (urljoin(address, "../../../gpgkey"), f"{address}gpgkey", *keys)
    name = f"mirror-{text_fingerprint(address)[:8]}"
    return Repository(name, address, fingerprint, keys, only_container_toolkit=original == CONTAINERS)


@cache
def repositories() -> tuple[Repository, ...]:
    return tuple(map(_repository, read_table("repositories")))


def for_system(system: str, releases: Sequence[str], architecture: str) -> dict[str, Repository]:
    """Return a system's repositories by name, with the placeholders filled in.

    `releases` are the names of its release, the usual one last. A row for the first beats a row for another.
    """
    if architecture not in _ARCH_DIRECTORIES:
        return {}

    def filled(text: str) -> str:
        text = text.replace("{arch}", _ARCH_DIRECTORIES[architecture]).replace("{machine}", architecture)
        return text.replace("{deb}", _DEB_ARCHITECTURES[architecture]).replace("{codename}", releases[-1])

    def applies(row: Repository) -> bool:
        has_architecture = not row.architectures or architecture in row.architectures
        return row.system in ("", system) and row.release in ("", *releases) and has_architecture

    by_name = {}
    for row in sorted(filter(applies, repositories()), key=lambda row: row.release in ("", releases[0])):
        keys = tuple(map(filled, row.keys))
        by_name[row.name] = row._replace(address=filled(row.address), suite=filled(row.suite), keys=keys)
    return by_name


def _repository(row: Row) -> Repository:
    """Parse and validate a row. Its text ends up in the package manager's source files."""

    def matching(column: str, form: str, expected: str, value: str | None = None) -> str:
        if value is None:
            value = row.get(column)
        if not re.fullmatch(form, value):
            raise row.error(f"{column} is not {expected}")
        return value

    address = matching("address", r"(https?://|file:/)[\w.~:/%+{}-]+", "an address without credentials")
    if redact(address) != address:
        raise row.error("address seems to hold a token, and plans are shown and saved")
    address = address.rstrip("/") + "/"
    digits = row.get("fingerprint").replace(" ", "").upper()
    fingerprint = matching("fingerprint", "[0-9A-F]{40}|[0-9A-F]{64}", "a key's whole fingerprint", digits)
    suite = matching("suite", r"[\w.{}-]*", "a suite's name")
    keys = key_addresses(address, fingerprint)
    if row.get("key"):
        keys = (urljoin(address, row.get("key")),)
    return Repository(
        name=matching("name", "[a-z][a-z0-9-]{0,39}", "a name in small letters, digits and hyphens"),
        address=address,
        fingerprint=fingerprint,
        keys=keys,
        suite=suite,
        components=matching("components", r"[\w -]+" if suite else "", "given together with a suite"),
        system=row.get("system").lower(),
        release=row.get("release").lower(),
        architectures=tuple(row.get("architectures").split()),
        first_branch=row.optional(row.number, "first_branch"),
        last_branch=row.optional(row.number, "last_branch"),
        first_cuda=row.optional(row.series, "first_cuda"),
        only_container_toolkit=row.get("name") == CONTAINERS,
    )
