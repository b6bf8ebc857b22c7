"""What the planner needs to know about where a machine's packages come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from repair.host import text
from repair.knowledge.repositories import CONTAINERS, Repository
from repair.machine.model import Machine, System
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import StackfixCommand, stackfix
from repair.model.steps import FileStep

FINDING_CODES = (Code.REPO_KEY, Code.REPO_CONFLICT)
CONTAINER_REPOSITORY = "NVIDIA has a repository with the toolkit alone, and no driver. To add it"


def add_repo(*name: str) -> StackfixCommand:
    """Suggest --add-repo, with or without a repository's name. The planner adds the flags that were given."""
    return stackfix("plan", "--add-repo", *name)


def nvidia_directory(system: System) -> str:
    """Return the directory of NVIDIA's repositories for this machine's architecture."""
    if system.architecture == "aarch64":
        return "sbsa"
    return "x86_64"


def fingerprint_if_present(snapshot: Snapshot, path: str) -> str | None:
    """Return the `before` of a step that writes this file: its fingerprint, or None where it does not exist."""
    if path not in snapshot.files:
        return None
    return text.fingerprint(snapshot.files[path])


@dataclass(frozen=True)
class Addition:
    """One way of making more packages available."""

    steps: tuple[FileStep, ...]
    brings: tuple[str, ...] = ()
    """It has worked when each of these is a part of some index's address."""

    def __add__(self, other: Addition) -> Addition:
        return Addition(self.steps + other.steps, self.brings + other.brings)


class Sources(ABC):
    """One machine's sources, as a snapshot shows them. Only `repairs` and `additions` use the network, for keys."""

    backend: str
    machine: Machine

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    @abstractmethod
    def staleness(self) -> str:
        """Say in a clause why the package lists should not be relied on; empty if they can be."""

    @abstractmethod
    def repairs(self, with_keys: bool) -> tuple[tuple[FileStep, ...], list[str]]:
        """Return the steps that fix the vendor's sources, and why any key could not be fetched."""

    @abstractmethod
    def additions(self, wanted: str | None, fingerprint: str | None) -> Iterator[Addition]:
        """Yield the one that adds a name or an address; for None, all that may help, the smallest first.

        Raises ResolutionError.
        """

    def container_toolkit_addition(self) -> Addition:
        """Return the one that adds the container toolkit's own repository. It is empty if that is there or unknown."""
        if CONTAINERS not in self._known:
            return Addition(())
        return self._addition(self._known[CONTAINERS])

    @property
    @abstractmethod
    def _known(self) -> dict[str, Repository]:
        """The repositories that stackfix knows for this machine, by name."""

    @abstractmethod
    def _addition(self, repository: Repository) -> Addition:
        """Return the steps that add a repository and its key; none if it is there."""
