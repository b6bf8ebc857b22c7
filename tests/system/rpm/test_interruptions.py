"""Transactions that are killed or refused, with the real dnf and rpm."""

from functools import cache
from pathlib import Path

import pytest

from tests.bed.cache import cached
from tests.bed.hardware import T4
from tests.bed.machine import inside
from tests.bed.promises import codes, plan
from tests.bed.rpm import SERVED, RpmMachine, rpm_machine
from tests.bed.rpm_promises import apply, assert_whole, state
from tests.bed.shell import sh
from tests.standins import rpm_nvidia
from tests.standins.keys import Key
from tests.standins.rpm_package import Rpm
from tests.standins.rpm_system import FEDORA, ROCKY_9, SHELF
from tests.system.safety import tripwire

slow = pytest.mark.slow
SOURCE = Path(__file__).with_name("unpacking.c")
APPLY = ("apply", "--yes", "--driver", "580", "--module", "open")
ROLLBACK = ("rollback", "--yes")
HOLD_LOCK = "import fcntl, signal; fcntl.lockf(f := open('/var/lib/rpm/.rpm.lock', 'w'), fcntl.LOCK_EX); signal.pause()"


def with_550(release):
    stream = ["module enable nvidia-driver:550-dkms"] * (not release.is_fedora)
    headers = f"kernel-devel-matched-{release.kernels[0]}"
    return rpm_machine(release, *stream, f"install {headers} cuda-drivers-550.54.15 kmod-nvidia-latest-dkms-550.54.15")


def finishes(machine, *words):
    result = machine.stackfix(*words)
    assert result.returncode in (0, 2), result
    assert_whole(machine)
    return state(machine)


@cache
def undisturbed(release):
    """The states before and after a whole run, and that run's calls."""
    with RpmMachine(with_550(release), [T4]) as machine:
        start = state(machine)
        tripwire.arm(machine)
        assert machine.stackfix(*APPLY).returncode == 2
        calls = tripwire.calls(machine)
        tripwire.disarm(machine)
        return start, state(machine), calls


def kill_at_file(machine, number):
    library = cached(
        "unpacking", SOURCE.read_text(), lambda to: sh("gcc", "-shared", "-fPIC", "-o", to / "kill.so", SOURCE)
    )
    machine.run(f"echo {number} > /run/kill-at-file; echo {inside(library)}/kill.so >> /etc/ld.so.preload")


def both_ways_lead_out(machine, release):
    start, target, _ = undisturbed(release)
    with machine.copy() as twin:
        assert finishes(twin, *ROLLBACK) == start
    machine.run("rm -r /srv/rpm/*")  # everything was downloaded before the first change
    assert finishes(machine, *APPLY) == target


@pytest.mark.parametrize(
    ("release", "number"),
    [
        (ROCKY_9, 5),
        *(pytest.param(ROCKY_9, number, marks=slow) for number in (2, 8)),
        pytest.param(FEDORA, 5, marks=slow),
    ],
    ids=lambda value: getattr(value, "dist", value),
)
def test_dnf_killed_while_it_unpacks(boot, release, number):
    machine = boot(with_550(release), [T4])
    kill_at_file(machine, number)
    result = machine.stackfix(*APPLY)
    assert result.returncode == 1 and "stackfix rollback" in result.stderr, result
    machine.run("rm /run/kill-at-file")
    both_ways_lead_out(machine, release)


# Each package gets a number for its name, four directories down.
SCATTER = f"""
cp -rL {SERVED} /srv/scattered; cd /srv/scattered
for repository in $(find . -name repomd.xml | sed 's,/repodata/.*,,'); do (
    cd $repository; mkdir -p a/b/c/d
    find . -name '*.rpm' | cat -n | while read number file; do mv $file a/b/c/d/$number.rpm; done
    createrepo_c -q --keep-all-metadata --update .
) done
"""
AS_BASEURL = "sed -i -E 's,^baseurl=http://[^/]*,baseurl=file:///srv/scattered,' /etc/yum.repos.d/*"
AS_MIRRORS = """
for file in $(grep -l ^baseurl /etc/yum.repos.d/*); do
    sed -n 's/^baseurl=//p' $file > $file.mirrors; sed -i "s,^baseurl=.*,mirrorlist=file://$file.mirrors," $file
done
"""


@slow
@pytest.mark.parametrize(("release", "more"), [(ROCKY_9, ""), (FEDORA, AS_MIRRORS)], ids=["baseurl", "mirrorlist"])
def test_dnf_killed_while_it_unpacks_from_a_file_repository(boot, release, more):
    machine = boot(with_550(release), [T4])
    machine.run("\n".join([SCATTER, AS_BASEURL, more, "dnf clean all; dnf makecache"]))
    start = state(machine)
    kill_at_file(machine, 5)
    assert machine.stackfix(*APPLY).returncode == 1
    machine.run("rm /run/kill-at-file")
    drafts = "find /usr /etc -xdev -name '*;????????'"
    assert machine.run(drafts).stdout
    assert finishes(machine, *ROLLBACK) == start
    assert machine.run(drafts).stdout == ""
    packages = "find /srv/scattered -name '*.rpm'"
    before = machine.run(packages).stdout
    finishes(machine, *APPLY)
    assert machine.run(packages).stdout == before


@slow
@pytest.mark.parametrize("release", [ROCKY_9, FEDORA], ids=lambda release: release.dist)
@pytest.mark.parametrize("verb", ["install", "remove"])
def test_everything_killed_in_a_packages_script(boot, release, verb):
    machine = boot(with_550(release), [T4])
    machine.write(
        "/tmp/dkms", f'#!/bin/sh\n[ $1 != {verb} ] || exec sleep 600 > /run/halted\nexec {SHELF}/dkms "$@"\n', 0o755
    )
    machine.run("ln -sf /tmp/dkms /usr/sbin/dkms")
    process = machine.start("stackfix", *APPLY)
    machine.run("until [ -e /run/halted ]; do sleep 0.1; done")
    tripwire.kill_all_of(process)
    machine.run(f"ln -sf {SHELF}/dkms /usr/sbin/dkms")
    both_ways_lead_out(machine, release)


@slow
@pytest.mark.parametrize("later", [0, 1], ids=["before its record goes", "after"])
def test_everything_killed_just_after_the_transaction(boot, later):
    machine = boot(with_550(ROCKY_9), [T4])
    ending = [call for call in undisturbed(ROCKY_9)[2] if call.path.endswith("/rpm-transaction.json")][-1]
    tripwire.arm(machine, ending.number + later)
    process = machine.start("stackfix", *APPLY)
    print("killed at", tripwire.wait_for_halt(machine, process))
    tripwire.kill_all_of(process)
    tripwire.disarm(machine)
    both_ways_lead_out(machine, ROCKY_9)


@slow
def test_an_administrators_killed_upgrade_is_found_repaired_and_restorable(boot):
    machine = boot(with_550(ROCKY_9), [T4])
    machine.dnf("module", "reset", "nvidia-driver")
    machine.dnf("module", "enable", "nvidia-driver:570-dkms")
    kill_at_file(machine, 6)
    assert machine.dnf("upgrade", "*nvidia*", "cuda*", check=False).returncode
    machine.run("rm /run/kill-at-file")
    assert any(" " in versions for versions in machine.packages().values())
    shown = plan(machine)
    assert "dpkg-interrupted" in codes(shown)
    assert (result := machine.stackfix("apply", "--yes")).returncode in (0, 2), result
    assert not any(" " in versions for versions in machine.packages().values())
    assert_whole(machine)
    machine.reboot()
    assert not codes(plan(machine))
    assert (result := machine.stackfix(*ROLLBACK)).returncode in (0, 2), result


DAMAGE = {
    "no longer has a planned package": "rm /srv/rpm/{0}/libnvidia-ml-580.178.04*",
    "does not match its checksum": "sed -i s/stand-in/stand-up/ /srv/rpm/{0}/libnvidia-ml-580.178.04*",
    "not signed by a key": "printf 'gpgcheck=1\\ngpgkey=file:///tmp/key\\n' >> /etc/yum.repos.d/{0}.repo",
    "belongs to squatter": "rpm -i /tmp/squatter*.rpm",
}


@slow
@pytest.mark.parametrize("release", [ROCKY_9, FEDORA], ids=lambda release: release.dist)
def test_a_bad_download_or_a_file_conflict_stops_the_run_before_any_change(boot, release):
    machine, name = boot(rpm_machine(release), [T4]), rpm_nvidia.repository(release).name
    machine.run(f"cd /srv/rpm; cp -rL {name} copy; rm {name}; mv copy {name}")
    machine.write_rpm(Rpm("squatter", "1-1", files={"/usr/bin/nvidia-smi": "#!/bin/sh\n"}))
    machine.write("/tmp/key", Key.generate().armored)
    for message, damage in DAMAGE.items():
        with machine.copy() as twin:
            twin.run(damage.format(name))
            start = state(twin)
            result = twin.stackfix("apply", "--yes")
            assert result.returncode == 1 and message in " ".join(result.stderr.split()), result
            assert state(twin) == start


@slow
@pytest.mark.parametrize("release", [ROCKY_9, FEDORA], ids=lambda release: release.dist)
def test_a_plan_is_stale_when_dnf_would_do_more_and_waits_for_rpms_lock(boot, release):
    machine = boot(with_550(release), [T4])
    machine.stackfix("plan", *APPLY[2:], "-o", "/root/plan", check=True)
    machine.dnf(
        "install", machine.write_rpm(Rpm("simulator", "1-1", requires="nvidia-driver-cuda-libs(x86-64) < 3:560"))
    )
    start = state(machine)
    result = machine.stackfix("apply", "--yes", "--plan", "/root/plan")
    assert result.returncode == 1 and "has changed since the plan" in result.stderr and "simulator" in result.stderr, (
        result
    )
    assert state(machine) == start
    assert "--allow-remove simulator" in plan(machine, *APPLY[2:], expect=1)["blocked"]["message"]

    holder = machine.start("python3", "-c", HOLD_LOCK)
    machine.run("until grep -q WRITE /proc/locks; do sleep 0.05; done")
    desired = (*APPLY[2:], "--allow-remove", "simulator")
    assert "package-lock" in codes(plan(machine, *desired), "warning")
    result = machine.stackfix("apply", "--yes", "--lock-timeout", "1", *desired)
    assert result.returncode == 1 and "still locked" in result.stderr and str(holder.pid) in result.stderr, result
    machine.run(f"kill {holder.pid}")
    apply(machine, plan(machine, *desired), *desired)


@slow
@pytest.mark.parametrize("release", [ROCKY_9, FEDORA], ids=lambda release: release.dist)
def test_a_removal_whose_script_fails_stops_at_that_step_and_is_finished_later(boot, release):
    machine = boot(rpm_machine(release), [T4])
    start = state(machine)
    finishes(machine, *APPLY, "--cuda", "12.9")
    machine.run("mv /usr/bin/update-alternatives /root")
    failing = '#!/bin/sh\n[ $1 != --remove ] && /root/update-alternatives "$@"\n'
    machine.write("/usr/bin/update-alternatives", failing, 0o755)
    result = machine.stackfix(*ROLLBACK)
    assert result.returncode == 1 and "script of cuda-toolkit-12-9-config-common" in result.stderr, result
    machine.run("mv /root/update-alternatives /usr/bin")
    assert finishes(machine, *ROLLBACK) == start
