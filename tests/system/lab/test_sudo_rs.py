"""Becoming root through the real sudo-rs, whose prompt, refusals and terminal are not sudo's."""

import json

import pytest

from repair.deploy.bundle import sudo_plugin
from repair.deploy.causes import WRONG_PASSWORD
from repair.host.locations import APT_PIN_FILE
from tests.bed.environment import ANSIBLE_PLAYBOOK
from tests.bed.lab import column
from tests.bed.lab_images import with_sudo_rs
from tests.bed.ubuntu import ubuntu_machine
from tests.standins.system import NOBLE
from tests.system.lab.test_access import needs_password
from tests.system.safety.scene import run

pytestmark = pytest.mark.slow
PIN = ("apply", "--yes", "--no-gpu-test", "--driver", "keep")


@pytest.fixture
def image():
    return with_sudo_rs(ubuntu_machine(NOBLE, "nvidia-headless-580"))


def test_in_a_lab(lab, image):
    host = lab.add("a", image)
    host.run("rm /etc/sudoers.d/admin")
    assert lab.report(*PIN, expect=1)["a"]["error"]["message"] == "This user may not use sudo."
    needs_password(host)
    assert lab.report(*PIN, expect=1)["a"]["error"]["code"] == "password-needed"
    assert lab.report(*PIN, "-K", input="mistyped\n", expect=1)["a"]["error"]["message"] == WRONG_PASSWORD

    lab.report("plan", *PIN[3:], "-o", "saved", expect=0)
    lab.run(ANSIBLE_PLAYBOOK, "-i", "hosts.ini", "saved/playbook.yml", "-e", "ansible_become_password=sesame-1")
    assert host.exists(APT_PIN_FILE)
    lab.write("ansible.cfg", "[privilege_escalation]\nbecome_method = ansible.builtin.sudo\n")
    assert column(lab.report("unpin", "--yes", "-K", input="sesame-1\n", expect=0), "status") == {"a": "done"}
    assert not host.exists(APT_PIN_FILE)


def test_a_long_answer_arrives_whole_and_with_its_status(lab, image):
    needs_password(lab.add("a", image))
    for path, text in sudo_plugin().items():
        lab.write(path, text)
    task = {
        "raw": "exec python3 -c 'import os; print(300000 * \"a\", flush=True); os._exit(3)'",
        "loop": list(range(40)),
        "register": "done",
        "failed_when": "done.rc != 3 or done.stdout.count('a') != 300000",
        "no_log": True,
    }
    lab.write("long.yml", json.dumps([{"hosts": "a", "become": True, "gather_facts": False, "tasks": [task]}]))
    result = lab.run(ANSIBLE_PLAYBOOK, "-i", "hosts.ini", "long.yml", "-e", "ansible_become_password=sesame-1")
    assert result.stdout.count("changed: [a]") == 40


def test_a_change_of_driver_and_its_reboot(lab, image):
    host = lab.add("a", image)
    needs_password(host)
    lab.obey_reboots()
    hosts = lab.report(*PIN[:-1], "570", "--reboot", "-K", input="sesame-1\n", expect=0)
    assert (column(hosts, "status"), lab.reboots) == ({"a": "done"}, ["a"])
    assert host.loaded_driver.startswith("570.")


def test_on_this_machine(boot, image):
    machine = boot(image)
    needs_password(machine)
    assert run(machine, *PIN, user="admin")["error"]["code"] == "password-needed"
    assert run(machine, *PIN, "-K", user="admin", input="mistyped\n")["error"]["message"] == WRONG_PASSWORD
    assert run(machine, *PIN, "-K", user="admin", input="sesame-1\n")["status"] == "done"
    assert machine.exists(APT_PIN_FILE)
