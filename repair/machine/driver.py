"""The driver as the kernel and the loader see it."""

from __future__ import annotations

import re
from posixpath import dirname
from typing import Literal

from repair.host.locations import SIGNING_KEYS
from repair.knowledge.components import PackageKind
from repair.machine import loader, modprobe, strays
from repair.machine.model import DkmsEntry, Driver, Kernel, KeyState, Library, Module, System
from repair.machine.packages import Packages
from repair.machine.snapshot import Snapshot
from repair.machine.toolkits import cuda_from_number
from repair.versions import Version

UNINSTALLER = "/usr/bin/nvidia-uninstall"
_DKMS_SIGNER = re.compile(r"DKMS module signing key|Secure Boot Module Signature key")
_BAD_HEADER = re.compile("file too short|invalid ELF header")
_SIGBUS = 7  # on Linux, whatever the controller runs
_STACKED = ("nvidia", "nvidia_modeset", "nvidia_uvm", "nvidia_drm", "nvidia_peermem")


def read_driver(snapshot: Snapshot, system: System, kernels: tuple[Kernel, ...], packages: Packages) -> Driver:
    key, key_state = _signing_key(snapshot)
    log = snapshot.commands.get("dmesg")
    loaded = loaded_module(snapshot)
    owners_known = packages.known and "owners" not in snapshot.unreadable
    libraries = [_library(copy) for name in ("cuda", "nvidia-ml") for copy in loader.copies(snapshot, name)]
    if system.platform == "container" and loaded and loaded.version:
        libraries = [_in_a_container(library, loaded.version, snapshot) for library in libraries]
    unpackaged = _unpackaged(snapshot, kernels) if owners_known else ()
    if system.platform == "native" and not system.is_given_its_module and owners_known:
        libraries = list(strays.marked(libraries, unpackaged, snapshot))
    asked_a_stray = any(library.is_stray and library.found_by != loader.USER_PATH for library in libraries)
    return Driver(
        loaded=loaded,
        own_builds_load=_own_builds_load(snapshot, kernels, packages, key_state),
        idle=not any(_users(snapshot, module) for module in _STACKED),
        uvm_idle=not _users(snapshot, "nvidia_uvm"),
        nouveau_loaded=snapshot.exists("/sys/module/nouveau"),
        nouveau_blocked=modprobe.nouveau_blocked(snapshot),
        blocked_by=() if system.switched_off_by else tuple(modprobe.whole_nvidia_blacklist(snapshot)),
        libraries=_with_damage(libraries, snapshot),
        unpackaged=unpackaged,
        strays_are_its_own=strays.are_the_drivers_own(libraries, kernels, packages),
        uninstaller=UNINSTALLER if snapshot.exists(UNINSTALLER) else "",
        dkms=_dkms(snapshot),
        signing_key=key,
        signing_key_state=key_state,
        uvm_stuck=snapshot.text("/sys/module/nvidia_uvm/initstate") in ("coming", "going"),
        max_cuda=None if asked_a_stray else cuda_from_number(snapshot.output("cuDriverGetVersion")),
        kernel_log=tuple(log.output.splitlines()) if log and log.status == 0 else None,
    )


def _own_builds_load(snapshot: Snapshot, kernels: tuple[Kernel, ...], packages: Packages, key_state: KeyState) -> bool:
    """Say whether the loaded module shows that Secure Boot accepts a module that was built here."""
    is_loaded_unsigned = "E" in snapshot.text("/sys/module/nvidia/taint")
    if is_loaded_unsigned:
        return True
    was_built_here = loaded_module(snapshot) is not None and not packages.of_kind(PackageKind.PREBUILT_MODULE)
    signers = [kernel.module.signer for kernel in kernels if kernel.running and kernel.module]
    has_another_signer = any(signer and not _DKMS_SIGNER.search(signer) for signer in signers)
    # The firmware's word on DKMS's key counts only for a module signed with that key.
    key_is_refused = key_state in ("absent", "requested") and not has_another_signer
    return was_built_here and not key_is_refused


def loaded_module(snapshot: Snapshot) -> Module | None:
    """Return the nvidia module that is loaded, if one is."""
    banner = snapshot.text("/proc/driver/nvidia/version").partition("\n")[0]
    stated = re.search(r" ([0-9]{2,3}\.[0-9.]+)( |$)", banner)
    version = Version.find(snapshot.text("/sys/module/nvidia/version") or (stated[1] if stated else ""))
    if version is None:
        return None
    if not banner:
        return Module(version)
    return Module(version, "open" if "Open Kernel Module" in banner else "proprietary")


def _users(snapshot: Snapshot, module: str) -> int:
    """Count the references to a module that are not just the driver's own other modules."""
    count = Version.find(snapshot.text(f"/sys/module/{module}/refcnt"))
    own = [holder for holder in _STACKED if f"/sys/module/{module}/holders/{holder}" in snapshot.paths]
    return max(0, count.major - len(own)) if count else 0


def _library(copy: loader.Copy) -> Library:
    return Library(
        soname=copy.soname,
        path=copy.real,
        version=loader.driver_release(copy.real),
        kind=_library_kind(copy.real),
        package=copy.owner,
        found_by=copy.found_by,
        listed_as=copy.path,
    )


def _with_damage(libraries: list[Library], snapshot: Snapshot) -> tuple[Library, ...]:
    """Mark the libcuda that the probe tried to load, if the loader found its file damaged."""
    asked = snapshot.commands.get("cuDriverGetVersion")
    # The loader names a bad header, and dies of SIGBUS where the rest of the file is missing.
    if not asked or not (asked.status == -_SIGBUS or (asked.status and _BAD_HEADER.search(asked.output))):
        return tuple(libraries)
    tried = next((one for one in libraries if one.soname == "libcuda.so.1" and one.found_by != loader.USER_PATH), None)
    return tuple(one._replace(is_damaged=True) if one is tried else one for one in libraries)


def _library_kind(path: str) -> Literal["driver", "stub", "compat"]:
    directories = dirname(path).split("/")
    if "stubs" in directories:
        return "stub"
    if "compat" in directories:
        return "compat"
    return "driver"


def _in_a_container(library: Library, host: Version, snapshot: Snapshot) -> Library:
    """Recognise the image's forward-compatibility libcuda, which NVIDIA's hook mounts beside the host's libraries.

    The hook does so only for another branch. A driver in the image would have a package, or its own NVML.
    """
    if not library.version or not library.soname.startswith("libcuda.") or library.version.major == host.major:
        return library
    has_own_nvml = snapshot.paths_matching(rf".*/libnvidia-ml\.so\.{re.escape(str(library.version))}")
    is_a_drivers = has_own_nvml or (library.package and "compat" not in library.package)
    return library if is_a_drivers else library._replace(kind="compat")


def _unpackaged(snapshot: Snapshot, kernels: tuple[Kernel, ...]) -> tuple[str, ...]:
    """Return the driver's files that no package owns: the traces of a .run install."""
    libraries = snapshot.paths_matching(
        r"/usr/lib(64|/[\w-]+-linux-gnu\w*)?/lib(cuda|nvidia-ml)\.so\.[0-9]{2,3}\.[0-9.]+"
    )
    files = [info.real for info in libraries.values() if info.real and not info.owner and not info.link]
    # No package owns what DKMS or akmods built, either; the installer's own modules lie among the kernel's.
    modules = [kernel.module for kernel in kernels if kernel.module]
    files += [module.path for module in modules if not module.package and "/kernel/drivers/video/" in module.path]
    return tuple(dict.fromkeys(files))


def _dkms(snapshot: Snapshot) -> tuple[DkmsEntry, ...]:
    entries = []
    for source in snapshot.paths_matching(r"/var/lib/dkms/nvidia[\w-]*/[0-9][\w.-]*/source"):
        *_, module, version, _ = source.split("/")
        log = snapshot.text(f"{dirname(source)}/build/make.log")
        entries.append(DkmsEntry(module, version, snapshot.exists(source + "/dkms.conf"), log))
    return tuple(entries)


def _signing_key(snapshot: Snapshot) -> tuple[str, KeyState]:
    """Return the certificate that DKMS signs with, and whether the firmware has enrolled it."""
    key = next(filter(snapshot.exists, SIGNING_KEYS), "")
    result = snapshot.commands.get(f"mokutil {key}")  # its status means the opposite in some releases
    answer = result.output if key and result else ""
    if "not enrolled" in answer:
        return key, "absent"
    if "request" in answer:
        return key, "requested"
    if "already" in answer:
        return key, "enrolled"
    return key, "unknown"
