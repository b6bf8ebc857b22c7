"""The components of the NVIDIA stack: their packages, what their versions are tied to, and whether they are pinned.

Both backends classify, select, mark and pin packages by this table. To add a component, see docs/dev/extending.md.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Literal, NamedTuple

PackageFormat = Literal["deb", "rpm"]


class PackageKind(Enum):
    """What a package does in the stack. A component has a kind of its own only if a rule has to name it."""

    LIBCUDA = "libcuda"
    DKMS_MODULE = "module source"
    PREBUILT_MODULE = "prebuilt module"
    DISPLAY = "display driver"
    DRIVER_PART = "part of the driver"
    DRIVER_METAPACKAGE = "driver metapackage"
    FABRIC_MANAGER = "Fabric Manager"
    DRIVER_COMPANION = "packaged apart from the driver, yet bound to its version"
    SIDE_BY_SIDE = "driver data whose versions coexist"
    TRANSITIONAL = "leads to another driver branch"
    HELPER = "tool that suits any driver version"
    EGL_PLATFORM = "EGL library that some packagings of the driver hold themselves"
    DRIVER_PIN = "pins a driver"
    TOOLKIT = "CUDA toolkit"
    TOOLKIT_PART = "part of a toolkit"
    TOOLKIT_METAPACKAGE = "metapackage that follows the newest toolkit"
    CUDNN = "cuDNN"
    NCCL = "NCCL"
    LIBRARY = "library"
    LIBRARY_PART = "headers, samples or metapackage of a library"
    CONTAINER_TOOLKIT = "container toolkit"


# The kernel module, as source for DKMS or akmods, or ready built.
KERNEL_MODULES = (PackageKind.DKMS_MODULE, PackageKind.PREBUILT_MODULE)
# These come from one build of the driver.
DRIVER_CORE = (PackageKind.LIBCUDA, PackageKind.DKMS_MODULE, PackageKind.DISPLAY, PackageKind.DRIVER_PART)
# These are packaged apart from the driver, and work only with its exact version.
COMPANIONS = (PackageKind.FABRIC_MANAGER, PackageKind.DRIVER_COMPANION)
# These must all be at one version.
DRIVER_SET = (*DRIVER_CORE, PackageKind.DRIVER_METAPACKAGE, *COMPANIONS)
# The driver's set with the prebuilt modules, whose packages are versioned by their kernel.
WHOLE_DRIVER = (*DRIVER_SET, PackageKind.PREBUILT_MODULE)
# Another driver replaces these, and `--driver none` removes them.
REMOVED_WITH_DRIVER = (*WHOLE_DRIVER, PackageKind.TRANSITIONAL)
WHOLE_TOOLKIT = (PackageKind.TOOLKIT, PackageKind.TOOLKIT_PART, PackageKind.TOOLKIT_METAPACKAGE)
# The main packages of the libraries that are built for one CUDA.
LIBRARIES = (PackageKind.CUDNN, PackageKind.NCCL, PackageKind.LIBRARY)
# A running job can fail when one of these is replaced or removed.
USED_BY_RUNNING_JOBS = (
    *DRIVER_CORE,
    PackageKind.FABRIC_MANAGER,
    PackageKind.TOOLKIT,
    PackageKind.TOOLKIT_PART,
    *LIBRARIES,
)


class TiedTo(Enum):
    """What decides which version of a component suits a machine."""

    DRIVER = "the driver's release, which is also its own version"
    KERNEL = "the driver's release and one kernel"
    TOOLKIT = "the toolkit that it is a part of"
    CUDA = "the CUDA version that it was built for"
    NOTHING = "nothing"


class Names(NamedTuple):
    """A component's packages of one kind, as regular expressions for whole names. Empty where a format has none."""

    kind: PackageKind
    deb: str = ""
    rpm: str = ""

    def pattern(self, package_format: PackageFormat) -> str:
        if package_format == "deb":
            return self.deb
        return self.rpm


@dataclass(frozen=True, eq=False, repr=False)
class Component:
    name: str
    """As messages spell it."""
    tied_to: TiedTo
    pinned: bool
    """Whether stackfix's pins hold it: with the driver if it is tied to that, else at its installed version."""
    packages: tuple[Names, ...]

    def __post_init__(self) -> None:
        if self.tied_to in (TiedTo.DRIVER, TiedTo.KERNEL) and not self.pinned:
            raise ValueError(f"{self.name} is tied to the driver, so the driver's pins hold it too.")

    def __repr__(self) -> str:
        return f"<Component {self.name}>"


def companion(name: str, *, deb: str, rpm: str) -> Component:
    """Declare packages that carry the driver's version. Once installed, they move and are pinned with the driver."""
    return Component(name, TiedTo.DRIVER, pinned=True, packages=(Names(PackageKind.DRIVER_COMPANION, deb, rpm),))


def library(
    name: str,
    *,
    deb: str,
    rpm: str,
    deb_parts: str = "",
    rpm_parts: str = "",
    kind: PackageKind = PackageKind.LIBRARY,
    pinned: bool = True,
) -> Component:
    """Declare a library that is built for one CUDA. Its parts are the headers and samples that share its version."""
    packages = (Names(kind, deb, rpm), Names(PackageKind.LIBRARY_PART, deb_parts, rpm_parts))
    return Component(name, TiedTo.CUDA, pinned, packages)


# With a driver's version number, these globs make a deb part of the driver. The pin file spells out the same list,
# and is compared with what hosts have, so a new component gets a declaration and no entry here.
DEB_DRIVER_GLOBS = (
    "nvidia-[0-9]*", "nvidia-driver*", "nvidia-dkms*", "nvidia-kernel-*", "nvidia-headless*", "nvidia-utils*",
    "nvidia-compute-*", "nvidia-firmware*", "nvidia-open", "nvidia-open-*", "nvidia-opencl-icd*", "nvidia-lib*",
    "nvidia-tesla-*", "nvidia-legacy-[0-9]*", "nvidia-smi", "nvidia-alternative", "nvidia-*-icd", "nvidia-vdpau-driver",
    "nvidia-cuda-mps", "nvidia-powerd", "nvidia-fabricmanager*", "nvidia-imex*",
    "nvidia-current*", "nvidia-experimental-*", "libnvidia-*", "libcuda1*", "libcudadebugger1", "libnvcuvid1",
    "libnvoptix1", "libnvsdm*", "lib*-nvidia*", "xserver-xorg-video-nvidia*", "firmware-nvidia-*", "cuda-drivers*",
    "nvlink5*",
)  # fmt: skip
_ANY_DRIVER_DEB = "|".join(DEB_DRIVER_GLOBS).replace("*", ".*")
_DRIVER_METAPACKAGES = r"cuda-drivers.*|nvidia-open(-\d+)?|nvlink5.*"
_FUSION = r"nvidia(-\d{3}xx)?"  # RPM Fusion names a legacy branch so
_SERIES = r"-\d{1,2}-\d"
_TOOLKIT_PARTS = (
    rf"(?!cuda-repo)(cuda|lib(cu|npp|nv)[a-z]*|gds-tools)(-[a-z-]+)?{_SERIES}(-config-common)?"
    r"|cuda-toolkit(-\d+)?-config-common"
)
_TOOLKIT_METAPACKAGES = r"cuda(-toolkit(-\d+)?)?"
_CUDNN = r"libcudnn\d+((-jit)?-cuda-\d+)?"
_CUDNN_PARTS = r"libcudnn\d+-[a-z0-9-]+|cudnn\d*(-[a-z0-9-]+)?"
_CONTAINER_PACKAGES = r"nvidia-container-(toolkit|runtime).*|libnvidia-container.*|nvidia-docker2"
_CONTAINER_RPMS = rf"{_CONTAINER_PACKAGES}|golang-github-nvidia-container-toolkit"

DRIVER = Component(
    "driver",
    TiedTo.DRIVER,
    pinned=True,
    packages=(
        Names(
            PackageKind.LIBCUDA,
            deb=r"libcuda1(-\d+(-updates)?)?|libnvidia-compute(-\d+(-server|-tesla)?)?|libnvidia-(tesla|legacy)-\w+-cuda1",
            rpm=rf"(nvidia-driver|xorg-x11-drv-{_FUSION})-cuda-libs",
        ),
        Names(
            PackageKind.DKMS_MODULE,
            deb=r"nvidia-dkms.*|nvidia-((open|tesla|legacy)(-\w+)?-)?kernel(-open)?-dkms|nvidia-\d+(-updates)?",
            rpm=rf"kmod-nvidia-(open|latest)-dkms|akmod-{_FUSION}",
        ),
        Names(PackageKind.SIDE_BY_SIDE, deb=r"nvidia-firmware-.*\d\.\d.*"),
        Names(PackageKind.DRIVER_METAPACKAGE, deb=_DRIVER_METAPACKAGES, rpm=_DRIVER_METAPACKAGES),
        Names(
            PackageKind.DRIVER_PART,
            deb=rf"(?!nvidia-driver-(local|pinning))({_ANY_DRIVER_DEB})",
            rpm=rf"nvidia-driver-.+|nvidia-kmod-(common|headers|source)|libnvidia-.+|kmod-{_FUSION}"
            rf"|xorg-x11-drv-{_FUSION}-[a-z-]+",
        ),
    ),
)
DISPLAY = Component(
    "display driver",
    TiedTo.DRIVER,
    pinned=True,
    packages=(
        Names(
            PackageKind.DISPLAY,
            deb=r"xserver-xorg-video-nvidia.*",
            rpm=rf"nvidia-driver|xorg-x11-nvidia|xorg-x11-drv-{_FUSION}",
        ),
    ),
)
# The debs and RPMs that hold the driver's GL and EGL libraries.
GL_PACKAGES = (
    r"libnvidia-gl(-\d+(-server)?)?|libglx-nvidia.*0|nvidia(-(tesla|legacy)(-\w+)?)?-driver-libs"
    rf"|xorg-x11-drv-{_FUSION}-libs"
)
# Up to Ubuntu 16.04 the module's package holds the X driver too.
X_DRIVER_PACKAGES = r"nvidia-\d+(-updates)?"
PREBUILT_MODULES = Component(
    "prebuilt modules",
    TiedTo.KERNEL,
    pinned=True,
    packages=(
        Names(
            PackageKind.PREBUILT_MODULE,
            deb=r"linux-modules-nvidia-\d{3}-.+",
            rpm=r"kmod-nvidia(-open)?-\d{3}\.[0-9.]+-[0-9.]+-[0-9.]+",
        ),
        Names(PackageKind.SIDE_BY_SIDE, deb=r"linux-objects-nvidia-\d{3}-.+|linux-signatures-nvidia-.*"),
    ),
)
FABRIC_MANAGER = Component(
    "Fabric Manager",
    TiedTo.DRIVER,
    pinned=True,
    packages=(
        Names(
            PackageKind.FABRIC_MANAGER,
            deb=r"nvidia-fabricmanager(-\d+)?|libnvidia-fmdrv1",
            rpm=r"nvidia-fabric-?manager(-\d+)?|libnvidia-fmdrv\d?",
        ),
        Names(PackageKind.DRIVER_COMPANION, deb=r"nvidia-fabricmanager.*", rpm=r"nvidia-fabric-?manager.*"),
    ),
)
# From driver 620 only a library of Fabric Manager follows the driver. This service has version numbers of its own.
FABRIC_MANAGER_SERVICE = "nvidia-fabricmanager-direct"
# Fabric Manager's start script runs these on NVLink 5 boards, and its package does not depend on them.
NVLINK5_TOOLS = ("nvlsm", "infiniband-diags")
CUDNN = library(
    "cuDNN",
    kind=PackageKind.CUDNN,
    deb=rf"{_CUDNN}|nvidia-cudnn",
    rpm=_CUDNN,
    deb_parts=_CUDNN_PARTS,
    rpm_parts=_CUDNN_PARTS,
)
# It is pinned only where --containers is remembered, and then to its series: see backends/container_toolkit.py.
CONTAINER_TOOLKIT = Component(
    "container toolkit",
    TiedTo.NOTHING,
    pinned=False,
    packages=(Names(PackageKind.CONTAINER_TOOLKIT, deb=_CONTAINER_PACKAGES, rpm=_CONTAINER_RPMS),),
)
# Its packages have the series in their names, so no upgrade leaves that series.
TOOLKIT = Component(
    "CUDA toolkit",
    TiedTo.TOOLKIT,
    pinned=False,
    packages=(
        Names(
            PackageKind.TOOLKIT,
            deb=rf"cuda-(toolkit|nvcc|core){_SERIES}|nvidia-cuda-toolkit",
            rpm=rf"cuda-(toolkit|nvcc){_SERIES}",
        ),
        Names(
            PackageKind.TOOLKIT_PART, deb=rf"{_TOOLKIT_PARTS}|libcublas(10|-dev)|nvidia-cuda-dev", rpm=_TOOLKIT_PARTS
        ),
    ),
)
TOOLKIT_METAPACKAGES = Component(
    "CUDA metapackages",
    TiedTo.TOOLKIT,
    pinned=True,
    packages=(Names(PackageKind.TOOLKIT_METAPACKAGE, deb=_TOOLKIT_METAPACKAGES, rpm=_TOOLKIT_METAPACKAGES),),
)
HELPERS = Component(
    "driver tools",
    TiedTo.NOTHING,
    pinned=False,
    packages=(
        Names(
            PackageKind.HELPER,
            deb=r"nvidia-(modprobe|settings.*|xconfig|persistenced|detect|legacy-check|prime)|libxnvctrl.*"
            r"|nvidia-(egl|vulkan|opencl|suspend)-common|nvidia-(fabricmanager|imex)-direct",
            rpm=r"nvidia-(modprobe|persistenced|settings|xconfig|libXNVCtrl(-devel)?)(-\d{3}xx)?"
            r"|dnf-plugin-nvidia|nvidia-(fabricmanager|imex)-direct",
        ),
        Names(PackageKind.DRIVER_PIN, deb=r"nvidia-driver-pinning-.*"),
    ),
)
EGL_PLATFORMS = Component(
    "EGL platforms",
    TiedTo.NOTHING,
    pinned=False,
    packages=(Names(PackageKind.EGL_PLATFORM, deb=r"libnvidia-egl-(gbm|xcb|xlib|wayland2?)1", rpm=r"egl-(gbm|x11)"),),
)

# The first declaration that fits a package decides. The toolkit's and the driver's patterns are wide, so they are last.
COMPONENTS = (
    FABRIC_MANAGER,
    companion("NSCQ", deb=r"libnvidia-nscq.*", rpm=r"libnvidia-nscq.*"),
    companion("IMEX", deb=r"(lib)?nvidia-imex.*", rpm=r"(lib)?nvidia-imex.*"),
    companion("NVSDM", deb=r"libnvsdm.*", rpm=r"libnvsdm.*"),
    CUDNN,
    library(
        "NCCL",
        kind=PackageKind.NCCL,
        deb=r"libnccl\d",
        rpm=r"libnccl",
        deb_parts=r"libnccl-(dev|static)",
        rpm_parts=r"libnccl-(devel|static)",
    ),
    CONTAINER_TOOLKIT,
    HELPERS,
    EGL_PLATFORMS,
    DISPLAY,
    PREBUILT_MODULES,
    TOOLKIT_METAPACKAGES,
    TOOLKIT,
    DRIVER,
)


class Match(NamedTuple):
    component: Component
    kind: PackageKind


def matches(package_format: PackageFormat, name: str) -> list[Match]:
    """Return the declarations that fit a package's name, in the table's order. Its version decides among them."""
    if not _any_name(package_format, COMPONENTS).fullmatch(name):
        return []
    return [match for fits, match in _each_name(package_format, COMPONENTS) if fits.fullmatch(name)]


@cache
def _each_name(package_format: PackageFormat, table: tuple[Component, ...]) -> list[tuple[re.Pattern[str], Match]]:
    found = []
    for component in table:
        for names in component.packages:
            found.append((re.compile(names.pattern(package_format)), Match(component, names.kind)))
    return found


@cache
def _any_name(package_format: PackageFormat, table: tuple[Component, ...]) -> re.Pattern[str]:
    """Join the table's patterns into one, which turns away a machine's thousands of other packages quickly."""
    patterns = []
    for component in table:
        for names in component.packages:
            patterns.append(names.pattern(package_format))
    return re.compile("|".join(filter(None, patterns)))
