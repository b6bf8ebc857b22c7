"""What selection, marks and pins ask of the packages that a snapshot knows, whatever their format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from repair.knowledge.components import PackageKind
from repair.machine.packages import Classification, Packages
from repair.model.package_change import Change


class PackageVersion(Protocol):
    """One version of one package: apt's Stanza or dnf's Record."""

    name: str
    key: str
    """Its name in a plan, with ":arch" only for a foreign architecture."""
    origin: str
    """Empty for a version that no repository has any more."""


P = TypeVar("P", bound=PackageVersion)
P_contra = TypeVar("P_contra", bound=PackageVersion, contravariant=True)


class Dependencies(Protocol[P_contra]):
    """The dependencies among the packages of one state."""

    def needed_keys(self, roots: Iterable[P_contra], recommends: bool = True) -> set[str]:
        """Return the keys of `roots` and of all that they need, directly or not."""


class BaseIndex(ABC, Generic[P]):
    """Every package version that a snapshot knows: installed, available, or both."""

    installed: dict[str, P]
    """By key."""

    @property
    @abstractmethod
    def versions(self) -> dict[str, dict[str, P]]:
        """The installed and the available packages, by key and full version."""

    @property
    @abstractmethod
    def automatic(self) -> frozenset[str]:
        """The keys of the packages that were installed only as dependencies."""

    @abstractmethod
    def classify(self, package: P) -> Classification | None:
        """Return a package's place in the stack, or None for an unmanaged package."""

    @abstractmethod
    def full_version(self, package: P) -> str:
        """Return a package's version with its epoch and revision."""

    @abstractmethod
    def is_installed(self, package: P) -> bool:
        """Say whether this very version is installed."""

    @abstractmethod
    def available_versions(self, key: str) -> list[P]:
        """Return the versions of a package that a repository has."""

    @abstractmethod
    def newest_available(self, key: str) -> P | None:
        """Return the newest version that a plan would ask for, whatever the administrator's pins say."""

    @abstractmethod
    def dependencies(self, state: Mapping[str, P]) -> Dependencies[P]: ...

    def kind(self, package: P) -> PackageKind | None:
        classification = self.classify(package)
        if classification is None:
            return None
        return classification.kind

    def installed_or_newest(self, key: str) -> P | None:
        return self.installed.get(key) or self.newest_available(key)

    def not_installed(self, packages: Iterable[P]) -> list[P]:
        """Return those of `packages` that are new, or at another version than the installed one."""
        return [package for package in packages if not self.is_installed(package)]

    @cached_property
    def unmanaged(self) -> list[P]:
        """The installed packages outside the stack."""
        return [package for package in self.installed.values() if not self.classify(package)]

    def state_of(self, packages: Packages) -> dict[str, P]:
        """Look up the packages of a simulation's end state."""
        return {package.name: self.versions[package.name][package.version] for package in packages.installed}

    def removals(self, after: Mapping[str, P]) -> tuple[Change, ...]:
        """Describe the installed packages that `after` lacks."""
        changes = []
        for key in sorted(self.installed.keys() - after.keys()):
            changes.append(Change(key, self.full_version(self.installed[key])))
        return tuple(changes)

    def classified(self, packages: Iterable[P], *kinds: PackageKind) -> list[tuple[P, Classification]]:
        """Pair those of `packages` that belong to the stack with their classification; with `kinds`, only those."""
        found = []
        for package in packages:
            classification = self.classify(package)
            if classification and (not kinds or classification.kind in kinds):
                found.append((package, classification))
        return found

    def among(self, packages: Iterable[P], *kinds: PackageKind) -> list[P]:
        """Return those of `packages` that belong to the stack; with `kinds`, only those."""
        return [package for package, _ in self.classified(packages, *kinds)]

    @cached_property
    def stack(self) -> list[tuple[P, Classification]]:
        """Every known version of the stack's packages."""
        found = []
        for versions in self.versions.values():
            found += self.classified(versions.values())
        return found

    def of_kind(self, *kinds: PackageKind) -> list[tuple[P, Classification]]:
        """Return every known version of the packages of these kinds."""
        return [pair for pair in self.stack if pair[1].kind in kinds]

    def installed_of_kind(self, *kinds: PackageKind) -> list[tuple[P, Classification]]:
        return [pair for pair in self._installed_stack if pair[1].kind in kinds]

    @cached_property
    def _installed_stack(self) -> list[tuple[P, Classification]]:
        return [pair for pair in self.stack if self.is_installed(pair[0])]

    def parts_of(self, library: P) -> list[P]:
        """Return the headers, samples and metapackages of one build of a library."""
        main = self.classify(library)
        assert main
        parts = []
        for part, classification in self.of_kind(PackageKind.LIBRARY_PART):
            is_same_release = self.full_version(part) == self.full_version(library)
            if classification.component is main.component and is_same_release and self.suits(classification, main):
                parts.append(part)
        return parts

    def suits(self, part: Classification, library: Classification) -> bool:
        """Say whether a part of a library's release belongs to this build of it."""
        return part.built_for == library.built_for


def keys_of(classified: Iterable[tuple[PackageVersion, Classification]]) -> set[str]:
    return {package.key for package, _ in classified}


def names_of(packages: Iterable[PackageVersion]) -> set[str]:
    return {package.name for package in packages}


def is_native(package: PackageVersion) -> bool:
    """Say whether a package is for the machine's own architecture, and so no 32-bit library."""
    return ":" not in package.key
