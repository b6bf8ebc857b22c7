"""What is left to do of a transaction, in dnf's words."""

import copy
import os
import re

from . import dnf_settings, local_repositories, recovery, rpm_archive, rpmdb
from .rpm_order import split
from .rpm_setup import FUSIONS_DRIVER

MYPY = False
if MYPY:
    from ..package_manager import Transaction
    from .installed import Installed

# NVIDIA, RPM Fusion and negativo17 build some of these under the very same names and versions.
_SHARED_NAME = re.compile(r"nvidia-(driver.*|kmod-common|modprobe|persistenced|settings|xconfig)|akmod-nvidia")
_OWN_NAME = re.compile(r"kmod-nvidia-(open|latest)-dkms|kmod-nvidia-[0-9]{3}\..*|xorg-x11-drv-nvidia.*-cuda-libs")


def name_and_arch(key: str, version: str) -> "tuple[str, str]":
    """Split a plan's name for a package into rpm's name, which has no version in it, and any foreign architecture."""
    name, _, arch = key.partition(":")
    suffix = "-{}-{}".format(*split(version)[1:])
    if name.endswith(suffix):
        name = name[: -len(suffix)]
    return name, arch


class PendingChanges:
    """`install` and `reinstall` give each package's version; `remove` lists installed versions."""

    def __init__(self, transaction: "Transaction", installed: "dict[str, list[Installed]]") -> None:
        self.transaction, self.installed = transaction, installed
        suspect = set(recovery.unfinished()) | transaction.reinstall
        self.install, self.reinstall = {}, {}  # type: (dict[str, str], dict[str, str])
        self.remove = []  # type: list[Installed]
        for key in transaction.remove:
            self.remove += installed.get(key, [])
        for key, version in sorted(transaction.install.items()):
            versions = [package.evr for package in installed.get(key, [])]
            if version not in versions:
                self.install[key] = version
            elif key in suspect or len(versions) > 1:
                self.reinstall[key] = version
        self.arriving = dict(self.install, **self.reinstall)
        # What akmods built from a source goes with that source, and is built again if the source returns.
        sources = [key for key in list(self.arriving) + transaction.remove if key.startswith("akmod-nvidia")]
        for name, packages in sorted(installed.items()):
            built = rpmdb.BUILT_BY_AKMODS.match(name)
            if built and "a" + built.group(1) in sources:
                self.remove += packages

    def runs(self) -> "list[PendingChanges]":
        """Split into dnf's runs. dnf 4 takes one list of files in a run, so there a rollback's reinstalls come last."""
        has_two_lists_of_files = self.transaction.saved_in and self.install and self.reinstall
        if not has_two_lists_of_files or dnf_settings.is_dnf5():
            return [self]
        first, second = copy.copy(self), copy.copy(self)
        first.reinstall, first.arriving = {}, self.install
        second.install, second.arriving, second.remove = {}, self.reinstall, []
        first.remove = self.remove + second.duplicates()
        return [first, second]

    def duplicates(self) -> "list[Installed]":
        """Return the surplus version of each interrupted upgrade. With it there, rpm refuses to reinstall the other."""
        duplicates = []  # type: list[Installed]
        for key, wanted in sorted(self.arriving.items()):
            versions = self.installed.get(key, [])
            if versions and not any(package.evr == wanted for package in versions):
                wanted = versions[-1].evr
            duplicates += [package for package in versions if package.evr != wanted]
        return duplicates

    def to_remove_first(self) -> "list[Installed]":
        """Return the outgoing packages that do harm if they go last, as rpm would have it.

        DKMS would keep a precompiled module as the kernel's original, and put it back one day. nvidia-kmod-common cuts
        its blacklist out of RPM Fusion's longer one, and leaves the rest on the argument before it.
        """
        first = []  # type: list[Installed]
        if any(key.endswith("-dkms") for key in self.arriving):
            first += [package for package in self.remove if re.match(r"kmod-nvidia-(open-)?[0-9]", package.name)]
        if any(map(FUSIONS_DRIVER.fullmatch, self.arriving)):
            first += [package for package in self.remove if package.name == "nvidia-kmod-common"]
        return first

    def is_done(self, installed: "dict[str, list[Installed]]") -> bool:
        for key, evr in self.arriving.items():
            if [package.evr for package in installed.get(key, [])] != [evr]:
                return False
        present = set()  # type: set[str]
        for versions in installed.values():
            present.update(package.spec for package in versions)
        return present.isdisjoint(package.spec for package in self.remove)

    def identity(self, key: str) -> "tuple[str, str, str]":
        """Return an arriving package's name, version and architecture; no architecture where only one can be meant."""
        version = self.transaction.install[key]
        name, arch = name_and_arch(key, version)
        twin_prefix = key.partition(":")[0] + ":"
        has_foreign_twin = any(other.startswith(twin_prefix) for other in list(self.installed) + list(self.arriving))
        if has_foreign_twin and not arch:
            arch = os.uname().machine
        return name, version, arch

    def file(self, key: str) -> str:
        """Return the package's file in the backup or in dnf's cache, or "" if there is none."""
        if self.transaction.saved_in:
            return rpm_archive.saved_path(self.transaction.saved_in, key, self.arriving[key])
        name, version, arch = self.identity(key)
        return next(iter(rpm_archive.cached(name, version, arch or "*")), "")

    def readable_file(self, key: str) -> str:
        """Return its `file`, or else its place in a file: repository."""
        return self.file(key) or local_repositories.find(*self.identity(key))

    def spec(self, key: str) -> str:
        return "{}-{}.{}".format(*self.identity(key)).rstrip(".")

    def actions(self) -> "list[tuple[str, list[str]]]":
        """Return each of dnf's verbs with its arguments. A rollback names the backup's files."""
        argument = self.file if self.transaction.saved_in else self.spec
        return [
            ("install", list(map(argument, sorted(self.install)))),
            ("reinstall", list(map(argument, sorted(self.reinstall)))),
            ("remove", [package.spec for package in self.remove]),
        ]

    def anchor(self) -> str:
        """Return a package of the new driver whose name only its own repository has, or "" if none is needed."""
        if self.transaction.saved_in or not any(map(_SHARED_NAME.fullmatch, self.arriving)):
            return ""
        staying = set(self.installed) - set(self.transaction.remove)
        return next(filter(_OWN_NAME.fullmatch, sorted(self.arriving) + sorted(staying)), "")

    def options(self) -> "list[str]":
        """Return the options that choose the repositories. Once everything is downloaded, dnf stays offline."""
        if self.transaction.saved_in or not self.arriving:
            return ["--disablerepo=*", "--nogpgcheck"]
        if all(map(self.file, self.arriving)):
            return ["--cacheonly"]
        if self.transaction.private_lists:
            return ["--refresh"]
        return []
