"""Each failure ends with its cause, and with a machine that is unchanged or can be restored."""

import pytest

from repair.model import steps
from repair.model.package_change import Change
from tests.standins.founding import PPA_361, ppa
from tests.standins.package import Package
from tests.system.safety.scene import (
    awkward_machine,
    every_step_plan,
    finishes,
    journal,
    monitor,
    plan_of,
    run,
    saved,
    site,
    state,
    upgrade_plan,
)

SITE = "/srv/repositories/site"
NEW_DEB = f"{SITE}/monitor_2.0_amd64.deb"
HOLD_THE_LOCK = """
import fcntl, signal
lock = open("/var/lib/dpkg/lock-frontend", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
open("/run/locked", "w")
signal.pause()
"""


@pytest.fixture
def machine(boot):
    return boot(awkward_machine())


def offer(machine, *packages):
    machine.publish(site(monitor("1:1.0"), *packages))
    machine.run("rm /var/lib/apt/lists/*site*; apt-get update")


def refused(machine, plan, code, *more):
    words = saved(machine, plan)
    before = state(machine)
    host = run(machine, *words, *more)
    assert (host["exit"], host["status"], host["error"]["code"]) == (1, "refused", code), host["said"]
    assert "Nothing has been changed." in host["said"]
    assert state(machine) == before
    return host


@pytest.mark.parametrize(
    ("damage", "code"),
    [(f"rm {NEW_DEB}", "missing-download"), (f"sed -i s/2.01:2.0/6.66:6.6/ {NEW_DEB}", "bad-download")],
)
def test_a_bad_download_over_http_changes_nothing_and_shows_no_password(machine, damage, code):
    machine.run(f"cp -rL {SITE} /srv/copy; rm {SITE}; mv /srv/copy {SITE}")
    machine.start("python3 -m http.server -b 127.0.0.1 -d /srv/repositories 8000")
    machine.write("/etc/apt/sources.list.d/site.list", "deb [trusted=yes] http://lab:hunter2@127.0.0.1:8000/site /\n")
    machine.run(f"until apt-get update --error-on=any; do sleep 0.1; done; {damage}", timeout=60)
    host = refused(machine, every_step_plan(), code, "--verbose")
    assert "monitor_2.0_amd64.deb" in " ".join(host["error"]["evidence"])
    assert "hunter2" not in host["said"]
    assert machine.run("grep -r hunter2 /var/lib/stackfix /run/stackfix /tmp", check=False).stdout == ""


def test_a_held_lock_names_its_holder_and_a_released_one_is_waited_for(machine):
    machine.write("/usr/bin/unattended-upgrade", "#!/usr/bin/python3" + HOLD_THE_LOCK, 0o755)
    holder = machine.start("exec unattended-upgrade")
    machine.run("until [ -e /run/locked ]; do sleep 0.05; done", timeout=60)
    host = refused(machine, upgrade_plan(), "package-lock", "--lock-timeout", "0.5")
    assert f"/usr/bin/unattended-upgrade (process {holder.pid} of root, running for" in host["error"]["message"]

    waiting = machine.start("stackfix", *saved(machine, upgrade_plan()))
    machine.run(f"until [ -s /run/stackfix/waiting.log ]; do sleep 0.05; done; kill {holder.pid}", timeout=60)
    assert "failed" not in waiting.wait().stderr
    assert machine.packages()["monitor"] == "1:2.0"


@pytest.mark.parametrize("folder", ["/var/cache/apt", "/boot"])
def test_too_little_space_is_refused(machine, folder):
    machine.run(f"cp -a {folder} /srv/kept; mount -t tmpfs -o size=64m small {folder}; cp -aT /srv/kept {folder}")
    machine.run(f"cat /dev/zero > {folder}/.full", check=False)
    plan = upgrade_plan(steps.RefreshInitramfs(title="Initramfs", kernels=(machine.kernel,)))
    host = refused(machine, plan, "no-space")
    assert host["error"]["evidence"] == [f"{folder} has 0 MB free and needs 1 MB"]


@pytest.mark.slow
def test_a_disk_that_fills_while_unpacking_is_named_and_leaves_both_ways_open(machine):
    offer(machine, monitor("1:2.0", files={"/opt/monitor/data": "x" * 300_000}))
    machine.run("mkdir /opt/monitor; mount -t tmpfs -o size=100k small /opt/monitor")
    words, before = saved(machine, upgrade_plan()), state(machine)
    host = run(machine, *words)
    assert (host["exit"], host["status"], host["error"]["code"]) == (1, "failed", "no-space"), host["said"]
    with machine.copy() as twin:
        finishes(twin, "rollback", "--yes")
        assert state(twin) == before
    machine.run("mount -o remount,size=1m /opt/monitor")
    finishes(machine, "apply", "--yes")
    assert machine.packages()["monitor"] == "1:2.0"


def test_a_failing_postinst_shows_its_words_and_leaves_both_ways_open(machine):
    script = "[ -e /run/mended ] || { echo 'the licence server said no'; exit 1; }"
    offer(machine, monitor("1:2.0", scripts={"postinst": script}))
    words, before = saved(machine, upgrade_plan()), state(machine)
    host = run(machine, *words, user="admin")
    assert (host["exit"], host["error"]["message"]) == (1, "The post-installation script of monitor failed.")
    assert host["error"]["evidence"][0] == "the licence server said no"
    assert "stackfix apply" in host["said"] and "To roll it back: stackfix rollback" in host["said"]
    assert [(entry["state"], entry["steps_done"]) for entry in journal(machine)] == [("failed", 3)]
    assert run(machine, "plan", user="guest")["install"] == host["install"]

    with machine.copy() as twin:
        finishes(twin, "rollback", "--yes")
        assert state(twin) == before
    machine.run("touch /run/mended")
    finishes(machine, "apply", "--yes")
    assert machine.packages()["monitor"] == "1:2.0"
    assert [entry["state"] for entry in journal(machine)] == ["done"]


@pytest.mark.slow
def test_a_new_request_after_a_failure_inherits_the_backup(machine):
    offer(machine, monitor("1:2.0", scripts={"postinst": "false"}), monitor("1:3.0"))
    words, before = saved(machine, upgrade_plan()), state(machine)
    assert run(machine, *words)["status"] == "failed"
    newer = steps.ChangePackages(title="Upgrade", install=(Change("monitor", "1:3.0", "1:2.0"),), remove=())
    finishes(machine, *saved(machine, plan_of(newer)))
    assert [entry["state"] for entry in journal(machine)] == ["continued", "done"]
    finishes(machine, "rollback", "--yes")
    assert state(machine) == before


@pytest.mark.slow
def test_a_failed_module_build_shows_the_compilers_error(machine):
    driver = ppa().find("nvidia-361", PPA_361)
    config = next(path for path in driver.files if path.endswith("dkms.conf"))
    error = "nv.c:12:3: error: implicit declaration of function get_user_pages"
    broken = {**driver.files, config: driver.files[config] + f"MAKE[0]=\"echo '{error}'; false\"\n"}
    machine.publish(ppa().without(driver.__eq__).adding(Package(**{**vars(driver), "files": broken})))
    machine.run("rm /var/lib/apt/lists/*graphics*; apt-get update")
    words, before = saved(machine, every_step_plan()), state(machine)
    host = run(machine, *words)
    assert (host["error"]["code"], host["error"]["evidence"][0]) == ("module-build-failed", error), host["said"]
    finishes(machine, "rollback", "--yes")
    assert state(machine) == before


def test_a_stale_plan_says_what_changed(machine):
    machine.run("echo '# mine' >> /etc/apt/preferences.d/local; apt-mark hold cuda; dpkg --purge digits")
    machine.apt("install", "--allow-change-held-packages", "-o", "DPkg::Options::=--force-confold", "monitor=1:2.0")
    machine.gpus.pop()
    machine.reboot()
    assert refused(machine, every_step_plan(), "stale-plan")["error"]["evidence"] == [
        "The GPUs are 10de:1401, and were 10de:1401, 10de:1401",
        "/etc/apt/preferences.d/local has been edited",
        "monitor is 1:2.0, and was 1:1.0",
        "cuda is now on hold",
    ]
    assert journal(machine) == []


def test_a_plan_that_would_now_take_more_with_it_is_stale(machine):
    machine.install_deb(Package("thesis", "1", depends="nvidia-352"))
    assert refused(machine, every_step_plan(), "stale-plan")["error"]["evidence"] == ["apt would also remove thesis 1"]


@pytest.mark.slow
def test_a_package_that_arrives_after_the_backup_stops_the_transaction(machine):
    machine.write("/tmp/thesis.deb", Package("thesis", "1", depends="nvidia-352").deb())
    # The disks are flushed after the last check before the first change.
    arrive = "#!/bin/sh\nrm $0; dpkg -i /tmp/thesis.deb\n"
    words = saved(machine, every_step_plan())
    machine.write("/usr/local/bin/sync", arrive, 0o755)
    error = run(machine, *words)["error"]
    assert (error["code"], error["evidence"]) == ("stale-plan", ["apt would also remove thesis 1"])
    assert {"thesis", "nvidia-352"} <= machine.packages().keys()


def test_jobs_on_the_gpu_stop_a_driver_change_unless_told_otherwise(machine):
    job = machine.use_gpu("guest")
    (named,) = refused(machine, every_step_plan(), "gpu-busy")["error"]["evidence"]
    assert named.startswith(f"python3 (process {job.pid} of guest, running for ")
    host = finishes(machine, *saved(machine, every_step_plan()), "--ignore-jobs")
    assert (host["reboot"], job.running) == (True, True)


@pytest.mark.slow
def test_a_desktop_session_alone_means_a_reboot_afterwards(machine):
    machine.run("cp /usr/bin/sleep /usr/bin/Xorg")
    machine.use_gpu("root", "Xorg 600")
    machine.use_gpu("guest")
    assert finishes(machine, *saved(machine, every_step_plan()))["reboot"] is True
    assert journal(machine)[-1]["state"] == "awaiting-reboot"
