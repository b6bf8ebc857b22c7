"""What the name of a Dockerfile's base image tells. No registry is asked."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.requirements import Requirement

from repair.knowledge import frameworks, releases
from repair.knowledge.needs import Needs
from repair.versions import Version

_CUDA = re.compile(r"(?:.*/)?nvidia/cuda(?:gl)?:([0-9]{1,2}\.[0-9]{1,2})")
_TORCH = re.compile(r"(?:.*/)?pytorch/pytorch:([0-9]{1,2}\.[0-9]{1,2}(?:\.[0-9]{1,2})?)-cuda([0-9]{1,2})\.([0-9])")
_TENSORFLOW = re.compile(r"(?:.*/)?tensorflow/tensorflow:([0-9]+\.[0-9]+\.[0-9]+)-gpu")
_WITHOUT_CUDA = re.compile(
    r"(?:.*/)?(?:python|ubuntu|debian|rockylinux|almalinux|fedora|(?:mini|ana)conda3?)(?:[:@]|$)"
)
_FLAVOUR = re.compile(r"-(?:runtime|base)\b")
# These series have no image for their first release.
_FIRST_IMAGES = {
    "11.0": "11.0.3",
    "11.1": "11.1.1",
    "11.2": "11.2.2",
    "11.3": "11.3.1",
    "11.6": "11.6.1",
    "11.7": "11.7.1",
}


def needs_of(reference: str) -> Needs | None:
    """Return what one of NVIDIA's CUDA images needs. It asks for its release's own driver, with some exceptions."""
    match = _CUDA.match(reference)
    if match is None:
        return None
    cuda = Version.parse(match[1])
    release = releases.cuda_release(cuda)
    return Needs(name=reference, cuda=cuda, min_driver=release.min_driver.cut(1) if release else None)


def torch_in(reference: str) -> tuple[Version, Version] | None:
    """Return the release of torch and the CUDA that the tag of one of PyTorch's own images names."""
    match = _TORCH.match(reference)
    return (Version.parse(match[1]), Version.parse(f"{match[2]}.{match[3]}")) if match else None


def installed_in(reference: str) -> dict[str, str]:
    """Return the frameworks that the image holds already."""
    match = _TORCH.match(reference)
    return {"torch": f"{match[1]}+cu{match[2]}{match[3]}"} if match else {}


def requirements_of(reference: str, own: Sequence[Requirement]) -> list[Requirement]:
    """Return the TensorFlow that the image holds, unless the project's `own` requirements replace it."""
    match = _TENSORFLOW.match(reference)
    named = [one for one in own if frameworks.canonical_name(one.name) == "tensorflow"]
    if match is None or not all(one.specifier.contains(match[1]) for one in named):
        return []
    return [Requirement(f"tensorflow-gpu=={match[1]}")]


def is_known(reference: str) -> bool:
    return any(pattern.match(reference) for pattern in (_CUDA, _TORCH, _TENSORFLOW, _WITHOUT_CUDA))


def holds_framework(reference: str) -> bool:
    return bool(_TORCH.match(reference) or _TENSORFLOW.match(reference))


def cuda_of(reference: str) -> Version | None:
    if match := _CUDA.match(reference):
        return Version.parse(match[1])
    held = torch_in(reference)
    return held[1] if held else None


def nvcc_of(reference: str) -> Version | None:
    """Return the CUDA of the image's nvcc. None if it has none, or its name does not tell."""
    return None if _FLAVOUR.search(reference) else cuda_of(reference)


def lacks_nvcc(reference: str) -> bool:
    is_without_tools = cuda_of(reference) is not None and nvcc_of(reference) is None
    return is_without_tools or bool(_WITHOUT_CUDA.match(reference))


def with_nvcc(reference: str, cuda: Version, wanted: Version) -> str:
    """Name an image with an nvcc within `wanted`: this one's own `devel` twin, or else NVIDIA's for `cuda`."""
    own = cuda_of(reference)
    if own and own.within(wanted):
        return _FLAVOUR.sub("-devel", reference.partition("@")[0])
    system = "ubuntu22.04" if cuda >= Version.parse("11.7") else "ubuntu20.04"
    return f"nvidia/cuda:{_FIRST_IMAGES.get(str(cuda), f'{cuda}.0')}-devel-{system}"
