"""Reaching hosts as the user's own Ansible and SSH would."""

import json

import pytest

from tests.bed.environment import CHECKOUT_INSIDE, ENVIRONMENT_INSIDE
from tests.bed.lab import column
from tests.bed.ubuntu import founding_machine

TRAP = "{{ lookup('pipe', 'touch /tmp/evaluated') }} $(touch /tmp/evaluated) \x1b]0;title\x07"


def test_host_keys_are_checked_and_a_hosts_text_stays_text(lab):
    known = lab.add("known", founding_machine())
    known.set_os_release(f'ID=ubuntu\nVERSION_ID="14.04"\nNAME="{TRAP}"\nPRETTY_NAME="{TRAP}"\n')
    known.run("python3", "-c", "import socket; socket.sethostname('/tmp/other')")
    known.run("sed -i '1i echo Welcome; printf unfinished' /home/admin/.bashrc")
    lab.add("stranger", founding_machine())
    lab.run("sed -i '$d' .ssh/known_hosts")

    result = lab.stackfix("verify", "-v")
    assert result.returncode == 3, result
    assert "Its SSH host key is not known" in result.stdout
    assert "driver-too-old" in result.stdout
    assert "\x1b" not in result.output

    lab.write("ansible.cfg", "[defaults]\nhost_key_checking = False\n")
    assert lab.stackfix("snapshot", "-o", "saved").returncode == 0
    assert lab.run("cd saved; stat -c %n:%a *").stdout.split() == ["known.json:600", "stranger.json:600"]
    assert TRAP in json.loads(lab.run("cat saved/known.json").stdout)["files"]["/etc/os-release"]
    assert not lab.controller.exists("/tmp/evaluated")
    assert not known.exists("/tmp/evaluated")
    assert lab.run("ls /tmp").stdout + known.run("ls /tmp").stdout == ""


@pytest.mark.slow
def test_a_controller_without_apt_has_the_host_simulate(lab):
    lab.add("a", founding_machine())
    with_apt = lab.report("plan", expect=0)
    lab.controller.run("rm /usr/bin/apt-get /usr/bin/apt-cache")
    assert lab.report("plan", expect=0) == with_apt
    assert with_apt["a"]["target"]["driver"] == "361.45.11"


@pytest.mark.slow
def test_passwords_come_from_the_vault_or_the_prompt_and_are_never_shown(lab):
    host = lab.add("a", founding_machine("nvidia-361"))
    needs_password(host)
    pin = ("apply", "--yes", "--no-gpu-test", "--driver", "keep")
    assert lab.report(*pin, expect=1)["a"]["error"]["code"] == "password-needed"
    assert column(lab.report(*pin, "-K", input="sesame-1\n", expect=0), "status") == {"a": "done"}

    lab.write("key", "sesame-2\n")
    lab.write("group_vars/gpu.yml", "ansible_become_password: sesame-1\n")
    lab.run(f"{ENVIRONMENT_INSIDE}/bin/ansible-vault encrypt --vault-password-file key group_vars/gpu.yml")
    assert "--ask-vault-pass" in lab.stackfix("unpin", "--yes").stderr
    lab.run("mkdir elsewhere; mv hosts.ini elsewhere/")  # the variables are now only in the current folder
    result = lab.stackfix("unpin", "--yes", "-v", "--ask-vault-pass", input="sesame-2\n", inventory="elsewhere")
    assert result.returncode == 0, result
    assert "sesame" not in result.output
    assert not host.exists("/etc/apt/preferences.d/00-stackfix.pref")


@pytest.mark.slow
def test_a_host_that_hangs_is_given_up_and_the_others_are_reported(lab):
    lab.add("a", founding_machine("nvidia-361"))
    lab.add("hung", founding_machine("nvidia-361")).run("sed -i '1i sleep 600' /home/admin/.bashrc")
    hosts = lab.report("verify", "--timeout", "15", expect=3)
    assert "--timeout" in hosts["hung"]["error"]["message"]
    assert "python3" not in lab.run("ps", "-ww", "-C", "ssh", "-o", "args=", check=False).stdout
    assert hosts["a"]["now"]["driver"] == "361.45.11"


def test_the_workstation_inventory_plans_for_this_machine(boot):
    machine = boot(founding_machine("nvidia-361"))
    result = machine.stackfix("plan", "--json", "-i", f"{CHECKOUT_INSIDE}/inventories/workstation.ini", user="guest")
    assert result.returncode == 0, result
    (host,) = json.loads(result.stdout)["hosts"]
    assert (host["name"], host["target"]["driver"], host["target"]["cuda"]) == ("localhost", "361.45.11", ["7.5"])


def needs_password(host):
    host.run("echo admin:sesame-1 | chpasswd; echo 'admin ALL=(ALL) ALL' > /etc/sudoers.d/admin")


SITE_SETTINGS = """\
[defaults]
stdout_callback = yaml
callbacks_enabled = profile_tasks
strategy = mitogen_linear
any_errors_fatal = True
no_log = True
force_color = True
task_timeout = 1
enable_task_debugger = True
local_tmp = /nonexistent
vault_password_file = key
[privilege_escalation]
become_ask_pass = True
become_user = guest
[ssh_connection]
pipelining = True
[tags]
run = web
skip = untagged
"""


def test_root_is_checked_before_any_drain_and_the_sites_settings_only_say_how_to_get_it(lab):
    first, second = (lab.add(name, founding_machine("nvidia-361")) for name in "ab")
    needs_password(second)
    pin = ("apply", "--yes", "--no-gpu-test", "--driver", "keep", "--before", "touch drained")
    hosts = lab.report(*pin, expect=1)
    assert column(hosts, "status") == {"a": "not-reached", "b": "refused"}
    assert hosts["b"]["error"]["code"] == "password-needed"
    assert not lab.controller.exists("/home/admin/drained")
    assert not first.exists("/var/lib/stackfix")

    site = "/home/admin/my site, {{ 1 }} é"
    lab.write(f"{site}/ansible.cfg", SITE_SETTINGS)
    lab.write(f"{site}/key", "sesame-2\n")
    lab.run("mv", "hosts.ini", site)
    shell = {"ANSIBLE_STDOUT_CALLBACK": "yaml", "TMPDIR": site, "JOB_ID": "nightly", "ANSIBLE_VERBOSITY": "4"}
    shell |= {"HOME": "/nonexistent"}
    hosts = lab.report(*pin, "-l", "b", input="sesame-1\n", cwd=site, env=shell, expect=0)
    assert column(hosts, "status") == {"b": "done"}
