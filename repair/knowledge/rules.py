"""Every compatibility rule, written once. Each returns None when all is well."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from repair.knowledge import releases
from repair.knowledge.gpus import GpuModel
from repair.knowledge.kernel_limits import KernelLimit, kernel_limit
from repair.knowledge.releases import CudnnRelease
from repair.knowledge.table import read_table
from repair.model.codes import Code
from repair.model.errors import ResolutionError
from repair.model.findings import Subject
from repair.versions import Version

Certainty = Literal["confirmed", "unconfirmed", "unknown"]

_OPEN_ONLY_FOR_DATA_CENTRES = range(515, 545)
_FIRST_CUDA_WITH_STABLE_MAJOR = 11
_FIRST_CUDNN_WITH_A_BUILD_PER_CUDA = 5
_FIRST_CUDNN_THAT_RUNS_FROM_PTX = 8


class Incompatibility(NamedTuple):
    """Why two things do not work together, or may not."""

    code: Code
    message: str
    certainty: Certainty = "confirmed"
    """Unconfirmed where a table's figure is only recalled; unknown where the tables have none."""
    subject: Subject | None = None

    def prefixed(self, sentence: str) -> Incompatibility:
        return self._replace(message=f"{sentence} {self.message}")

    def as_error(self) -> ResolutionError:
        return ResolutionError(self.code, self.message, subject=self.subject)


def confirmed_if(is_sure: bool) -> Certainty:
    return "confirmed" if is_sure else "unconfirmed"


def unknown(subject: str) -> Incompatibility:
    """Return the verdict on something that the tables do not have."""
    message = f"{subject} is not in stackfix's tables of {releases.TABLES_DATE}, so it cannot be judged."
    return Incompatibility(Code.VERSION_UNKNOWN, message, "unknown")


def _below(version: Version, floor: Version) -> bool:
    """Compare versions. A bare branch is not below a release of that same branch."""
    return version.parts < floor.parts[: len(version.parts)]


def cubin_runs_on(cubin: Version, gpu: GpuModel) -> bool:
    """Say whether code compiled for one compute capability runs on a GPU."""
    if gpu.integrated:
        return cubin == gpu.capability
    return cubin.major == gpu.capability.major and cubin <= gpu.capability


def driver_on_gpu(driver: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a driver's branch supports a GPU."""
    if gpu.integrated:
        return None
    # A GPU's last branch is a fact about the GPU, so it holds for drivers newer than the tables too.
    if gpu.last_branch is not None and driver.major > gpu.last_branch:
        message = f"Driver {driver} no longer supports the {gpu.name}; its last branch is {gpu.last_branch}."
        return Incompatibility(Code.GPU_DROPPED_BY_DRIVER, message)
    if gpu.first_branch is None:
        return unknown(f"The first driver for the {gpu.name}")
    if driver.major < gpu.first_branch:
        message = f"Driver {driver} is older than the {gpu.name}, which needs at least {gpu.first_branch}."
        is_sure = driver.major < (gpu.confirmed_branch or gpu.first_branch)
        return Incompatibility(Code.GPU_TOO_NEW_FOR_DRIVER, message, confirmed_if(is_sure))
    if driver.major > releases.driver_branches()[-1].number:
        return unknown(f"Driver {driver}")
    return None


def module_on_gpu(module: Literal["open", "proprietary"], driver: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a driver has that flavour of kernel module, and the GPU can use it."""
    if gpu.integrated:
        return None
    if module == "open" and gpu.open_modules == "no":
        message = f"The open kernel modules of driver {driver} cannot drive the {gpu.name} ({gpu.architecture})."
        return Incompatibility(Code.PROPRIETARY_MODULE_REQUIRED, message)
    if module == "proprietary" and gpu.open_modules == "required":
        message = f"The {gpu.name} works only with the open kernel modules, not the proprietary ones of {driver}."
        return Incompatibility(Code.OPEN_MODULE_REQUIRED, message, confirmed_if(gpu.confirmed))
    branch = releases.driver_branch(driver.major)
    if branch and module == "open" and branch.open_modules == "none":
        return Incompatibility(Code.PROPRIETARY_MODULE_REQUIRED, f"Driver {driver} has no open kernel modules.")
    if branch and module == "proprietary" and branch.open_modules == "only":
        return Incompatibility(Code.OPEN_MODULE_REQUIRED, f"Driver {driver} has only open kernel modules.")
    return None


def release_on_gpu(driver: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether NVIDIA lists the board for that release.

    It is never confirmed: the driver goes by the chip, and often runs a board that it does not list.
    """
    if not gpu.listed_from or driver.major > gpu.listed_from[-1].major:
        return None
    first = next(release for release in gpu.listed_from if release.major >= driver.major)
    if not _below(driver, first):
        return None
    message = f"Driver {driver} does not list the {gpu.name} as supported; the next that does is {first}."
    return Incompatibility(Code.GPU_TOO_NEW_FOR_DRIVER, message, "unconfirmed")


def early_open_module_on_gpu(driver: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether that driver's open modules, with their default settings, accept the GPU."""
    if not gpu.retail or driver.major not in _OPEN_ONLY_FOR_DATA_CENTRES:
        return None
    message = f"The open kernel modules of driver {driver} refuse the {gpu.name}: before 545 they are for data centres."
    return Incompatibility(Code.PROPRIETARY_MODULE_REQUIRED, message)


def toolkit_on_driver(cuda: Version, driver: Version) -> Incompatibility | None:
    """Judge whether a driver runs a toolkit's compiled kernels, by minor-version compatibility if need be."""
    release = releases.cuda_release(cuda)
    if release is None:
        return unknown(f"CUDA {cuda}")
    floor = release.min_driver_compat or release.min_driver
    if _below(driver, floor):
        message = f"CUDA {cuda.series} needs driver {floor} or newer, and the driver is {driver}."
        return Incompatibility(Code.DRIVER_TOO_OLD, message)
    return None


def toolkit_ptx_on_driver(cuda: Version, driver: Version) -> Incompatibility | None:
    """Judge whether a driver can compile a toolkit's PTX. `toolkit_on_driver` reports one that cannot run it at all."""
    release = releases.cuda_release(cuda)
    if release is None:
        return unknown(f"CUDA {cuda}")
    if toolkit_on_driver(cuda, driver) is None and driver.major < release.min_driver.major:
        return Incompatibility(
            Code.PTX_TOO_NEW,
            f"Driver {driver} runs CUDA {cuda.series}'s compiled kernels but not its PTX, "
            f"which needs driver {release.min_driver.major}.",
        )
    return None


def needs_capability(subject: str, lowest: Version, gpu: GpuModel, confirmed: bool = True) -> Incompatibility:
    """Return the verdict that a GPU is too old for `subject`."""
    message = f"{subject} needs compute capability {lowest}, and the {gpu.name} has {gpu.capability}."
    return Incompatibility(Code.GPU_TOO_OLD, message, confirmed_if(confirmed and gpu.confirmed))


def predates(subject: str, gpu: GpuModel, confirmed: bool = True) -> Incompatibility:
    """Return the verdict that a GPU is too new for `subject`."""
    message = f"{subject} has no code for the {gpu.name}, which has compute capability {gpu.capability}."
    return Incompatibility(Code.GPU_TOO_NEW, message, confirmed_if(confirmed and gpu.confirmed))


def toolkit_on_gpu(cuda: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a toolkit can compile for a GPU."""
    release = releases.cuda_release(cuda)
    if release is None:
        return unknown(f"CUDA {cuda}")
    if gpu.capability < release.targets[0]:
        return needs_capability(f"CUDA {cuda.series}", release.targets[0], gpu)._replace(subject=Subject.TOOLKIT)
    if not any(cubin_runs_on(target, gpu) for target in release.targets):
        return predates(f"CUDA {cuda.series}", gpu)
    return None


def same_flavour(flavour: Version, cuda: Version) -> bool:
    """Say whether a library built for CUDA `flavour` works with a toolkit: by major from 11 on, by series before."""
    if flavour.major >= _FIRST_CUDA_WITH_STABLE_MAJOR:
        return flavour.major == cuda.major
    return cuda.within(flavour.series) or flavour.within(cuda)


def _built_for(known: Sequence[CudnnRelease], cuda: Version) -> list[CudnnRelease]:
    """Keep the releases that have a build for that CUDA."""
    matching = []
    for release in known:
        if any(same_flavour(flavour, cuda) for flavour in release.cuda):
            matching.append(release)
    return matching


def _cuda_is_confirmed(known: Sequence[CudnnRelease]) -> bool:
    return all("cuda" not in release.unconfirmed for release in known)


def cudnn_on_gpu(cudnn: Version, built_for: Version | None, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a cuDNN still supports a GPU, and already has code for it."""
    known: Sequence[CudnnRelease] = releases.cudnn_releases(cudnn)
    if not known:
        return unknown(f"cuDNN {cudnn}")
    if built_for:
        known = _built_for(known, built_for) or known
    lowest = min(known, key=lambda release: release.min_capability)
    if gpu.capability < lowest.min_capability:
        return needs_capability(f"cuDNN {cudnn}", lowest.min_capability, gpu, _is_surely_below(gpu, lowest))

    on_gpu = toolkit_on_gpu(_cuda_of_targets(cudnn, built_for, known), gpu)
    if on_gpu is None or on_gpu.code != Code.GPU_TOO_NEW:
        return None
    subject = f"cuDNN {cudnn}"
    if built_for:
        subject += f" for CUDA {built_for}"
    is_sure = cudnn.major < _FIRST_CUDNN_THAT_RUNS_FROM_PTX and _cuda_is_confirmed(known)
    return predates(subject, gpu, is_sure)


def _is_surely_below(gpu: GpuModel, release: CudnnRelease) -> bool:
    """Say whether a confirmed minimum excludes the GPU. It never falls, so an earlier release's figure counts too."""
    for earlier in releases.all_cudnn_releases():
        excludes_gpu = gpu.capability < earlier.min_capability <= release.min_capability
        if earlier.series <= release.series and excludes_gpu and "min_capability" not in earlier.unconfirmed:
            return True
    return False


def _cuda_of_targets(cudnn: Version, built_for: Version | None, known: Sequence[CudnnRelease]) -> Version:
    """Return the newest CUDA whose GPUs a cuDNN has code for. A build for one series before 11 has that series'."""
    if built_for and cudnn.major >= _FIRST_CUDNN_WITH_A_BUILD_PER_CUDA:
        names_a_series = len(built_for.parts) > 1
        if names_a_series and built_for.major < _FIRST_CUDA_WITH_STABLE_MAJOR:
            return built_for.series
    return max(release.targets_of for release in known)


def cudnn_with_toolkit(cudnn: Version, built_for: Version | None, cuda: Version) -> Incompatibility | None:
    """Judge whether a cuDNN was built for a toolkit. Without `built_for`, any published build will do."""
    if built_for and cudnn.major >= _FIRST_CUDNN_WITH_A_BUILD_PER_CUDA:
        if same_flavour(built_for, cuda):
            return None
        message = f"This cuDNN {cudnn} was built for CUDA {built_for}, not for {cuda.series}."
        return Incompatibility(Code.CUDNN_MISMATCH, message)
    known = releases.cudnn_releases(cudnn)
    if not known:
        return unknown(f"cuDNN {cudnn}")
    if _built_for(known, cuda):
        return None
    if releases.cuda_release(cuda) is None:
        return unknown(f"CUDA {cuda}")
    flavours: set[Version] = set()
    for release in known:
        flavours.update(release.cuda)
    message = f"cuDNN {cudnn} is made for CUDA {' or '.join(map(str, sorted(flavours)))}, not for {cuda.series}."
    return Incompatibility(Code.CUDNN_MISMATCH, message, confirmed_if(_cuda_is_confirmed(known)))


class _Fault(NamedTuple):
    architecture: str
    driver: Version
    cured_by: int
    library: str
    symptom: str


@cache
def _faults() -> tuple[_Fault, ...]:
    """Read the known driver bugs of faults.csv."""
    found = {}
    for row in read_table("faults"):
        fault = _Fault(
            architecture=row.text("architecture"),
            driver=row.version("driver"),
            cured_by=row.number("cured_by"),
            library=row.text("library"),
            symptom=row.text("symptom"),
        )
        found[fault.architecture, fault.driver] = fault  # a site's row replaces the built-in one
    return tuple(found.values())


def reported_fault(driver: Version, gpu: GpuModel, cudnn: Version | None) -> Incompatibility | None:
    """Return a known bug of a driver on a GPU. It is confirmed only on the release of the reports."""
    for fault in _faults():
        affects_gpu = not gpu.integrated and gpu.architecture == fault.architecture
        affects_driver = fault.driver.major <= driver.major < fault.cured_by
        has_library = fault.library != "cuDNN" or cudnn is not None
        if not (affects_gpu and affects_driver and has_library):
            continue
        message = (
            f"{fault.library} is reported to fail on {fault.architecture} with driver {fault.driver} "
            f"({fault.symptom}); {fault.cured_by} cures it"
        )
        if fault.driver.within(driver) or driver.within(fault.driver):
            return Incompatibility(Code.DRIVER_TOO_OLD, f"{message}.")
        return Incompatibility(Code.DRIVER_TOO_OLD, f"{message}, and {driver} may not.", "unconfirmed")
    return None


def driver_on_kernel(driver: Version, kernel: Version, limit: KernelLimit | None = None) -> Incompatibility | None:
    """Judge whether a driver builds on a kernel. `limit` is the package's, where more is known than its release."""
    if releases.driver_branch(driver.major) is None:
        return unknown(f"Driver {driver}")
    limit = limit or kernel_limit(driver)
    if limit.doubts(kernel):
        message = f"Driver {driver} is known to build on kernels up to {limit.doubtful_after}, not on {kernel.series}."
        return Incompatibility(Code.MODULE_NOT_BUILT, message, "unconfirmed")
    return None


def compiler_for_toolkit(gcc: Version, cuda: Version, max_gcc: Version | None = None) -> Incompatibility | None:
    """Judge whether nvcc accepts a gcc. `max_gcc` is what the installed toolkit says, which outranks the table."""
    confirmed = True
    if max_gcc is None:
        release = releases.cuda_release(cuda)
        if release is None:
            return unknown(f"CUDA {cuda}")
        max_gcc, confirmed = release.max_gcc, release.max_gcc_confirmed
    if gcc.cut(len(max_gcc.parts)) > max_gcc:
        message = f"CUDA {cuda.series} accepts gcc up to {max_gcc}, and gcc is {gcc}."
        return Incompatibility(Code.HOST_COMPILER, message, confirmed_if(confirmed))
    return None
