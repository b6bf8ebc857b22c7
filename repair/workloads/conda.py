"""The GPU frameworks among a project's conda packages. No channel is asked: the tables stand in for them."""

from __future__ import annotations

import re
from dataclasses import replace

from packaging.requirements import Requirement

from repair.checks.incompatibilities import first_confirmed
from repair.knowledge.frameworks import Build
from repair.machine.model import Machine
from repair.versions import Version
from repair.workloads import identify, rule
from repair.workloads.files import CondaPackage, Project
from repair.workloads.listing import Listing
from repair.workloads.model import Choice, Part
from repair.workloads.wanted import Wanted, exact_pin, wanted_of

_PIP_NAMES = {
    "pytorch": "torch",
    "pytorch-gpu": "torch",
    "pytorch-cpu": "torch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "tensorflow": "tensorflow",
    "tensorflow-gpu": "tensorflow",
    "jax": "jax",
    "jaxlib": "jaxlib",
    "cupy": "cupy",
    "numpy": "numpy",
    "pillow": "pillow",
}
_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda-toolkit", "cuda", "cuda-cudart")
_WITH_NVCC = ("cuda", "cuda-toolkit", "cuda-nvcc", "cuda-compiler", "cudatoolkit-dev")
_CPU_PACKAGES = ("cpuonly", "pytorch-cpu")
_FIRST_CUDATOOLKIT, _LAST_CUDATOOLKIT = Version.parse("9.2"), Version.parse("11.8")
_LAST_ON_PYTORCHS_CHANNEL = Version.parse("2.5.1")
_A_LATE_MKL = "2025.0.0"


def requirements_of(project: Project) -> list[Requirement]:
    """Return the conda packages that bear on the GPU, as pip would name them."""
    known = [package for package in project.conda_packages if package.name in _PIP_NAMES]
    return [Requirement(f"{_PIP_NAMES[package.name]}{package.specifier}") for package in known]


def cuda_of(project: Project) -> Version | None:
    """Return the CUDA that conda installs, where the project states it."""
    packages = {package.name: package for package in project.conda_packages}
    stated = [_in_build(packages[name]) for name in ("pytorch", "pytorch-gpu") if name in packages]
    stated += [_pinned(packages[name]) for name in _CUDA_PACKAGES if name in packages]
    stated += [identify.cuda_of_label(name) for name in packages if re.fullmatch(r"cuda[0-9]{2,3}", name)]
    return next(filter(None, stated), None)


def brings_nvcc(project: Project) -> bool:
    return any(package.name in _WITH_NVCC for package in project.conda_packages)


def gets_too_new_mkl(project: Project, build: Build) -> bool:
    """Say whether a build that conda installs is a torch of PyTorch's channel, with nothing to limit its MKL."""
    if build.framework != "torch" or build.version > _LAST_ON_PYTORCHS_CHANNEL:
        return False
    packages = {package.name: package for package in project.conda_packages}
    # conda-forge's builds name the MKL that they work with.
    channels = [packages["pytorch"].channel] if "pytorch" in packages else []
    first = next((one for one in (*channels, *project.conda_channels) if one in ("pytorch", "conda-forge")), "")
    is_from_pytorch = first == "pytorch" or "pytorch-cuda" in packages
    return is_from_pytorch and ("mkl" not in packages or packages["mkl"].specifier.contains(_A_LATE_MKL))


def libraries_for(choice: Choice, machine: Machine) -> list[str]:
    """Name conda-forge's packages for what the builds load from the system. Empty unless that is all that they lack."""
    lacking = [build for build in choice.builds if any(rule.on_libraries(build, machine))]
    others = [
        found for one in choice.needs for found in (*rule.on_driver(one, machine), *rule.on_platform(one, machine))
    ]
    if len(lacking) != 1 or first_confirmed(others):
        return []
    cuda, cudnn = lacking[0].cuda, lacking[0].cudnn
    if not _FIRST_CUDATOOLKIT <= cuda <= _LAST_CUDATOOLKIT:
        return []
    return [f"cudatoolkit={cuda}", *([f"cudnn={cudnn.major}"] if cudnn else [])]


def _in_build(package: CondaPackage) -> Version | None:
    match = re.search(r"cuda([0-9]+)\.?([0-9])(?![0-9])", package.build)
    return Version.parse(f"{match[1]}.{match[2]}") if match else None


def _pinned(package: CondaPackage) -> Version | None:
    version = next((Version.find(one.version) for one in package.specifier if one.operator == "=="), None)
    return Version.parse(f"{version.major}.{(*version.parts, 0)[1]}") if version else None


def part_of(framework: str, listing: Listing) -> Part | None:
    """Make the part of a framework that conda installs. None if the project has no such conda package."""
    project = listing.project
    wanted = wanted_of(framework, listing, requirements_of(project), ())
    if not wanted.requirements:
        return None
    cuda = cuda_of(project)
    builds = [build for version in _versions(wanted, project) for build in identify.published(framework, version)]
    builds = [replace(build, bundles_cuda=True, bundles_cudnn=True, floats=False, min_glibc=None) for build in builds]
    as_written = _with_cuda(wanted, builds, cuda) if cuda else None
    if framework == "tensorflow" and _is_cpu_tensorflow(wanted, project):
        return Part(framework, None, is_cpu_only=True, is_from_conda=True)
    if framework != "torch":
        is_settled = wanted.settled_version() is not None and len(builds) == 1
        return Part(framework, as_written or (builds[0] if is_settled else None), is_from_conda=True)
    is_cpu_only = any(_is_cpu_torch(package) for package in project.conda_packages)
    part = Part(framework, None if is_cpu_only else as_written, tuple(builds), is_cpu_only, is_from_conda=True)
    return replace(part, is_open=wanted.settled_version() is None)


def _is_cpu_torch(package: CondaPackage) -> bool:
    return package.name in _CPU_PACKAGES or (package.name == "pytorch" and "cpu" in package.build)


def _is_cpu_tensorflow(wanted: Wanted, project: Project) -> bool:
    """Say whether it is a TensorFlow 1 that nothing marks for the GPU. Later ones depend on the channel."""
    version = wanted.settled_version()
    marks = [f"{one.name} {one.build}" for one in project.conda_packages if one.name.startswith("tensorflow")]
    return version is not None and version.major < 2 and not re.search("gpu|cuda", " ".join(marks))


def _versions(wanted: Wanted, project: Project) -> list[Version]:
    if settled := wanted.settled_version():
        return [settled]
    versions = [release.version for release in wanted.releases()]
    if wanted.framework == "torch" and "pytorch" in project.conda_channels:
        return [version for version in versions if version <= _LAST_ON_PYTORCHS_CHANNEL] or versions
    return versions


def _with_cuda(wanted: Wanted, builds: list[Build], cuda: Version) -> Build | None:
    """Return the newest build for that CUDA. Another channel may have one that the tables do not."""
    if matching := [build for build in builds if build.cuda == cuda]:
        return matching[-1]
    version = builds[-1].version if builds else Version.find(exact_pin(wanted.requirements))
    return identify.from_metadata(wanted.framework, version, cuda, None) if version else None
