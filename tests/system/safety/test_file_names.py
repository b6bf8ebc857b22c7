"""Names of files beyond ASCII: in UTF-8 under any locale, and in Latin-1."""

import json

import pytest

from tests.bed.lab import Lab
from tests.bed.lab_images import with_old_python
from tests.bed.promises import codes
from tests.system.safety.scene import awkward_machine, finishes, run, state

LATIN_1 = "$(printf 'b\\374ro')"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0"}
BLACKLIST = "echo 'install nvidia /bin/false' > /etc/modprobe.d/{}.conf"
STRAY_LIBCUDA = """d=/usr/local/{}; mkdir $d
cp "$(ldconfig -p | sed -n '/libcuda.so.1 .*64/s/.* => //p')" $d/libcuda.so.340.96
echo $d > /etc/ld.so.conf.d/00-own.conf; ldconfig"""
# No archive has this build, so the backup has to pack it from its files.
IN_THE_OLD_DRIVER = """cd /tmp; apt-get download nvidia-352; dpkg-deb -R nvidia-352_*.deb x
file={}; mkdir -p x${{file%/*}}; echo own > x$file; case $file in /etc/*) echo $file >> x/DEBIAN/conffiles; esac
sed -i 's/^Maintainer:.*/Maintainer: Site/' x/DEBIAN/control; dpkg-deb -b x own.deb; dpkg -i own.deb; rm -r x *.deb"""


def with_umlauts(machine):
    for scene in (BLACKLIST.format("büro"), STRAY_LIBCUDA.format("büro"), IN_THE_OLD_DRIVER.format("/etc/büro.conf")):
        machine.run(scene)
    machine.run("echo edited >> /etc/büro.conf")
    return machine


def assert_plans_both(shown):
    named = json.dumps(shown["steps"], ensure_ascii=False)
    assert "/etc/modprobe.d/büro.conf" in named and "/usr/local/büro/libcuda.so.1" in named


@pytest.mark.slow
def test_an_old_python_with_no_locale_reads_changes_and_restores_them():
    with Lab() as lab:
        host = with_umlauts(lab.add("old", with_old_python(awkward_machine())))
        host.run("sed -i /^AcceptEnv/d /etc/ssh/sshd_config; kill $(cat /run/sshd.pid)")
        host.run("while [ -e /run/sshd.pid ]; do sleep 0.1; done; /usr/sbin/sshd")
        before = state(host)
        assert_plans_both(lab.report("plan", expect=0)["old"])
        assert lab.report("apply", "--yes", "--no-gpu-test", expect=2)["old"]["error"] is None
        assert lab.report("rollback", "--yes", expect=2)["old"]["error"] is None
        assert state(host) == before


def test_this_machine_is_planned_alike_under_a_locale_of_ascii(boot):
    machine = with_umlauts(boot(awkward_machine()))
    shown = run(machine, "plan", env=ASCII)
    assert_plans_both(shown)
    assert shown["steps"] == run(machine, "plan")["steps"]
    assert machine.stackfix("plan", env=ASCII).stdout.isascii()


@pytest.mark.slow
def test_a_library_below_a_name_in_latin_1_is_found_and_the_plan_asks_to_rename_it(boot):
    machine = boot(awkward_machine())
    machine.run(f"mkdir /lib/modules/{LATIN_1}")
    machine.run(STRAY_LIBCUDA.format(LATIN_1))
    assert "library-shadowed" in codes(run(machine, "verify", "--no-gpu-test"))
    refused = machine.stackfix("plan")
    assert refused.returncode == 3 and "Rename it" in " ".join(refused.output.split()), refused


@pytest.mark.slow
def test_a_packages_file_with_a_name_in_latin_1_comes_back(boot):
    machine = boot(awkward_machine())
    machine.run(IN_THE_OLD_DRIVER.format(f"/usr/lib/nvidia-352/{LATIN_1}"))
    finishes(machine, "apply", "--yes", "--no-gpu-test")
    machine.run(f"test ! -e /usr/lib/nvidia-352/{LATIN_1}")
    finishes(machine, "rollback", "--yes")
    assert machine.run(f"cat /usr/lib/nvidia-352/{LATIN_1}").stdout == "own\n"


@pytest.mark.slow
def test_a_configuration_file_with_a_name_in_latin_1_stops_the_change(boot):
    machine = boot(awkward_machine())
    machine.run(IN_THE_OLD_DRIVER.format(f"/etc/{LATIN_1}.conf"))
    before = state(machine)
    host = run(machine, "apply", "--yes", "--no-gpu-test")
    assert (host["status"], host["error"]["code"], state(machine)) == ("refused", "not-utf-8", before), host["said"]
