"""What stackfix knows about a machine's container engines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from repair.host.engines.cdi import MANAGED_SPEC
from repair.host.engines.settings import SYNTAX_ERROR
from repair.versions import Version

Key = tuple[str, ...]
TITLES = {"docker": "Docker", "podman": "Podman", "containerd": "containerd", "apptainer": "Apptainer"}
CTK, RUNTIME, HOOK = "nvidia-ctk", "nvidia-container-runtime", "nvidia-container-runtime-hook"


@dataclass(frozen=True)
class SettingsFile:
    """One configuration file, reduced to the settings that concern GPUs."""

    path: str
    values: Mapping[Key, Any] = field(default_factory=dict)
    exists: bool = True
    unreadable: bool = False

    @property
    def error_line(self) -> int:
        """The line of its first syntax error, or 0."""
        line = self.values.get((SYNTAX_ERROR,))
        return line if isinstance(line, int) else 0

    def text(self, *key: str) -> str:
        value = self.values.get(key)
        return value if isinstance(value, str) else ""

    def texts(self, *key: str) -> list[str]:
        value = self.values.get(key)
        return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


@dataclass(frozen=True)
class Engine:
    name: str
    """A key of TITLES."""
    version: Version | None = None
    running: bool | None = None
    """Whether its daemon runs; None where other users' processes are hidden."""
    containers: int | None = None
    """How many are running."""
    awaits_restart: bool = False
    """Its daemon still runs as it did before a change by stackfix."""
    predates_toolkit: bool = False
    """Its daemon started before the toolkit's present files were installed."""
    files: tuple[SettingsFile, ...] = ()
    """Its main configuration file, then those that it imports."""
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What its command line sets, without the dashes."""

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def settings_are_known(self) -> bool:
        return not any(file.unreadable or file.error_line for file in self.files)

    def is_at_least(self, *parts: int) -> bool:
        return self.version is not None and self.version.parts >= parts

    def __str__(self) -> str:
        return f"{self.title} {self.version}" if self.version else self.title


class CdiSpec(NamedTuple):
    """A spec of the kind nvidia.com/gpu."""

    path: str
    version: Version | None = None
    """Of the CDI format; None if the file is damaged."""
    other_driver: Version | None = None
    """The driver whose libraries it names, if that is not the installed one."""
    missing: tuple[str, ...] = ()
    """Files that it names and that are not there."""
    devices: frozenset[str] = frozenset()
    """Those of the usual names that it defines."""

    @property
    def is_stale(self) -> bool:
        return bool(self.other_driver or self.missing)


@dataclass(frozen=True)
class Containers:
    engines: tuple[Engine, ...] = ()
    """Without Docker's snap, and without a containerd that only serves Docker."""
    docker_snap: bool = False
    rootless_docker: bool = False
    """A user's own Docker daemon is running."""
    specs: tuple[CdiSpec, ...] = ()
    specs_are_known: bool = True
    spec_path: str = MANAGED_SPEC
    """Where stackfix's service, and the toolkit's own, write the spec."""
    has_vendor_refresh: bool = False
    """The toolkit has nvidia-cdi-refresh.service."""
    programs: frozenset[str] = frozenset()
    """Those that exist, of the toolkit's and of the ones that the settings name: by name on PATH, and by path."""
    oci_hooks: Mapping[str, str] = field(default_factory=dict)
    """The files by which Podman calls NVIDIA's hook, each with the program."""
    hook_skips_cgroups: bool = False
    """The toolkit has no-cgroups set, as rootless Docker needs."""
    has_systemd: bool = False
    has_unified_cgroups: bool = False
    has_kubernetes: bool = False

    def engine(self, name: str) -> Engine | None:
        return next((engine for engine in self.engines if engine.name == name), None)

    @property
    def needing_toolkit(self) -> tuple[Engine, ...]:
        """The engines that get no GPU without NVIDIA's container toolkit."""
        return tuple(engine for engine in self.engines if engine.name != "apptainer")

    @property
    def summary(self) -> str:
        """The engines in a few words: "Docker 26.1.5, Podman 5.4.2". Empty if there are none."""
        return ", ".join([*map(str, self.engines), *["Docker (snap)"] * self.docker_snap])
