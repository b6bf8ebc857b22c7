"""A change and its rollback under the settings that administrators put in apt.conf."""

import re

import pytest

from tests.bed.hardware import T4
from tests.bed.ubuntu import ubuntu_machine
from tests.standins.system import NOBLE
from tests.system.safety.scene import (
    awkward_machine,
    every_step_plan,
    finishes,
    monitor,
    run,
    saved,
    site,
    state,
    upgrade_plan,
)

# apt refuses a default release that none of its sources offers, and a rollback hides those sources.
DEFAULT_RELEASE = 'APT::Default-Release "trusty";'
OTHERS = {
    "nothing cached": 'DPkg::Post-Invoke {"rm -f /var/cache/apt/archives/*.deb";}; Dir::Cache::pkgcache "";'
    'Dir::Cache::srcpkgcache ""; Acquire::GzipIndexes "true"; APT::Keep-Downloaded-Packages "false";',
    "other folders": 'Dir::Cache::Archives "/srv/debs"; Dir::State::Lists "/srv/lists";',
    "other output": 'quiet "2"; APT::Get::Show-Versions "true"; Dpkg::Progress-Fancy "1"; APT::Color "1";',
    "eager": 'APT::Get::Fix-Broken "true"; APT::Get::AutomaticRemove "true"; APT::Install-Suggests "true";'
    'DPkg::Options {"--force-confnew";};',
    "strict": 'Acquire::By-Hash "force"; APT::Sandbox::Seccomp "true"; APT::Get::Assume-No "true";',
}


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(DEFAULT_RELEASE, id="default release"),
        *(pytest.param(settings, id=name, marks=pytest.mark.slow) for name, settings in OTHERS.items()),
    ],
)
def test_a_change_and_its_rollback_finish(boot, settings):
    machine = boot(awkward_machine())
    machine.write("/etc/apt/apt.conf.d/99site", settings + "\n")
    machine.run("mkdir -p /srv/debs/partial /srv/lists/partial; apt-get update")
    words, before = saved(machine, every_step_plan()), state(machine)
    finishes(machine, *words)
    assert "libcuda1-361" in machine.run("apt-mark showauto").stdout.split()
    assert finishes(machine, "rollback", "--yes", user="admin")["exit"] == 0
    assert state(machine) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", ['Dir::State::Lists "/srv/my [lists]";', 'Dir::State { Lists "../../../srv/my [lists]"; };']
)
def test_lists_that_are_kept_elsewhere_are_planned_with_and_read_anew_after_an_update(boot, setting):
    machine = boot(awkward_machine())
    machine.write("/etc/apt/apt.conf.d/99site", setting + "\n")
    machine.run("mkdir -p '/srv/my [lists]/partial'; sleep 3")  # until the cache would keep what it reads
    for version in ("77:1", "77:2"):
        machine.publish(site(monitor("1:1.0"), monitor(version)))
        machine.run("rm -f /srv/my*/*site*; apt-get update")
        machine.stackfix("snapshot", "-o", "/srv/snapshot.json", check=True)
        assert set(re.findall(r"Version: (77:\d)", machine.read("/srv/snapshot.json"))) == {version}
    finishes(machine, *saved(machine, upgrade_plan(version="77:2")))


@pytest.mark.slow
def test_pins_that_apt_would_not_read_are_not_written_until_the_usual_place_leads_to_them(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"), [T4])
    machine.write("/etc/apt/apt.conf.d/99site", 'Dir::Etc::PreferencesParts "/srv/pins";\n')
    machine.run("cp -a /etc/apt/preferences.d /srv/pins")
    before = state(machine)
    blocked = run(machine, "apply", "--yes", "--driver", "580")["error"]
    assert blocked["code"] == "apt-files-moved" and "Dir::Etc::PreferencesParts" in str(blocked)
    assert state(machine) == before and "Dir::Etc::PreferencesParts" in machine.stackfix("verify").stdout

    machine.run("rm -r /etc/apt/preferences.d; ln -s /srv/pins /etc/apt/preferences.d")
    finishes(machine, "apply", "--yes", "--driver", "580")
    assert "Candidate: (none)" in machine.run("apt-cache policy nvidia-utils-535").stdout


@pytest.mark.slow
def test_a_saved_plan_and_unpin_are_refused_once_apt_reads_its_pins_elsewhere(boot):
    machine = boot(awkward_machine())
    words = saved(machine, every_step_plan())

    def refusal(*words):
        machine.write("/etc/apt/apt.conf.d/99site", 'Dir::Etc::PreferencesParts "/srv/pins";\n', 0o600)
        before = state(machine)
        code = run(machine, *words, user="admin")["error"]["code"]
        assert state(machine) == before
        machine.run("rm /etc/apt/apt.conf.d/99site")
        return code

    assert refusal(*words) == "apt-files-moved"
    finishes(machine, *words)
    assert refusal("unpin", "--yes") == "apt-files-moved"


@pytest.mark.slow
def test_lists_that_only_root_may_read_are_reported_as_unread(boot):
    machine = boot(awkward_machine())
    machine.run("chmod 700 /var/lib/apt/lists")
    assert "apt's package lists" in str(run(machine, "verify", "--no-gpu-test", user="guest")["not_run"])
