"""The state of dnf's repositories, and what to suggest where they have too little."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from repair.backends.base import Unsolvable
from repair.backends.dnf import adding, kernels, pins, streams
from repair.backends.dnf.families import known_family_in
from repair.backends.dnf.package_index import PackageIndex, nevras_of, origins_of
from repair.backends.package_index import names_of
from repair.backends.package_sources import CONTAINER_REPOSITORY, Addition, Sources, add_repo, nvidia_directory
from repair.knowledge import container_toolkit
from repair.knowledge.components import PackageKind
from repair.knowledge.repositories import CONTAINERS, EPEL, NVIDIA, Repository, mirror
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.errors import ResolutionError, StackfixError
from repair.model.findings import Finding
from repair.model.remedy import HostCommand, Remedy, stackfix
from repair.model.steps import FileStep

STALE_DAYS = 14
_REFRESH = HostCommand("sudo dnf makecache")
_NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos/{0}/{1}/cuda-{0}.repo"
HIDDEN_BY_EXCLUDE = "An `exclude` or `includepkgs` setting of dnf hides it: lift that, and plan again."


class DnfSources(Sources):
    backend = "dnf"

    def __init__(self, index: PackageIndex, machine: Machine) -> None:
        self._index, self._snapshot, self.machine = index, index.snapshot, machine

    @cached_property
    def _known(self) -> dict[str, Repository]:
        return adding.known(self.machine.system)

    def findings(self) -> list[Finding]:
        unread = tuple(f"{path}: {why}" for path, why in self._snapshot.unreadable.items() if path.endswith(".repo"))
        if not unread:
            return []
        message = "A repository file cannot be read, so stackfix does not see its packages."
        return [Finding(Code.REPO_CONFLICT, "note", message, unread[:5], live=True)]

    def staleness(self) -> str:
        missing = [index.site for index in self._snapshot.indexes if index.age_days < 0]
        if missing:
            return f"dnf has no metadata of {', '.join(missing[:3])}"
        age = min((index.age_days for index in self._snapshot.indexes), default=0)
        if age > STALE_DAYS:
            return f"dnf's metadata is {age} days old"
        return ""

    def repairs(self, with_keys: bool) -> tuple[tuple[FileStep, ...], list[str]]:
        return (), []

    def additions(self, wanted: str | None, fingerprint: str | None) -> Iterator[Addition]:
        if wanted is None:
            so_far = Addition(())
            for repository in self._helpful:
                so_far += self._addition(repository)
                yield so_far
        elif "/" in wanted:
            mirrored = mirror(wanted, fingerprint, self._known)
            if mirrored is None:
                message = f"stackfix knows no key of NVIDIA's for {self.machine.system.name}."
                raise StackfixError("bad-wish", f"{message} Add --repo-key FINGERPRINT.")
            yield self._addition(mirrored)
        elif wanted in self._known:
            yield self._addition(self._known[wanted])
        else:
            names = ", ".join([*self._known, "a mirror's address"])
            problem = f"stackfix knows no repository {wanted} for {self.machine.system.name}."
            raise ResolutionError(Code.NOT_AVAILABLE, problem, Remedy(f"Here --add-repo takes {names}."))

    def how_to_get_container_toolkit(self) -> Remedy:
        index, repository = self._index, self._known.get(CONTAINERS)
        if container_toolkit.MAIN in names_of(index.excluded):
            return Remedy(HIDDEN_BY_EXCLUDE)
        if repository is None:
            return Remedy("Add a repository that has it, and plan again.")
        if self._is_present(repository):
            return Remedy("Its repository is there. Refresh the metadata, and plan again", _REFRESH)
        if off := adding.turned_off(index, repository):
            return replace(off.remedies[-1], text=f"{off.message} {off.remedies[-1].text}")
        return Remedy(CONTAINER_REPOSITORY, add_repo())

    def how_to_get_more(self) -> Remedy:
        index, helpful = self._index, [repository.name for repository in self._helpful]
        if stale := self.staleness():
            return Remedy(f"{stale}. Refresh it, and plan again", _REFRESH)
        if excluded := names_of(index.among(index.excluded)):
            return Remedy(f"An `exclude` setting of dnf hides {min(excluded)}: lift it, and plan again.")
        if NVIDIA in helpful and (off := adding.turned_off(index, self._known[NVIDIA])):
            return replace(off.remedies[-1], text=f"{off.message} {off.remedies[-1].text}")
        if NVIDIA in helpful:
            # Without a name, EPEL comes too if the driver needs its DKMS.
            command = add_repo() if EPEL in helpful else add_repo(NVIDIA)
            return Remedy("NVIDIA's repository has other versions", command)
        if NVIDIA not in self._known and not self._has_packages_of(NVIDIA):
            return self._adding_by_hand()
        return Remedy(
            "A site's mirror, or RPM Fusion for an older GPU, may have other versions: add one, and plan again."
        )

    @property
    def _helpful(self) -> list[Repository]:
        """The known repositories that are not there yet, and have something for this machine."""
        found = []
        for name in (NVIDIA, EPEL):
            repository = self._known.get(name)
            if repository and self._would_help(repository) and not self._is_present(repository):
                found.append(repository)
        return found

    def _would_help(self, repository: Repository) -> bool:
        machine = self.machine
        if repository.name == EPEL and "dkms" in self._index.installed:
            return False
        if machine.owns_driver and all(map(repository.has_driver_for, machine.models)):
            return True
        can_have_driver = machine.driver_version is not None or bool(self._index.of_kind(PackageKind.LIBCUDA))
        can_run_cuda = can_have_driver or not machine.owns_driver
        return repository.name == NVIDIA and can_run_cuda and all(map(repository.has_toolkit_for, machine.models))

    def _is_present(self, repository: Repository) -> bool:
        return adding.is_enabled(self._index, repository) or self._has_packages_of(repository.name)

    def _has_packages_of(self, name: str) -> bool:
        """Say whether some repository has what the named one is for. A mirror can be at any address."""
        every = (*self._index.available, *self._index.excluded)
        if name == EPEL:
            return "dkms" in names_of(every)
        # Not a local installer's repository, which has just one toolkit.
        remote = {index.site for index in self._snapshot.indexes if not index.address.startswith("/var/cuda-repo-")}
        toolkits = self._index.among(every, PackageKind.TOOLKIT)
        return name == NVIDIA and not remote.isdisjoint(origins_of(toolkits))

    def _addition(self, repository: Repository) -> Addition:
        if self._is_present(repository):
            return Addition(())
        return adding.addition(self._index, repository)

    def _adding_by_hand(self) -> Remedy:
        system = self.machine.system
        name = adding.family_of(system) + adding.major_of(system)
        address = _NVIDIA.format(name, nvidia_directory(system))
        option = "addrepo --from-repofile=" if self._index.settings.is_dnf5 else "--add-repo "
        return Remedy(
            f"stackfix knows no key of NVIDIA's for {system.name}. Add its repository, and plan again",
            HostCommand(f"sudo dnf config-manager {option}{shlex.quote(address)}"),
        )


def hidden_driver(index: PackageIndex) -> Iterator[Finding]:
    """Warn if modular filtering hides the installed driver's packages from dnf."""
    family = known_family_in(index, index.installed)
    if family is None or pins.stream_for(index, family) is None:
        return
    present = nevras_of(filter(index.is_installed, family.members.values()))
    shown = nevras_of(index.unfiltered(any_driver=False))
    hidden = sorted(present & nevras_of(index.available) - shown)
    if hidden:
        setting = f"the module {streams.DRIVER}, with no stream,"
        if stream := index.streams.active.get(streams.DRIVER):
            setting = f"the module stream {streams.DRIVER}:{stream}"
        message = f'With {setting} the packages of driver {family.version} are "filtered out by modular filtering".'
        remedy = Remedy("To set the stream that suits it", stackfix("apply", "--driver", "keep"))
        yield Finding(Code.MODULAR_FILTERING, "warning", message, tuple(hidden[:3]), remedy, live=True)


def explained(reason: str, index: PackageIndex) -> Unsolvable:
    """Add a remedy to libsolv's `reason`, if it is one of the usual dead ends."""
    lacking = re.search(r"nothing provides (?!kernel)(\S+)", reason)
    if lacking and any(lacking[1] in record.provided_names for record in index.excluded):
        return Unsolvable(f"{reason} {HIDDEN_BY_EXCLUDE}")
    if lacking and lacking[1] in ("dkms", "akmods"):
        epel = adding.known(index.system).get(EPEL)
        if epel is None:
            return Unsolvable(reason)
        if off := adding.turned_off(index, epel):
            return Unsolvable(f"{reason} It comes from EPEL. {off.message}", *off.remedies)
        return Unsolvable(reason, Remedy("It comes from EPEL", add_repo()))
    if "kernel" in reason and any(record.name.startswith("kernel") for record in index.excluded):
        return Unsolvable(f"{reason} {kernels.EXCLUDED}")
    return Unsolvable(reason)
