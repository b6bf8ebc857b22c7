"""What the released stackfix stored still opens. That release is taken from this repository's history, and run."""

import json
import subprocess
import sys
from functools import cache

import pytest

from tests.bed.cache import CHECKOUT, cached
from tests.bed.environment import ENVIRONMENT_INSIDE
from tests.bed.machine import inside
from tests.bed.promises import codes, plan
from tests.bed.repairing import execute
from tests.bed.shell import sh
from tests.bed.ubuntu import ubuntu_machine
from tests.standins.system import NOBLE

FORMAT_1 = "305714d"
ITS_OWN_DEPENDENCIES = ("distro>=1.8",)  # those that the checkout's environment lacks
SWITCH = ("--driver", "570")
slow = pytest.mark.slow


@cache
def _source():
    def export(folder):
        sh("git", "-C", CHECKOUT, "archive", "--output", folder / "source.tar", FORMAT_1, "repair")
        sh("tar", "-xf", folder / "source.tar", "-C", folder)
        sh(sys.executable, "-m", "pip", "install", "--no-compile", f"--target={folder}", *ITS_OWN_DEPENDENCIES)

    return inside(cached("released", (FORMAT_1, ITS_OWN_DEPENDENCIES), export))


def released(machine, *arguments):
    command = (f"{ENVIRONMENT_INSIDE}/bin/python", "-m", "repair", *arguments)
    return machine.run(*command, env={"PYTHONPATH": str(_source())}, check=False)


@pytest.fixture
def machine(boot):
    if subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", FORMAT_1], capture_output=True).returncode:
        pytest.skip("this checkout lacks the repository's history")
    return boot(ubuntu_machine(NOBLE, "nvidia-headless-535 nvidia-utils-535"))


def test_its_change_is_listed_has_its_pins_renewed_and_is_rolled_back(machine):
    start = machine.packages()
    assert released(machine, "apply", "--yes", *SWITCH).returncode == 2
    machine.reboot()
    assert {"pins-outdated"} <= codes(plan(machine), "warning")
    execute(machine)
    (history,) = json.loads(machine.stackfix("history", "--json", check=True).stdout)["hosts"]
    assert [entry["can_roll_back"] for entry in history["entries"]] == [True, True]

    assert [machine.stackfix("rollback", "--yes").returncode for _ in range(2)] == [0, 2]
    machine.reboot()
    assert (machine.packages(), machine.loaded_driver) == (start, "535.288.01")
    assert machine.run("getent passwd nvidia-persistenced; find /etc -name '*stackfix*'").stdout.count("\n") == 1


@slow
def test_its_snapshot_is_planned_and_its_saved_plan_applied(machine):
    assert released(machine, "snapshot", "-o", "/root/old.json").returncode == 0
    (host,) = json.loads(machine.stackfix("plan", "--json", "--snapshot", "/root/old.json", *SWITCH).stdout)["hosts"]
    assert host["install"] == plan(machine, *SWITCH)["install"]

    assert released(machine, "plan", "-o", "/root/saved", *SWITCH).returncode == 0
    assert machine.stackfix("apply", "--yes", "--plan", "/root/saved").returncode == 2
    machine.reboot()
    assert machine.loaded_driver == "570.211.01"


@slow
@pytest.mark.parametrize(("command", "driver"), [("apply", "570.211.01"), ("rollback", "535.288.01")])
def test_its_failed_change_is_finished_or_rolled_back(machine, command, driver):
    machine.run("mv /usr/bin/objcopy /root")  # the stand-in's module cannot be linked
    assert released(machine, "apply", "--yes", *SWITCH).returncode == 1
    machine.run("mv /root/objcopy /usr/bin")
    result = machine.stackfix(command, "--yes")
    assert result.returncode in (0, 2), result
    machine.reboot()
    assert machine.loaded_driver == driver
    assert execute(machine)["install"] == []  # it repairs what that release's purge took
