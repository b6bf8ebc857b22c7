"""depmod's index, under a DKMS that deletes an empty one and never writes a missing one."""

import pytest

from tests.bed.base import TRIXIE
from tests.bed.promises import codes, plan
from tests.bed.round_trip import applied_then_rolled_back
from tests.bed.ubuntu import ubuntu, with_packages
from tests.standins.system import NOBLE
from tests.standins.ubuntu import archive

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(boot):
    return boot(with_packages(ubuntu(NOBLE, root=TRIXIE), "535", [archive(NOBLE)], "nvidia-driver-535"))


def test_a_rollback_across_branches_boots_with_the_old_driver(machine):
    """A stand-in kernel has no module of its own, so its index is empty while one driver gives way to the other."""
    with applied_then_rolled_back(machine, plan(machine, "--driver", "580"), "--driver", "580"):
        machine.reboot()
        assert machine.loaded_driver.startswith("580.")


def test_a_deleted_index_is_found_and_written_again(machine):
    driver = machine.loaded_driver
    machine.run(f"rm /lib/modules/{machine.kernel}/modules.dep*")
    assert "module-not-built" in codes(plan(machine))
    machine.stackfix("apply", "--yes", check=True)
    machine.reboot()
    assert machine.loaded_driver == driver


def test_a_rollback_whose_depmod_fails_does_not_advise_a_reboot(machine):
    machine.stackfix("apply", "--yes", "--driver", "580")
    machine.reboot()
    script = f'#!/bin/sh\n[ -e /lib/modules/{machine.kernel}/modules.dep ] && exec /root/depmod "$@"\n'
    machine.run("ln -s /usr/bin/kmod /root/depmod; rm /usr/sbin/depmod")
    machine.write("/usr/sbin/depmod", script, 0o755)
    result = machine.stackfix("rollback", "--yes")
    assert result.returncode and "depmod's index is missing" in result.output, result
    assert "Reboot to finish" not in result.output, result
