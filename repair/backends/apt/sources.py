"""apt's sources behind the Sources seam: their faults, their repairs, and what could be added."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from functools import cached_property

from repair.backends import keys
from repair.backends.apt import source_list
from repair.backends.apt.archive_components import Archive
from repair.backends.apt.source_health import Health, NeededKey, vendor_row
from repair.backends.apt.source_list import Source, shown, tidy
from repair.backends.package_sources import (
    CONTAINER_REPOSITORY,
    Addition,
    Sources,
    add_repo,
    fingerprint_if_present,
    nvidia_directory,
)
from repair.host.apt.apt_view import TRUSTED
from repair.host.probe import addresses
from repair.host.text import fingerprint as text_fingerprint
from repair.knowledge.repositories import CONTAINERS, NVIDIA, Repository, for_system, mirror
from repair.machine.model import Machine
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.errors import ResolutionError, StackfixError
from repair.model.findings import Finding
from repair.model.remedy import HostCommand, Remedy, paragraph
from repair.model.steps import DisableLines, FileStep, WriteFile

STALE_DAYS = 7
_UPDATE = HostCommand("sudo apt-get update")
MAX_KEYS = 8
PPA = "ppa"
_TITLES = {
    NVIDIA: "NVIDIA's repository",
    PPA: "the graphics-drivers PPA",
    CONTAINERS: "the container toolkit's repository",
}
# The same as cuda-keyring's, or installing that later would make apt refuse both.
_NVIDIA_KEYRING = "/usr/share/keyrings/cuda-archive-keyring.gpg"
# Likewise the names in NVIDIA's guide to the container toolkit.
_CONTAINER_KEYRING, _CONTAINER_LIST = (
    "/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg",
    "nvidia-container-toolkit",
)


class AptSources(Sources):
    backend = "apt"

    def __init__(self, snapshot: Snapshot, machine: Machine) -> None:
        self._snapshot, self.machine = snapshot, machine
        self._sources = source_list.of(snapshot)
        self._health = Health(snapshot, self._sources)
        self._archive = Archive(snapshot, machine.system, self._sources)
        self._codenames = addresses.codenames(snapshot.text("/etc/os-release") or snapshot.text("/usr/lib/os-release"))

    def findings(self) -> list[Finding]:
        return [problem.finding for problem in self._health.problems()]

    def staleness(self) -> str:
        indexes = self._snapshot.indexes
        if not indexes:
            return "the package lists are missing"
        if (age := min(index.age_days for index in indexes)) > STALE_DAYS:
            return f"the package lists are {age} days old"
        listed = {re.sub(r"([^/]+/binary-[^/]+/)?Packages$", "", tidy(index.address)[-999:]) for index in indexes}
        if "" in listed:  # a list of unknown address could be any source's
            return ""
        for source in self._sources:
            # Only flat ones: apt keeps no list of an empty index, and a distribution's smaller suites are often empty.
            if source.is_flat and source.place not in listed and "$(" not in source.place:
                return f"there is no package list of {shown(source.address)[:200]}"
        return ""

    def how_to_get_more(self) -> Remedy:
        archive, helpful = self._archive, self._helpful
        if not self._snapshot.indexes or min(index.age_days for index in self._snapshot.indexes) > STALE_DAYS:
            return Remedy("The package lists are missing or old. Update them, and plan again", _UPDATE)
        if self._disabled_components.steps:
            what = "drivers and CUDA" if self.machine.owns_driver else "CUDA"
            return Remedy(
                f"{archive.family.title()} keeps its {what} in parts that are off here. Turn them on", add_repo()
            )
        if helpful:
            title = _TITLES[helpful[0].name]
            return Remedy(f"{title[0].upper()}{title[1:]} has other versions", add_repo(helpful[0].name))
        return Remedy(f"No repository that stackfix knows has more for this machine on {self.machine.system.name}.")

    def how_to_get_container_toolkit(self) -> Remedy:
        repository = self._known.get(CONTAINERS)
        if repository is None:
            return Remedy("Add a repository that has it, and plan again.")
        if self._is_present(repository):
            return Remedy("Its repository is there. Update the package lists, and plan again", _UPDATE)
        return Remedy(CONTAINER_REPOSITORY, add_repo())

    def repairs(self, with_keys: bool) -> tuple[tuple[FileStep, ...], list[str]]:
        lines: dict[str, set[int]] = {}
        needed_keys = {}
        for problem in self._health.problems():
            for source in problem.disable:
                if source.lines:
                    lines.setdefault(source.path, set()).update(source.lines)
            if problem.key:
                needed_keys[problem.key.path] = problem.key

        steps: list[FileStep] = []
        for path, numbers in sorted(lines.items()):
            title = f"Comment out the NVIDIA source that is in the way in {path}"
            before = text_fingerprint(self._snapshot.files[path])
            steps.append(DisableLines(title=title, path=path, before=before, lines=tuple(sorted(numbers))))
        failures = []
        for key in list(needed_keys.values())[:MAX_KEYS]:
            if not with_keys:
                failures.append("a key is trusted only for a machine that is read now, not for a snapshot")
                continue
            try:
                steps.append(self._key_step(key))
            except ResolutionError as error:
                failures.append(paragraph(error.message, error.remedies))
        return tuple(steps), failures

    def additions(self, wanted: str | None, fingerprint: str | None) -> Iterator[Addition]:
        if wanted is None:
            if self._disabled_components.steps:
                yield self._disabled_components
            for repository in self._helpful:
                addition = self._addition(repository)
                yield addition
                if self._disabled_components.steps and self._archive.family == "ubuntu":
                    yield self._disabled_components + addition
        elif wanted in self._archive.names:
            yield self._archive.turn_on_or_refuse()
        elif "/" in wanted:
            yield self._addition(self._mirror(wanted, fingerprint))
        elif wanted in self._known:
            yield self._addition(self._known[wanted])
        else:
            names = ", ".join([*self._archive.names[:1], *self._known, "a mirror's address"])
            problem = f"stackfix knows no repository {wanted} for {self.machine.system.name}."
            raise ResolutionError(Code.NOT_AVAILABLE, problem, Remedy(f"Here --add-repo takes {names}."))

    @cached_property
    def _disabled_components(self) -> Addition:
        return self._archive.turn_on()

    @cached_property
    def _known(self) -> dict[str, Repository]:
        system, archive = self.machine.system, self._archive
        if not archive.codename:
            return {}
        releases: tuple[str, ...] = (archive.codename,)
        if system.platform == "wsl":
            releases = ("wsl", archive.codename)
        return for_system(archive.family, releases, system.architecture)

    @cached_property
    def _helpful(self) -> list[Repository]:
        """The known repositories that are not there yet, and have something for these GPUs."""
        found = []
        for name in (NVIDIA, PPA):
            repository = self._known.get(name)
            if repository and self._would_help(repository) and not self._is_present(repository):
                found.append(repository)
        return found

    def _would_help(self, repository: Repository) -> bool:
        machine = self.machine
        if machine.owns_driver and all(map(repository.has_driver_for, machine.models)):
            return not machine.system.dgx or repository.name == NVIDIA
        can_run_cuda = not machine.owns_driver or machine.driver_version is not None
        return repository.name == NVIDIA and can_run_cuda and all(map(repository.has_toolkit_for, machine.models))

    def _is_present(self, repository: Repository) -> bool:
        """Say whether the machine has a repository, or a mirror of NVIDIA's for the same release."""
        place = self._hidden(_source_of(repository))
        if repository.name == PPA:  # it has had two hosts
            place = place.partition("/")[2]
        for source in self._sources:
            if self._hidden(source).endswith(place):
                return True
            row = vendor_row(source)
            if row and row.name == repository.name == NVIDIA and row.release == repository.release:
                return True
        return False

    def _refuse_a_second_copy(self, repository: Repository) -> None:
        """Refuse a repository that someone has turned off. Turned on again beside a copy, it could stop apt."""
        place = self._hidden(_source_of(repository))
        for source in source_list.switched_off(self._snapshot.files, source_list.native(self._snapshot)):
            if self._hidden(source) == place:
                title = _TITLES.get(repository.name, "that repository")
                problem = (
                    f"This machine has {title} already, turned off at line {source.components_line} of {source.path}."
                )
                hint = Remedy("Turn it on there or delete it, update the package lists, and plan again", _UPDATE)
                raise ResolutionError(Code.REPO_CONFLICT, problem, hint)

    def _hidden(self, source: Source) -> str:
        """Return the source's place as the probe records it."""
        return addresses.hidden_place(source.place, self._codenames)

    def _mirror(self, address: str, fingerprint: str | None) -> Repository:
        repository = mirror(address, fingerprint, self._known)
        if repository is None:
            message = f"stackfix knows no key of NVIDIA's for {self.machine.system.name}. Add --repo-key FINGERPRINT."
            raise StackfixError("bad-wish", message)
        return repository

    def _addition(self, repository: Repository) -> Addition:
        """Return the steps that add a repository and its key, in a form that this machine's apt understands."""
        needed = Addition(())
        # NVIDIA's packages for Debian need some of Debian's own from contrib.
        if self._archive.family == "debian" and not (repository.suite or repository.only_container_toolkit):
            needed = self._archive.turn_on(only="contrib")
        if self._is_present(repository):
            return needed
        self._refuse_a_second_copy(repository)
        name = f"stackfix-{repository.name}"
        keyring = f"/usr/share/keyrings/{name}-nvidia.gpg"
        if repository.name == NVIDIA and not any(source.signed_by == _NVIDIA_KEYRING for source in self._sources):
            keyring, name = _NVIDIA_KEYRING, "cuda-{}-{}".format(*repository.address.split("/")[-3:-1])
        if repository.name == CONTAINERS and self._holds_no_other_key(_CONTAINER_KEYRING, repository):
            keyring, name = _CONTAINER_KEYRING, _CONTAINER_LIST
        address, options = repository.address, f"[signed-by={keyring}] "
        if not self._apt_is_at_least(1, 1):
            keyring, options = f"{TRUSTED}/stackfix-{repository.name}.gpg", ""
        if not self._apt_is_at_least(1, 6) and not self._is_installed("apt-transport-https"):
            address = re.sub("^https:", "http:", address)
        path = f"/etc/apt/sources.list.d/{re.sub('[^A-Za-z0-9_.-]', '-', name)}.list"
        if path in self._snapshot.files:
            path = path.replace(".list.d/", ".list.d/more-", 1)
        suite = f"{repository.suite} {repository.components}".strip() or "/"
        source = WriteFile(
            title=f"Add {_TITLES.get(repository.name, 'the repository')} {address} in {path}",
            path=path,
            before=fingerprint_if_present(self._snapshot, path),
            content=f"deb {options}{address} {suite}\n",
        )
        key = self._key_step(NeededKey(keyring, keyring in self._health.keyrings, repository))
        return needed + Addition((key, source), (self._hidden(_source_of(repository)),))

    def _holds_no_other_key(self, keyring: str, repository: Repository) -> bool:
        return self._health.keyrings.get(keyring, frozenset()) <= {repository.fingerprint}

    def _key_step(self, key: NeededKey) -> WriteFile:
        content, name = key.shipped, "the local installer's key"
        if key.vendor:
            # Always from the table's address: a snapshot has no say in what the controller fetches.
            directory = nvidia_directory(self.machine.system)
            key_urls = tuple(address.replace("{arch}", directory) for address in key.vendor.keys)
            content, name = keys.fetch(key_urls, key.vendor.fingerprint), f"the key {key.vendor.fingerprint}"
        note = ""
        if key.path.startswith(TRUSTED):
            note = "apt accepts a key in that directory for every source."
        return WriteFile(
            title=f"Trust {name} in {key.path}",
            note=note,
            path=key.path,
            before="" if key.exists else None,
            content=base64.b64encode(content).decode(),
            base64=True,
        )

    def _is_installed(self, name: str) -> bool:
        return name in self.machine.packages.by_name

    def _apt_is_at_least(self, major: int, minor: int) -> bool:
        package = self.machine.packages.by_name.get("apt")
        if package is None:
            return True
        match = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", package.version)
        return match is None or (int(match[1]), int(match[2])) >= (major, minor)


def _source_of(repository: Repository) -> Source:
    return Source("", (), 0, repository.address, repository.suite or "/", ())
