"""The published builds of PyTorch, TensorFlow, JAX, ONNX Runtime and CuPy, and what each runs on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from repair.knowledge import releases, rules
from repair.knowledge.gpus import GpuModel
from repair.knowledge.needs import Needs
from repair.knowledge.rules import Incompatibility
from repair.knowledge.table import Row, read_table
from repair.model.codes import Code
from repair.versions import Version

# Users report that 0.4.26 to 0.4.30 fail on Blackwell, and that 0.4.38 runs on a B200. 0.5.1 is recalled.
_JAX_FAILS_ON_BLACKWELL_BEFORE = Version.parse("0.4.31")
_JAX_KNOWS_BLACKWELL_FROM = Version.parse("0.5.1")
_BLACKWELL = Version.parse("10.0")
_ALIASES = {
    "pytorch": "torch",
    "tensorflow-gpu": "tensorflow",
    "tf": "tensorflow",
    "jaxlib": "jax",
    "jax-cuda12-plugin": "jax",
    "jax-cuda13-plugin": "jax",
    "onnxruntime-gpu": "onnxruntime",
}


@dataclass(frozen=True, kw_only=True)
class Build(Needs):
    framework: str
    version: Version
    label: str
    is_default: bool = False
    """It is what a plain `pip install` gives."""
    is_in_tables: bool = True
    requirement: str = ""
    pip_options: str = ""

    def __str__(self) -> str:
        return self.name or f"{self.framework} {self.version} ({self.label})"


def _archs(cell: str) -> tuple[tuple[Version, ...], tuple[Version, ...]]:
    """Parse "8.6 9.0+PTX" into the capabilities that have a cubin, and those that also have PTX."""
    cubins, ptx = [], []
    for word in cell.split():
        capability = Version.parse(word.removesuffix("+PTX"))
        cubins.append(capability)
        if word.endswith("+PTX"):
            ptx.append(capability)
    return tuple(cubins), tuple(ptx)


def _build(row: Row) -> Build:
    """Parse a row of frameworks.csv."""
    cubins, ptx = row.convert("archs", _archs, "a list such as 8.6 9.0+PTX") if row.get("archs") else ((), ())
    return Build(
        framework=row.text("framework").lower(),
        version=row.version("last"),
        label=row.text("label"),
        cuda=row.series("cuda"),
        cudnn=row.optional(row.version, "cudnn"),
        archs=cubins,
        is_default=row.flag("default"),
        bundles_cuda=row.flag("bundles"),
        bundles_cudnn=row.flag("bundles"),
        floats=row.flag("floats"),
        ptx=ptx,
        archs_confirmed="archs" not in row.get("unconfirmed"),
        min_capability=row.optional(row.series, "min_capability"),
        requirement=row.get("requirement"),
        pip_options=row.get("pip_options"),
    )


@cache
def _table() -> dict[tuple[str, Version, str], Build]:
    """Return the builds, keyed by the first version that a row holds for. The build itself carries the last."""
    found = {}
    for row in read_table("frameworks"):
        build = _build(row)
        found[build.framework, row.version("first"), build.label] = build
    return found


@cache
def canonical_name(name: str) -> str | None:
    """Return the table's name for a framework: "torch" for "PyTorch". None if the table does not have it."""
    plain = name.partition("[")[0].strip().lower().replace("_", "-").replace(" ", "")
    plain = "cupy" if re.fullmatch(r"cupy-cuda[0-9]+x?", plain) else _ALIASES.get(plain, plain)
    if any(framework == plain for framework, _, _ in _table()):
        return plain
    return None


def builds(framework: str, version: Version | None = None) -> tuple[Build, ...]:
    """List a framework's builds, by version and then by CUDA. Empty for a version that the table does not have."""
    name = canonical_name(framework)
    found = []
    for (known, first, _), build in _table().items():
        if known != name:
            continue
        if version is None or build.version.within(version):
            found.append(build)
        elif first.cut(len(version.parts)) <= version and version.cut(len(build.version.parts)) <= build.version:
            found.append(replace(build, version=version))
    return tuple(sorted(found, key=lambda build: (build.version, build.cuda)))


def archs_on_gpu(
    cubins: Sequence[Version], ptx: Sequence[Version], gpu: GpuModel, subject: str = "This build"
) -> Incompatibility | None:
    """Judge whether compiled code runs on a GPU. A cubin runs on later minors of its major, PTX on every later GPU."""
    has_cubin = any(rules.cubin_runs_on(cubin, gpu) for cubin in cubins)
    has_ptx = any(arch <= gpu.capability for arch in ptx)
    if has_cubin or has_ptx:
        return None
    archs = [*cubins, *ptx]
    if not archs:
        message = f"{subject} names no GPU architecture, so it cannot be judged."
        return Incompatibility(Code.VERSION_UNKNOWN, message, "unknown")
    if gpu.capability < min(archs):
        return rules.needs_capability(subject, min(archs), gpu)
    no_code = rules.predates(subject, gpu)
    # In a gap of the list: a build that also supports later majors has dropped this GPU.
    if max(archs) > gpu.capability and not gpu.integrated:
        return no_code._replace(code=Code.GPU_TOO_OLD)
    return no_code


def build_on_gpu(build: Needs, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a build runs on a GPU: by its stated minimum, by its code, and by its cuDNN."""
    if build.min_capability and gpu.capability < build.min_capability:
        return rules.needs_capability(str(build), build.min_capability, gpu)
    if isinstance(build, Build) and build.framework == "jax" and (found := jax_on_gpu(build.version, gpu)):
        return found
    judge_code = _by_architectures if build.archs else _by_toolkit
    if found := judge_code(build, gpu):
        return found
    if build.cudnn:
        return _cudnn_drops_gpu(build.cudnn, build, gpu)
    return None


def jax_on_gpu(version: Version, gpu: GpuModel) -> Incompatibility | None:
    """Judge whether a release of jaxlib can compile for a GPU. It does so as it runs, so its own PTX does not help."""
    if gpu.capability < _BLACKWELL or version >= _JAX_KNOWS_BLACKWELL_FROM:
        return None
    message = (
        f"jax {version} compiles its kernels as it runs, and its compiler predates the {gpu.name}, "
        f"which has compute capability {gpu.capability}."
    )
    is_sure = version < _JAX_FAILS_ON_BLACKWELL_BEFORE and gpu.confirmed
    return Incompatibility(Code.GPU_TOO_NEW, message, rules.confirmed_if(is_sure))


def _by_architectures(build: Needs, gpu: GpuModel) -> Incompatibility | None:
    """Judge by the build's list of architectures. A list that is only recalled needs its CUDA to agree."""
    found = archs_on_gpu(build.archs, build.ptx, gpu, str(build))
    if found is None or found.certainty != "confirmed":
        return found
    by_toolkit = rules.toolkit_on_gpu(build.cuda, gpu)
    toolkit_agrees = by_toolkit and by_toolkit.code == found.code
    if build.archs_confirmed or toolkit_agrees:
        return found
    return found._replace(certainty="unconfirmed")


def _by_toolkit(build: Needs, gpu: GpuModel) -> Incompatibility | None:
    """Judge a build whose architectures are not known by the CUDA that it was built with."""
    found = rules.toolkit_on_gpu(build.cuda, gpu)
    if found is None or found.code != Code.GPU_TOO_NEW:
        return found
    # It may hold PTX, and pip may bring a later CUDA of the same major.
    newest = max(series for series in releases.cuda_series() if series.major == build.cuda.major)
    has_fixed_targets = isinstance(build, Build) and build.framework == "tensorflow"
    if build.floats and not has_fixed_targets and not rules.toolkit_on_gpu(newest, gpu):
        return None
    return rules.predates(str(build), gpu, confirmed=cublas_fails(build.cuda, gpu))


def cublas_fails(cuda: Version, gpu: GpuModel) -> bool:
    """Say whether no PTX helps: the cuBLAS and cuDNN of CUDA 10 and earlier fail on Ampere and later."""
    return cuda.major <= 10 and gpu.capability.major >= 8


def _cudnn_drops_gpu(cudnn: Version, build: Needs, gpu: GpuModel) -> Incompatibility | None:
    found = rules.cudnn_on_gpu(cudnn, build.cuda, gpu)
    if found and found.code == Code.GPU_TOO_OLD:
        return found
    return None


def build_on_driver(build: Build, driver: Version) -> Incompatibility | None:
    """Judge whether a driver runs the CUDA that a build uses."""
    found = rules.toolkit_on_driver(build.cuda, driver)
    if found and found.certainty != "unknown":
        return found.prefixed(f"{build} uses CUDA {build.cuda}:")
    return found


def cudnn_cap(build: Needs, gpus: Sequence[GpuModel]) -> str:
    """Return the requirement that keeps pip from a cuDNN that has dropped one of these GPUs. Else nothing."""
    if not (build.floats and build.bundles_cudnn and build.cudnn):
        return ""
    for series in releases.cudnn_series():
        if series.major == build.cudnn.major and any(_cudnn_drops_gpu(series, build, gpu) for gpu in gpus):
            return f"nvidia-cudnn-cu{build.cuda.major}<{series}"
    return ""
