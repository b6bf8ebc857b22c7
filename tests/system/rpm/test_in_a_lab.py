"""One inventory with both families."""

import pytest

from tests.bed.environment import CHECKOUT_INSIDE
from tests.bed.hardware import P100, T4
from tests.bed.lab import Lab
from tests.bed.lab_images import python
from tests.bed.machine import inside
from tests.bed.rpm import packages, rpm_machine, serve
from tests.bed.ubuntu import ubuntu_machine
from tests.standins.rpm_system import ALMA_8, FEDORA
from tests.standins.system import NOBLE

# EL 8 has no python3 on its PATH, only a Python 3.6 for the system's own tools.
# This one lacks dnf's bindings, so what needs them goes to the Python that has them.
PLATFORM_PYTHON = """
cat > /usr/libexec/platform-python <<'END'
#!/bin/sh
case "$*" in *"from libdnf import"*) exec /usr/bin/python3.11 "$@" ;; esac
LD_LIBRARY_PATH={0}/lib exec {0}/bin/python3 "$@"
END
chmod +x /usr/libexec/platform-python
sed -i '1s/python3/python3.11/' /usr/bin/dnf*
sed -i '1c#!/usr/bin/python3.11\\nimport sys; sys.path.append("{1}")' /usr/sbin/grubby
rm /usr/bin/python3
"""


@pytest.mark.slow
def test_ubuntu_alma_8_and_fedora_are_planned_changed_and_taken_back_together():
    with Lab() as lab:
        ubuntu = lab.add("ubuntu", ubuntu_machine(NOBLE), [T4])
        rpm_hosts = [lab.add("alma", rpm_machine(ALMA_8), [P100]), lab.add("fedora", rpm_machine(FEDORA), [T4])]
        for host in rpm_hosts:
            serve(host)
        rpm_hosts[0].run(PLATFORM_PYTHON.format(inside(python("3.6")), CHECKOUT_INSIDE))
        before = [packages(host) for host in rpm_hosts]

        plans = lab.report("plan", "--driver", "580", expect=0)
        assert {name: host["target"]["module"] for name, host in plans.items()} == {
            "ubuntu": "open",
            "alma": "proprietary",
            "fedora": "open",
        }
        assert (result := lab.stackfix("apply", "--driver", "580", "--yes")).returncode == 2, result
        for name, now in (("ubuntu", ubuntu.packages()), *((host.name, packages(host)) for host in rpm_hosts)):
            assert {change["name"]: change["version"] for change in plans[name]["install"]}.items() <= now.items()
        assert not any(host["install"] for host in lab.report("plan", expect=0).values())

        assert (result := lab.stackfix("rollback", "--yes")).returncode in (0, 2), result
        assert [packages(host) for host in rpm_hosts] == before
