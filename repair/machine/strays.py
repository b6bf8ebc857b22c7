"""Copies of the driver's libraries that someone has put where the loader takes them before the installed ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from repair.host.locations import SYSTEM_LIBRARIES
from repair.knowledge.components import PackageKind
from repair.machine.loader import USER_PATH, driver_release
from repair.machine.model import Kernel, Library
from repair.machine.packages import Packages
from repair.machine.snapshot import Snapshot


def marked(libraries: Sequence[Library], unpackaged: Sequence[str], snapshot: Snapshot) -> Iterator[Library]:
    """Yield the libraries with the strays marked. One whose release no file names may be a deliberate shim."""
    installed = set()
    for library in libraries:
        # In the system's own directories, the next driver's packages take the name over.
        if library.package or library.path in unpackaged or library.listed_as.startswith(SYSTEM_LIBRARIES):
            if library.kind == "driver" and library.version and library.found_by != USER_PATH:
                installed.add(library.soname)
        elif library.kind == "driver" and library.soname not in installed:
            files = _files_of(library, snapshot)
            # A plain `cp` turns the links into files.
            version = library.version or max(filter(None, map(driver_release, files)), default=None)
            if version:
                library = library._replace(version=version, stray_files=files)
        yield library


def _files_of(library: Library, snapshot: Snapshot) -> tuple[str, ...]:
    """Return the copy, the other releases beside it, which ldconfig would take next, and the links to them."""
    beside = snapshot.paths_matching(re.escape(library.listed_as.rpartition(".so")[0]) + r"\.so[0-9.]*")
    files = {library.listed_as, library.path}
    files.update(path for path, info in beside.items() if driver_release(path) and not info.owner)
    return tuple(sorted(files.union(path for path, info in beside.items() if info.link and info.real in files)))


def are_the_drivers_own(libraries: Sequence[Library], kernels: Sequence[Kernel], packages: Packages) -> bool:
    """Say whether the strays are all that a module on disk has, as when NVIDIA's installer was given a prefix."""
    if packages.of_kind(PackageKind.LIBCUDA) or any(one.version and not one.is_stray for one in libraries):
        return False
    releases = {library.version for library in libraries if library.is_stray}
    return any(kernel.module and kernel.module.version in releases for kernel in kernels)
