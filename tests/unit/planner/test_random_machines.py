"""A quick sample of what `python -m tests.property` draws by the thousand."""

import random

import pytest

from tests.paper import TrialFails
from tests.property import apt_world, container_world, promises


@pytest.mark.parametrize("seed", [*range(10), 199, 333, 387])
def test_a_random_machine_gets_a_plan_that_keeps_the_promises_or_a_reason(seed):
    case = promises.draw(apt_world, seed)
    print(*case.story, sep="\n")
    assert promises.check(apt_world, case)


def plan_after_a_failed_trial(**settings):
    case = apt_world.draw(random.Random(387))  # 470, with a new 6.17 kernel that lacks headers; CUDA 12.0 is requested
    machine = case.machine.but(**settings)
    with pytest.raises(TrialFails) as failure:
        machine.execute(machine.plan(case.desired))
    return failure.value.machine.plan(case.desired)


def test_a_driver_that_failed_its_trial_skips_that_kernel():
    plan = plan_after_a_failed_trial()
    assert plan.target.driver.startswith("550.")
    assert any(step.title.startswith("Have DKMS skip kernel 6.17") for step in plan.steps)


def test_a_driver_that_failed_its_trial_gives_way_where_no_guard_can_skip_the_kernel():
    assert plan_after_a_failed_trial(grub=False).target.driver.startswith("580.")


def test_containers_on_a_random_machine_change_only_the_toolkit_and_it_stays_whole():
    case = promises.draw(container_world, 1)
    print(*case.story, sep="\n")
    assert container_world.check(case) == "changed"
