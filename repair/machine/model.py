"""Everything that stackfix knows about one machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from repair.knowledge.components import PackageKind
from repair.knowledge.gpus import GpuModel
from repair.knowledge.kernel_limits import KernelLimit, kernel_limit
from repair.machine.containers.model import Containers
from repair.machine.packages import Packages
from repair.machine.xorg import Section
from repair.versions import ModuleFlavour, Version

Platform = Literal["native", "wsl", "container", "jetson"]
KeyState = Literal["enrolled", "requested", "absent", "unknown"]

KERNELS_HOST = "the host that supplies this machine's kernel"


class Switcher(NamedTuple):
    """What has a laptop's NVIDIA GPU switched off."""

    command: str
    """Empty where the program is not known, or was not found."""
    files: tuple[str, ...]


class System(NamedTuple):
    id: str = ""
    """os-release's ID: "ubuntu", "linuxmint"."""
    name: str = ""
    """For people: "Ubuntu 14.04"."""
    release: str = ""
    codename: str = ""
    like: tuple[str, ...] = ()
    base_codename: str = ""
    """Of the Ubuntu or Debian release that a derivative is built on."""
    architecture: str = "x86_64"
    platform: Platform = "native"
    dgx: bool = False
    image_managed: str = ""
    """Why changes to this root would not last, if they would not."""
    driver_manager: str = ""
    """Who looks after the driver here, if not the package manager."""
    serves_only_guests: bool = False
    """Its GPUs are for pods or virtual machines, which do not use its libraries."""
    secure_boot: bool | None = False
    switched_off_by: Switcher | None = None
    has_gpu_device: bool | None = None
    """In a container or under WSL: whether /dev has a GPU in it. None elsewhere, and where that is not known."""
    gcc: Version | None = None
    """What `gcc` runs."""
    other_gccs: tuple[int, ...] = ()
    can_hold_kernel: bool = False
    """The boot loader takes the newest kernel by itself, and stackfix's guard can keep it on another."""

    @property
    def is_given_its_module(self) -> bool:
        """Whether its host loads the module, so that the libraries have to follow it."""
        return self.platform == "container" or self.driver_manager == KERNELS_HOST

    @property
    def distribution_release(self) -> str:
        """Changes with a release upgrade, and not with a point release: "noble", "rocky-9"."""
        name = self.base_codename or self.codename or f"{self.id}-{self.release.partition('.')[0]}"
        return re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)[:60]


class Gpu(NamedTuple):
    address: str
    device_id: int
    model: GpuModel | None
    """None for a GPU that the tables do not know."""
    bound_to: str = ""
    """The kernel driver in use: "nvidia", "nouveau", "vfio-pci" or nothing."""
    console_only: bool = False
    """A small card that the installed driver has dropped, beside GPUs that it serves."""
    failed_with: Version | None = None
    """The installed driver, if it has failed to start this GPU since the boot."""
    always_opted_in: bool = False
    """The administrator has set NVreg_OpenRmEnableUnsupportedGpus, so early open modules accept any card."""
    opted_in_branch: int | None = None
    """The installed branch, if its own package or build sets that. Another branch's may not."""

    @property
    def name(self) -> str:
        return self.model.name if self.model else f"NVIDIA GPU 10de:{self.device_id:04x}"

    @property
    def passed_through(self) -> bool:
        return self.bound_to in ("vfio-pci", "pci-stub", "pciback")


class Module(NamedTuple):
    """An NVIDIA kernel module, loaded or on disk."""

    version: Version | None
    flavour: ModuleFlavour | None = None
    path: str = ""
    signer: str = ""
    package: str = ""


class Kernel(NamedTuple):
    release: str
    running: bool = False
    boots_next: bool = False
    installed: bool = True
    """False for a running kernel whose files have been removed."""
    unindexed: bool = False
    """It lacks depmod's index, so modprobe finds none of its modules."""
    headers: bool = False
    module: Module | None = None
    """The one that `modprobe nvidia` would take."""
    built_with_gcc: int | None = None
    stale_initramfs: str = ""
    """How the initramfs disagrees with the disk, if it does."""
    passed_over: bool = False
    """It would boot next, but that stackfix's guard keeps the default on an older one."""
    excluded: bool = False
    """stackfix has told DKMS to skip it, as the driver does not compile for it."""


class DkmsEntry(NamedTuple):
    module: str
    version: str
    has_source: bool = True
    build_log: str = ""


class Library(NamedTuple):
    """One copy of a driver library."""

    soname: str
    path: str
    version: Version | None
    kind: Literal["driver", "stub", "compat"] = "driver"
    package: str = ""
    found_by: str = ""
    """Empty in the system's own directories, else "LD_LIBRARY_PATH" or the ld.so.conf.d file that leads to it."""
    listed_as: str = ""
    """The path that the loader knows it by, before links are followed."""
    is_damaged: bool = False
    """The file is cut short, or is no library. Only the system's first libcuda is tried."""
    stray_files: tuple[str, ...] = ()
    """Of a driver's library that someone has copied here, where the loader would take it before any package's."""

    @property
    def is_stray(self) -> bool:
        return bool(self.stray_files)


class ConfigLine(NamedTuple):
    path: str
    number: int
    text: str
    package: str = ""
    """The one that owns the file."""


class Driver(NamedTuple):
    """The driver as the kernel and the loader see it, whatever the packages claim."""

    loaded: Module | None = None
    idle: bool = True
    uvm_idle: bool = True
    nouveau_loaded: bool = False
    nouveau_blocked: bool = False
    blocked_by: tuple[ConfigLine, ...] = ()
    """modprobe settings that keep the nvidia module from loading, unless a graphics switcher wants them."""
    libraries: tuple[Library, ...] = ()
    """In the loader's order."""
    unpackaged: tuple[str, ...] = ()
    """Driver files that no package owns: the traces of a .run install."""
    strays_are_its_own: bool = False
    uninstaller: str = ""
    dkms: tuple[DkmsEntry, ...] = ()
    signing_key: str = ""
    """The certificate that DKMS signs with."""
    signing_key_state: KeyState = "unknown"
    own_builds_load: bool = False
    """What is loaded shows that Secure Boot lets a module in that was built here."""
    uvm_stuck: bool = False
    """nvidia_uvm never finished loading or unloading."""
    max_cuda: Version | None = None
    """The newest CUDA that libcuda itself says it runs."""
    kernel_log: tuple[str, ...] | None = None
    """The driver's lines; None where the log may not be read."""

    @property
    def own_libraries(self) -> list[Library]:
        """The installed driver's, in the loader's order."""
        return [lib for lib in self.libraries if lib.kind == "driver" and (self.strays_are_its_own or not lib.is_stray)]

    @property
    def library_version(self) -> Version | None:
        return next((library.version for library in self.own_libraries if library.version), None)


class Toolkit(NamedTuple):
    version: Version
    root: str
    packaged: bool = True
    default: bool = False
    """The one that /usr/local/cuda leads to."""
    has_nvcc: bool = True
    present: bool = True
    """False where its packages are installed and its files are gone."""
    max_gcc: Version | None = None
    on_path: bool = True
    """For a new login shell."""
    found_by_loader: bool = True
    uninstaller: str = ""


class Cudnn(NamedTuple):
    version: Version
    built_for: Version | None = None
    path: str = ""
    package: str = ""
    """Empty for a copy unpacked by hand."""
    found_by: str = ""
    present: bool = True
    """False where a package is installed and its library is missing."""
    seen_by_loader: bool = True
    files: tuple[str, ...] = ()
    """Of a copy unpacked by hand."""


class GraphicsDevice(NamedTuple):
    """A PCI graphics device of any vendor."""

    address: str
    vendor: int
    has_outputs: bool = True
    is_boot_device: bool = False
    """The firmware drew its own screen on it."""
    does_modesetting: bool = False
    has_monitor: bool = False
    """Known only while it does modesetting."""

    @property
    def is_nvidia(self) -> bool:
        return self.vendor == 0x10DE


class Nouveau(NamedTuple):
    blacklist: tuple[ConfigLine, ...] = ()
    kernels: frozenset[str] | None = None
    """The releases that have its module; None where that is not known."""
    has_firmware: bool = False


class Display(NamedTuple):
    devices: tuple[GraphicsDevice, ...] = ()
    has_login: bool = False
    """A display manager starts at boot."""
    uses_x: bool = False
    """There is an X server, and the login is not for Wayland alone."""
    uses_wayland: bool = False
    runs_wayland: bool = False
    """A Wayland session or login screen is up now, and none of X."""
    x_sections: tuple[Section, ...] = ()
    x_drivers: frozenset[str] = frozenset()
    """Those that were found, of nvidia, nouveau, modesetting and the ones that the configuration names."""
    found_x_modules: bool = False
    """The search for them found X's own driver, so one that it did not find is missing."""
    libraries: frozenset[str] = frozenset()
    """Those that the loader knows, of GLX, GLX_nvidia and EGL_nvidia."""
    modeset_options: tuple[ConfigLine, ...] = ()
    """modprobe's settings of nvidia-drm.modeset. The last one counts."""
    boot_arguments: tuple[str, ...] = ()
    """Of the running kernel, as far as they concern the two drivers."""
    boot_settings: tuple[ConfigLine, ...] = ()
    """The lines of GRUB's settings that have such arguments."""
    has_update_grub: bool = False
    nouveau: Nouveau = Nouveau()

    def without_driver_files(self) -> Display:
        """Forget what was found of NVIDIA's graphics files, so that only its packages tell what is there."""
        return self._replace(x_drivers=self.x_drivers - {"nvidia"}, libraries=frozenset(), found_x_modules=False)


@dataclass(frozen=True)
class Machine:
    name: str
    system: System = field(default_factory=System)
    gpus: tuple[Gpu, ...] = ()
    has_nvswitch: bool = False
    has_nvlink5: bool = False
    """Its switches also need a subnet manager."""
    lacks_ib_umad: bool = False
    """The module through which that subnet manager reaches the switches is not loaded."""
    kernels: tuple[Kernel, ...] = ()
    driver: Driver = field(default_factory=Driver)
    toolkits: tuple[Toolkit, ...] = ()
    dangling_cuda_link: str = ""
    """Where /usr/local/cuda points, if nothing is there."""
    cudnns: tuple[Cudnn, ...] = ()
    """In the loader's order."""
    packages: Packages = field(default_factory=Packages)
    display: Display = field(default_factory=Display)
    containers: Containers = field(default_factory=Containers)
    wants_containers: bool | None = None
    """Its desired state has --containers; False for --no-containers."""
    wants_no_driver: bool = False
    """Its desired state has --driver none."""
    wants_headless: bool = False
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of the configuration files that a plan may touch, and of stackfix's own state."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    today: str = ""
    """When it was read, as in 2026-12-30."""

    @property
    def host_gpus(self) -> tuple[Gpu, ...]:
        """Those that this machine's driver has to serve."""
        return tuple(gpu for gpu in self.gpus if not (gpu.passed_through or gpu.console_only))

    @property
    def models(self) -> tuple[GpuModel, ...]:
        return tuple(dict.fromkeys(gpu.model for gpu in self.host_gpus if gpu.model))

    @property
    def owns_driver(self) -> bool:
        """False where the driver is someone else's, such as Windows's or a container's host's, or no GPU needs one."""
        return self.system.platform == "native" and bool(self.host_gpus) and not self.system.driver_manager

    @property
    def nvidia_has_screen(self) -> bool:
        """Whether the screen is on one of the host's NVIDIA GPUs, and not on integrated graphics or a BMC."""
        addresses = {gpu.address for gpu in self.host_gpus}
        with_outputs = [device for device in self.display.devices if device.has_outputs]
        with_monitor = [device for device in with_outputs if device.has_monitor]
        screens = with_monitor or [device for device in with_outputs if device.is_boot_device] or with_outputs
        if not all(device.address in addresses for device in screens):
            return False
        return any(device.has_monitor or not device.does_modesetting for device in screens)

    @property
    def dkms_sources(self) -> list[Module]:
        """What DKMS builds for each kernel: from packages, or as the .run installer registered it."""
        packaged = [
            Module(classification.version, classification.module)
            for _, classification in self.packages.of_kind(PackageKind.DKMS_MODULE)
        ]
        registered = any(entry.has_source and entry.version == str(self.driver_version) for entry in self.driver.dkms)
        if packaged or not (self.driver.unpackaged and registered):
            return packaged
        return [Module(self.driver_version, self.module_flavour)]

    @property
    def dkms_package(self) -> str:
        """The version of the driver's packages where DKMS builds its module; else empty."""
        libcudas = [
            package
            for package, classification in self.packages.of_kind(PackageKind.LIBCUDA)
            if classification.version == self.driver_version
        ]
        return libcudas[0].version if libcudas and self.packages.of_kind(PackageKind.DKMS_MODULE) else ""

    @property
    def built_up_to(self) -> Version | None:
        """The newest kernel series that has a module of this driver."""
        series = []
        for kernel in self.kernels:
            has_this_driver = kernel.module is not None and kernel.module.version == self.driver_version
            if has_this_driver and (version := Version.find(kernel.release)):
                series.append(version.series)
        return max(series, default=None)

    @property
    def kernel_limit(self) -> KernelLimit:
        if not self.packages.of_kind(PackageKind.DKMS_MODULE) and self.driver_version:
            return kernel_limit(self.driver_version).with_proof(self.built_up_to)
        return self.packages.kernel_limit.with_proof(self.built_up_to)

    @property
    def running_kernel(self) -> Kernel | None:
        return next((kernel for kernel in self.kernels if kernel.running), None)

    @property
    def next_kernel(self) -> Kernel | None:
        return next((kernel for kernel in self.kernels if kernel.boots_next), None)

    @cached_property
    def driver_version(self) -> Version | None:
        """The version that programs meet: the libraries', else the packages', else the module's."""
        if self.system.platform in ("wsl", "jetson"):
            return None  # Windows and L4T number their drivers differently
        loaded = self.driver.loaded.version if self.driver.loaded else None
        if self.system.is_given_its_module:
            return loaded or self.driver.library_version
        if self.wants_no_driver:
            loaded = None  # a removed driver's module stays in memory until the reboot
        packaged = self.packages.versions(PackageKind.LIBCUDA) or self.packages.versions(PackageKind.DKMS_MODULE)
        return self.driver.library_version or (packaged[-1] if packaged else loaded)

    @property
    def module_flavour(self) -> ModuleFlavour | None:
        """Of the module that the next boot loads, as far as that is known."""
        for kernel in (self.next_kernel, self.running_kernel):
            if kernel and kernel.module and kernel.module.flavour:
                return kernel.module.flavour
        for _, classification in self.packages.of_kind(PackageKind.DKMS_MODULE, PackageKind.PREBUILT_MODULE):
            if classification.module:
                return classification.module
        return self.driver.loaded.flavour if self.driver.loaded else None
