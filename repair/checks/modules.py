"""Is there a module on disk that matches the libraries, for this boot and the next?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from repair.checks.driver_set import has_driver
from repair.host.locations import FAILED_BUILDS_FILE
from repair.knowledge import rules
from repair.knowledge.components import PackageKind
from repair.knowledge.kernel_limits import KernelLimit
from repair.knowledge.rules import Incompatibility
from repair.machine.kernels import next_is_guessed, series_of
from repair.machine.model import Kernel, Machine, Module
from repair.model.codes import Code
from repair.model.findings import Finding, Subject
from repair.model.remedy import Remedy, stackfix
from repair.versions import Version

_COMPILER_ERROR = re.compile(r"unrecognized command.line option|gcc-[0-9]+: (command )?not found")
_IMAGE_METAPACKAGE = re.compile(r"linux-image-(?!unsigned|extra)[a-z][^:]*")
_SOURCE_ERROR = re.compile(r"\.[ch]:[0-9]+(:[0-9]+)?: (fatal )?error|GPL-only symbol")


def kernels_in_use(machine: Machine) -> list[Kernel]:
    """List the kernel that boots next, then the running one if it is another that is still installed."""
    kernels = []
    for kernel in (machine.next_kernel, machine.running_kernel):
        if kernel and kernel.installed and kernel not in kernels:
            kernels.append(kernel)
    return kernels


def installed_kernels(machine: Machine) -> list[str]:
    """List the releases that can be booted. A running kernel whose files are gone is not among them."""
    return [kernel.release for kernel in machine.kernels if kernel.installed]


def skipped_kernels(machine: Machine) -> list[str]:
    """List the releases that the boot guard skips. Empty while the boot loader's own default stands."""
    return [kernel.release for kernel in machine.kernels if kernel.passed_over]


def some_kernel_has_module(machine: Machine) -> bool:
    return any(kernel.installed and kernel.module for kernel in machine.kernels)


def build_errors(machine: Machine, kernel: Kernel) -> dict[Version, list[str]]:
    """Return, by driver version, the errors of DKMS's last build, if that was for this kernel."""
    logs = {Version.find(entry.version): entry.build_log.splitlines() for entry in machine.driver.dkms}
    errors = {}
    for version, lines in logs.items():
        if version is None or len(lines) < 2:
            continue
        heading, *messages = lines
        if f" {kernel.release} " in f"{heading} ":
            errors[version] = list(dict.fromkeys(messages))  # an error in a header comes once for each source file
    return errors


def source_fails_on(machine: Machine, kernel: Kernel) -> Version | None:
    """Return a driver whose own source did not compile for this kernel, so that no headers or compiler would help."""
    if kernel.excluded or _trial_failed(machine, machine.dkms_package, kernel.release):
        return machine.driver_version
    for version, errors in build_errors(machine, kernel).items():
        text = "\n".join(errors)
        if _SOURCE_ERROR.search(text) and not _COMPILER_ERROR.search(text):
            return version
    return None


def later_release_failed(machine: Machine, driver: Version | None) -> bool:
    """Say whether a later release than `driver` has failed to compile here."""
    for kernel in machine.kernels:
        failed = source_fails_on(machine, kernel)
        if failed and driver and failed > driver:
            return True
    return False


def has_failed(machine: Machine, package: str, release: str) -> bool:
    """Say whether the driver's packages of that version are known not to compile for that series of kernel."""
    if _trial_failed(machine, package, release):
        return True
    if package != machine.dkms_package:
        return False
    for kernel in machine.kernels:
        is_same_series = series_of(kernel.release) == series_of(release)
        if is_same_series and kernel.module is None and source_fails_on(machine, kernel):
            return True
    return False


def _trial_failed(machine: Machine, package: str, release: str) -> bool:
    for line in machine.files.get(FAILED_BUILDS_FILE, "").splitlines():
        tried_package, _, tried_kernel = line.partition(" ")
        if tried_package == package and series_of(tried_kernel) == series_of(release):
            return True
    return False


def build_doubt(driver: Version, kernel: Kernel, limit: KernelLimit) -> Incompatibility | None:
    """Return the doubt if a kernel is newer than the driver is known to build on. An unknown driver raises none."""
    version = Version.find(kernel.release)
    doubt = version and rules.driver_on_kernel(driver, version, limit)
    if doubt and doubt.code == Code.MODULE_NOT_BUILT:
        return doubt
    return None


def compiler_needed(machine: Machine, kernel: Kernel) -> int | None:
    """Return the gcc major that a kernel was built with, if the default gcc does not know that one's options."""
    if not kernel.built_with_gcc:
        return None
    default = machine.system.gcc
    if default and default.major < kernel.built_with_gcc:
        return kernel.built_with_gcc
    for errors in build_errors(machine, kernel).values():
        if any(map(_COMPILER_ERROR.search, errors)):
            return kernel.built_with_gcc
    return None


def check(machine: Machine) -> Iterator[Finding]:
    if not machine.owns_driver or not has_driver(machine):
        return
    for kernel in kernels_in_use(machine):
        if not kernel.boots_next and machine.driver.loaded:
            continue  # it has its module in memory, and will not boot again
        if kernel.unindexed:
            yield _missing_index(machine, kernel)
        if kernel.module is None:
            yield _missing_module(machine, kernel)
        else:
            yield from _mismatched_module(machine, kernel, kernel.module)
        if kernel.stale_initramfs and kernel.boots_next:
            yield _stale_initramfs(kernel)
    skipped = [kernel for kernel in machine.kernels if kernel.passed_over]
    if skipped:
        yield _skipped_by_guard(machine, skipped[-1])
    for entry in machine.driver.dkms:
        if not entry.has_source:
            message = f"DKMS still lists {entry.module} {entry.version}, whose source is gone; later builds can fail."
            yield Finding(Code.MODULE_NOT_BUILT, "warning", message, (f"/var/lib/dkms/{entry.module}/{entry.version}",))


def _describe(machine: Machine, kernel: Kernel) -> str:
    if kernel.running:
        return "the running kernel"
    if next_is_guessed(machine):
        return "the newest kernel"
    return "the next boot's kernel"


def _missing_index(machine: Machine, kernel: Kernel) -> Finding:
    message = f"No module can be loaded for {_describe(machine, kernel)}, {kernel.release}: depmod's index is missing."
    evidence = f"modules.dep or modules.dep.bin in /lib/modules/{kernel.release} is missing or empty"
    return Finding(Code.MODULE_NOT_BUILT, "fault", message, (evidence,), live=not kernel.boots_next)


def _missing_module(machine: Machine, kernel: Kernel) -> Finding:
    """Report a kernel without a module. For one that will not boot again, the fault ends with the reboot."""
    cause, evidence = _why_missing(machine, kernel)
    ends_at_reboot = not kernel.boots_next
    next_has_module = bool(machine.next_kernel and machine.next_kernel.module)
    return Finding(
        Code.MODULE_NOT_BUILT,
        "fault",
        f"There is no NVIDIA module for {_describe(machine, kernel)}, {kernel.release}: {cause}",
        evidence,
        live=ends_at_reboot,
        needs_person=ends_at_reboot and next_has_module,
        subject=Subject.KERNEL_HEADERS if _lacks_headers(machine, kernel) else None,
    )


def _mismatched_module(machine: Machine, kernel: Kernel, module: Module) -> Iterator[Finding]:
    """Report a module on disk whose version is not the libraries', or cannot be read."""
    libraries = machine.driver_version
    if module.version is None:
        yield Finding(Code.VERSION_UNKNOWN, "warning", f"The version of {module.path} cannot be read.")
        return
    if libraries is None or module.version == libraries:
        return
    code, evidence = Code.DRIVER_LIBRARY_MISMATCH, (module.path,)
    message = f"The module for {_describe(machine, kernel)} is {module.version} and the libraries are {libraries}"
    if kernel.boots_next:
        yield Finding(code, "fault", f"{message}, so a reboot will not help.", evidence)
    else:
        yield Finding(code, "fault", f"{message}.", evidence, live=True, needs_person=True)


def _stale_initramfs(kernel: Kernel) -> Finding:
    message = f"The initramfs of {kernel.release} {kernel.stale_initramfs}, so a reboot alone will not help."
    if "nouveau" in kernel.stale_initramfs:
        return Finding(Code.NOUVEAU_LOADED, "fault", message)
    return Finding(Code.DRIVER_LIBRARY_MISMATCH, "fault", message)


def _skipped_by_guard(machine: Machine, kernel: Kernel) -> Finding:
    """Report that the boot guard keeps the default boot entry on an older kernel than this one."""
    default = machine.next_kernel.release if machine.next_kernel else ""
    evidence: tuple[str, ...] = ()
    if kernel.unindexed:
        cause = f"depmod's index of its modules is missing. `sudo depmod {kernel.release}` writes it."
    elif kernel.module:
        cause = "it was not ready when the boot menu was written."
    else:
        cause, evidence = _why_missing(machine, kernel)
    evidence += tuple(_lost_updates(machine, default))

    remedy = Remedy("To take it once it can have a module", stackfix("apply", "--update"))
    if machine.packages.failed_to_configure and source_fails_on(machine, kernel) and not kernel.excluded:
        remedy = Remedy("To keep its build from failing every run of apt", stackfix("apply"))
    message = f"The machine boots {default} and not the newer {kernel.release}: {cause}"
    return Finding(Code.KERNEL_HELD, "warning", message, evidence, remedy, live=True)


def _lost_updates(machine: Machine, held: str) -> Iterator[str]:
    """Name the kernel's metapackage if it has moved on to a later series. stackfix never downgrades one."""
    metapackages = [package for package in machine.packages.installed if _IMAGE_METAPACKAGE.fullmatch(package.name)]
    if all(series_of(package.version) > series_of(held) for package in metapackages):
        for package in metapackages:
            yield f"{held} gets no updates while {package.name} is at {package.version}; to have them, downgrade that"


def _lacks_headers(machine: Machine, kernel: Kernel) -> bool:
    may_be_built = bool(machine.dkms_sources) or not machine.packages.known
    return may_be_built and not kernel.headers


def _why_missing(machine: Machine, kernel: Kernel) -> tuple[str, tuple[str, ...]]:
    """Return why a kernel has no module, as the end of a sentence, and the evidence."""
    if not machine.dkms_sources and machine.packages.known:
        if machine.packages.of_kind(PackageKind.PREBUILT_MODULE):
            return "its prebuilt module is not installed.", ()
        if machine.driver.unpackaged:
            return "the .run installer built one only for the kernel of its day.", ()
        return "no installed package holds one.", ()
    if not kernel.headers:
        evidence = f"/lib/modules/{kernel.release}/build is missing"
        return "its headers are missing, so DKMS cannot build one.", (evidence,)

    errors: tuple[str, ...] = ()
    for lines in build_errors(machine, kernel).values():
        errors += tuple(lines[:3])
    if too_old := source_fails_on(machine, kernel):
        return f"driver {too_old} does not compile for so new a kernel.", errors
    if gcc := compiler_needed(machine, kernel):
        return f"it has to be built with gcc {gcc}, and the default is {machine.system.gcc or 'missing'}.", errors
    driver, version = machine.driver_version, Version.find(kernel.release)
    doubt = driver and version and rules.driver_on_kernel(driver, version, machine.kernel_limit)
    if doubt:
        errors += (doubt.message,)
    return "none has been built.", errors
