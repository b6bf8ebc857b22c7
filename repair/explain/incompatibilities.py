"""Puts the facts of a situation through the same rules that `verify` uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from repair.explain.signature import Signature
from repair.explain.situation import Fact, Situation, with_capability
from repair.knowledge import frameworks, releases, rules
from repair.knowledge.frameworks import Build
from repair.knowledge.gpus import GpuModel
from repair.knowledge.rules import Incompatibility
from repair.model.codes import Code
from repair.versions import Version

# With no CUDA version to go by: today's builds start at Turing, and builds that lack Ampere are the old ones.
_TURING = Version.parse("7.5")
_MAXWELL = Version.parse("5.0")
_AMPERE = Version.parse("8.0")
_ADA = Version.parse("8.9")
_FIRST_DRIVER_FOR_CUDA_12 = 525
_FIRST_CUDA_THAT_AGES_WELL = 11
"""Before it, cuBLAS and cuDNN failed even on a later GPU that could run their cubins."""
_AMPLE_BYTES = 2 << 30


@dataclass(frozen=True)
class Supported:
    incompatibility: Incompatibility
    evidence: tuple[str, ...]
    needs_symptom: bool = False
    """True where machines often run well with these facts."""


def _agreed(
    results: Iterable[Incompatibility | None], *facts: Fact[Any] | None, sure: bool = True
) -> Iterator[Supported]:
    """Yield one incompatibility for all the readings of an ambiguous fact: unconfirmed unless each has it."""
    readings = list(results)
    found = [
        incompatibility for incompatibility in readings if incompatibility and incompatibility.certainty != "unknown"
    ]
    if found:
        incompatibility = (
            found[0] if sure and len(found) == len(readings) else found[0]._replace(certainty="unconfirmed")
        )
        yield Supported(incompatibility, tuple(fact.source for fact in facts if fact))


def _toolkit_counts(now: Situation) -> bool:
    """Return False where a wheel's or an image's own CUDA is in use and the text gives another."""
    return now.cuda_is_the_programs or not (now.builds and now.builds.value[0].framework == "torch")


def _toolkit_is_sure(now: Situation) -> bool:
    """Return False where the version may be nvidia-smi's "CUDA Version", which is only the driver's limit."""
    branch = releases.driver_branch(now.driver.value.major) if now.driver else None
    copied = bool(branch and now.cuda and branch.max_cuda == now.cuda.value and "python" in now.circumstances)
    return now.cuda_is_the_programs or not copied


def _on_gpu(
    now: Situation, gpu: Fact[tuple[GpuModel, ...]], seen: Mapping[Signature, Sequence[str]]
) -> Iterator[Supported]:
    def check(
        rule: Callable[[GpuModel], Incompatibility | None], *facts: Fact[Any] | None, sure: bool = True
    ) -> Iterator[Supported]:
        return _agreed(map(rule, gpu.value), gpu, *facts, sure=sure)

    driver, cuda, cudnn, module, archs = now.driver, now.cuda, now.cudnn, now.module, now.archs
    # Whatever its version, a cuDNN that complains needs at least what the first one did.
    assumed_cudnn = releases.cudnn_series()[1] if "cudnn" in now.circumstances else None
    some_cudnn = cudnn.value if cudnn else assumed_cudnn
    if driver and not now.driver_is_inferred:
        yield from check(lambda model: rules.driver_on_gpu(driver.value, model), driver)
        yield from check(lambda model: rules.reported_fault(driver.value, model, some_cudnn), driver)
    if module and driver:
        yield from check(lambda model: rules.module_on_gpu(module.value, driver.value, model), module)
    elif module:
        both = next(branch for branch in releases.driver_branches() if branch.open_modules == "default")
        for found in check(
            lambda model: rules.module_on_gpu(module.value, Version.parse(str(both.number)), model), module
        ):
            message = f"The {module.value} kernel modules cannot drive the {gpu.value[0].name}."
            yield replace(found, incompatibility=found.incompatibility._replace(message=message))
    if archs:
        yield from check(lambda model: frameworks.archs_on_gpu(*archs.value, model), archs)
    elif now.builds:
        results = (frameworks.build_on_gpu(build, model) for build in now.builds.value for model in gpu.value)
        yield from _agreed(results, gpu, now.builds)
    if cuda and _toolkit_counts(now) and not archs:
        series = [known for known in releases.cuda_series() if known.within(cuda.value)]
        results = (rules.toolkit_on_gpu(known, model) for known in series for model in gpu.value)
        for found in _agreed(results, gpu, cuda, sure=_toolkit_is_sure(now)):
            if len(series) == 1 or found.incompatibility.certainty == "confirmed":
                yield found
        release = releases.cuda_release(cuda.value)
        early = release and len(series) == 1 and cuda.value.major < _FIRST_CUDA_THAT_AGES_WELL
        if release and early and all(model.capability > release.targets[-1] for model in gpu.value):
            message = f"CUDA {cuda.value} is older than the {gpu.value[0].name}."
            yield Supported(Incompatibility(Code.GPU_TOO_NEW, message, "unconfirmed"), (gpu.source, cuda.source), True)
    if cudnn and "cudnn" in now.circumstances:
        yield from check(lambda model: rules.cudnn_on_gpu(cudnn.value, None, model), cudnn)
    elif some_cudnn:
        lowest = min(release.min_capability for release in releases.all_cudnn_releases())
        yield from check(lambda model: _needs("cuDNN", lowest, model))
    for signature, lines in seen.items():
        if signature.needs_capability:
            results = (_needs(signature.says, signature.needs_capability, model) for model in gpu.value)
            yield from _agreed(results, gpu, Fact(None, lines[0]))


def _needs(subject: str, lowest: Version, gpu: GpuModel) -> Incompatibility | None:
    return rules.needs_capability(subject, lowest, gpu) if gpu.capability < lowest else None


def _other_libraries(now: Situation) -> Iterator[Supported]:
    """Check a program that takes CUDA and cuDNN from the system against the system's major versions."""
    wanted, cudnn, cuda = now.wanted_cudnn, now.cudnn, now.cuda
    if wanted and cudnn and "cudnn-of-other-major" in now.circumstances:
        message = f"The program asks for cuDNN {wanted.value}, and cuDNN {cudnn.value} is installed."
        yield Supported(Incompatibility(Code.CUDNN_MISMATCH, message), (wanted.source, cudnn.source))
    toolkit = now.toolkit if now.circumstances & {"nvcc-failed", "extension"} else None
    if toolkit and now.builds and all(build.cuda.major != toolkit.value.major for build in now.builds.value):
        message = f"{now.builds.value[0]} needs its extensions built with its own CUDA, not with {toolkit.value}."
        yield Supported(
            Incompatibility(Code.TOOLKIT_MISMATCH, message, "unconfirmed"), (now.builds.source, toolkit.source)
        )
    if not now.builds or any(build.bundles_cuda or build.framework == "torch" for build in now.builds.value):
        return
    build = now.builds.value[0]
    if cuda and not any(rules.same_flavour(each.cuda, cuda.value) for each in now.builds.value):
        message = f"{build} loads CUDA {build.cuda} from the system, and the text names CUDA {cuda.value}."
        yield Supported(
            Incompatibility(Code.TOOLKIT_MISMATCH, message, "unconfirmed"), (now.builds.source, cuda.source), True
        )
    if cudnn and build.cudnn and all(each.cudnn and each.cudnn.major != cudnn.value.major for each in now.builds.value):
        message = f"{build} loads cuDNN {build.cudnn.major} from the system, and the text names cuDNN {cudnn.value}."
        yield Supported(
            Incompatibility(Code.CUDNN_MISMATCH, message, "unconfirmed"), (now.builds.source, cudnn.source), True
        )


def find_incompatibilities(now: Situation, seen: Mapping[Signature, Sequence[str]]) -> Iterator[Supported]:
    for gpu in now.gpus:
        yield from _on_gpu(now, gpu, seen)
    yield from _other_libraries(now)
    driver, cuda = now.driver, now.cuda if _toolkit_counts(now) else None
    if driver and now.builds:
        results = (frameworks.build_on_driver(build, driver.value) for build in now.builds.value)
        yield from _agreed(results, driver, now.builds)
    if driver and cuda:
        yield from _agreed([rules.toolkit_on_driver(cuda.value, driver.value)], driver, cuda)
        yield from _agreed([rules.toolkit_ptx_on_driver(cuda.value, driver.value)], driver, cuda)
    if driver and now.kernel and not now.driver_is_inferred:
        yield from _agreed([rules.driver_on_kernel(driver.value, now.kernel.value)], driver, now.kernel)
    if cuda and now.cudnn and "cudnn" in now.circumstances:
        found = rules.cudnn_with_toolkit(now.cudnn.value, None, cuda.value)
        yield from _agreed([found], now.cudnn, cuda, sure=False)
    if now.cuda and now.gcc and len(now.cuda.value.parts) > 1:
        yield from _agreed([rules.compiler_for_toolkit(now.gcc.value, now.cuda.value)], now.gcc, now.cuda)
    running = now.running_kernel
    if running and now.module_kernels and all(kernel.value != running.value for kernel in now.module_kernels):
        message = f"There is a module for kernel {now.module_kernels[0].value}, and {running.value} is running."
        yield Supported(Incompatibility(Code.MODULE_NOT_BUILT, message), (now.module_kernels[0].source, running.source))
    loaded, library = now.kernel_driver, now.library_driver
    if loaded and library and loaded.value.cut(2) != library.value.cut(2):
        message = f"The kernel module is {loaded.value}, and the libraries are {library.value}."
        yield Supported(Incompatibility(Code.DRIVER_LIBRARY_MISMATCH, message), (loaded.source, library.source))


def cleared(now: Situation, incompatible: Iterable[Code]) -> set[Code]:
    """Return the causes that the facts were enough to test, and that passed."""
    codes = set()
    # A message that some code is missing is then about another library than the framework.
    lacks_code = bool(now.circumstances & {"no-kernel-image", "invalid-device-function"})
    if now.gpus and now.builds and all(build.archs for build in now.builds.value) and not lacks_code:
        codes |= {Code.GPU_TOO_OLD, Code.GPU_TOO_NEW}
    # A cuDNN from the system has a minimum driver of its own.
    if now.driver and now.builds and all(build.bundles_cudnn for build in now.builds.value):
        codes.add(Code.DRIVER_TOO_OLD)
    if now.gpus and now.driver and not now.driver_is_inferred:
        codes |= {Code.GPU_DROPPED_BY_DRIVER, Code.GPU_TOO_NEW_FOR_DRIVER}
    if now.gpus and all(model.open_modules != "required" for model in now.models):
        codes.add(Code.OPEN_MODULE_REQUIRED)
    if now.running_kernel and now.running_kernel.value in {kernel.value for kernel in now.module_kernels}:
        codes.add(Code.MODULE_NOT_BUILT)
    if "memory-free" in now.circumstances:
        codes.add(Code.OUT_OF_MEMORY)
    return codes - set(incompatible)


def _age(capability: Version, cuda: Fact[Version] | None) -> str:
    """Return "old" if a build that lacks this capability more likely dropped it, and "new" if it never had it."""
    model = with_capability(capability)
    incompatibility = rules.toolkit_on_gpu(cuda.value, model) if cuda and model else None
    if incompatibility and incompatibility.certainty != "unknown":
        return "old" if incompatibility.code == Code.GPU_TOO_OLD else "new"
    release = releases.cuda_release(cuda.value) if cuda else None
    newest_of_its_day = bool(release and capability.major >= release.targets[-1].major)
    return "new" if capability >= _AMPERE or newest_of_its_day else "old"


def _age_of_target(target: Version, cuda: Fact[Version] | None) -> str:
    """Say whether an architecture that the compiler refuses is too new or too old for it.

    A compiler that knows only older GPUs is far commoner than one that has dropped Turing, and where the toolkit
    that the text names has the target, a leftover older one is running.
    """
    release = releases.cuda_release(cuda.value) if cuda else None
    return "new" if target >= _TURING or (release and target in release.targets) else _age(target, cuda)


def _among_gpus(now: Situation) -> set[str]:
    failing = [model.capability for model in now.models]
    working = [model.capability for model in now.working_gpus]
    release = releases.cuda_release(now.cuda.value) if now.cuda and _toolkit_counts(now) else None
    signs = {
        "ada-before-its-cuda": bool(release and min(failing) == _ADA and _ADA not in release.targets),
        "kepler-or-older": min(failing) < _MAXWELL,
        "older-gpu-works": bool(working) and max(working) < min(failing),
        "newer-gpu-works": bool(working) and min(working) > max(failing),
        "mixed-gpus": len(now.gpus) > 1 and min(failing) < _TURING <= max(failing),
    }
    return {name for name, holds in signs.items() if holds}


def _has_code_for(build: Build, models: Iterable[GpuModel]) -> bool:
    return bool(build.archs) and not any(frameworks.build_on_gpu(build, model) for model in models)


def _exists(target: Version) -> bool:
    """Return whether any GPU or any toolkit has this architecture."""
    toolkits = filter(None, map(releases.cuda_release, releases.cuda_series()))
    return bool(with_capability(target)) or any(target in toolkit.targets for toolkit in toolkits)


def derived_circumstances(now: Situation) -> set[str]:
    """Return the circumstances that follow from the facts; signature.DERIVED lists them."""
    found = {f"{_age(model.capability, now.cuda)}-gpu" for model in now.models}
    if now.gpus:
        found.add("gpu-subject")
        found |= _among_gpus(now)
    if not now.circumstances & {"gpu-subject", "nvidia-named"}:
        found.add("nvidia-unnamed")
    if now.gpus and now.builds and all(_has_code_for(build, now.models) for build in now.builds.value):
        found.add("framework-fits")
    if now.target and not _exists(now.target.value):
        found.add("unknown-target")
    elif now.target:
        found.add(f"{_age_of_target(now.target.value, now.cuda)}-target")
    if now.driver and now.cuda and rules.toolkit_ptx_on_driver(now.cuda.value, now.driver.value):
        found.add("cuda-ahead-of-driver")
    if any(model.open_modules == "required" for model in now.models) and not (
        now.module and now.module.value == "open"
    ):
        found.add("needs-open-gpu")
    if now.module and now.module.value == "open" and all(m.open_modules != "required" for m in now.models):
        found.add("open-by-choice")
    if any(model.integrated for model in now.models):
        found.add("jetson")
    if now.driver and now.driver.value.major < _FIRST_DRIVER_FOR_CUDA_12:
        found.add("old-driver")
    if not now.driver and now.cuda and now.cuda.value.major >= releases.cuda_series()[-1].major:
        found.add("newest-cuda")
    if now.cuda_is_the_programs and now.cuda and now.toolkit and now.cuda.value.major != now.toolkit.value.major:
        found.add("two-cudas")
    if now.free_bytes and now.free_bytes.value > _AMPLE_BYTES:
        found.add("memory-free")
    if now.wanted_cudnn and now.cudnn and now.wanted_cudnn.value.major != now.cudnn.value.major:
        found.add("cudnn-of-other-major")
    return found
