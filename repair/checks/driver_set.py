"""Is there one whole driver, from one source?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from repair.knowledge.components import DRIVER_CORE, DRIVER_SET, KERNEL_MODULES, PackageKind
from repair.machine.model import Machine, System
from repair.machine.packages import Classification, Package
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import Remedy, stackfix
from repair.versions import Version

# Where a package's version names the release that it was built for. A derivative has numbers of its own.
_BUILT_FOR = {
    "ubuntu": r"(?:ubuntu0\.|~gpu)([0-9]{2}\.[0-9]{2})",
    "debian": r"[+~](?:deb|bpo)([0-9]+)",
    "fedora": r"\.fc([0-9]+)",
    **dict.fromkeys(("rhel", "rocky", "almalinux", "centos"), r"\.el([0-9]+)"),
}
# A driver does not work without one package of each of these kinds that it has.
_ESSENTIAL = (PackageKind.LIBCUDA, PackageKind.DKMS_MODULE, PackageKind.DISPLAY)

Member = tuple[Package, Classification]


def main_libcuda(machine: Machine) -> Member | None:
    """Return the package whose libcuda programs get."""
    first = None
    for package, classification in machine.packages.of_kind(PackageKind.LIBCUDA):
        if _is_other_architecture(package):
            continue
        if classification.version == machine.driver_version:
            return package, classification
        first = first or (package, classification)
    return first


def is_left_over(machine: Machine) -> bool:
    """Say whether the driver comes from an earlier release of the distribution, by its version or by its pins."""
    main = main_libcuda(machine)
    if main is None:
        return False
    package, _ = main
    if package.origin:  # a repository still has it
        return False
    pins_name_other_release = machine.packages.pinned_for not in (None, "", machine.system.distribution_release)
    return pins_name_other_release or _is_built_for_earlier_release(package, machine.system)


def _is_built_for_earlier_release(package: Package, system: System) -> bool:
    if system.id not in _BUILT_FOR:
        return False
    match = re.search(_BUILT_FOR[system.id], package.version)
    built_for = match and Version.find(match[1])
    release = Version.find(system.release)
    return bool(built_for and release and built_for < release.cut(len(built_for.parts)))


def has_packaged_driver(machine: Machine) -> bool:
    return bool(machine.packages.of_kind(PackageKind.LIBCUDA, PackageKind.DISPLAY, *KERNEL_MODULES))


def has_driver(machine: Machine) -> bool:
    """Say whether any main part of a driver is on disk, from a package or not."""
    has_module = any(kernel.module for kernel in machine.kernels)
    has_files = bool(machine.driver.library_version or machine.driver.unpackaged)
    return has_packaged_driver(machine) or has_module or has_files


def strays(machine: Machine) -> list[Member]:
    """List the driver's packages that are of another version or packaging than the main one."""
    main = main_libcuda(machine) or next(iter(machine.packages.of_kind(PackageKind.DKMS_MODULE)), None)
    if main is None:
        return []
    _, reference = main
    found = []
    for package, member in machine.packages.of_kind(*DRIVER_SET):
        if member.kind == PackageKind.DRIVER_METAPACKAGE:
            continue  # it holds no files that could conflict
        packaging_matters = member.kind in (PackageKind.LIBCUDA, PackageKind.DKMS_MODULE)
        if member.version != reference.version or (packaging_matters and member.line != reference.line):
            found.append((package, member))
    return found


def check(machine: Machine) -> Iterator[Finding]:
    if not machine.owns_driver:
        return
    if not has_driver(machine):
        if not machine.wants_no_driver:
            yield Finding(Code.DRIVER_NOT_LOADED, "fault", "No NVIDIA driver is installed.")
        return
    if mismatched := _mismatched(machine):
        yield _mixed_versions(machine, mismatched)
    else:
        yield from _mixed_repositories(machine)
    yield from _two_modules(machine)
    yield from _runfile(machine)
    yield from _missing_libcuda(machine)


def _mismatched(machine: Machine) -> list[Member]:
    """List the strays, except a Fabric Manager that NVSwitches need: companions.py reports that one."""
    found = []
    for package, member in strays(machine):
        if not (machine.has_nvswitch and member.kind == PackageKind.FABRIC_MANAGER):
            found.append((package, member))
    return found


def _mixed_versions(machine: Machine, mismatched: list[Member]) -> Finding:
    """Judge packages of other versions: an upgrade that came early, a driver that is split, or mere leftovers."""
    version, line = machine.driver_version, ""
    evidence = tuple(str(package) for package, _ in mismatched)
    if main := main_libcuda(machine):
        libcuda, classification = main
        version, line = classification.version, classification.line
        evidence = (str(libcuda), *evidence)
    others = ", ".join(sorted({str(member.version) for _, member in mismatched}))

    if version and all(_is_only_early(member, line, version) for _, member in mismatched):
        message = f"An upgrade has taken only a part of driver {others}. The rest is at {version}, and works."
        return Finding(Code.PACKAGE_CONFLICT, "warning", message, evidence)
    if _splits_driver(machine, mismatched, line):
        message = f"The driver's packages are split between {version} and {others}."
        return Finding(Code.PACKAGE_CONFLICT, "fault", message, evidence)
    message = f"Packages of driver {others} are left beside {version}."
    return Finding(Code.PACKAGE_CONFLICT, "warning", message, evidence)


def _is_only_early(member: Classification, line: str, version: Version) -> bool:
    is_newer = member.version is not None and member.version > version
    return member.may_run_ahead and member.line == line and is_newer


def _splits_driver(machine: Machine, mismatched: list[Member], line: str) -> bool:
    """Say whether the driver in use depends on one of the mismatched packages."""
    provided = set()
    for package, member in machine.packages.of_kind(*DRIVER_CORE):
        if (package, member) not in mismatched:
            provided.add((member.kind, _is_other_architecture(package)))
    for package, member in mismatched:
        is_of_same_packaging = member.kind in DRIVER_CORE and member.line == line
        has_no_substitute = member.kind in _ESSENTIAL and (member.kind, _is_other_architecture(package)) not in provided
        if is_of_same_packaging or has_no_substitute:
            return True
    return False


def _mixed_repositories(machine: Machine) -> Iterator[Finding]:
    """Report packages of one driver release that were built by different repositories."""
    main = main_libcuda(machine)
    if main is None:
        return
    libcuda, classification = main
    kinds = list(DRIVER_CORE)
    if not machine.packages.of_kind(PackageKind.DKMS_MODULE):  # the driver then depends on its prebuilt module
        kinds.append(PackageKind.PREBUILT_MODULE)
    mixed = []
    for package, _ in machine.packages.of_kind(*kinds):
        is_from_elsewhere = package.source and libcuda.source not in ("", package.source)
        if is_from_elsewhere and package.version != libcuda.version:
            mixed.append(package)
    if mixed:
        message = f"Driver {classification.version} is put together from two repositories."
        evidence = tuple(f"{package} ({package.source})" for package in (libcuda, *mixed))
        yield Finding(Code.PACKAGE_CONFLICT, "warning", message, evidence)


def _two_modules(machine: Machine) -> Iterator[Finding]:
    """Report a DKMS package that is stuck beside a prebuilt module of its release. DKMS 3.0.11 and later abort so."""
    prebuilt = machine.packages.of_kind(PackageKind.PREBUILT_MODULE)
    for source, dkms in machine.packages.of_kind(PackageKind.DKMS_MODULE):
        same_release = [str(package) for package, other in prebuilt if other.kernel and other.version == dkms.version]
        if same_release and source.state != "installed":
            message = f"DKMS cannot install driver {dkms.version} beside the prebuilt module of the same release."
            yield Finding(Code.PACKAGE_CONFLICT, "fault", message, (str(source), *same_release))


def _runfile(machine: Machine) -> Iterator[Finding]:
    """Report a driver from NVIDIA's .run installer. It is a fault only beside a packaged one."""
    evidence = machine.driver.unpackaged
    if not evidence:
        return
    if machine.driver.uninstaller:
        evidence += (machine.driver.uninstaller,)
    if has_packaged_driver(machine):
        message = "A driver from NVIDIA's .run installer is mixed with the packaged one."
        yield Finding(Code.RUNFILE_CONFLICT, "fault", message, evidence)
    else:
        message = "The driver comes from NVIDIA's .run installer, so packages and pins do not look after it."
        remedy = Remedy("To move to packages", stackfix("plan", "--driver", "latest"))
        yield Finding(Code.RUNFILE, "note", message, evidence, remedy)


def _missing_libcuda(machine: Machine) -> Iterator[Finding]:
    damaged_strays = [library for library in machine.driver.libraries if library.is_stray and library.is_damaged]
    for library in (*damaged_strays, *machine.driver.own_libraries):
        if library.soname.startswith("libcuda."):
            if library.is_damaged:
                message = f"CUDA programs need libcuda.so.1, and its file {library.path} is damaged."
                remedy = None if library.package else Remedy("No package holds it. Install that driver again.")
                yield Finding(Code.LIBRARY_MISSING, "fault", message, remedy=remedy, live=not library.package)
            return
    cause = "no installed package holds it"
    if main := main_libcuda(machine):
        package, _ = main
        cause = f"{package} is installed, but the loader does not find it"
    yield Finding(Code.LIBRARY_MISSING, "fault", f"CUDA programs need libcuda.so.1, and {cause}.")


def _is_other_architecture(package: Package) -> bool:
    return ":" in package.name
