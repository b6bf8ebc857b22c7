"""Unlike machines behind one inventory, over real SSH, as a user with sudo."""

import re

from tests.bed.debian import debian, debian_535, newest_470, newest_535, older_535
from tests.bed.environment import CHECKOUT_INSIDE
from tests.bed.hardware import K80
from tests.bed.lab import column
from tests.bed.lab_images import with_old_python
from tests.bed.promises import FINGERPRINT, after, codes
from tests.bed.ubuntu import founding_machine

DESIRED_STATES = ("-i", f"{CHECKOUT_INSIDE}/inventories/lab")


def break_libcuda(machine):
    """Split the driver's set, or where the archive has no older release, take a library out of it."""
    if older := older_535():
        machine.run(f"cd /tmp; apt-get download 'libcuda1={older}-*'; dpkg -i --force-depends libcuda1_*.deb")
    else:
        machine.run("dpkg --purge --force-depends libcuda1")


def test_a_mixed_lab_is_planned_applied_and_verified_and_a_second_run_changes_nothing(lab):
    lab.add("gpu01", debian_535())
    break_libcuda(lab.add("gpu02", debian_535()))
    lab.add("kepler01", debian(headers=True), [K80])
    lab.add("desk01", founding_machine())
    old = lab.add("desk02", with_old_python(founding_machine()))
    lab.add_unreachable("gone")
    lab.obey_reboots()
    assert re.match(r"Python 3\.[456]\.", old.run("python3 -V; ! ls /usr/bin/python3.*").stdout)
    before = {name: machine.packages() for name, machine in lab.hosts.items()}

    shown = lab.report("plan", *DESIRED_STATES, expect=3)
    assert shown.pop("gone")["error"]["code"] == "unreachable"
    drivers = {name: host["target"]["driver"] for name, host in shown.items()}
    assert drivers == {
        **dict.fromkeys(("gpu01", "gpu02"), newest_535()),
        **dict.fromkeys(("desk01", "desk02"), "361.45.11"),
        "kepler01": newest_470(),
    }
    assert (codes(shown["gpu01"]), shown["gpu01"]["install"], shown["gpu01"]["remove"]) == (set(), [], [])
    assert "libcuda1" in {change["name"] for change in shown["gpu02"]["install"]}
    assert shown["desk02"]["steps"] == shown["desk01"]["steps"]

    applied = lab.report("apply", *DESIRED_STATES, "--yes", "--reboot", "--no-gpu-test", expect=3)
    assert column(applied, "status") == {**dict.fromkeys(lab.hosts, "done"), "gone": "unreachable"}
    assert sorted(lab.reboots) == sorted(name for name in shown if shown[name]["reboot"])
    assert lab.reboots[-1] == "desk02"  # the only host that is no canary
    for name, machine in lab.hosts.items():
        assert machine.packages() == after(shown[name], before[name])
        assert machine.loaded_driver == drivers[name]
        assert machine.run('grep -ho \'"state": "[a-z-]*\' /var/lib/stackfix/journal/*').stdout.endswith("done\n")

    look = f"{FINGERPRINT}; ls -l --full-time /var/lib/stackfix/journal"
    settled = {name: machine.run(look).stdout for name, machine in lab.hosts.items()}
    again = lab.report("apply", *DESIRED_STATES, "--yes", "--reboot", "-l", "!gone", expect=0)
    assert column(again, "status") == dict.fromkeys(lab.hosts, "unchanged")
    assert {name: machine.run(look).stdout for name, machine in lab.hosts.items()} == settled

    verified = lab.stackfix("verify", *DESIRED_STATES)
    assert verified.returncode == 3, verified
    assert verified.stdout.startswith("6 hosts: 1 not read, 5 healthy.\n"), verified
    assert verified.stderr == ""
