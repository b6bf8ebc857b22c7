"""What the planner needs from a package manager. The planner chooses what; the backend says what that takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from repair.knowledge.components import Component, PackageKind
from repair.knowledge.kernel_limits import KernelLimit, kernel_limit
from repair.machine.model import Machine
from repair.machine.packages import Packages
from repair.model.findings import Finding
from repair.model.package_change import Change
from repair.model.remedy import Remedy
from repair.versions import ModuleFlavour, Version

if TYPE_CHECKING:
    from repair.backends.package_sources import Sources

USUAL_PRIORITY = 500


class DriverCandidate(NamedTuple):
    version: Version
    module: ModuleFlavour
    origin: str
    key: Hashable
    """The backend's own handle on it."""
    line: str = ""
    prebuilt: bool = False
    variant: bool = False
    """A second packaging of a branch, such as -server or tesla."""
    priority: int = USUAL_PRIORITY
    """How much the machine's own settings favour its source; below 500 they avoid it."""
    serves: frozenset[int] = frozenset()
    overlap: int = 0
    """How many of its packages are installed already."""
    package: str = ""
    """The version of its packages."""
    limit: KernelLimit | None = None
    """Where its packaging or its source tells more than the tables."""
    needs_display: bool = False
    """Its packages for computing, or its module, come only with the display driver."""

    @property
    def kernel_limit(self) -> KernelLimit:
        return self.limit or kernel_limit(self.version, self.package)

    @property
    def is_avoided(self) -> bool:
        """Whether the machine's own settings avoid its source, as they do backports."""
        return self.priority < USUAL_PRIORITY and not self.overlap


class ToolkitCandidate(NamedTuple):
    version: Version
    key: Hashable
    in_system_directories: bool = False
    """The distribution's own, under /usr."""


class LibraryCandidate(NamedTuple):
    """One build of a library, such as cuDNN."""

    kind: PackageKind
    version: Version
    built_for: Version | None
    key: Hashable
    component: Component
    """Tells apart the libraries that share PackageKind.LIBRARY."""
    licence: str = ""
    """What the user has to accept first."""


class ContainerToolkitCandidate(NamedTuple):
    """One release of the container toolkit, with all of its packages."""

    version: Version
    package: str
    """The version of its packages."""
    is_allowed: bool
    """By the administrator's pins."""
    key: tuple[object, ...]
    """The backend's own packages, the main one first."""


class Request(NamedTuple):
    driver: DriverCandidate | None = None
    """None leaves the driver's packages as they are."""
    remove_driver: bool = False
    driverless: bool = False
    """With `remove_driver`, for --driver none: what served only the driver goes too, and nothing will be pinned."""
    desktop: bool = False
    headless: bool = False
    """Asked for outright, so no other package's dependency may bring the display driver."""
    fabric_manager: bool = False
    subnet_manager: bool = False
    container_toolkit: ContainerToolkitCandidate | None = None
    """It replaces the installed one, and the retired packages go. None leaves all of those as they are."""
    kernels: tuple[str, ...] = ()
    """Those that need a module, the next to boot first. With DKMS that means headers, and their metapackage."""
    new_kernel: str = ""
    """One of `Backend.newer_kernels`, to install as an upgrade would."""
    fallback_kernels: tuple[str, ...] = ()
    """The others that have a module now. They get what they need for the new one, where that is available."""
    compilers: tuple[int, ...] = ()
    add_toolkits: tuple[ToolkitCandidate, ...] = ()
    remove_toolkits: tuple[Version, ...] = ()
    spare_needed: bool = True
    """A toolkit's parts stay where other packages need them."""
    add_libraries: tuple[LibraryCandidate, ...] = ()
    remove_libraries: tuple[str, ...] = ()
    """By the name of their main package."""
    reinstall_driver: bool = False
    reinstall_toolkits: tuple[Version, ...] = ()
    reinstall_libraries: tuple[str, ...] = ()
    restore_conffiles: bool = False
    """Those of the reinstalled packages that someone deleted come back."""
    pinning: bool = False
    """Pins will be written even if no package of the stack changes, so whatever they need has to come."""


class Simulation(NamedTuple):
    """A simulated transaction."""

    after: Packages
    install: tuple[Change, ...] = ()
    remove: tuple[Change, ...] = ()
    downgraded: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    """New packages to mark manual."""
    keep: tuple[str, ...] = ()
    """Installed packages that autoremove would take afterwards."""
    answers: tuple[str, ...] = ()
    left_alone: tuple[str, ...] = ()
    """Packages outside the stack that are broken for reasons of their own, and stay so."""
    edited_files: tuple[str, ...] = ()
    """Configuration files of outgoing packages that someone edited. They stay."""
    restored_files: tuple[str, ...] = ()
    """Configuration files that someone deleted, and that come back."""
    new_kernels: tuple[str, ...] = ()
    new_headers: tuple[str, ...] = ()
    """By kernel release."""
    new_gccs: tuple[int, ...] = ()
    blacklists_nouveau: bool = True
    """A first driver's packages keep nouveau out by themselves, in the initramfs too."""
    boots_new_kernels: bool | None = None
    """Whether a new kernel becomes the one that boots, whichever did before. None: if the newest did."""
    has_boot_arguments: bool = False
    """Afterwards the machine has the tool with which a plan changes the kernel's command line."""


class TrialNeeds(NamedTuple):
    packages: tuple[str, ...]
    """Of a transaction's new packages, those that a build takes: the headers, DKMS, a compiler."""
    sources: tuple[str, ...]
    """Of its packages, those that hold the module's source."""


class PinScope(NamedTuple):
    """How much the pins let in. planner/pinning.py has the rule."""

    follows_branch: bool
    """Else only rebuilds of the driver's release come. A backend narrows this where the set could be split."""
    guards_kernel: bool
    last_series: Version | None
    """The newest kernel series that may come, on EL with its build: 5.14.0.570.

    None with prebuilt modules, where each kernel waits for its own.
    """
    release: str
    """Of the distribution."""
    released: frozenset[str] = frozenset()
    """The packages whose hold the plan lifts."""
    holds_container_toolkit: bool = False


class Overruled(NamedTuple):
    """One of the administrator's pins that has to give way."""

    path: str
    lines: tuple[int, ...]
    replacement: str = ""
    """A line in place of those, which keeps the pin for its other packages."""


@dataclass(frozen=True)
class Pins:
    files: Mapping[str, str] = field(default_factory=dict)
    summary: str = ""
    """What is pinned: "driver 535.309.01 and cuDNN 9.10.2"."""
    note: str = ""
    overruled: tuple[Overruled, ...] = ()
    """Those of other files that would beat these pins."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """For those of `files` that do something else than pin."""
    hooks: Mapping[str, str] = field(default_factory=dict)
    """The scripts and settings that guard the boot, by path."""


class Unsolvable(Exception):
    """The request cannot be met; the message is a sentence that says why."""

    def __init__(self, message: str, *remedies: Remedy) -> None:
        super().__init__(message)
        self.remedies = remedies


class Forbidden(Unsolvable):
    """One of the administrator's pins keeps out a package that the request needs."""


class CannotSimulate(Exception):
    """The package manager's own tools are missing here, or failed."""


class Backend(ABC):
    """One machine's packages, as a snapshot shows them. Nothing here touches the machine."""

    name: str
    removal = "purge"
    """Its word for removing a package."""
    packages: Packages

    def __enter__(self) -> Backend:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Delete the simulation's files."""

    @abstractmethod
    def findings(self, machine: Machine) -> list[Finding]:
        """Check the package manager's own configuration."""

    @abstractmethod
    def how_to_get_more(self, machine: Machine) -> Remedy:
        """Say how to make more available: fresh lists, another component or repository."""

    @abstractmethod
    def how_to_get_container_toolkit(self, machine: Machine) -> Remedy:
        """Say how to make the container toolkit available."""

    def sources(self, machine: Machine) -> Sources | None:
        """Return the machine's sources, which outlive `close`; None where stackfix neither fixes nor adds any."""
        return None

    @abstractmethod
    def driver_candidates(self, machine: Machine) -> list[DriverCandidate]: ...

    @abstractmethod
    def toolkit_candidates(self) -> list[ToolkitCandidate]: ...

    @abstractmethod
    def library_candidates(self, kind: PackageKind) -> list[LibraryCandidate]: ...

    @abstractmethod
    def container_toolkit_candidates(self) -> list[ContainerToolkitCandidate]:
        """List the releases that are installed or available, the best first."""

    @abstractmethod
    def gcc_candidates(self) -> list[int]: ...

    @abstractmethod
    def simulate(self, request: Request) -> Simulation:
        """Work out the transaction that meets a request. Raises Unsolvable or CannotSimulate."""

    def begin_upgrade(self) -> None:  # noqa: B027 (only a simulator that is another process can work meanwhile)
        """Start the work of `simulate_upgrade` in the background."""

    @abstractmethod
    def simulate_upgrade(self) -> Simulation:
        """Work out what a full system upgrade would do, under the machine's present pins and holds."""

    @abstractmethod
    def pins(self, after: Packages, scope: PinScope) -> Pins:
        """Return the pins and hooks that hold that state in place."""

    @abstractmethod
    def newer_kernels(self) -> list[str]:
        """Return the kernel releases that an upgrade could bring but for stackfix's pins."""

    @abstractmethod
    def trial_needs(self, simulation: Simulation, release: str) -> TrialNeeds | None:
        """Return what a trial build needs, or None where none can be made before the rest of the transaction."""
