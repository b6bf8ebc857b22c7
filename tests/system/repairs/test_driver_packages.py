"""A driver whose packages have come apart, or that does not suit the GPU."""

from dataclasses import replace

import pytest

from tests.bed.debian import HEADLESS_470, debian_535
from tests.bed.hardware import GTX_1080, H100, K80, NVSWITCH, RTX_5090, V100
from tests.bed.promises import plan
from tests.bed.repairing import assert_stays_fixed, driver_versions, execute, kinds, message, names, repair
from tests.bed.ubuntu import ubuntu_machine
from tests.standins import driver, nvidia
from tests.standins import ubuntu as archive
from tests.standins.package import Package
from tests.standins.system import JAMMY, NOBLE

slow = pytest.mark.slow


def force_in(machine, repository, name, version):
    """As dpkg leaves it when an upgrade stops half-way."""
    package = next(p for p in repository.packages if (p.name, p.version, p.arch) == (name, version, "amd64"))
    machine.write("/tmp/one.deb", package.deb())
    machine.run("dpkg --force-depends --force-breaks -i /tmp/one.deb")


def test_a_set_split_across_versions_returns_to_the_one_that_is_loaded(boot):
    machine = boot(
        ubuntu_machine(
            JAMMY, "nvidia-driver-pinning-580.95.05", "--no-install-recommends cuda-drivers-580", with_nvidia=True
        )
    )
    machine.apt("purge", "nvidia-driver-pinning-580.95.05")
    force_in(machine, nvidia.repository("ubuntu2204"), "libnvidia-compute-580", "580.178.04-0ubuntu1")
    shown = repair(machine, "package-conflict")
    assert names(shown["install"]) == {"libnvidia-compute-580"}
    assert not shown["reboot"]
    assert driver_versions(machine) == {"580.95.05"}
    assert_stays_fixed(machine)


def test_a_set_split_across_branches_is_made_whole(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-dkms-535 nvidia-utils-570"))
    shown = repair(machine, "package-conflict")
    assert "a reboot will not help" in message(shown, "driver-library-mismatch")
    assert driver_versions(machine) == {"535.288.01"}


@slow
def test_a_set_from_two_repositories_comes_from_one(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    theirs = nvidia.repository("ubuntu2404", drivers=("535.288.01",))
    machine.add_repositories(theirs)
    force_in(machine, theirs, "nvidia-utils-535", "535.288.01-0ubuntu1")
    repair(machine, "package-conflict")
    assert len({v for name, v in machine.packages().items() if name.endswith("-535")}) == 1


@slow
def test_leftovers_of_an_old_branch_are_purged_and_nothing_else_changes(boot):
    machine = boot(debian_535())
    machine.apt("install", "--no-install-recommends", *HEADLESS_470)
    shown = repair(machine, "package-conflict")
    assert shown["install"] == []
    assert all("tesla-470" in name for name in names(shown["remove"]))
    assert not any("tesla-470" in name for name in machine.packages())


def test_holds_and_foreign_pins_in_the_way_are_shown_and_lifted(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    machine.run("apt-mark hold libnvidia-compute-535 make")
    theirs = "Package: firefox\nPin: version 1.*\nPin-Priority: 700\n"
    machine.write("/etc/apt/preferences", f"Package: *nvidia*-535*\nPin: version *\nPin-Priority: 1001\n\n{theirs}")
    shown = execute(machine, "--driver", "570")
    assert {"release-holds", "disable-lines"} <= set(kinds(shown))
    assert machine.run("apt-mark showhold").stdout == "make\n"
    assert machine.read("/etc/apt/preferences").endswith("\n" + theirs)
    assert_stays_fixed(machine)


def test_an_upgrade_that_died_of_trying_to_overwrite_is_finished(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    # An old branch's package that holds a path of the new one's, and does not say so.
    path = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.570.211.01"
    machine.install_deb(Package("libnvidia-extra-530", "530.41.03-0ubuntu1", files={path: "old"}))
    assert "trying to overwrite" in machine.apt("install", "nvidia-driver-570", check=False).output
    shown = repair(machine, "dpkg-interrupted")
    assert "libnvidia-extra-530" in names(shown["remove"])
    assert len(driver_versions(machine)) == 1


def test_an_interrupted_dpkg_is_finished(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    utils = archive.archive(NOBLE).find("nvidia-utils-535")
    machine.write("/tmp/killed.deb", replace(utils, scripts={"preinst": "kill -KILL $PPID"}).deb())
    machine.run("dpkg -i /tmp/killed.deb", check=False)
    assert "dpkg was interrupted" in machine.apt("install", "make", check=False).output
    shown = repair(machine, "dpkg-interrupted")
    assert names(shown["install"]) == {"nvidia-utils-535"}


@pytest.mark.parametrize(
    ("installed", "gpu", "code", "target"),
    [
        ("nvidia-driver-595", GTX_1080, "gpu-dropped-by-driver", ("580.142", "proprietary")),
        pytest.param("nvidia-driver-535", K80, "gpu-dropped-by-driver", ("470.256.02", "proprietary"), marks=slow),
        ("nvidia-driver-535", RTX_5090, "gpu-too-new-for-driver", ("570.211.01", "open")),
        pytest.param(
            "nvidia-driver-570-open", V100, "proprietary-module-required", ("570.211.01", "proprietary"), marks=slow
        ),
        ("nvidia-driver-570", RTX_5090, "open-module-required", ("570.211.01", "open")),
    ],
)
def test_a_driver_that_cannot_serve_the_gpu_gives_way_to_the_nearest_that_can(boot, installed, gpu, code, target):
    machine = boot(ubuntu_machine(NOBLE, installed), [gpu])
    shown = repair(machine, code)
    assert (shown["target"]["driver"], shown["target"]["module"]) == target
    assert any(name.startswith("xserver-xorg-video-nvidia") for name in machine.packages())
    assert ("Open Kernel" in machine.read("/proc/driver/nvidia/version")) == (target[1] == "open")
    assert_stays_fixed(machine)


@slow
def test_fabric_manager_of_another_version_is_brought_in_step(boot):
    machine = boot(
        ubuntu_machine(JAMMY, "cuda-drivers-535 nvidia-fabricmanager-535=535.104.05-1", with_nvidia=True),
        [H100, NVSWITCH],
    )
    shown = repair(machine, "fabric-manager")
    assert [(change["name"], change["version"]) for change in shown["install"]] == [
        ("nvidia-fabricmanager-535", "535.309.01-1")
    ]


def install_runfile(machine, version):
    """What NVIDIA's installer leaves: libraries and a module that no package owns, and its uninstaller."""
    files = {path: content for path, content in driver.libcuda(version).items() if isinstance(content, bytes)}
    module = f"/lib/modules/{machine.kernel}/kernel/drivers/video/nvidia.ko"
    for path, content in files.items():
        machine.write(path, content)
    machine.write("/tmp/link-module", driver.link_module(version, False), 0o755)
    machine.write(
        "/usr/bin/nvidia-uninstall", f"#!/bin/sh\nrm -f {' '.join(files)} {module} $0\nldconfig; depmod\n", 0o755
    )
    machine.run(f"mkdir -p $(dirname {module}); /tmp/link-module {module} nvidia {machine.kernel}; depmod; ldconfig")
    machine.write("/etc/modprobe.d/nvidia-installer-disable-nouveau.conf", driver.BLACKLIST)


def test_a_runfile_driver_over_the_packaged_one_is_uninstalled(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    install_runfile(machine, "550.54.15")
    shown = repair(machine, "runfile-conflict")
    assert shown["target"]["driver"] == "535.288.01"
    assert not next(step for step in shown["steps"] if step["kind"] == "run-uninstaller")["reversible"]
    assert machine.run("readlink -f /usr/lib/x86_64-linux-gnu/libcuda.so.1").stdout.endswith(".535.288.01\n")


@slow
def test_a_runfile_driver_stays_while_it_works_and_gives_way_when_a_kernel_outgrows_it(boot):
    machine = boot(ubuntu_machine(JAMMY))
    install_runfile(machine, "550.54.15")
    machine.reboot()
    assert plan(machine)["steps"] == []
    machine.apt("install", "linux-generic-hwe-22.04")
    shown = repair(machine, "module-not-built")
    assert shown["target"]["driver"] == machine.loaded_driver == "550.163.01"


def test_a_foreign_package_goes_only_when_it_is_named(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    machine.install_deb(Package("lab-renderer", "1.0", depends="libnvidia-gl-535"))
    blocked = plan(machine, "--driver", "570", expect=1)["blocked"]
    assert blocked["code"] == "would-remove"
    assert "--allow-remove lab-renderer" in blocked["message"]
    assert "lab-renderer" in names(execute(machine, "--driver", "570", "--allow-remove", "lab-renderer")["remove"])


@slow
def test_reinstall_brings_back_a_deleted_library_unasked_and_the_whole_set_when_asked(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    machine.run("rm /usr/lib/x86_64-linux-gnu/libcuda.so.*; ldconfig")
    assert "libnvidia-compute-535" in names(repair(machine, "library-missing")["install"])
    shown = execute(machine, "--reinstall")
    assert "nvidia-dkms-535" in names(shown["install"])
    assert all(change["previous"] == change["version"] for change in shown["install"])


@slow
@pytest.mark.parametrize("size", [0, 20000])
def test_a_library_that_is_cut_short_stops_jobs_and_is_reinstalled(boot, size):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"))
    # The stand-in is too small to lose a page.
    machine.run(f"cd /usr/lib/x86_64-linux-gnu; head -c {size} libz.so.1 > libcuda.so.1")
    assert machine.stackfix("verify", "--health-check").stdout.startswith("FAULT: library-missing")
    assert "libnvidia-compute-535" in names(repair(machine, "library-missing")["install"])
