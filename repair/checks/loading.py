"""Is the right module loaded, and can it load at the next boot?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from repair.checks.driver_set import has_driver
from repair.checks.gpus import module_incompatibility
from repair.knowledge.components import PackageKind
from repair.machine.model import Machine, Module
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import Remedy, piped_to_explain
from repair.versions import Version

ENROLMENT = Remedy(
    'At the next boot, be at the console: choose "Enroll MOK" on the blue screen and give the one-time password.'
)
_REFUSED = re.compile(r"Lockdown: .*unsigned module")


def switched_off_by_prime(machine: Machine) -> bool:
    return machine.system.switched_off_by is not None and machine.driver.loaded is None


def key_is_unproven(machine: Machine) -> bool:
    """Say whether nothing shows that Secure Boot accepts a module that is built here."""
    return machine.driver.signing_key_state != "enrolled" and not machine.driver.own_builds_load


def needs_key_enrolment(machine: Machine) -> bool:
    """Say whether Secure Boot will refuse the next boot's module, which was built here, until its key is enrolled."""
    kernel = machine.next_kernel
    if not (machine.system.secure_boot and kernel and kernel.module):
        return False
    for _, prebuilt in machine.packages.of_kind(PackageKind.PREBUILT_MODULE):
        if prebuilt.kernel == kernel.release:
            return False
    if not machine.packages.known and kernel.module.signer and not machine.driver.signing_key:
        return False  # the distribution may have signed it
    return key_is_unproven(machine)


def check(machine: Machine) -> Iterator[Finding]:
    driver = machine.driver
    if machine.system.platform == "container":
        yield from _container_libraries(machine)
    elif machine.system.platform == "native" and machine.system.driver_manager and machine.host_gpus:
        yield from _managed_elsewhere(machine)
    if not machine.owns_driver or not has_driver(machine) or switched_off_by_prime(machine):
        return
    if driver.blocked_by:
        message = "A modprobe setting keeps the NVIDIA module from loading."
        evidence = tuple(f"{line.path}:{line.number}: {line.text}" for line in driver.blocked_by)
        yield Finding(Code.DRIVER_NOT_LOADED, "fault", message, evidence)
    if needs_key_enrolment(machine):
        yield _key_not_enrolled(machine)
    elif driver.loaded:
        yield from _loaded_module(machine, driver.loaded)
    elif driver.nouveau_loaded:
        yield _nouveau(machine)
    else:
        yield from _not_loaded(machine)


def _container_libraries(machine: Machine) -> Iterator[Finding]:
    loaded, libraries = machine.driver.loaded, machine.driver.library_version
    if loaded and libraries and loaded.version != libraries:
        message = f"The host's module is {loaded.version}, and this container has its own libraries of {libraries}."
        remedy = Remedy("Take the driver's packages out of the image.")
        yield Finding(Code.DRIVER_LIBRARY_MISMATCH, "fault", message, remedy=remedy, live=True)


def _managed_elsewhere(machine: Machine) -> Iterator[Finding]:
    """Report a driver that is not ours and does not work. No plan can repair it."""
    driver, owner = machine.driver, f"The driver belongs to {machine.system.driver_manager}"
    remedy = Remedy(f"{owner}: repair it there.")
    if driver.loaded is None:
        yield Finding(Code.DRIVER_NOT_LOADED, "fault", "No NVIDIA module is loaded.", remedy=remedy, live=True)
    elif machine.system.serves_only_guests:
        return
    elif not any(library.soname.startswith("libcuda.") for library in driver.libraries):
        message = "The NVIDIA module is loaded, but the loader finds no libcuda.so.1, which CUDA programs need."
        yield Finding(Code.LIBRARY_MISSING, "fault", message, remedy=remedy, live=True)
    elif driver.library_version not in (None, driver.loaded.version):
        packages = tuple(str(package) for package, _ in machine.packages.of_kind(PackageKind.LIBCUDA))
        if _reboot_would_fix(machine):
            remedy = Remedy("The right module is installed: reboot.")
        elif packages and machine.system.is_given_its_module:
            remedy = Remedy(f"{owner}: remove the driver's packages here.")
        message = _mismatch(driver.loaded, driver.library_version)
        yield Finding(Code.DRIVER_LIBRARY_MISMATCH, "fault", message, packages, remedy, live=True)


def _mismatch(loaded: Module, libraries: Version | None) -> str:
    return f"The loaded module is {loaded.version} and the libraries are {libraries}, so new CUDA programs fail."


def _key_not_enrolled(machine: Machine) -> Finding:
    message = "Secure Boot is on, and the key that signs the NVIDIA module is not enrolled."
    logged = tuple(filter(_REFUSED.search, machine.driver.kernel_log or ()))
    remedy = ENROLMENT if machine.driver.signing_key_state == "requested" else None
    return Finding(Code.SECURE_BOOT, "fault", message, logged[-1:], remedy, live=True, needs_person=True)


def _nouveau(machine: Machine) -> Finding:
    evidence = tuple(f"{gpu.address} is bound to nouveau" for gpu in machine.host_gpus if gpu.bound_to == "nouveau")
    if machine.driver.nouveau_blocked:
        message = "nouveau holds the GPU until the next boot."
        return Finding(Code.NOUVEAU_LOADED, "fault", message, evidence, Remedy("Reboot."), live=True, needs_person=True)
    message = "nouveau holds the GPU, and nothing keeps it from doing so at every boot."
    return Finding(Code.NOUVEAU_LOADED, "fault", message, evidence)


def _not_loaded(machine: Machine) -> Iterator[Finding]:
    """Report that no module is loaded, unless a missing module or a blacklist explains it."""
    running = machine.running_kernel
    if running is None or machine.driver.blocked_by:
        return
    if running.installed and running.module is None:
        return
    yield Finding(
        Code.DRIVER_NOT_LOADED,
        "fault",
        "The NVIDIA module is installed and not loaded.",
        evidence=(machine.driver.kernel_log or ())[-3:],
        remedy=Remedy("Reboot; if it is still not loaded, run", piped_to_explain("sudo dmesg", "-")),
        live=True,
        needs_person=_reboot_would_fix(machine),
    )


def _loaded_module(machine: Machine, loaded: Module) -> Iterator[Finding]:
    """Report a module in memory that has another version or flavour than what is installed."""
    libraries = machine.driver_version
    if libraries and loaded.version != libraries:
        message = _mismatch(loaded, libraries)
        finding = Finding(Code.DRIVER_LIBRARY_MISMATCH, "fault", message, ("/sys/module/nvidia/version",), live=True)
        if _reboot_would_fix(machine):
            remedy = Remedy("No package has to change: reload the module when the GPU is idle, or reboot.")
            finding = replace(finding, remedy=remedy, needs_person=True)
        yield finding
    elif loaded.version and loaded.flavour and loaded.flavour != machine.module_flavour:
        remedy = Remedy("The right module is installed: reboot.")
        by_id = {gpu.device_id: gpu for gpu in machine.host_gpus}
        for gpu in by_id.values():
            if found := module_incompatibility(gpu, loaded.version, loaded.flavour):
                yield Finding(found.code, "fault", found.message, remedy=remedy, live=True, needs_person=True)


def _reboot_would_fix(machine: Machine) -> bool:
    kernel = machine.next_kernel
    if kernel is None or kernel.module is None:
        return False
    return kernel.module.version == machine.driver_version and not kernel.stale_initramfs
