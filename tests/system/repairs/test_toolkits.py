"""Toolkits and libraries that cannot run here, or that programs do not find."""

import pytest

from tests.bed.hardware import K80, P100, V100
from tests.bed.promises import plan
from tests.bed.repairing import all_codes, assert_stays_fixed, execute, kinds, names, repair
from tests.bed.ubuntu import ubuntu_machine
from tests.standins.elf import library
from tests.standins.package import Link
from tests.standins.system import JAMMY, NOBLE
from tests.standins.toolkit import cudart, nvcc

slow = pytest.mark.slow


def nvidias(*installations, release=JAMMY):
    return ubuntu_machine(release, *installations, with_nvidia=True)


def working():
    return nvidias("cuda-drivers-570 cuda-toolkit-12-8 libcudnn9-cuda-12=9.10.2.21-1")


def unpack(machine, files):
    for path, content in files.items():
        if isinstance(content, Link):
            machine.run(f"mkdir -p $(dirname {path}); ln -sfn {content.target} {path}")
        else:
            machine.write(path, content, 0o755)
    machine.run("ldconfig")


def nvcc_says(machine):
    return machine.run("bash", "-lc", "nvcc --version", user="guest").stdout


def test_cuda_13_on_a_p100_gives_way_to_the_newest_that_it_runs(boot):
    machine = boot(nvidias("cuda-drivers-580 cuda-toolkit-13-0"), [P100])
    shown = repair(machine, "gpu-too-old")
    assert (shown["target"]["cuda"], shown["target"]["driver"]) == (["12.9"], shown["now"]["driver"])
    assert machine.run("readlink -f /usr/local/cuda").stdout == "/usr/local/cuda-12.9\n"
    assert "release 12.9" in nvcc_says(machine)
    assert_stays_fixed(machine)


@slow
def test_a_toolkit_too_new_for_the_driver_gets_the_nearest_driver_that_runs_it(boot):
    machine = boot(nvidias("cuda-drivers-570 cuda-toolkit-13-0"))
    shown = repair(machine, "driver-too-old")
    assert (shown["target"]["cuda"], shown["target"]["driver"]) == (["13.0"], "580.178.04")


@slow
def test_where_no_driver_can_follow_the_toolkit_gives_way(boot):
    machine = boot(nvidias("nvidia-driver-470 cuda-toolkit-12-4"), [K80])
    shown = repair(machine, "gpu-too-old")
    assert (shown["target"]["cuda"], shown["target"]["driver"]) == (["11.8"], "470.256.02")


def test_a_cudnn_that_dropped_the_v100_goes_back_and_stays_there(boot):
    machine = boot(nvidias("cuda-drivers-570 cuda-toolkit-12-8 cudnn9-cuda-12"), [V100])
    shown = repair(machine, "gpu-too-old")
    assert shown["target"]["cudnn"] == "9.10.2"
    assert_stays_fixed(machine)
    assert machine.packages()["libcudnn9-cuda-12"] == machine.packages()["libcudnn9-dev-cuda-12"] == "9.10.2.21-1"


@slow
def test_cudnn_and_nccl_that_an_upgrade_moved_to_another_cuda_come_back(boot):
    machine = boot(nvidias("cuda-drivers-550 cuda-toolkit-11-8 libcudnn8-dev libnccl-dev"))
    shown = repair(machine, "cudnn-mismatch")
    assert shown["target"]["driver"] == shown["now"]["driver"]
    assert machine.packages()["libcudnn8-dev"] == "8.9.7.29-1+cuda11.8"
    assert machine.packages()["libnccl-dev"] == "2.15.5-1+cuda11.8"


def test_a_cudnn_unpacked_by_hand_that_hides_the_packaged_one_is_set_aside_and_can_come_back(boot):
    machine = boot(working())
    unpack(
        machine, library("/usr/local/cuda/lib64", "libcudnn.so.9", "9.1.1") | {"/usr/local/cuda/include/cudnn.h": "x"}
    )
    shown = repair(machine, "cudnn-mismatch")
    assert (shown["install"], shown["remove"]) == ([], [])
    assert "/usr/local" not in machine.run("ldconfig -p | grep libcudnn").stdout
    assert not machine.exists("/usr/local/cuda/include/cudnn.h")
    machine.stackfix("rollback", "--yes")
    assert machine.exists("/usr/local/cuda/lib64/libcudnn.so.9.1.1")


def test_a_dangling_link_is_pointed_at_the_toolkit(boot):
    machine = boot(working())
    machine.run("ln -sfn cuda-11.2 /usr/local/cuda")
    assert repair(machine, "library-missing")["install"] == []
    assert machine.run("readlink -f /usr/local/cuda").stdout == "/usr/local/cuda-12.8\n"


@pytest.mark.parametrize(
    "folder", ["/usr/local/cuda/lib64/stubs", pytest.param("/usr/local/cuda-12.2/compat", marks=slow)]
)
def test_a_folder_that_hides_the_drivers_libcuda_is_taken_off_the_loaders_path(boot, folder):
    machine = boot(working())
    machine.apt("install", "cuda-compat-12-2")
    machine.write("/etc/ld.so.conf.d/00-local.conf", f"/opt/lab/lib\n{folder}\n")
    machine.run("ldconfig")
    assert kinds(repair(machine, "library-shadowed")) == ["disable-lines", "refresh-loader"]
    assert machine.read("/etc/ld.so.conf.d/00-local.conf").startswith("/opt/lab/lib\n#")
    assert "/usr/local" not in machine.run("ldconfig -p | grep libcuda.so.1").stdout


@slow
@pytest.mark.parametrize("copy", ["cp -a", "cp"])
def test_a_libcuda_that_was_copied_from_another_driver_is_removed_and_the_driver_stays(boot, copy):
    machine = boot(working())
    for version in ("520.61.05", "525.60.13"):
        unpack(machine, library("/srv/old", "libcuda.so.1", version))
    machine.run(f"{copy} /srv/old/* /usr/local/lib; ldconfig")
    assert kinds(repair(machine, "library-shadowed")) == ["set-aside", "refresh-loader"]
    assert "/usr/local" not in machine.run("ldconfig -p | grep libcuda.so.1").stdout
    machine.stackfix("rollback", "--yes")
    assert "/usr/local/lib/libcuda.so.1" in machine.run("ldconfig -p").stdout


@slow
def test_stubs_on_a_users_own_path_are_named_and_nothing_is_changed(boot):
    machine = boot(working())
    machine.run("ln -s libcuda.so /usr/local/cuda/lib64/stubs/libcuda.so.1")
    result = machine.stackfix(
        "plan", "--detailed-exitcode", env={"LD_LIBRARY_PATH": "/usr/local/cuda/lib64/stubs"}, user="guest"
    )
    assert "library-shadowed" in result.stdout
    assert "0 to install, 0 to purge" in result.stdout or "Nothing to change" in result.stdout


def test_a_gcc_too_new_for_nvcc_gets_an_older_one_beside_it(boot):
    machine = boot(nvidias("cuda-drivers-570 cuda-toolkit-12-2", release=NOBLE))
    shown = repair(machine, "host-compiler")
    assert names(shown["install"]) == {"gcc-12", "g++-12"}
    assert "nvcc -ccbin g++-12" in " ".join(shown["advice"])
    assert machine.run("gcc -dumpversion").stdout == "13\n"


def runfile_toolkit(root, version):
    uninstaller = f"#!/bin/sh\nrm -rf {root}/bin {root}/version.json\n"
    files = {f"{root}/bin/nvcc": nvcc(version), f"{root}/bin/cuda-uninstaller": uninstaller}
    return (
        files
        | {f"{root}/version.json": f'{{\n"cuda": {{\n"version": "{version}"\n}}\n}}\n'}
        | cudart(f"{root}/lib64", version, "amd64")
    )


@slow
def test_a_runfile_toolkit_over_the_packaged_one_is_uninstalled_and_the_packages_put_back(boot):
    machine = boot(working())
    unpack(machine, runfile_toolkit("/usr/local/cuda-12.8", "12.8.61"))
    shown = repair(machine, "runfile-conflict")
    assert "run-uninstaller" in kinds(shown)
    assert "V12.8.93" in nvcc_says(machine)


@slow
def test_a_runfile_toolkit_beside_the_distributions_stays_and_its_nvcc_is_the_one_found(boot):
    machine = boot(ubuntu_machine(JAMMY, "nvidia-driver-550", "nvidia-cuda-toolkit"))
    unpack(machine, runfile_toolkit("/usr/local/cuda-12.4", "12.4.131") | {"/usr/local/cuda": Link("cuda-12.4")})
    shown = repair(machine, "toolkit-mismatch")
    assert (shown["install"], shown["remove"], shown["target"]["cuda"]) == ([], [], ["11.5", "12.4"])
    assert "release 12.4" in nvcc_says(machine)


@slow
def test_cuda_none_takes_the_toolkit_and_its_settings_and_leaves_the_driver(boot):
    machine = boot(working())
    execute(machine, "--cuda", "12.8")
    execute(machine, "--cuda", "none", "--cudnn", "none")
    assert not [name for name in machine.packages() if name.endswith("-12-8") or "cudnn" in name]
    assert machine.run("ls /etc/profile.d /etc/ld.so.conf.d | grep stackfix", check=False).stdout == ""
    assert all_codes(plan(machine)) <= {"security-update"}
    assert machine.loaded_driver == "570.124.06"
