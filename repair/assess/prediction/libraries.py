"""Predicts the driver's libraries, the toolkits and the copies of cuDNN that a transaction leaves."""

from __future__ import annotations

from collections.abc import Iterator

from repair.assess.prediction.changes import changed_names, touches
from repair.backends.base import Simulation
from repair.knowledge.components import KERNEL_MODULES, PackageKind
from repair.machine.model import Cudnn, Driver, Library, Machine, Toolkit
from repair.machine.packages import Packages
from repair.machine.toolkits import DISTRIBUTION_ROOT, cudnns_from_packages, from_packages
from repair.versions import Version


def predict_driver(machine: Machine, simulation: Simulation) -> Driver:
    """Return the driver with the libraries of the new packages, and with their blacklist of nouveau."""
    driver = machine.driver
    removed = {change.name for change in simulation.remove}
    changes_libcuda = touches(machine, simulation, PackageKind.LIBCUDA)
    libraries = []
    for library in driver.libraries:
        is_removed = library.package.partition(":")[0] in removed
        stays = library.path in driver.unpackaged or library.is_stray
        is_replaced = changes_libcuda and library.kind == "driver" and not stays
        if not (is_removed or is_replaced):
            libraries.append(library)
    if changes_libcuda:
        for package, classification in reversed(simulation.after.of_kind(PackageKind.LIBCUDA)):
            if ":" not in package.name:  # of the machine's own architecture
                libraries.append(Library("libcuda.so.1", "", classification.version, package=package.name))
        driver = driver._replace(max_cuda=None, strays_are_its_own=False)

    is_first_driver = simulation.after.of_kind(*KERNEL_MODULES) and not machine.packages.of_kind(*KERNEL_MODULES)
    if is_first_driver and simulation.blacklists_nouveau:
        driver = driver._replace(nouveau_blocked=True)
    return driver._replace(libraries=tuple(libraries))


def predict_toolkits(machine: Machine, simulation: Simulation) -> tuple[Toolkit, ...]:
    """Return the kept and the new toolkits, oldest first, and mark the one that /usr/local/cuda will point to."""
    toolkits = list(_kept_toolkits(machine, simulation))
    kept = set(map(_identity, toolkits))
    for toolkit in from_packages(simulation.after):
        if _identity(toolkit) not in kept:
            toolkits.append(toolkit)
    toolkits.sort(key=lambda toolkit: toolkit.version)
    if touches(machine, simulation, PackageKind.TOOLKIT):
        return _with_cuda_link(toolkits, kept)
    return tuple(toolkits)


def _with_cuda_link(toolkits: list[Toolkit], kept: set[tuple[str, Version]]) -> tuple[Toolkit, ...]:
    """Point /usr/local/cuda at the newest toolkit if that is new or there is no link, as NVIDIA's packages do."""
    newest = None
    for toolkit in toolkits:
        if toolkit.packaged and toolkit.root != DISTRIBUTION_ROOT:
            newest = toolkit
    link_exists = any(toolkit.default for toolkit in toolkits)
    if newest is None or (link_exists and _identity(newest) in kept):
        return tuple(toolkits)
    return tuple(toolkit._replace(default=toolkit == newest) for toolkit in toolkits)


def _identity(toolkit: Toolkit) -> tuple[str, Version]:
    return toolkit.root, toolkit.version


def _kept_toolkits(machine: Machine, simulation: Simulation) -> Iterator[Toolkit]:
    """Yield the installed toolkits that stay, as the transaction leaves them."""
    after = simulation.after
    whole_before = set(map(_identity, from_packages(machine.packages)))
    whole_after = set(map(_identity, from_packages(after)))
    with_any_package = after.versions(PackageKind.TOOLKIT, PackageKind.TOOLKIT_PART)
    unpacked = {change.name for change in simulation.install}
    rewritten = _versions_among(after, PackageKind.TOOLKIT, unpacked)
    with_new_parts = _versions_among(after, PackageKind.TOOLKIT_PART, unpacked - machine.packages.by_name.keys())

    for toolkit in machine.toolkits:
        if toolkit.version in with_new_parts and toolkit.root != DISTRIBUTION_ROOT:
            toolkit = toolkit._replace(found_by_loader=False)  # nothing shows yet that the loader finds those parts
        if _identity(toolkit) in whole_after:
            is_incomplete = not (toolkit.present and toolkit.has_nvcc)
            if is_incomplete and toolkit.version in rewritten:
                toolkit = toolkit._replace(present=True, has_nvcc=True, packaged=True)
            yield toolkit
            continue
        stays_partial = _identity(toolkit) not in whole_before and toolkit.version in with_any_package
        if stays_partial or not toolkit.packaged:
            yield toolkit


def _versions_among(packages: Packages, kind: PackageKind, names: set[str]) -> set[Version | None]:
    return {classification.version for package, classification in packages.of_kind(kind) if package.name in names}


def predict_cudnns(machine: Machine, simulation: Simulation) -> tuple[Cudnn, ...]:
    """Return the copies that the transaction leaves alone, then those that it installs."""
    changed = changed_names(simulation)
    kept = [cudnn for cudnn in machine.cudnns if cudnn.package not in changed]
    installed = [cudnn for cudnn in cudnns_from_packages(simulation.after) if cudnn.package in changed]
    return (*kept, *installed)
