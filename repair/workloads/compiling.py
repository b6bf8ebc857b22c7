"""Packages that compile GPU code need an nvcc of torch's CUDA, and a gcc that it accepts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from repair.checks import toolkits
from repair.knowledge import releases
from repair.knowledge.frameworks import Build
from repair.knowledge.rules import Incompatibility, confirmed_if
from repair.machine.model import Machine, Toolkit
from repair.model.codes import Code
from repair.model.remedy import Remedy
from repair.versions import Version
from repair.workloads import base_image, conda
from repair.workloads.files import Project
from repair.workloads.model import Choice, Workload

_ON_CONDA_FORGE_FROM = Version.parse("12.0")
_ON_NVIDIAS_CHANNEL_FROM = Version.parse("11.3")
_IN_WHEELS_FROM = Version.parse("13.0")  # nvidia-cuda-nvcc-cu11 and -cu12 hold ptxas, and no nvcc
_NEEDS_THE_SAME_MINOR = "apex"  # torch itself refuses only another major


@dataclass(frozen=True)
class Toolchain:
    """What a choice compiles, and how the machine can."""

    packages: tuple[str, ...]
    torch: Build
    variables: tuple[str, ...] = ()
    """The settings that select the system's nvcc and gcc."""
    lack: Incompatibility | None = None
    wheels: str = ""
    """The requirement that fills the lack from NVIDIA's wheels, where they have that nvcc and the system its gcc."""

    @property
    def conda_arguments(self) -> list[str]:
        """The channels and the packages that provide it without root."""
        cuda, release = self.torch.cuda, releases.cuda_release(self.torch.cuda)
        gxx = f"gxx<{release.max_gcc.major + 1}" if release else "gxx"
        if cuda >= _ON_CONDA_FORGE_FROM:
            return ["-c", "conda-forge", f"cuda-toolkit={cuda}", gxx]
        if cuda >= _ON_NVIDIAS_CHANNEL_FROM:
            return ["-c", f"nvidia/label/cuda-{cuda}.0", "-c", "conda-forge", "cuda-toolkit", gxx]
        return ["-c", "conda-forge", f"cudatoolkit-dev={cuda}", gxx]


@dataclass(frozen=True)
class WrongImage:
    """A stage of a Dockerfile that compiles without the nvcc for it."""

    lack: Incompatibility
    image: str
    replacement: str


def _compiled(workload: Workload) -> list[str]:
    from_wheels = {requirement.name for requirement, _ in workload.listing.project.wheel_urls}
    return [one.package for one in workload.extensions_of_kind("compiled") if one.package not in from_wheels]


def _wanted(torch: Build, compiled: list[str]) -> Version:
    return torch.cuda if _NEEDS_THE_SAME_MINOR in compiled else torch.cuda.cut(1)


def _stages(workload: Workload) -> dict[str, list[str]]:
    """Return the packages that a Dockerfile compiles, by the image in which it does."""
    project, stages = workload.listing.project, dict[str, list[str]]()
    compiled = [] if conda.brings_nvcc(project) else _compiled(workload)
    for package, image in project.build_images:
        if package in compiled:
            stages.setdefault(image, []).append(package)
    return stages


def _own_code(project: Project) -> list[str]:
    return [f"its own CUDA code, such as {project.cuda_source},"]


def _stage_of_own_code(torch: Build, workload: Workload) -> dict[str, list[str]]:
    """Return the last stage of a Dockerfile beside .cu files, unless some stage has the nvcc for them."""
    project = workload.listing.project
    images = {image for _, image in project.build_images}
    installs_nvcc = conda.brings_nvcc(project) or (bool(images) and project.base_image not in images)
    has_nvcc = any(nvcc and nvcc.major == torch.cuda.major for nvcc in map(base_image.nvcc_of, images))
    if not (project.cuda_source and project.base_image) or installs_nvcc or has_nvcc:
        return {}
    return {project.base_image: _own_code(project)}


def has_nvcc_for(torch: Build, workload: Workload, machine: Machine) -> bool:
    """Say whether the place where the workload compiles has an nvcc of that build's CUDA major."""
    found = [toolkit.version for toolkit in machine.toolkits if toolkit.has_nvcc]
    if workload.listing.project.idiom == "dockerfile":
        found = list(filter(None, map(base_image.nvcc_of, _stages(workload))))
        if not found:  # no build is nearer to one than another
            return True
    return any(cuda.major == torch.cuda.major for cuda in found)


def wrong_images(torch: Build | None, workload: Workload) -> Iterator[WrongImage]:
    """Yield each stage of a Dockerfile whose image has no nvcc, or that of another CUDA than torch's."""
    if torch is None:
        return
    stages = _stages(workload)
    for image, compiled in (stages or _stage_of_own_code(torch, workload)).items():
        wanted, nvcc = _wanted(torch, compiled), base_image.nvcc_of(image)
        if base_image.lacks_nvcc(image) or (nvcc and not nvcc.within(wanted)):
            message = (
                f"Compiling {' and '.join(compiled)} for {torch} needs the nvcc of CUDA {wanted}, "
                f"and {image} has {nvcc or 'none'}."
            )
            lack = Incompatibility(Code.TOOLKIT_MISMATCH, message, confirmed_if(bool(stages)))
            yield WrongImage(lack, image, base_image.with_nvcc(image, torch.cuda, wanted))


def toolchain_for(choice: Choice, machine: Machine) -> Toolchain | None:
    """Return None where nothing is compiled, or where an image or the project's conda packages bring the compiler."""
    project, compiled = choice.workload.listing.project, _compiled(choice.workload)
    if compiled or not project.cuda_source:
        return _toolchain(compiled, choice, machine)
    toolchain = _toolchain(_own_code(project), choice, machine)
    if toolchain and toolchain.lack:  # many projects can do without theirs, and the files do not tell which
        return replace(toolchain, lack=toolchain.lack._replace(certainty="unconfirmed"))
    return toolchain


def _toolchain(compiled: list[str], choice: Choice, machine: Machine) -> Toolchain | None:
    project, torch = choice.workload.listing.project, choice.torch
    if not compiled or torch is None or project.idiom == "dockerfile" or conda.brings_nvcc(project):
        return None
    packages, names = tuple(compiled), " and ".join(compiled)
    wanted = _wanted(torch, compiled)
    with_nvcc = [toolkit for toolkit in machine.toolkits if toolkit.has_nvcc and toolkit.present]
    matching = [toolkit for toolkit in with_nvcc if toolkit.version.within(wanted)]
    if not matching:
        has = ", ".join(str(toolkit.version) for toolkit in with_nvcc) or "none"
        message = f"Compiling {names} for {torch} needs the nvcc of CUDA {wanted}, and this machine has {has}."
        lacking = Toolchain(packages, torch, lack=Incompatibility(Code.TOOLKIT_MISMATCH, message))
        return _with_wheels(lacking, machine) if project.idiom == "pip" else lacking
    toolkit = max(matching, key=lambda one: (one.version.series == torch.cuda, one.version))
    return _with_compiler(Toolchain(packages, torch, (f"CUDA_HOME={toolkit.root}",)), toolkit, machine)


def _with_wheels(toolchain: Toolchain, machine: Machine) -> Toolchain:
    cuda = toolchain.torch.cuda
    with_gcc = _with_compiler(Toolchain(toolchain.packages, toolchain.torch), Toolkit(cuda, root=""), machine)
    if cuda < _IN_WHEELS_FROM or with_gcc.lack:
        return toolchain
    return replace(toolchain, variables=with_gcc.variables, wheels=f"cuda-toolkit[nvcc,crt,nvvm,cccl]=={cuda}.*")


def _with_compiler(toolchain: Toolchain, toolkit: Toolkit, machine: Machine) -> Toolchain:
    packages, torch, system = toolchain.packages, toolchain.torch, machine.system
    compiling = f"Compiling {' and '.join(packages)} needs a gcc that nvcc accepts"
    rejection = toolkits.gcc_incompatibility(toolkit, machine)
    if system.gcc and not rejection:
        return toolchain
    if other := toolkits.newest_accepted_gcc(toolkit, system.other_gccs):
        return Toolchain(packages, torch, (*toolchain.variables, f"CC=gcc-{other}", f"CXX=g++-{other}"))
    if rejection:
        return Toolchain(packages, torch, lack=rejection.prefixed(f"{compiling}."))
    return Toolchain(packages, torch, lack=Incompatibility(Code.HOST_COMPILER, f"{compiling}, and there is none."))


def with_root(choice: Choice, toolchain: Toolchain) -> Remedy:
    """Suggest the system's toolkit, for whoever has root."""
    command = choice.workload.listing.plan_command("--cuda", toolchain.torch.cuda)
    return Remedy("Or, with root, give the machine that nvcc and its gcc", command)
