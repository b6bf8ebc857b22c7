"""NVIDIA's libraries: which they are, and what a name or a copy says about its version."""

from __future__ import annotations

import os
import re
from pathlib import Path

from repair.explain.binary.code import has_fatbin_section, read_code
from repair.explain.binary.fit import module_on_gpu
from repair.explain.binary.loader import Loaded
from repair.knowledge import frameworks, releases, rules
from repair.knowledge.gpus import GpuModel
from repair.knowledge.rules import Incompatibility
from repair.model.codes import Code
from repair.versions import Version

_NVIDIA = re.compile(
    r"lib(?:cuda|cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cufile|cupti|npp|nccl|nvblas|nvidia-|"
    r"nvrtc|nvJitLink|nvjpeg|nvinfer|nvshmem|nvToolsExt|nvcuvid|nvvm)[\w-]*\.so"
)
_FROM_THE_DRIVER = re.compile(r"lib(?:cuda|nvcuvid|nvidia-[\w-]+)\.so")
_HEADER_VERSION = re.compile(r"^#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL)\s+([0-9]{1,4})\b", re.MULTILINE)


def is_nvidia(name: str) -> bool:
    return bool(_NVIDIA.match(name))


def comes_with_driver(name: str) -> bool:
    return bool(_FROM_THE_DRIVER.match(name))


def soname_version(name: str, stem: str) -> Version | None:
    """9.0 for libcublas.so.9.0 and the stem cublas. Wheels put a hash before the .so."""
    match = re.fullmatch(rf"lib{stem}(?:-[0-9a-f]{{8}})?\.so\.([0-9][0-9.]*)", name)
    return Version.find(match[1]) if match else None


def cuda_of(name: str) -> Version | None:
    """The oldest CUDA whose runtime or cuBLAS has this soname."""
    version = soname_version(name, "(?:cudart|cublas)")
    if version is None or len(version.parts) > 1:
        return version
    return Version.parse("10.1" if version.major == 10 else f"{version}.0")


def cudnn_version(library: Loaded) -> Version | None:
    """From the file's full name, else from the header beside it, else just the major."""
    major = soname_version(library.name, "cudnn")
    if major is None or library.path is None:
        return major
    if len(major.parts) > 1:  # cuDNN 2 and 3 were named after their CUDA
        return Version.parse("2" if major.major < 7 else "3")
    path = Path(os.path.realpath(library.path))
    named = soname_version(path.name, "cudnn")
    if named and len(named.parts) > 2:
        return named
    for name in ("cudnn_version.h", "cudnn.h"):
        header = path.parent.parent / "include" / name
        readable = os.path.isfile(header) and os.access(header, os.R_OK)
        numbers = _HEADER_VERSION.findall(header.read_text("latin-1")) if readable else []
        if len(numbers) == 3 and int(numbers[0]) == major.major:
            return Version.parse(".".join(numbers))
    return major


def cublas_on_gpu(library: Loaded, gpu: GpuModel) -> Incompatibility | None:
    """Its fast kernels are hand-written cubins, so on a GPU that only its PTX reaches, it may or may not work."""
    first = cuda_of(library.name)
    if first is None or soname_version(library.name, "cublas") is None:
        return None
    is_sure = frameworks.cublas_fails(first, gpu)
    if library.path and library.elf and has_fatbin_section(library.path):
        module = read_code(library.path).main_module
        if module:
            fit = module_on_gpu(module, library.name, gpu, None)
            only_ptx = fit.image and fit.image.kind == "ptx"
            return rules.predates(library.name, gpu, confirmed=is_sure) if only_ptx else fit.incompatibility
    shared_soname = soname_version(library.name, "cublas") != first
    last = max((one for one in releases.cuda_series() if shared_soname and one.major == first.major), default=first)
    found = rules.toolkit_on_gpu(first, gpu) and rules.toolkit_on_gpu(last, gpu)
    if found and found.code == Code.GPU_TOO_NEW:
        return rules.predates(library.name, gpu, confirmed=is_sure)
    return found and found._replace(message=f"{library.name}: {found.message}")


def describe(library: Loaded) -> str:
    if library.path is None:
        return f"{library.name}: not found"
    name = "" if library.path.name == library.name else f"{library.name}: "
    return f"{name}{os.path.normpath(library.path)} (by {library.found_by})"
