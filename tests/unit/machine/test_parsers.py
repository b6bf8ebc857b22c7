"""Raw text in, facts out."""

import pytest

from repair.machine.model import Module
from repair.machine.packages import Packages
from repair.machine.reading import read_machine
from repair.machine.snapshot import CommandResult, PathInfo, Snapshot
from repair.machine.system import read_system
from repair.model.errors import ResolutionError
from repair.planner.preconditions import require_persistent_root
from repair.versions import Version

V = Version.parse
LIB = "/usr/lib/x86_64-linux-gnu"


def machine(files=None, paths=(), commands=None, links=None, **rest):
    infos = {path: PathInfo(real=path) for path in paths} | {
        path: PathInfo(real, real) for path, real in (links or {}).items()
    }
    results = {key: CommandResult(0, output) for key, output in (commands or {}).items()}
    snapshot = Snapshot("test", files=files or {}, paths=infos, commands=results, **rest)
    return read_machine(snapshot, read_system(snapshot), Packages())


def kernels(*releases):
    return [
        path for release in releases for path in (f"/boot/vmlinuz-{release}", f"/lib/modules/{release}/modules.dep")
    ]


@pytest.mark.parametrize(
    ("os_release", "name", "like"),
    [
        (
            'NAME="Ubuntu"\nVERSION="14.04.6 LTS, Trusty Tahr"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="14.04"',
            "Ubuntu 14.04",
            ("debian",),
        ),
        ('NAME="Debian GNU/Linux"\r\nID=debian\r\nVERSION_ID="13"\r\n', "Debian 13", ()),
        (
            'NAME="Pop!_OS"\nID=pop\nID_LIKE="ubuntu debian"\nVERSION_ID="22.04"\nLOGO="open',
            "Pop!_OS 22.04",
            ("ubuntu", "debian"),
        ),
        ("", "an unknown distribution", ()),
    ],
)
def test_the_distribution_is_the_snapshots_and_never_this_machines(os_release, name, like):
    system = machine({"/etc/os-release": os_release}).system
    assert (system.name, system.like) == (name, like)


@pytest.mark.parametrize(
    ("os_release", "named"),
    [
        ('ID=debian\nVERSION="8 (jessie)"', ("debian", "jessie", "")),
        ('ID=ubuntu\nVERSION="14.04.6 LTS, Trusty Tahr"', ("ubuntu", "trusty", "")),
        ('ID=ubuntu\nVERSION="16.04.1 LTS (Xenial Xerus)"\nUBUNTU_CODENAME=xenial', ("ubuntu", "xenial", "xenial")),
        ("ID=linuxmint\nVERSION_CODENAME=wilma\nUBUNTU_CODENAME='noble'", ("linuxmint", "wilma", "noble")),
        ('ID=fedora\nVERSION="42 (Workstation Edition)"\nVERSION_CODENAME=""', ("fedora", "", "")),
        ('ID="ol"\nVERSION="9.4"', ("ol", "", "")),
    ],
)
def test_the_codename_is_found_wherever_a_release_states_it(os_release, named):
    system = machine({"/etc/os-release": os_release}).system
    assert (system.id, system.codename, system.base_codename) == named


def test_only_display_devices_are_gpus():
    devices = {"01:00.0": ("0x1eb8", "0x030200"), "01:00.1": ("0x10f8", "0x040300"), "07:00.0": ("0x1af1", "0x068000")}
    files = {}
    for address, (device, pci_class) in devices.items():
        files |= {
            f"/sys/bus/pci/devices/0000:{address}/device": device + "\n",
            f"/sys/bus/pci/devices/0000:{address}/class": pci_class,
        }
    found = machine(files)
    assert ([gpu.name for gpu in found.gpus], found.has_nvswitch) == (["Tesla T4"], True)


@pytest.mark.parametrize(
    ("files", "boots"),
    [
        ({}, "6.8.0-100-generic"),
        (
            {"/etc/default/grub": 'GRUB_DEFAULT="Advanced options>Ubuntu, with Linux 6.8.0-9-generic"'},
            "6.8.0-9-generic",
        ),
        (
            {
                "/etc/default/grub": "GRUB_DEFAULT=saved",
                "/boot/grub/grubenv": "saved_entry=gnulinux-6.8.0-51-generic-advanced",
            },
            "6.8.0-51-generic",
        ),
        (
            {
                "/etc/default/grub": "GRUB_DEFAULT=0",
                "/boot/grub/grubenv": "saved_entry=gnulinux-6.8.0-51-generic-advanced",
            },
            "6.8.0-100-generic",
        ),
    ],
)
def test_the_next_kernel_is_grubs_choice_or_the_newest(files, boots):
    found = machine(files, kernels("6.8.0-9-generic", "6.8.0-51-generic", "6.8.0-100-generic"))
    assert found.next_kernel.release == boots


def test_of_debians_two_flavours_the_module_on_disk_is_the_one_that_modprobe_takes():
    folder = "/lib/modules/6.1.0-9-amd64/updates/dkms"
    commands = {
        f"modinfo {folder}/nvidia-current.ko": "version:        535.309.01\nlicense:        NVIDIA",
        f"modinfo {folder}/nvidia-tesla-470.ko.xz": "version:        470.256.02\nlicense:        NVIDIA",
    }
    files = {"/etc/modprobe.d/nvidia.conf": "install nvidia modprobe -i nvidia-tesla-470 $CMDLINE_OPTS\n"}
    assert machine(files, kernels("6.1.0-9-amd64"), commands).next_kernel.module.version == V("470.256.02")


@pytest.mark.parametrize(
    ("banner", "module"),
    [
        ("NVRM version: NVIDIA UNIX x86_64 Kernel Module  352.93  Tue Apr  5 2016", Module(V("352.93"), "proprietary")),
        (
            "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  570.86.15  Release Build",
            Module(V("570.86.15"), "open"),
        ),
    ],
)
def test_the_loaded_module_in_both_shapes(banner, module):
    assert machine({"/proc/driver/nvidia/version": banner}).driver.loaded == module


@pytest.mark.parametrize(("nvidia", "drm", "idle"), [(2, 0, True), (3, 0, False), (2, 1, False)])
def test_the_drivers_own_modules_do_not_make_it_busy(nvidia, drm, idle):
    files = {"/sys/module/nvidia/refcnt": f"{nvidia}\n", "/sys/module/nvidia_drm/refcnt": f"{drm}\n"}
    holders = [f"/sys/module/nvidia/holders/nvidia_{name}" for name in ("uvm", "modeset")]
    assert machine(files, holders).driver.idle == idle


def test_the_libraries_version_is_the_native_ones_whatever_comes_before_it():
    cache = (
        "\tlibcuda.so.1 (libc6,x86-64) => /usr/local/cuda/compat/libcuda.so.1\n"
        "\tlibcuda.so.1 (libc6) => /usr/lib/i386-linux-gnu/libcuda.so.1\n"
        f"\tlibcuda.so.1 (libc6,x86-64) => {LIB}/libcuda.so.1\n"
    )
    links = {
        "/usr/local/cuda/compat/libcuda.so.1": "/usr/local/cuda-12.8/compat/libcuda.so.570.124.06",
        "/usr/lib/i386-linux-gnu/libcuda.so.1": "/usr/lib/i386-linux-gnu/libcuda.so.470.256.02",
        f"{LIB}/libcuda.so.1": f"{LIB}/libcuda.so.535.309.01",
    }
    driver = machine(commands={"ldconfig": cache}, links=links).driver
    assert ([library.kind for library in driver.libraries], str(driver.library_version)) == (
        ["compat", "driver"],
        "535.309.01",
    )


def test_a_toolkit_is_found_once_and_its_own_files_outrank_its_directorys_name():
    root = "/usr/local/cuda-12.1"
    files = {
        f"{root}/include/cuda.h": "#define CUDA_VERSION 12040",
        f"{root}/include/crt/host_config.h": "#error -- unsupported GNU version! gcc versions later than 13 are not",
    }
    paths = [root, f"{root}/bin/nvcc", "/usr/local/cuda-11.2"]
    (toolkit,) = machine(files, paths, links={"/usr/local/cuda": root, "/usr/local/cuda-12": root}).toolkits
    assert (toolkit.version, toolkit.max_gcc, toolkit.default, toolkit.packaged) == (V("12.4"), V("13"), True, False)


def test_a_cudnn_tarball_copied_without_its_links_is_one_copy():
    copies = [f"/usr/local/cuda/lib64/libcudnn.so{suffix}" for suffix in (".7", ".7.6.5")]
    (cudnn,) = machine(paths=[*copies, "/usr/local/cuda/include/cudnn.h"]).cudnns
    assert (str(cudnn.version), cudnn.files) == ("7.6.5", (*copies, "/usr/local/cuda/include/cudnn.h"))


@pytest.mark.parametrize(
    ("suffix", "version"), [("6.5.48", "2"), ("7.0.64", "3"), ("7.0", "3"), ("6.0.21", "6.0.21"), ("7.0.5", "7.0.5")]
)
def test_cudnn_2_and_3_are_not_taken_for_6_and_7(suffix, version):
    (cudnn,) = machine(paths=[f"/usr/local/cuda/lib64/libcudnn.so.{suffix}"]).cudnns
    assert (str(cudnn.version), len(cudnn.files)) == (version, 1)


@pytest.mark.parametrize(
    ("signer", "taint", "loads"), [("DKMS module signing key", "PO", False), ("Lab CA", "PO", True), ("", "POE", True)]
)
def test_a_loaded_module_can_outweigh_a_key_that_is_not_enrolled(signer, taint, loads):
    key, release = "/var/lib/dkms/mok.pub", "6.1.0-9-amd64"
    files = {
        "/proc/sys/kernel/osrelease": release,
        "/sys/module/nvidia/version": "535.1",
        "/sys/module/nvidia/taint": taint,
    }
    commands = {f"mokutil {key}": "is not enrolled", f"modinfo /lib/modules/{release}/nvidia.ko": f"signer: {signer}"}
    assert machine(files, [key, *kernels(release)], commands).driver.own_builds_load == loads


@pytest.mark.parametrize(
    ("root", "lasts"),
    [
        ("- / ext4 rw", True),
        ("- / overlay rw", True),
        ("- / nfs4 rw", False),
        ("- / xfs ro", False),
        ("overlayroot / overlay rw", False),
    ],
)
def test_a_root_whose_changes_would_not_last(root, lasts):
    assert (machine({"/proc/mounts": root}).system.image_managed == "") == lasts


@pytest.mark.parametrize(("root", "may_be_recovery_mode"), [("- / ext4 ro", True), ("- / nfs4 ro", False)])
def test_a_read_only_disk_is_told_how_to_leave_recovery_mode(root, may_be_recovery_mode):
    with pytest.raises(ResolutionError) as refusal:
        require_persistent_root(machine({"/proc/mounts": root}))
    assert ("mount -o remount,rw /" in str(*refusal.value.remedies)) == may_be_recovery_mode


def test_an_unreadable_secure_boot_variable_is_unknown_and_not_off():
    assert (
        machine(unreadable={"/sys/firmware/efi/efivars/SecureBoot-1": "Permission denied"}).system.secure_boot is None
    )


@pytest.mark.parametrize(
    ("status", "output", "is_damaged"),
    [(1, "file too short", True), (-7, "", True), (1, "", False), (-9, "", False), (0, "12040", False)],
)
def test_libcuda_is_damaged_only_where_the_loader_shows_it(status, output, is_damaged):
    path = f"{LIB}/libcuda.so.1"
    commands = {
        "ldconfig": CommandResult(0, f"\tlibcuda.so.1 (libc6,x86-64) => {path}"),
        "cuDriverGetVersion": CommandResult(status, output),
    }
    snapshot = Snapshot("test", paths={path: PathInfo(real=path)}, commands=commands)
    (library,) = read_machine(snapshot, read_system(snapshot), Packages()).driver.libraries
    assert library.is_damaged == is_damaged
