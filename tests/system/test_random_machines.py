"""The seeds of `python -m tests.property` that CI runs and `make test` has no time for."""

import pytest

from tests.property import apt_world, lifetimes, promises


@pytest.mark.parametrize("seed", range(10, 30))
def test_a_random_machine_gets_a_plan_that_keeps_the_promises_or_a_reason(seed):
    case = promises.draw(apt_world, seed)
    print(*case.story, sep="\n")
    assert promises.check(apt_world, case)


@pytest.mark.parametrize("seed", [0, 28, 43, 51, 593])
def test_a_pinned_machine_lives_through_two_years_of_upgrades(seed):
    life = promises.draw(lifetimes, seed)
    try:
        assert lifetimes.check(life)
    finally:
        print(*life.story, sep="\n")
