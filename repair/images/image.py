"""What an image's configuration says that it needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from repair.images.documents import member
from repair.images.manifests import platform_of
from repair.images.requirements import Requirement, requirements_of
from repair.knowledge import frameworks
from repair.knowledge.needs import Needs
from repair.versions import Version
from repair.workloads import base_image

_CUDA = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}(?![0-9])")
_ARCHITECTURE = re.compile(r"([0-9]{1,2}\.[0-9])[af]?(\+PTX)?")
_MOST_REQUIREMENTS = 32  # the hook's own limit


@dataclass(frozen=True)
class Image:
    name: str
    """As the user wrote it."""
    platforms: tuple[str, ...] = ()
    """Empty if it names none."""
    needs: Needs | None = None
    """None if it does not say which CUDA it holds."""
    requirements: tuple[Requirement, ...] = ()
    says_it_has_compat: bool = False
    """It names its libraries for forward compatibility, as NVIDIA's framework images do, and lists no drivers."""
    is_for_jetson: bool = False

    def __str__(self) -> str:
        return self.name


def image_of(name: str, configuration: Mapping[str, object], tagged: str = "") -> Image:
    """Reduce a configuration. `tagged` is the image's name in a registry."""
    settings = member(configuration, "config", dict)
    environment = dict(str(entry).partition("=")[::2] for entry in member(settings, "Env", list))
    requirements = tuple(requirements_of(environment))[:_MOST_REQUIREMENTS]
    return Image(
        name,
        platforms=tuple(filter(None, [platform_of(configuration)])),
        needs=_needs(environment, member(settings, "Labels", dict)) or _needs_by_tag(tagged),
        requirements=requirements,
        says_it_has_compat=bool(environment.get("_CUDA_COMPAT_PATH") or environment.get("CUDA_DRIVER_VERSION")),
        is_for_jetson=environment.get("NVIDIA_REQUIRE_JETPACK", "").startswith("csv-mounts"),
    )


def _needs(environment: Mapping[str, str], labels: Mapping[str, object]) -> Needs | None:
    # NVIDIA's framework images have both the label and the requirement at 9.0, whatever they hold, so those come last.
    required = environment.get("NVIDIA_REQUIRE_CUDA", "").removeprefix("cuda>=")
    stated = (environment.get("CUDA_VERSION", ""), required, member(labels, "com.nvidia.cuda.version", str))
    cuda = next(filter(None, map(_CUDA.match, stated)), None)
    if cuda is None:
        return None
    cudnn = Version.find(member(labels, "com.nvidia.cudnn.version", str) or environment.get("CUDNN_VERSION", ""))
    architectures = _ARCHITECTURE.findall(environment.get("TORCH_CUDA_ARCH_LIST", "")[:500])
    return Needs(
        name=f"its CUDA {cuda[0]}",
        cuda=Version.parse(cuda[0]),
        cudnn=cudnn.cut(3) if cudnn else None,
        archs=tuple(Version.parse(number) for number, _ in architectures),
        ptx=tuple(Version.parse(number) for number, has_ptx in architectures if has_ptx),
        archs_confirmed=False,
    )


def _needs_by_tag(tagged: str) -> Needs | None:
    """Return the build in one of PyTorch's own runtime images, which name their CUDA in the tag only."""
    held = base_image.torch_in(tagged)
    if held is None:
        return None
    torch, cuda = held
    for build in frameworks.builds("torch", torch):
        if build.cuda.series == cuda.series:
            return replace(build, min_glibc=None)
    return Needs(name=f"its CUDA {cuda}", cuda=cuda)
