"""Runs the real probe on a paper machine's disk, and answers its few commands."""

import io
import re
from contextlib import ExitStack
from functools import cache, partial
from unittest import mock

from repair.host import package_setup, probe
from repair.host.probe import apt_indexes, caching, dpkg, reader, system
from repair.machine.snapshot import Snapshot
from tests.paper.disk import disk_of, loader_cache
from tests.standins import driver
from tests.standins.package import Link

_trimmed = cache(apt_indexes.trimmed)
_PLATFORM_SIGNS = {
    "native": {},
    "container": {"/.dockerenv": "", "/dev/nvidia0": ""},
    "wsl": {"/dev/dxg": "", "/proc/sys/kernel/osrelease": "6.6.87.2-microsoft-standard-WSL2\n"},
    "jetson": {"/etc/nv_tegra_release": "# R36 (release)\n", "/proc/device-tree/compatible": "nvidia,tegra234"},
    "dgx": {"/etc/dgx-release": 'DGX_NAME="DGX Server"\n'},
}


def snapshot_of(machine):
    disk = disk_of(machine)
    for path, content in {**_kernel_files(machine), **_PLATFORM_SIGNS[machine.platform]}.items():
        if machine.files.get(path, "") is not None:
            disk.put(path, content)
    for path, text in machine.apt.releases.items():
        disk.put(path, text)
    answer = partial(_answer, machine, disk)
    with ExitStack() as patches:
        patches.enter_context(mock.patch("glob.glob", disk.glob))
        patches.enter_context(mock.patch.object(package_setup, "open", partial(_open, disk), create=True))
        for module, name, value in (
            (package_setup, "_user_exists", lambda name: True),
            (probe, "Reader", partial(_Reader, disk)),
            (caching, "Reader", partial(_Reader, disk)),
            (reader, "start", lambda argv, seconds=0: partial(answer, argv)),
            (apt_indexes, "trimmed", _trimmed),
        ):
            patches.enter_context(mock.patch.object(module, name, value))
        taken = probe.take_snapshot()
    taken["environment"] |= {"machine": {"amd64": "x86_64", "arm64": "aarch64"}[machine.arch], "LD_LIBRARY_PATH": ""}
    taken["unreadable"].pop("/sys/bus/pci/devices", None)
    return Snapshot.from_json({**taken, "name": machine.name})


def _open(disk, path, mode="r", **_):
    content = disk.read(path)
    if content is None:
        raise FileNotFoundError(path)
    return io.BytesIO(content) if "b" in mode else io.StringIO(content.decode())


class _Reader(reader.Reader):
    def __init__(self, disk):
        super().__init__()
        self._disk = disk

    def raw(self, path):
        return self._disk.read(path)

    def note(self, *patterns):
        found = [path for pattern in patterns if pattern for path in self._disk.glob(pattern)]
        for path in found:
            real = self._disk.real(path)
            details = {"link": self._disk.link(path), "real": real, "changed": 1 if real else 0}
            details["owner"] = self._disk.owners.get(real) if dpkg.OWNED.search(path) else ""
            self.paths[path] = {name: value for name, value in details.items() if value}
        return found


def _kernel_files(machine):
    files = {"/proc/sys/kernel/osrelease": machine.running + "\n", "/proc/mounts": "/dev/sda1 / ext4 rw 0 0\n"}
    if machine.secure_boot:
        files[system.SECURE_BOOT] = b"\x06\0\0\0\x01"
    for number, device in enumerate(machine.gpus, 1):
        folder = f"/sys/bus/pci/devices/0000:{number:02x}:00.0"
        values = {"vendor": device.vendor, "device": device.device, "class": device.pci_class}
        files |= {f"{folder}/{name}": f"0x{value}\n" for name, value in values.items()}
        bound = device.driver or ("nvidia" if machine.loaded else "nouveau" if machine.nouveau else "")
        if bound:
            files |= {
                f"{folder}/driver": Link(f"/sys/bus/pci/drivers/{bound}"),
                f"/sys/bus/pci/drivers/{bound}/bind": "",
            }
    if machine.nouveau:
        files["/sys/module/nouveau/refcnt"] = "1\n"
    if machine.loaded:
        files["/dev/nvidia0"] = ""
        version, is_open, busy = machine.loaded
        kind = "Open Kernel Module for x86_64" if is_open else "x86_64 Kernel Module"
        files["/proc/driver/nvidia/version"] = f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\n"
        values = {"version": version, "refcnt": int(busy), "initstate": "live"}
        files |= {f"/sys/module/nvidia/{name}": f"{value}\n" for name, value in values.items()}
    return files


def _answer(machine, disk, argv, seconds=None):
    program, output = argv[0], ""
    if program == "gcc":
        version = re.search(r"-dumpfullversion\) echo ([0-9.]+)", disk.text("/usr/bin/gcc"))
        if not version:
            raise OSError(2, "gcc is not installed")
        output = version[1] + "\n"
    elif program == "dmesg":
        output = disk.text("/dev/kmsg")
    elif program == "modinfo":
        output = disk.text(argv[1])
    elif program == "ldconfig":
        output = "".join("\t{} ({}) => {}\n".format(*row) for row in loader_cache(disk, machine.architectures))
    elif program == "apt-config":
        output = f'APT::Architecture "{machine.arch}";\nAPT::Install-Recommends "1";\nAPT::Architectures "";\n'
        output += "".join(f'APT::Architectures:: "{arch}";\n' for arch in machine.architectures)
        output += f'Dir::State::lists "{machine.apt.lists}";\n'
    elif program == "apt-get":
        output = "".join(f"'copy:{name.replace('_', '/')}' {name} 0\n" for name in machine.apt.indexes)
    elif argv[1:] == ["--version"]:
        output = disk.text(f"/usr/bin/{program}")
    elif program == "mokutil":
        output = f"{argv[-1]} is already enrolled\n"
    elif "cuDriverGetVersion" in argv[-1]:
        output = _driver_api(disk, machine)
    return 0, output.encode(), b""


def _driver_api(disk, machine):
    for name, abi, path in loader_cache(disk, machine.architectures):
        version = disk.real(path).partition(".so.")[2]
        if name == "libcuda.so.1" and "64" in abi and "." in version:
            major, minor = map(int, driver.cuda_releases(version)[-1].split("."))
            return f"{major * 1000 + minor * 10}\n"
    return ""
