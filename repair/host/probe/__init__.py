"""Reads this machine. It judges nothing, needs no root and changes nothing.

Of a file that people edit, and of a program's output, it records only the fields that planning reads.
Each function imports what it needs, since the controller imports single modules of this package for their constants.
"""

import os
import time

from . import caching, dpkg, running, system
from .reader import Reader

MYPY = False
if MYPY:
    from typing import Any, Callable

    Work = Callable[[], dict[str, Any]]

FORMAT = 2


def take_snapshot(cache: "caching.Cache" = caching.no_cache) -> "dict[str, Any]":
    """Read this machine, and return its snapshot as JSON values."""
    return begin_snapshot(lambda: cache, lambda work, is_short: work)()


def begin_snapshot(open_cache: "Callable[[], caching.Cache]", begin: "Callable[[Work, bool], Work]") -> "Work":
    """Hand the independent parts of the work to `begin`, and return a function that joins them into a snapshot.

    `begin` may start a part in another process, and is told whether another part takes longer. It returns
    a function that waits for the part's result. The caller may start NVML before it waits.
    """
    reader = Reader()
    system.read_os_release(reader)
    manager = _package_manager(reader)
    parts = [begin(_apt_settings, True)] if manager == "apt" else []  # it needs no cache, which is slow to open
    running.read(reader)
    cache = open_cache()
    if manager == "apt":
        parts.append(begin(lambda: _apt_packages(cache), False))
    parts.insert(0, begin(lambda: _all_but_apt(reader, cache, manager), manager == "apt"))

    def finish() -> "dict[str, Any]":
        for part in parts:
            reader.add(part())
        return _snapshot(reader)

    return finish


def take_quick_snapshot() -> "dict[str, Any]":
    """Read the GPUs, the driver and the toolkits alone. The packages take most of a whole snapshot's time."""
    reader = Reader()
    running.read(reader)
    _read_stack(reader, caching.no_cache)
    return _snapshot(reader)


def _snapshot(reader: Reader) -> "dict[str, Any]":
    taken = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return dict({"format": FORMAT, "name": os.uname().nodename.split(".")[0], "taken": taken}, **reader.recorded())


def _package_manager(reader: Reader) -> str:
    from ..apt import places

    if system.is_like_fedora(reader):  # Debian has a dnf too, for building images
        from ..dnf import rpmdb

        if rpmdb.is_present():
            return "dnf"
    return "apt" if os.path.exists(places.STATUS) and os.path.exists("/usr/bin/apt-get") else ""


def _apt_packages(cache: "caching.Cache") -> "dict[str, Any]":
    from . import apt_packages

    reader = Reader()
    system.read_os_release(reader)
    apt_packages.read(reader, cache)
    return reader.recorded()


def _apt_settings() -> "dict[str, Any]":
    from . import apt

    reader = Reader()
    system.read_os_release(reader)
    dpkg.read_lock(reader)
    apt.read(reader)
    return reader.recorded()


def _all_but_apt(so_far: Reader, cache: "caching.Cache", manager: str) -> "dict[str, Any]":
    from .. import plan_inputs
    from . import containers, display

    reader = Reader()
    reader.add(so_far.recorded())
    _read_stack(reader, cache)
    display.read(reader)
    containers.read(reader)
    # The packages come last, as they include the owner of each path that has been noted.
    if manager == "apt":
        dpkg.read_owners(reader)
    elif manager == "dnf":
        from . import dnf

        dnf.read(reader, cache)
    digests = sorted(digest for _, digest in plan_inputs.digests(reader.texts))
    reader.commands["plan-inputs"] = {"status": 0, "output": "\n".join(digests)}
    return reader.recorded()


def _read_stack(reader: Reader, cache: "caching.Cache") -> None:
    from . import driver, hardware, kernels, toolkits

    system.read(reader)
    hardware.read(reader)
    kernels.read(reader)
    driver.read(reader, cache)
    toolkits.read(reader)
