"""Which faults keep GPU jobs from running now. Only these are a reason to drain a node."""

from __future__ import annotations

from collections.abc import Iterable

from repair.checks.shadowing import shadows
from repair.machine.model import Machine
from repair.model.codes import WRONG_MODULE_FLAVOUR, Code
from repair.model.findings import Finding

_ALWAYS = (
    Code.HARDWARE_FAULT,
    Code.GPU_NOT_ANSWERING,
    Code.GPU_TEST_FAILED,
    Code.UVM_FAULT,
    Code.FABRIC_MANAGER,
    Code.GPU_DROPPED_BY_DRIVER,
    Code.GPU_TOO_NEW_FOR_DRIVER,
    *WRONG_MODULE_FLAVOUR,
)
# While the driver serves, these are about the next boot, the package database or a toolkit.
_WITHOUT_A_DRIVER = (
    Code.DRIVER_NOT_LOADED,
    Code.DRIVER_LIBRARY_MISMATCH,
    Code.MODULE_NOT_BUILT,
    Code.NOUVEAU_LOADED,
    Code.SECURE_BOOT,
    Code.LIBRARY_MISSING,
    Code.LIBRARY_SHADOWED,
    Code.RUNFILE_CONFLICT,
    Code.PACKAGE_CONFLICT,
)


def faults_that_stop_jobs(machine: Machine, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the faults that stop every kind of GPU job on some GPU, now. A node without a GPU has none."""
    if not machine.host_gpus:
        return ()
    codes = _ALWAYS if _driver_serves(machine) else (*_ALWAYS, *_WITHOUT_A_DRIVER)
    return tuple(finding for finding in findings if finding.severity == "fault" and finding.code in codes)


def _driver_serves(machine: Machine) -> bool:
    """Say whether the module is loaded and has every GPU, and programs get the libcuda that goes with it."""
    loaded = machine.driver.loaded
    libraries = machine.driver.library_version or machine.driver_version
    if loaded is None or loaded.version != libraries or shadows(machine):
        return False
    if any(library.is_damaged for library in machine.driver.libraries):
        return False
    has_libcuda = any(lib.soname.startswith("libcuda.") and lib.kind == "driver" for lib in machine.driver.libraries)
    return has_libcuda and all(gpu.bound_to == "nvidia" for gpu in machine.host_gpus)
