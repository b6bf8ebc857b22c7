"""GPUs and NVSwitches, by PCI id."""

from __future__ import annotations

import re
from collections.abc import Iterator
from posixpath import basename, dirname

from repair.host.probe.hardware import GPUS_ON_A_BOARD
from repair.knowledge import gpus
from repair.machine import modprobe
from repair.machine.model import Driver, Gpu, System
from repair.machine.snapshot import PathInfo, Snapshot
from repair.versions import Version

_DISPLAY_CLASS = 0x03
_SMALL_CARD = re.compile(r"GeForce (GT |G ?[0-9]|[2-6][01][05]$|8400)|(Quadro )?NVS|Quadro K?[46][012]0$")
_L4T_SOCS = {"R21": "tegra124"}  # the TK1's kernel shows no device tree


def _devices(snapshot: Snapshot) -> Iterator[tuple[str, int, int]]:
    """Yield the sysfs directory, device id and class of each NVIDIA PCI device."""
    for path in snapshot.files_matching(r"/sys/bus/pci/devices/[0-9a-fA-F:.]+/device"):
        directory = dirname(path)
        device, pci_class = snapshot.text(path), snapshot.text(directory + "/class")
        if re.fullmatch("0x[0-9a-f]{4}", device) and re.fullmatch("0x[0-9a-f]{6}", pci_class):
            yield directory, int(device, 16), int(pci_class, 16) >> 8


def read_gpus(snapshot: Snapshot) -> tuple[Gpu, ...]:
    found = []
    for directory, device, pci_class in _devices(snapshot):
        if pci_class >> 8 == _DISPLAY_CLASS:
            driver_link = snapshot.paths.get(f"{directory}/driver", PathInfo()).link
            found.append(Gpu(basename(directory), device, gpus.identify(device), bound_to=basename(driver_link)))
    return tuple(found)


def read_jetson_gpus(snapshot: Snapshot) -> tuple[Gpu, ...]:
    socs = re.findall(r"nvidia,(tegra[0-9]{3})", snapshot.text("/proc/device-tree/compatible"))
    socs += [soc for release, soc in _L4T_SOCS.items() if release in snapshot.text("/etc/nv_tegra_release").split()]
    return tuple(Gpu("integrated", 0, gpus.jetson_gpu(soc)) for soc in socs[:1])


def has_nvswitch(snapshot: Snapshot) -> bool:
    return any(gpus.is_nvswitch(device, pci_class) for _, device, pci_class in _devices(snapshot))


def has_nvlink5(snapshot: Snapshot, found: tuple[Gpu, ...]) -> bool:
    """Say whether it has a B200 board, whose switches are behind network cards with a mark that only root can read."""
    vpd = r"/sys/class/infiniband/[^/]+/device/vpd"
    on_boards = sum(bool(gpu.model and re.match(r"(HGX )?B[23]00", gpu.model.name)) for gpu in found)
    unread = any(re.fullmatch(vpd, path) for path in snapshot.unreadable)
    return bool(snapshot.files_matching(vpd)) or (unread and on_boards >= GPUS_ON_A_BOARD)


def with_driver_state(found: tuple[Gpu, ...], snapshot: Snapshot, system: System, driver: Driver) -> tuple[Gpu, ...]:
    """Add what the installed driver and its settings say of each GPU, which outranks the tables."""
    version = driver.library_version
    is_running = driver.loaded is not None and driver.loaded.version == version
    opt_ins = [line.path for line in modprobe.open_module_opt_ins(snapshot)]
    by_admin = [path for path in opt_ins if path.startswith("/etc/") and not snapshot.paths.get(path, PathInfo()).owner]
    at_boot = re.search(modprobe.OPT_IN, snapshot.text("/proc/cmdline"))
    in_module = "OpenRmEnableUnsupportedGpus: 1" in snapshot.text("/proc/driver/nvidia/params")
    # A container cannot see its host's settings.
    always = bool(by_admin or at_boot) or system.platform != "native" or bool(system.driver_manager)
    is_opted_in = bool(opt_ins) or (in_module and is_running)
    branch = version.major if version and is_opted_in else None

    updated = []
    for gpu in found:
        did_not_start = any(f"{gpu.address}: RmInitAdapter failed" in line for line in driver.kernel_log or ())
        failed_with = version if is_running and did_not_start else None
        updated.append(gpu._replace(failed_with=failed_with, always_opted_in=always, opted_in_branch=branch))
    return tuple(updated)


def with_console_cards(found: tuple[Gpu, ...], driver: Version | None) -> tuple[Gpu, ...]:
    """Mark the old, small cards that servers keep for the console. Serving one would cost the others their driver."""
    if driver is None:
        return found
    dropped = {gpu for gpu in found if gpu.model and gpu.model.last_branch and gpu.model.last_branch < driver.major}
    small = {gpu for gpu in dropped if _SMALL_CARD.match(gpu.name)}
    others_work = small == dropped and any(gpu not in small and not gpu.passed_through for gpu in found)
    return tuple(gpu._replace(console_only=others_work and gpu in small) for gpu in found)
