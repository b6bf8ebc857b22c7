"""Installed packages in terms that no package manager owns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from repair.knowledge.components import DRIVER, Component, PackageKind
from repair.knowledge.kernel_limits import KernelLimit, kernel_limit
from repair.versions import ModuleFlavour, Version

# The line of a toolkit that the distribution installs under /usr.
DISTRIBUTION_LINE = "distribution"


class Classification(NamedTuple):
    """A package's place in the stack."""

    kind: PackageKind
    version: Version | None = None
    """Of the driver, toolkit or library that it belongs to, not of the package."""
    line: str = ""
    """Tells apart driver packagings of one version: "535", "535-server", "tesla-535"."""
    module: ModuleFlavour | None = None
    built_for: Version | None = None
    """The CUDA that a library's package was built for."""
    kernel: str = ""
    """The kernel release of a prebuilt module; empty for the metapackage that follows the kernel."""
    serves: frozenset[int] = frozenset()
    """The PCI ids that the package itself claims; many claim none."""
    may_run_ahead: bool = False
    """No dependency ties it to the release, so `apt-get upgrade` takes it early, and it works so."""
    tested_kernel: Version | None = None
    """The newest that the package says it builds on."""
    component: Component = DRIVER

    @property
    def variant(self) -> bool:
        """Whether it is of a second packaging of a branch, such as -server or tesla."""
        return bool(self.line) and not self.line.isdigit()


class Package(NamedTuple):
    name: str
    """With ":arch" only for a foreign architecture."""
    version: str
    classification: Classification | None = None
    """None for an unmanaged package: one that no component declares."""
    origin: str = ""
    automatic: bool = False
    held: bool = False
    state: Literal["installed", "unconfigured", "half-installed"] = "installed"
    lost: tuple[str, ...] = ()
    """What its scripts set up and is gone: "the user nvidia-persistenced"."""
    maker: str = ""
    """The origin of its later builds, where no source has this one any more."""

    @property
    def source(self) -> str:
        return source_of(self.origin or self.maker)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Packages:
    installed: tuple[Package, ...] = ()
    known: bool = True
    """False where stackfix cannot read this system's package database."""
    interrupted: bool = False
    failed: tuple[str, ...] = ()
    """Packages outside the stack that are unconfigured or half installed because their own scripts fail."""
    locked_by: str = ""
    moved_settings: tuple[str, ...] = ()
    """The settings by which apt has its database, sources or pins in a place where stackfix does not look."""
    unmet: tuple[str, ...] = ()
    """Dependencies of installed stack packages that nothing satisfies, one sentence each."""
    has_desktop: bool = False
    pinned: bool = False
    """Whether stackfix's own pins are in place."""
    pinned_for: str | None = None
    """The distribution's release that the pins name. Empty for pins of format 1, and None where that does not apply."""
    branch_is_retired: bool = False
    """The driver's source now leads its packages to another branch."""
    prebuilt_up_to: Version | None = None
    """The newest kernel series for which a source has built the installed driver's release."""

    @cached_property
    def kernel_limit(self) -> KernelLimit:
        """The newest kernel on which DKMS can build the installed driver."""
        for package, classification in self.of_kind(PackageKind.DKMS_MODULE):
            if classification.version:
                limit = kernel_limit(classification.version, package.version, classification.tested_kernel)
                return limit.with_proof(self.prebuilt_up_to)
        return KernelLimit()

    @cached_property
    def by_name(self) -> dict[str, Package]:
        return {package.name: package for package in self.installed}

    @cached_property
    def stack(self) -> tuple[tuple[Package, Classification], ...]:
        found = []
        for package in self.installed:
            if package.classification:
                found.append((package, package.classification))
        return tuple(found)

    @property
    def failed_to_configure(self) -> tuple[str, ...]:
        """Those of `failed` that dpkg tries again at every run."""
        half_installed = {package.name for package in self.installed if package.state == "half-installed"}
        return tuple(name for name in self.failed if name not in half_installed)

    def of_kind(self, *kinds: PackageKind) -> list[tuple[Package, Classification]]:
        return [(package, classification) for package, classification in self.stack if classification.kind in kinds]

    def versions(self, *kinds: PackageKind) -> list[Version]:
        """Return the distinct versions of the packages of these kinds, oldest first."""
        found = set()
        for _, classification in self.of_kind(*kinds):
            if classification.version:
                found.add(classification.version)
        return sorted(found)


def source_of(origin: str) -> str:
    """Name who builds an origin's packages. Ubuntu's extended maintenance carries the archive's on as UbuntuESM."""
    if origin.startswith("rpmfusion-"):  # a release's packages and their updates are in repositories of their own
        return "RPM Fusion"
    if origin.startswith("Ubuntu"):
        return "Ubuntu"
    return origin
