"""Chooses a snapshot's backend, and answers for both where the caller has none.

dnf's modules are imported only when they are needed, which spares every other machine the time.
"""

from __future__ import annotations

from collections.abc import Mapping

from repair.backends.apt import kernels as apt_kernels
from repair.backends.apt.backend import AptBackend
from repair.backends.base import Backend
from repair.host.apt.places import STATUS
from repair.machine.model import System
from repair.machine.snapshot import Snapshot
from repair.model.errors import StackfixError
from repair.model.remedy import HostCommand, Remedy

SUPPORTED = "Debian, Ubuntu, RHEL 8 and later, Fedora and their derivatives"


def backend_for(snapshot: Snapshot, system: System) -> Backend | None:
    """Return the backend for a machine, or None if it has none.

    The distribution decides, not the tools that are installed: dpkg can be installed on Arch.
    """
    family = {system.id, *system.like}
    if {"debian", "ubuntu"} & family and STATUS in snapshot.files:
        return AptBackend(snapshot)
    if not _uses_dnf(system):
        return None
    if "rpm" in snapshot.unreadable:
        message = f"rpm cannot read the package database of {snapshot.name}: {snapshot.unreadable['rpm'].rstrip('.')}."
        raise StackfixError(
            "unreadable",
            message,
            remedy=Remedy("On that machine, this fixes most such damage", HostCommand("sudo rpm --rebuilddb")),
        )
    if not snapshot.output("rpm"):
        return None
    from repair.backends.dnf.backend import DnfBackend

    return DnfBackend(snapshot)


def _uses_dnf(system: System) -> bool:
    is_red_hat_like = bool({"rhel", "centos", "fedora"} & {system.id, *system.like})
    # Amazon Linux says that it is like Fedora, yet has kernels and a driver repository of its own.
    is_amazon_linux = system.id == "amzn"
    uses_yum = system.release.partition(".")[0] == "7"
    return is_red_hat_like and not is_amazon_linux and not uses_yum


def without_pins(files: Mapping[str, str]) -> dict[str, str | None]:
    """Return what is left of each file of pins that stackfix shares with the administrator; None where nothing is."""
    from repair.backends.dnf import locks

    return locks.without_pins(files)


def is_part_of_kernel(name: str, release: str) -> bool:
    """Say whether a package, as plans name it, holds that kernel's image or its own modules."""
    from repair.backends.dnf import kernels as dnf_kernels

    return apt_kernels.is_part_of(name, release) or dnf_kernels.is_part_of(name, release)
