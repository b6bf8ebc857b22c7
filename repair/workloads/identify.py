"""Finds the build of a framework that a workload installs, and the others that it allows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from repair.knowledge import frameworks, releases, wheels
from repair.knowledge.frameworks import Build
from repair.versions import Version
from repair.workloads.listing import Listing
from repair.workloads.model import Part, Versions
from repair.workloads.wanted import Wanted, exact_pin, label_in

_NOT_CUDA = ("cpu", "xpu", "rocm")
_RUNTIME_WHEEL = re.compile(r"cuda-toolkit|nvidia-cuda-(runtime|nvrtc)(-cu[0-9]+)?")
_FOR_THE_GPU = re.compile(
    r"ctranslate2|faster-whisper|llama-cpp-python|pycuda|(?:.+-)?tensorrt(?:-.+)?"
    r"|.+-(?:gpu|cuda|cu(?:da)?[0-9]+(?:x|mkl)?)(?:-.+)?"
)
_PART_OF_A_BUILD = re.compile(r"nvidia-(?:cu|nccl|nv).*|pytorch-(?:gpu|cuda)|jax-cuda[0-9]+-pjrt")
_TENSORFLOW_HAS_CUDA_FROM = Version.parse("2.1")
_TENSORFLOW_1_WITH_CUDA = (1, 15, 0)  # the other releases, and its own patches, keep it in tensorflow-gpu


def cuda_of_label(label: str) -> Version | None:
    """Return 11.8 for cu118, 9.2 for cu92, and the first of its major for cuda12."""
    digits = label.removeprefix("cuda").removeprefix("cu")
    if not digits.isdigit():
        return None
    if len(digits) == 2 and digits.startswith("1"):
        return Version.parse(f"{digits}.0")
    return Version.parse(f"{digits[:-1]}.{digits[-1]}")


def cuda_in(versions: Versions) -> Version | None:
    """Return the CUDA that NVIDIA's wheels bring, where they are among the packages."""
    found = [Version.find(version) for name, version in versions.items() if _RUNTIME_WHEEL.fullmatch(name)]
    return max((version.series for version in found if version and len(version.parts) > 1), default=None)


def _cudnn_in(versions: Versions, cuda: Version) -> Version | None:
    names = (f"nvidia-cudnn-cu{cuda.major}", "nvidia-cudnn")
    return next(filter(None, (Version.find(versions.get(name, "")) for name in names)), None)


def published(framework: str, version: Version) -> list[Build]:
    """List the builds of one release in the tables."""
    release = wheels.release_for(framework, version)
    glibc = release.min_glibc if release else None
    return [replace(build, version=version, min_glibc=glibc) for build in frameworks.builds(framework, version)]


def is_known(wanted: Wanted, version: Version) -> bool:
    """Say whether the tables, or the label alone, tell this release's CUDA."""
    release = wheels.release_for(wanted.framework, version)
    is_later_patch = release is not None and release.version < version  # it may be new, or a typing error
    is_listed = bool(published(wanted.framework, version)) and not is_later_patch
    return is_listed or bool(cuda_of_label(wanted.label)) or wanted.label in _NOT_CUDA


def from_metadata(framework: str, version: Version, cuda: Version, cudnn: Version | None, label: str = "") -> Build:
    """Describe a build that the tables do not have. Its architectures are not known."""
    build = Build(
        framework=framework,
        version=version,
        label=label or f"cu{cuda.major}{cuda.parts[1]}",
        cuda=cuda,
        cudnn=cudnn,
        is_default=not label,
        is_in_tables=False,
    )
    alike = [known for known in frameworks.builds(framework) if known.cuda.major == cuda.major]
    if framework == "torch":
        options = alike[-1].pip_options.replace(alike[-1].label, build.label) if alike else ""
        return replace(build, pip_options=options)
    if not alike or version < alike[-1].version:
        return replace(build, bundles_cuda=not label, bundles_cudnn=not label)
    # A newer release is installed as the last one was, and brings no GPU back.
    last = alike[-1]
    return replace(build, requirement=last.requirement, min_capability=last.min_capability, floats=last.floats)


def part_of(wanted: Wanted, listing: Listing, version: Version | None, versions: Versions) -> Part:
    """Make a framework's part. `version` is the one that gets installed, if known. `versions` has the rest."""
    is_resolved = wanted.settled_version() is None
    allowed = [release.version for release in wanted.releases()] if is_resolved else []
    if version:
        allowed = [*(older for older in allowed if older < version), version]
    alternatives = [build for one in allowed for build in published(wanted.framework, one)]
    with_label = [build for build in alternatives if build.label == wanted.label]
    if is_resolved and wanted.label_is_binding and with_label and wanted.framework == "torch":
        version = with_label[-1].version  # that index has no later one
    if version and (doubt := _never_published(wanted, version)):
        return Part(wanted.framework, None, tuple(alternatives), doubt=doubt)
    if listing.is_typed and cuda_of_label(wanted.label):
        alternatives = with_label

    if _is_cpu_only(wanted, listing, version):
        return Part(wanted.framework, None, tuple(alternatives), is_cpu_only=True)
    as_written = _as_written(wanted, version, versions) if version else None
    leaves_build_open = listing.is_typed and wanted.framework in ("jax", "cupy") and not wanted.label
    if as_written and leaves_build_open:
        return Part(wanted.framework, None, tuple(dict.fromkeys([*alternatives, as_written])))
    if as_written:
        as_written = _as_installed(as_written, wanted, listing, versions)
    doubt = _if_pre_release(wanted, listing, version)
    return Part(wanted.framework, as_written, tuple(alternatives), doubt=doubt, is_pre_release=bool(doubt))


def _if_pre_release(wanted: Wanted, listing: Listing, version: Version | None) -> str:
    """Say why a pinned alpha, beta or release candidate may not install."""
    pin = exact_pin(wanted.requirements)
    is_wheel = any(one in wanted.requirements for one, _ in listing.project.wheel_urls)
    if is_wheel or not re.match(r"[0-9.]+-?(?:a|b|rc)[0-9]", pin):
        return ""
    return f"{wanted.framework} {pin} is a pre-release, which the index may no longer have. Better pin {version}."


def _never_published(wanted: Wanted, version: Version) -> str:
    """Say why the build that is named is not believed: the release has builds only for later CUDAs, or much earlier.

    The tables lack nightlies, and some builds for a CUDA just after those that they list.
    """
    stated, builds = cuda_of_label(wanted.label), published(wanted.framework, version)
    is_nightly = "dev" in exact_pin(wanted.requirements)
    if wanted.framework not in ("torch", "jax") or not (stated and builds and wanted.label_is_binding) or is_nightly:
        return ""
    oldest = builds[0].cuda if wanted.framework == "torch" else builds[0].cuda.cut(1)
    if oldest <= stated and stated.major <= builds[-1].cuda.major:
        return ""
    labels = ", ".join(build.label for build in builds)
    return f"stackfix knows no {wanted.label} build of {wanted.framework} {version}, only {labels}."


def _is_cpu_only(wanted: Wanted, listing: Listing, version: Version | None) -> bool:
    if wanted.label:
        return wanted.label in _NOT_CUDA
    if listing.is_typed:
        return False
    names = {requirement.name for requirement in wanted.requirements}
    if wanted.framework == "tensorflow" and version and names == {"tensorflow"}:
        return version < _TENSORFLOW_HAS_CUDA_FROM and version.parts != _TENSORFLOW_1_WITH_CUDA
    return wanted.framework == "jax" and not any(extra.startswith("cuda") for extra in wanted.extras)


def _as_written(wanted: Wanted, version: Version, versions: Versions) -> Build | None:
    """Return the build that has the label, else the default one, else one that the metadata describes."""
    builds = published(wanted.framework, version)
    label = label_in(versions.get(wanted.framework, "").partition("+")[2]) or wanted.label
    labelled = next((build for build in builds if build.label == label), None)
    if labelled:
        return labelled
    stated = cuda_of_label(label) if wanted.label_is_binding else None
    if stated:
        build = from_metadata(wanted.framework, version, stated, _cudnn_in(versions, stated), label)
        named_for_it = [one.name for one in wanted.requirements if wanted.framework == "cupy" and label_in(one.name)]
        return replace(build, requirement=named_for_it[0]) if named_for_it else build
    if default := next((build for build in builds if build.is_default), None):
        return default
    cuda = cuda_in(versions)
    return from_metadata(wanted.framework, version, cuda, _cudnn_in(versions, cuda)) if cuda else None


def _as_installed(build: Build, wanted: Wanted, listing: Listing, versions: Versions) -> Build:
    """Say where the build's libraries come from, and which cuDNN it then gets."""
    if build.framework == "torch":
        return build
    from_wheels, cudnn_wheel = cuda_in(versions), _cudnn_in(versions, build.cuda)
    is_other_cudnn = bool(cudnn_wheel and build.cudnn and cudnn_wheel.major != build.cudnn.major)
    has_wheels = from_wheels is not None and from_wheels.major == build.cuda.major and not is_other_cudnn
    asks_for_wheels = any("local" not in extra for extra in wanted.extras) or (listing.is_typed and not wanted.extras)
    if not (asks_for_wheels and build.bundles_cuda):
        extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        build = replace(build, requirement=build.requirement.partition("[")[0] + extras)
        if not has_wheels:
            return replace(build, bundles_cuda=False, bundles_cudnn=False, floats=False)
    cudnn = build.cudnn
    if cudnn and build.floats:
        newest = max((one for one in releases.cudnn_series() if one.major == cudnn.major), default=cudnn)
        cudnn = newest if is_other_cudnn else cudnn_wheel or newest
    return replace(build, cudnn=cudnn, bundles_cuda=True, bundles_cudnn=True)


def other_cuda_user(listing: Listing, versions: Versions, from_conda: Version | None) -> Part | None:
    """Return a part for a workload that has no known framework, and yet installs CUDA: with pip, or with conda."""
    cuda = from_conda or cuda_in(versions)
    if cuda is None:
        return None
    name = f"the CUDA {cuda} code of {listing.name}"
    return Part("", replace(from_metadata("", cuda, cuda, _cudnn_in(versions, cuda)), name=name))


def unjudged_packages(names: Iterable[str]) -> list[str]:
    """List the packages that use the GPU with code of their own, which the tables do not describe."""
    for_gpu = filter(_FOR_THE_GPU.fullmatch, dict.fromkeys(names))
    return [name for name in for_gpu if not (frameworks.canonical_name(name) or _PART_OF_A_BUILD.fullmatch(name))]


def for_the_gpu(found: dict[str, Part], main: str) -> list[Part]:
    """Leave out the frameworks that are there for something else, such as loading data or reading logs."""
    kept = []
    for framework, part in found.items():
        # Without CUDA, TensorFlow still imports.
        is_plain_tensorflow = framework == "tensorflow" and part.as_written and not part.as_written.bundles_cuda
        is_for_cpu = part.is_cpu_only or (is_plain_tensorflow and main in found)
        if framework == main or not is_for_cpu:
            kept.append(part)
    return kept or list(found.values())


def as_plain_tensorflow(build: Build) -> Build:
    """Return TensorFlow 1.15.0 under the name that the project has for it. In that release, both have CUDA."""
    is_both = build.framework == "tensorflow" and build.version.parts == _TENSORFLOW_1_WITH_CUDA
    return replace(build, requirement="tensorflow") if is_both else build


def label_if_unnamed(implied: Wanted) -> str:
    """Return the label that a package such as jax-cuda12-plugin gives, where the workload names none itself."""
    return (
        implied.label if any(label_in(one.name) for one in implied.requirements) and implied.framework == "jax" else ""
    )


def with_each_build(part: Part, change: Callable[[Build], Build]) -> Part:
    as_written = part.as_written and change(part.as_written)
    return replace(part, as_written=as_written, alternatives=tuple(map(change, part.alternatives)))


def self_contained(build: Build) -> Build:
    """Return the build as an image or a conda environment has it, with a CUDA of its own."""
    return replace(build, bundles_cuda=True, bundles_cudnn=True)
