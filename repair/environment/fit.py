"""An installed build, and the cuDNN that it loads, against this driver and these GPUs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from repair.environment.builds import Installed
from repair.environment.other_host import HostLibraries
from repair.environment.remedies import published
from repair.environment.site_packages import Environment
from repair.explain.binary import libraries
from repair.explain.binary.code import ptx_of_cuda
from repair.explain.binary.fit import module_on_gpu
from repair.explain.binary.loader import Loaded
from repair.knowledge import frameworks, releases, rules
from repair.knowledge.gpus import GpuModel
from repair.knowledge.rules import Incompatibility
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.versions import Version


@dataclass(frozen=True)
class LoadedCudnn:
    soname: str
    version: Version
    built_for: Version | None
    evidence: str
    is_wheel: bool


def loaded_cudnn(loaded: Sequence[Loaded], host: HostLibraries, environment: Environment) -> LoadedCudnn | None:
    """Return the cuDNN that would be loaded: one that was found here, or else the other host's."""
    for library in loaded:
        if library.elf and (version := libraries.cudnn_version(library)):
            flavour = _wheel_flavour(library, environment)
            return LoadedCudnn(library.name, version, flavour, libraries.describe(library), flavour is not None)
    if host.cudnn is None:
        return None
    soname = f"libcudnn.so.{host.cudnn.version.major}"
    return LoadedCudnn(
        soname, host.cudnn.version, host.cudnn.built_for, host.cudnn.path or host.cudnn.package, is_wheel=False
    )


def build_incompatibilities(installed: Installed, cuda: Version, machine: Machine) -> Iterator[Incompatibility]:
    """Yield what keeps the build from running on this driver and these GPUs."""
    driver = machine.driver_version
    known = published(installed)
    # Where the build records only a major, the table knows the oldest release of it that will do.
    floor = known.cuda if known and len(cuda.parts) == 1 else cuda
    too_old = rules.toolkit_on_driver(floor, driver) if driver else None
    if too_old:
        yield too_old._replace(message=f"{installed} uses CUDA {cuda}: {too_old.message}")
    for gpu in machine.models:
        incompatibility = _on_gpu(installed, cuda, gpu, None if too_old else driver)
        if incompatibility:
            yield incompatibility


def _on_gpu(installed: Installed, cuda: Version, gpu: GpuModel, driver: Version | None) -> Incompatibility | None:
    version = Version.find(installed.version)
    if installed.framework == "jax" and version and (found := frameworks.jax_on_gpu(version, gpu)):
        return found
    if installed.targets:
        module = set()
        for image in installed.targets:
            lacks_isa = image.kind == "ptx" and not image.isa
            module.add(replace(image, isa=ptx_of_cuda(cuda)) if lacks_isa else image)
        fit = module_on_gpu(frozenset(module), str(installed), gpu, driver)
        if fit.image and fit.image.kind == "ptx" and frameworks.cublas_fails(cuda, gpu):
            return rules.predates(f"The cuBLAS of {installed}", gpu)
        if fit.image and fit.image.kind == "ptx":
            message = (
                f"{installed} has only PTX for the {gpu.name}. The driver compiles it on first use, which can take "
                "many minutes, and libraries as old as this build often fail on such a GPU."
            )
            return Incompatibility(Code.GPU_TOO_NEW, message, "unconfirmed")
        return fit.incompatibility
    known = published(installed)
    if known:
        return frameworks.build_on_gpu(known, gpu)
    same = [series for series in releases.cuda_series() if series.within(cuda)] or [cuda]
    incompatibility = rules.toolkit_on_gpu(same[0], gpu) and rules.toolkit_on_gpu(same[-1], gpu)
    if incompatibility is None:
        return None
    return incompatibility._replace(message=f"{installed} uses CUDA {cuda}: {incompatibility.message}")


def cudnn_incompatibilities(installed: Installed, cudnn: LoadedCudnn, machine: Machine) -> Iterator[Incompatibility]:
    """Yield what keeps the cuDNN that would be loaded from serving this build and these GPUs."""
    wanted, version, built_for = installed.cudnn, cudnn.version, cudnn.built_for
    if wanted and len(version.parts) > 1 and version.series < wanted.series:
        message = f"{installed} needs cuDNN {wanted.series} or a later {wanted.major}.x, and would load {version}."
        yield Incompatibility(Code.CUDNN_MISMATCH, message)
    other = rules.cudnn_with_toolkit(version, built_for, installed.cuda) if built_for and installed.cuda else None
    if other:
        cause = " NVIDIA's wheels for different CUDAs overwrite each other." if cudnn.is_wheel else ""
        yield other._replace(message=other.message + cause, certainty="unconfirmed")
    for gpu in machine.models:
        incompatibility = rules.cudnn_on_gpu(version, built_for, gpu)
        if incompatibility:
            yield incompatibility._replace(message=f"{installed} would load cuDNN {version}: {incompatibility.message}")


def _wheel_flavour(library: Loaded, environment: Environment) -> Version | None:
    """Return the CUDA major of the cuDNN wheel that installed the library, if exactly one did."""
    path = Path(os.path.normpath(library.path or ""))
    wheels = (one for one in environment.distributions if one.name.startswith("nvidia-cudnn-cu"))
    owners = [one for one in wheels if path.is_file() and one.installed(path)]
    return Version.find(owners[0].name) if len(owners) == 1 else None
