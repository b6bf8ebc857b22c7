"""A libcuda that someone has copied to where the loader takes it before the driver's."""

from dataclasses import replace

import pytest

from repair.model.desired_state import DesiredState
from repair.planner.planning import make_plan
from tests import paper
from tests.bed.hardware import T4
from tests.standins.package import Link
from tests.standins.system import NOBLE
from tests.unit.checks.test_real_machines import assert_left_alone, serious

SETTINGS = "/etc/ld.so.conf.d/00-own.conf"
SHADOWED = {("library-shadowed", "fault")}


def working():
    return paper.ubuntu(NOBLE, [T4]).install("nvidia-driver-535").rebooted()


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
