"""A libcuda that someone has copied to where the loader takes it before the driver's."""

from dataclasses import replace

import pytest

from repair.machine.snapshot import CommandResult
from repair.model.desired_state import DesiredState
from repair.planner.planning import make_plan
from tests import paper
from tests.bed.hardware import RTX_4090, T4
from tests.standins.package import Link
from tests.standins.system import NOBLE
from tests.unit.checks.test_real_machines import LIB, assert_left_alone, serious

SETTINGS = "/etc/ld.so.conf.d/00-own.conf"
SHADOWED = {("library-shadowed", "fault")}


def working(gpu=RTX_4090):
    return paper.ubuntu(NOBLE, [gpu]).install("nvidia-driver-535").rebooted()


def with_copy(machine, folder, version, settings=SETTINGS):
    machine = machine.write(f"{folder}/libcuda.so.{version}", "x").write(settings, f"{folder}\n")
    return machine.write(f"{folder}/libcuda.so.1", Link(f"libcuda.so.{version}"))


def set_aside(plan):
    return [path for step in plan.steps if step.kind == "set-aside" for path in step.paths]


@pytest.mark.parametrize("version", ["525.60.13", "580.142"])
def test_a_copy_from_another_driver_goes_and_no_package_changes(version):
    plan = with_copy(working(), "/usr/local/lib", version).plan()
    assert (serious(plan), plan.install, plan.remove) == (SHADOWED, (), ())
    assert set_aside(plan) == ["/usr/local/lib/libcuda.so.1", f"/usr/local/lib/libcuda.so.{version}"]


def test_one_that_may_be_shared_blocks_the_plan_even_where_its_driver_is_on_offer():
    plan = with_copy(working(), "/shared/lib", "580.142").plan()
    assert (serious(plan), plan.blocked.code, plan.steps) == (SHADOWED, "library-shadowed", ())
    assert f"out of /shared/lib, or take that directory out of {SETTINGS}" in str(plan.blocked.remedies[0])


def test_a_copy_of_the_installed_driver_stays_until_the_driver_changes():
    installed = working().plan().now.driver
    assert_left_alone(with_copy(working(), "/usr/local/lib", installed))
    assert "/usr/local/lib/libcuda.so.1" in set_aside(
        with_copy(working(), "/usr/local/lib", installed).plan(driver="580")
    )
    assert with_copy(working(), "/shared/lib", installed).plan(driver="580").blocked.code == "library-shadowed"


def test_a_copy_that_the_loader_passes_over_matters_to_no_plan():
    machine = with_copy(working(), "/usr/local/lib", "525.60.13", "/etc/ld.so.conf.d/zz-own.conf")
    assert_left_alone(machine)
    plan = machine.plan(driver="580")
    assert (plan.blocked, set_aside(plan)) == (None, [])


def test_a_first_driver_is_not_left_behind_one():
    plan = with_copy(paper.ubuntu(NOBLE, [T4]), "/usr/local/lib", "525.60.13").plan(driver="580")
    assert plan.target.driver.startswith("580.") and "/usr/local/lib/libcuda.so.1" in set_aside(plan)


def test_a_copy_on_a_users_own_path_changes_nothing():
    snapshot = with_copy(working(), "/home/me/lib", "525.60.13", "/etc/ld.so.conf.d/zz-own.conf").snapshot()
    snapshot = replace(snapshot, environment={**snapshot.environment, "LD_LIBRARY_PATH": "/home/me/lib"})
    plan = make_plan(snapshot, DesiredState())
    assert (serious(plan), plan.blocked, plan.steps) == ({("library-shadowed", "warning")}, None, ())


def test_a_later_branchs_libcuda_stays_where_the_gpu_can_use_it():
    assert_left_alone(with_copy(working(T4), "/usr/local/cuda-compat", "580.142"))


def test_a_missing_libcuda_behind_a_copy_is_reinstalled_and_not_replaced():
    owned = working().snapshot().paths_matching(rf"{LIB}/libcuda\.so\..*")
    plan = with_copy(working().but(files=dict.fromkeys(owned)), "/usr/local/lib", "525.60.13").plan()
    assert serious(plan) == {*SHADOWED, ("library-missing", "fault")} and set_aside(plan)
    assert plan.install and not plan.remove and all(change.previous == change.version for change in plan.install)


def test_a_copy_is_no_driver():
    machine = with_copy(working(), "/usr/local/lib", working().plan().now.driver)
    for without in (
        machine.execute(machine.plan(driver="none")).rebooted(),
        with_copy(paper.ubuntu(NOBLE, [T4]), "/opt/a", "525.60.13"),
    ):
        plan = without.plan(driver="none")
        assert (plan.now.driver, plan.blocked, plan.install, plan.remove) == (None, None, (), ())


def test_every_release_beside_it_goes_with_it():
    names = ["libcuda.so.1", "libcuda.so.520.61.05", "libcuda.so.525.60.13"]
    machine = with_copy(working(), "/usr/local/lib", "525.60.13").write(f"/usr/local/lib/{names[1]}", "x")
    plan = machine.write("/usr/local/lib/libcuda.so", Link("libcuda.so.1")).plan()
    assert set_aside(plan) == [f"/usr/local/lib/{name}" for name in ("libcuda.so", *names)]


def test_one_that_usr_local_only_links_to_is_not_removed():
    machine = with_copy(working(), "/usr/local/lib", "525.60.13").write("/opt/libcuda.so.525.60.13", "x")
    plan = machine.write("/usr/local/lib/libcuda.so.525.60.13", Link("/opt/libcuda.so.525.60.13")).plan()
    assert (plan.blocked.code, plan.steps) == ("library-shadowed", ())


@pytest.mark.parametrize("request_", [{"update": True}, {"driver": "latest"}])
def test_a_shared_copy_that_stands_in_the_way_of_a_newer_driver_is_named(request_):
    plan = with_copy(working(), "/shared/lib", working().plan().now.driver).plan(**request_)
    assert "out of /shared/lib" in str(plan.blocked.remedies[0])


def test_a_damaged_copy_of_the_installed_driver_is_a_fault():
    snapshot = with_copy(working(), "/usr/local/lib", working().plan().now.driver).snapshot()
    commands = {**snapshot.commands, "cuDriverGetVersion": CommandResult(status=1, output="file too short")}
    assert serious(make_plan(replace(snapshot, commands=commands), DesiredState())) == {("library-missing", "fault")}
