"""A rollout that meets trouble. DKMS reads its override file in the middle of the package transaction."""

import re
import signal

import pytest

from tests.bed.lab import column
from tests.bed.promises import assert_settled
from tests.bed.ubuntu import founding_machine

OVERRIDE = "/etc/dkms/nvidia-361.conf"
HOLD = "touch /run/inside; until [ -e /run/go ]; do sleep 0.1; done\n"
IMPATIENT = "[ssh_connection]\nssh_extra_args = -o ServerAliveInterval=1 -o ServerAliveCountMax=3\n"


def wait_for(machine, condition):
    machine.run(f"until {condition}; do sleep 0.1; done", timeout=300)


def is_untouched(machine):
    return not machine.exists("/var/lib/stackfix")


def test_a_canary_that_fails_stops_the_rollout(lab):
    canary, second = (lab.add(name, founding_machine()) for name in ("a", "b"))
    canary.write(OVERRIDE, "MAKE[0]='echo error: no such compiler; false'\n")
    result = lab.stackfix("apply", "--yes", "--max-failures", "5", "--defer-reboot", "--after", "touch resumed")
    assert result.returncode == 1, result
    assert "stopped because a canary failed: a." in " ".join(result.stdout.split())
    assert "no such compiler" in result.stdout
    assert is_untouched(second)
    assert not lab.controller.exists("/home/admin/resumed")


@pytest.mark.slow
def test_a_link_cut_in_mid_transaction_loses_nothing(lab):
    host = lab.add("a", founding_machine())
    host.write(OVERRIDE, HOLD)
    lab.write("ansible.cfg", IMPATIENT)
    run = lab.start("apply", "--yes")
    wait_for(host, "[ -e /run/inside ]")
    lab.set_link("a", up=False)
    result = run.wait()
    assert result.returncode == 1, result
    assert "The link was lost during: 5. Purge" in result.stdout

    # The host's end of the connection goes too, and hangs up on what it started.
    host.run("kill -HUP $(pgrep -u admin -x sshd); touch /run/go")
    wait_for(host, "! pgrep -x apt-get")
    assert host.run("dpkg --audit").output == ""
    assert host.packages().keys() & {"nvidia-361", "nvidia-352"} == {"nvidia-361"}

    lab.set_link("a", up=True)
    assert column(lab.report("apply", "--yes", expect=2), "status") == {"a": "needs-reboot"}
    lab.reboot("a")
    assert_settled(host)


@pytest.mark.slow
def test_a_host_that_awaits_its_reboot_halts_this_run_and_the_next(lab):
    first, second, _ = (lab.add(name, founding_machine()) for name in "abc")
    hooks = ("--before", "echo out $STACKFIX_HOST >> log", "--after", "echo in $STACKFIX_HOST >> log")
    apply = ("apply", "--yes", "--no-gpu-test", "--batch", "1", *hooks)
    for _ in range(2):
        statuses = column(lab.report(*apply, expect=2), "status")
        assert statuses == {"a": "needs-reboot", "b": "not-reached", "c": "not-reached"}
        first.use_gpu()  # or the next plan would load the new module without a reboot
    assert is_untouched(second)
    assert lab.reboots == []

    lab.reboot("a")
    statuses = column(lab.report(*apply, "--defer-reboot", expect=2), "status")
    assert statuses == {"a": "done", "b": "needs-reboot", "c": "needs-reboot"}
    assert lab.run("cat log").stdout == "out a\nin a\nout b\nout c\n"

    lab.reboot("b")
    lab.report("verify", "-l", "b", "--become", "--no-gpu-test", expect=0)
    history = lab.report("history", expect=0)
    assert [host["entries"][0]["state"] for host in history.values()] == ["done", "done", "awaiting-reboot"]

    assert column(lab.report("unpin", "--yes", "-l", "a", expect=0), "status") == {"a": "done"}
    assert not first.exists("/etc/apt/preferences.d/00-stackfix.pref")


@pytest.mark.slow
def test_a_busy_canary_is_skipped_and_the_rest_can_be_repeated(lab):
    busy, _ = (lab.add(name, founding_machine()) for name in "ab")
    busy.use_gpu()
    lab.obey_reboots()
    result = lab.stackfix("apply", "--yes", "--reboot", "--no-gpu-test")
    assert result.returncode == 1, result
    assert "Canary: a" in result.stderr
    assert "Canary: b" in result.stderr
    assert "guest" in result.stdout
    assert result.stdout.endswith("To repeat it for just the rest, add: -l a\n")
    assert (lab.reboots, busy.packages().get("nvidia-361")) == (["b"], None)


@pytest.mark.slow
def test_a_canary_whose_gpu_does_not_compute_has_failed(lab):
    """No GPU answers in the bed."""
    _, second = (lab.add(name, founding_machine("nvidia-361")) for name in "ab")
    hosts = lab.report("apply", "--yes", "--driver", "keep", expect=1)
    assert column(hosts, "status") == {"a": "failed", "b": "not-reached"}
    assert any("CUDA" in found["message"] for found in hosts["a"]["remaining"] if found["severity"] == "fault")
    again = lab.report("apply", "--yes", "--driver", "keep", expect=1)
    assert column(again, "status") == {"a": "failed", "b": "not-reached"}
    assert is_untouched(second)


@pytest.mark.slow
def test_a_host_that_does_not_come_back_has_failed_and_halts_the_next_run(lab):
    _, second = (lab.add(name, founding_machine()) for name in "ab")
    lab.write("ansible.cfg", IMPATIENT)
    hosts = lab.report("apply", "--yes", "--reboot", "--reboot-timeout", "6", expect=1)
    assert (hosts["a"]["status"], hosts["a"]["error"]["code"]) == ("failed", "no-boot")

    lab.set_link("a", up=False)
    again = lab.stackfix("apply", "--yes", "--reboot")
    assert (again.returncode, "An earlier run left a unverified" in again.stdout) == (3, True), again
    assert is_untouched(second)

    lab.set_link("a", up=True)
    lab.reboot("a")
    statuses = column(lab.report("apply", "--yes", "--no-gpu-test", "-l", "a", expect=0), "status")
    assert (statuses, lab.run("ls .local/state/stackfix/unproved").stdout) == ({"a": "done"}, "")


@pytest.mark.slow
def test_ctrl_c_lets_the_transaction_end_and_starts_no_other_host(lab):
    first, second = (lab.add(name, founding_machine()) for name in "ab")
    first.write(OVERRIDE, HOLD)
    run = lab.start("apply", "--yes", "--defer-reboot")
    wait_for(first, "[ -e /run/inside ]")
    lab.controller.run(f"kill -{signal.SIGINT.value} -{run.pid}")
    first.run("touch /run/go")
    result = run.wait()
    assert result.returncode == 1, result
    assert "Stopped as asked." in result.stdout
    assert first.run("dpkg --audit").output == ""
    assert "nvidia-361" in first.packages()
    assert is_untouched(second)


@pytest.mark.slow
def test_a_saved_plan_is_checked_carried_out_once_and_refused_where_stale(lab):
    fresh, stale, _ = (lab.add(name, founding_machine("nvidia-361")) for name in "abc")
    lab.report("plan", "--driver", "keep", "-l", "a,b", "-o", "saved", expect=0)
    saved = ("apply", "--plan", "saved", "--no-gpu-test")
    assert column(lab.report(*saved, "--check", expect=0), "status") == {
        "a": "checked",
        "b": "checked",
        "c": "left-out",
    }
    assert "--yes" in lab.stackfix(*saved).stderr
    assert is_untouched(fresh)

    stale.write("/etc/apt/preferences.d/00-stackfix.pref", "# someone was here\n")
    hosts = lab.report(*saved, "--yes", expect=1)
    assert column(hosts, "status") == {"a": "done", "b": "refused", "c": "left-out"}
    assert hosts["b"]["error"]["code"] == "stale-plan"
    assert column(lab.report(*saved, "--yes", "-l", "a", "--before", "false", expect=0), "status") == {"a": "unchanged"}


@pytest.mark.slow
def test_on_a_terminal_it_asks_once_and_shows_a_live_line_for_each_host(lab):
    host = lab.add("a", founding_machine("nvidia-361"))
    terminal = ("script", "-qec", "stty cols 100 rows 30; stackfix apply -i hosts.ini --driver keep --no-gpu-test")
    declined = lab.run(*terminal, "/dev/null", input="n\n", env={"TERM": "xterm"}, check=False)
    assert (declined.returncode, is_untouched(host)) == (1, True), declined
    shown = lab.run(*terminal, "/dev/null", input="y\n", env={"TERM": "xterm"}).stdout
    assert shown.count("Go ahead?") == 1
    assert re.search(r"  a +0:\d\d  2\. Pin driver .*361", shown)
    assert "1 host: 1 done." in shown


@pytest.mark.slow
def test_a_repeated_rollback_goes_no_further_and_a_faulty_host_is_not_put_back(lab):
    host = lab.add("a", founding_machine())
    started = host.packages()
    host.stackfix("apply", "--yes")
    host.stackfix("unpin", "--yes", check=True)
    rollback = ("rollback", "--yes", "--no-gpu-test", "--after", "touch back")
    lab.stackfix(*rollback[:3])
    assert column(lab.report(*rollback, expect=0), "status") == {"a": "unchanged"}
    assert host.exists("/etc/apt/preferences.d/00-stackfix.pref")
    assert "nvidia-361" in host.packages()

    assert column(lab.report(*rollback, "--further", expect=2), "status") == {"a": "needs-person"}
    assert host.packages() == started
    assert not lab.controller.exists("/home/admin/back")
