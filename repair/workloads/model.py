"""A workload, and one way to install it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from packaging.requirements import Requirement

from repair.knowledge.frameworks import Build
from repair.knowledge.needs import Needs
from repair.knowledge.wheels import Extension
from repair.workloads.listing import Listing
from repair.workloads.uv import Question

Versions = Mapping[str, str]
"""Each package's version, by its canonical name."""
ReleaseDays = Callable[[Sequence[str]], Mapping[str, Mapping[str, date]]]
"""Returns the day of each release of each of the packages, where an index tells."""


@dataclass(frozen=True)
class Age:
    day: date
    """When the project was last worked on."""
    evidence: str

    def __str__(self) -> str:
        return f"Its code is of {self.day:%Y-%m}, by {self.evidence}"


@dataclass(frozen=True)
class Destination:
    """The environment that is active on this machine."""

    python: str
    pip_install: str
    """The start of a command that installs into it."""
    installed: Versions


@dataclass(frozen=True)
class Part:
    """One GPU framework in a workload."""

    framework: str
    as_written: Build | None
    """What installing the workload gives. None where that is left open, not known, or has no CUDA."""
    alternatives: tuple[Build, ...] = ()
    """The published builds that the workload's requirements allow."""
    is_cpu_only: bool = False
    is_from_conda: bool = False
    doubt: str = ""
    """Why the build that the workload names is taken not to exist, or may not."""
    is_pre_release: bool = False
    """It is pinned to one, and its builds are those of the final release."""
    is_open: bool = False
    """The workload leaves the installer a choice of releases."""

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(dict.fromkeys(filter(None, [*self.alternatives, self.as_written])))


@dataclass(frozen=True)
class Resolution:
    python: str
    versions: Versions


@dataclass(frozen=True)
class DryRun:
    """What uv made of the packages that a command installs."""

    python: str = ""
    """The one for which most of them have wheels. Empty if they were not resolved."""
    is_old: bool = False
    as_of: date | None = None
    limits: tuple[str, ...] = ()
    """They keep what an old project leaves open at the releases of `as_of`."""
    doubts: tuple[str, ...] = ()
    failure: str = ""
    """Why they do not resolve for any Python."""
    is_certain: bool = False
    """The installer has no other index and no other step, so it fails as uv does."""
    unchecked: str = ""
    """Why uv gave no answer."""


@dataclass(frozen=True, eq=False)
class Workload:
    """It is the same for every host."""

    listing: Listing
    requirements: tuple[Requirement, ...]
    """Those that hold on Linux."""
    pythons: tuple[str, ...]
    """The Python series that the project allows."""
    resolve: Callable[[Question], Versions]
    release_days: ReleaseDays
    age: Age | None = None
    """Of an old project that leaves a framework's release open."""
    parts: tuple[Part, ...] = ()
    extensions: tuple[Extension, ...] = ()
    versions: Versions = field(default_factory=dict)
    """Of the packages that are pinned or were resolved."""
    caps: tuple[str, ...] = ()
    """The limits that torchvision needs to import, or a framework that stays on the CPU and so is no part."""
    contradiction: str = ""
    """Why uv finds that no versions meet the requirements."""
    image: Needs | None = None
    """What a Dockerfile's base image needs."""
    resolution: Resolution | None = None
    """What uv chose, where other packages than the frameworks had a say."""
    resolve_up_to: Callable[[Build], Resolution | None] | None = None
    """Resolves again, with no later release of that framework. Set together with `resolution`."""
    unknown: tuple[str, ...] = ()
    """What keeps it from being judged, in sentences."""
    doubts: tuple[str, ...] = ()
    """Why it may not run even where its frameworks do, in sentences."""
    is_resolved: bool = False
    """An index was asked for its requirements."""
    dry_runs: dict[tuple[object, ...], DryRun] = field(default_factory=dict)
    """Those made so far, so that hosts with the same command share one."""
    has_unjudged_code: bool = False
    """All its GPU code is of a kind that the tables do not describe."""
    left_out: tuple[str, ...] = ()
    """What was not taken into account, and seldom bears on the GPU."""
    destination: Destination | None = None
    uv: str = ""
    """How to run uv on the host, if that is known."""
    variants: tuple[Callable[[], Workload], ...] = ()
    """Each loads the project with another of its extras for CUDA."""

    def __str__(self) -> str:
        return self.listing.name

    def extensions_of_kind(self, kind: str) -> list[Extension]:
        return [extension for extension in self.extensions if extension.kind == kind]


@dataclass(frozen=True)
class Option:
    """One build for one part."""

    part: Part
    build: Build
    resolution: Resolution | None = field(default=None, compare=False)
    """The versions of the other packages that go with it."""

    @property
    def is_as_written(self) -> bool:
        return self.build == self.part.as_written


@dataclass(frozen=True)
class Choice:
    """A build for each part of a workload."""

    workload: Workload
    options: tuple[Option, ...]
    dry_run: DryRun | None = None

    @property
    def builds(self) -> list[Build]:
        return [option.build for option in self.options]

    @property
    def needs(self) -> list[Needs]:
        return [*self.builds, *filter(None, [self.workload.image])]

    @property
    def torch(self) -> Build | None:
        return next((build for build in self.builds if build.framework == "torch"), None)

    def __str__(self) -> str:
        return " and ".join(map(str, self.needs)) or str(self.workload)
