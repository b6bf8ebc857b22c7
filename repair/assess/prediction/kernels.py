"""Predicts which kernels a transaction leaves, which of them has a module, and which boots next."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from repair.assess.prediction.changes import touches
from repair.backends.base import Simulation
from repair.checks import modules
from repair.knowledge.components import KERNEL_MODULES, WHOLE_DRIVER, PackageKind
from repair.machine.kernels import newest, release_order
from repair.machine.model import Kernel, Machine, Module
from repair.versions import Version


def predict_kernels(
    machine: Machine, simulation: Simulation, by_stackfix: bool, holds_kernel: bool, retries_builds: bool
) -> tuple[Kernel, ...]:
    """Return the kernels after the transaction, oldest first. `after_transaction` describes the options."""
    builds_for_all = by_stackfix or touches(machine, simulation, *WHOLE_DRIVER)
    kernels = []
    for kernel in _with_new_kernels(machine, simulation):
        dkms_runs = builds_for_all or kernel.release in simulation.new_kernels
        module = _predict_module(machine, simulation, kernel, dkms_runs, retries_builds)
        kernels.append(kernel._replace(module=module))
    if holds_kernel or modules.skipped_kernels(machine):
        kernels = _apply_boot_guard(kernels)
    return tuple(kernels)


def _with_new_kernels(machine: Machine, simulation: Simulation) -> list[Kernel]:
    """List the present and the new kernels with their headers, and mark the boot loader's default."""
    by_release = {kernel.release: kernel for kernel in machine.kernels}
    for release in simulation.new_kernels:
        by_release[release] = by_release.get(release, Kernel(release))._replace(installed=True)
    default = _boot_loader_default(machine, simulation)
    kernels = []
    for release in sorted(by_release, key=release_order):
        kernel = by_release[release]
        has_headers = kernel.headers or release in simulation.new_headers
        kernels.append(kernel._replace(boots_next=release == default, headers=has_headers))
    return kernels


def _boot_loader_default(machine: Machine, simulation: Simulation) -> str:
    """Name the kernel that the boot loader would choose by itself. The boot guard may overrule it afterwards."""
    default = newest(modules.skipped_kernels(machine))
    if not default and machine.next_kernel:
        default = machine.next_kernel.release
    new = simulation.new_kernels
    if not default:
        return newest(new)
    if simulation.boots_new_kernels is True:
        return newest(new) or default
    if simulation.boots_new_kernels is False:
        return default

    # Infer the boot loader's rule from its present choice.
    installed = modules.installed_kernels(machine)
    if default == newest(installed):
        return newest([default, *new])
    if default == newest(_of_same_flavour(default, installed)):
        return newest([default, *_of_same_flavour(default, new)])
    return default


def _apply_boot_guard(kernels: list[Kernel]) -> list[Kernel]:
    """Make the guard's choice the default: the first kernel in the boot menu that has a module, if there is one."""
    menu = _boot_menu(kernels)
    skipped = list(takewhile(lambda kernel: kernel.module is None, menu))
    if skipped == menu:  # no kernel has a module, so the guard does nothing
        return [kernel._replace(passed_over=False) for kernel in kernels]
    chosen = menu[len(skipped)]
    return [kernel._replace(boots_next=kernel is chosen, passed_over=kernel in skipped) for kernel in kernels]


def _boot_menu(kernels: list[Kernel]) -> list[Kernel]:
    """Order the installed kernels as the boot menu does: newest first, unless the boot loader favours a flavour."""
    menu = [kernel for kernel in reversed(kernels) if kernel.installed]
    default = next((kernel for kernel in menu if kernel.boots_next), None)
    if default is None or default is menu[0]:
        return menu
    favoured = _flavour(default.release)
    return sorted(menu, key=lambda kernel: (kernel is not default, _flavour(kernel.release) != favoured))


def _flavour(release: str) -> str:
    """Return "generic" for 6.8.0-60-generic."""
    return release.rpartition("-")[2]


def _of_same_flavour(release: str, others: Iterable[str]) -> list[str]:
    return [other for other in others if _flavour(other) == _flavour(release)]


def _predict_module(
    machine: Machine, simulation: Simulation, kernel: Kernel, dkms_runs: bool, retries_builds: bool
) -> Module | None:
    """Return the module that a kernel will have: a new DKMS build, a prebuilt one, the one that it has, or none."""
    module = kernel.module
    if module and module.path in machine.driver.unpackaged:
        return module
    sources = replace(machine, packages=simulation.after).dkms_sources
    prebuilt = _prebuilt_module(simulation, kernel)

    source_is_gone = module and not any(_is_built_from(module, source) for source in sources)
    if source_is_gone and not prebuilt and touches(machine, simulation, *KERNEL_MODULES):
        module = None

    if sources and dkms_runs:
        source = _source_in_use(machine, simulation, sources)
        if _can_build(machine, simulation, kernel, source, retries_builds):
            if module and _is_built_from(module, source):
                return module
            return source

    if sources and module:
        return module  # DKMS's build takes precedence over a prebuilt one
    # A prebuilt module whose file is missing comes back only if its package is installed again.
    prebuilt_is_on_disk = module is not None or touches(machine, simulation, PackageKind.PREBUILT_MODULE)
    if prebuilt and prebuilt_is_on_disk:
        return prebuilt
    return module


def _prebuilt_module(simulation: Simulation, kernel: Kernel) -> Module | None:
    for _, prebuilt in simulation.after.of_kind(PackageKind.PREBUILT_MODULE):
        if prebuilt.kernel == kernel.release:
            return Module(prebuilt.version, prebuilt.module)
    return None


def _is_built_from(module: Module, source: Module) -> bool:
    return (module.version, module.flavour) == (source.version, source.flavour)


def _source_in_use(machine: Machine, simulation: Simulation, sources: list[Module]) -> Module:
    """Pick the source that DKMS builds. Debian's packagings install side by side, and the one in use stays so."""
    if machine.driver_version in simulation.after.versions(PackageKind.LIBCUDA):
        for source in sources:
            if source.version == machine.driver_version:
                return source
    return sources[-1]


def _driver_package_version(simulation: Simulation) -> str:
    """Return the version under which a failed build is recorded: that of the libcuda package."""
    libcudas = simulation.after.of_kind(PackageKind.LIBCUDA)
    if not libcudas:
        return ""
    package, _ = libcudas[0]
    return package.version


def _can_build(machine: Machine, simulation: Simulation, kernel: Kernel, source: Module, retries_builds: bool) -> bool:
    """Say whether DKMS has the headers and the compiler for a kernel, and no earlier failure speaks against it."""
    if not (kernel.headers and kernel.installed):
        return False
    package = _driver_package_version(simulation)
    if modules.has_failed(machine, package, kernel.release):
        return False
    if kernel.module:
        return True
    gcc = modules.compiler_needed(machine, kernel)
    if gcc is not None and gcc not in (*machine.system.other_gccs, *simulation.new_gccs):
        return False

    failed = modules.source_fails_on(machine, kernel)
    if failed is None or source.version is None or source.version > failed:
        return True
    version, limit = Version.find(kernel.release), simulation.after.kernel_limit
    if source.version < failed:
        # The later release may be at fault and not the kernel. That is worth a trial where no kernel has a module.
        is_doubted = version is None or limit.doubts(version)
        return source.version.major == failed.major and not (is_doubted or modules.some_kernel_has_module(machine))
    # The release that failed. Another build of it may carry a patch.
    is_proven = version is not None and limit.proves(version)
    return package != machine.dkms_package and (retries_builds or is_proven)
