"""What to give pip or conda to install one build, with every package that has to move with it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from repair.knowledge import frameworks, wheels
from repair.knowledge.frameworks import Build
from repair.knowledge.gpus import GpuModel
from repair.versions import Version

# On PyTorch's own indexes a version ends in its build, as in 2.5.1+cu118. Before 1.9 the default build's did not.
_LABELLED_FROM = Version.parse("1.2")
_DEFAULT_LABELLED_FROM = Version.parse("1.9")
_TORCHAUDIO_LABELLED_FROM = Version.parse("1.10")
_TORCHCODEC_LABELLED_FROM = Version.parse("2.9")  # earlier ones are not taken to exist for each CUDA
_PYTORCH_CUDA_FROM = Version.parse("1.13")
_CONDA_FORGE_FROM = Version.parse("2.6")  # PyTorch's own channel ends with 2.5
MKL_CAP = "mkl<2024.1"
"""The builds on PyTorch's conda channel accept any MKL, and call a function that later ones lack (pytorch#123097)."""


def pythons_for(build: Build) -> tuple[str, ...]:
    """List the Python series that a build is published for, oldest first. Empty where that is not known."""
    release = wheels.release_for(build.framework, build.version)
    return release.pythons if release else ()


def exact_version(build: Build) -> Version:
    """Return the build's version. A bare series stands for its newest release, where the tables have one."""
    release = wheels.release_for(build.framework, build.version)
    is_bare_series = len(build.version.parts) < 3
    return release.version if release and is_bare_series else build.version


def torch_index(build: Build) -> str:
    """Return the address of the index that holds a build of torch. Empty for another framework."""
    option, _, address = build.pip_options.partition(" ")
    return address if option == "--index-url" else ""


def versions(build: Build, beside: Collection[str] = ()) -> dict[str, str]:
    """Return the version of the framework, and of those of its companions that are in `beside`.

    The version is empty for a companion that the tables do not have for this release.
    """
    version = exact_version(build)
    found = {build.requirement or build.framework: str(version) if len(version.parts) > 2 else f"{version}.*"}
    if build.framework == "torch":
        release = wheels.release_for("torch", version)
        known = dict(release.companions) if release and release.version == version else {}
        found |= {name: known.get(name, "") for name in wheels.TORCH_COMPANIONS if name in beside}
    return found


def caps(build: Build, gpus: Sequence[GpuModel]) -> list[str]:
    """List the limits without which an installer picks a library that the build, or one of the GPUs, cannot use."""
    release = wheels.release_for(build.framework, build.version)
    cudnn = frameworks.cudnn_cap(build, gpus)
    # The releases on JAX's own page require any later cuDNN, and load only their own major.
    if not cudnn and build.framework == "jax" and build.pip_options and build.floats and build.cudnn:
        cudnn = f"nvidia-cudnn-cu{build.cuda.major}<{build.cudnn.major + 1}"
    # Naming one of NVIDIA's wheels would install it for a build that takes CUDA from the system.
    of_release = [cap for cap in (release.caps if release else ()) if build.bundles_cuda or "nvidia-" not in cap]
    return list(filter(None, [*of_release, cudnn]))


def pins(build: Build, beside: Collection[str] = (), labelled: bool = False) -> list[str]:
    """List the requirements for a build and its companions. With `labelled`, each names the build too."""
    found = []
    for name, version in versions(build, beside).items():
        has_label = labelled and _has_label(build, name) and not version.endswith("*")
        if not version:
            found.append(name)
        elif has_label:
            found.append(f"{name}=={version}+{build.label}")
        else:
            found.append(f"{name}=={version}")
    return found


def _has_label(build: Build, package: str) -> bool:
    if not torch_index(build):
        return False
    if package == "torchaudio":
        return build.version >= _TORCHAUDIO_LABELLED_FROM
    if package == "torchcodec":
        return build.version >= _TORCHCODEC_LABELLED_FROM
    return build.version >= (_DEFAULT_LABELLED_FROM if build.is_default else _LABELLED_FROM)


def left_to_default_index(build: Build, beside: Collection[str]) -> list[str]:
    """Name the companions that the index of this build of torch may lack."""
    return ["torchcodec"] if "torchcodec" in beside and not _has_label(build, "torchcodec") else []


def pip_arguments(
    build: Build,
    gpus: Sequence[GpuModel],
    beside: Collection[str] = (),
    *,
    replaces: bool = False,
    with_others: bool = False,
) -> list[str]:
    """Return what follows `pip install`, unquoted.

    `beside` names the packages that are wanted or installed: the companions among them move too. `replaces` says that
    another build may be installed, which pip would count as good enough. `with_others` says that the same command
    installs more, which PyTorch's index does not have.
    """
    limits = caps(build, gpus)
    index = torch_index(build)
    if not index:
        return [*pins(build, beside), *limits, *build.pip_options.split()]
    if replaces and not _has_label(build, "torch"):
        options = [] if build.is_default else ["--index-url", index]
        return [*pins(build, beside), *limits, *options, "--force-reinstall"]
    if build.is_default and not replaces:
        return [*pins(build, beside), *limits]
    needs_default_index = (
        with_others or bool(left_to_default_index(build, beside)) or not _has_label(build, "torchaudio")
    )
    option = "--extra-index-url" if needs_default_index and _has_label(build, "torch") else "--index-url"
    return [*pins(build, beside, labelled=replaces or needs_default_index), *limits, option, index]


def left_to_pip(build: Build, beside: Collection[str]) -> list[str]:
    """Name the companions that are not asked of the conda channel which has this build."""
    return ["torchcodec"] if "torchcodec" in beside and build.version < _CONDA_FORGE_FROM else []


def conda_arguments(build: Build, beside: Collection[str] = ()) -> list[str]:
    """Return what follows `conda install` for a build of torch, unquoted."""
    packages = []
    is_from_conda_forge = build.version >= _CONDA_FORGE_FROM
    beside = set(beside) - set(left_to_pip(build, beside))
    for name, version in versions(build, beside).items():
        if name == "torch" and is_from_conda_forge:
            packages.append(f"pytorch-gpu={version}")
        elif name == "torch":  # without the build string, a build that is installed would satisfy the version
            packages.append(f"pytorch={version}=*cuda{build.cuda}*")
        elif version and not is_from_conda_forge:
            packages.append(f"{name}={version}")
        else:
            packages.append(name)  # conda-forge ties each to its own builds
    if is_from_conda_forge:
        return ["-c", "conda-forge", *packages, f"cuda-version={build.cuda.major}"]
    if build.version >= _PYTORCH_CUDA_FROM:
        return ["-c", "pytorch", "-c", "nvidia", *packages, f"pytorch-cuda={build.cuda}", MKL_CAP]
    return ["-c", "pytorch", "-c", "conda-forge", *packages, f"cudatoolkit={build.cuda}", MKL_CAP]
