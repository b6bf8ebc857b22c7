"""What apt and dpkg do with awkward transactions, forwards and backwards."""

import pytest

from repair.host.locations import APT_PIN_FILE, DESIRED_STATE_FILE, PRIVATE_DIR
from repair.host.text import fingerprint
from repair.model import steps
from repair.model.package_change import Change
from tests.standins.founding import cuda, ubuntu
from tests.standins.package import Package
from tests.system.safety.scene import (
    FOREIGN_PIN,
    KERNEL,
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

ROLLBACK = ("rollback", "--yes")


@pytest.fixture
def machine(boot):
    return boot(awkward_machine())


def offer(machine, *packages):
    machine.publish(site(*packages))
    machine.run("rm /var/lib/apt/lists/*site*; apt-get update")


def change(install=(), remove=(), **more):
    return steps.ChangePackages(title="Change", install=tuple(install), remove=tuple(remove), **more)


def test_rollback_works_after_the_old_versions_have_left_the_repositories(machine):
    """The driver leaves before the change, so it is repacked. The monitor leaves afterwards."""
    for repository in (cuda(), ubuntu()):
        machine.publish(repository.without(lambda package: "352" in package.name))
    machine.run("rm /var/lib/apt/lists/*_*; apt-get update")
    machine.run("dpkg-divert --local --rename --divert /usr/bin/diverted $(dpkg -L nvidia-352 | grep -m1 'ml.so.352')")
    machine.run("ldconfig")
    words, before = saved(machine, every_step_plan()), state(machine)
    finishes(machine, *words)
    assert "Repacking nvidia-352 " in machine.read(journal(machine)[0]["log"])
    automatic = machine.run("apt-mark showauto").stdout.split()
    assert {"libcuda1-361", "monitor"} <= set(automatic) and not {"nvidia-361", "cuda-toolkit-7-5"} & set(automatic)

    machine.run("rm -r /srv/repositories; apt-get clean; apt-get update", check=False)
    assert finishes(machine, *ROLLBACK, user="admin")["exit"] == 0
    assert state(machine) == before
    assert machine.loaded_driver == "352.93"
    assert [entry["state"] for entry in journal(machine)] == ["rolled-back", "done"]
    assert "no change" in run(machine, *ROLLBACK)["said"]


def test_an_outgoing_package_that_owns_a_path_goes_first(machine):
    """The upgrade of `user` has to come before the removal of `old`, and it needs `new`, which ships old's file."""
    old, new = (Package(name, "1", files={"/usr/bin/shared": f"#!{name}"}) for name in ("old", "new"))
    offer(machine, old, new, Package("user", "1", depends="old"), Package("user", "2", pre_depends="new"))
    machine.apt("install", "user=1")
    plan = plan_of(change([Change("new", "1"), Change("user", "2", "1")], [Change("old", "1")]))
    words, before = saved(machine, plan), state(machine)
    finishes(machine, *words)
    assert machine.read("/usr/bin/shared") == "#!new"
    assert "force-overwrite" not in machine.read(journal(machine)[0]["log"])
    finishes(machine, *ROLLBACK)
    assert state(machine) == before


@pytest.mark.slow
def test_a_file_that_moves_between_two_upgraded_packages_does_not_stop_the_change(machine):
    shared = {"/usr/bin/shared": "#!"}
    offer(
        machine,
        Package("a", "1"),
        Package("b", "1", files=shared),
        Package("a", "2", files=shared),
        Package("b", "2", pre_depends="a (>= 2)"),
    )
    machine.apt("install", "a=1", "b=1")
    finishes(machine, *saved(machine, plan_of(change([Change("a", "2", "1"), Change("b", "2", "1")]))))
    assert "trying to overwrite" in machine.read(journal(machine)[0]["log"])
    assert machine.run("dpkg -S /usr/bin/shared; dpkg --audit").stdout == "a: /usr/bin/shared\n"


def test_a_package_installed_for_two_architectures_is_released_repacked_and_restored(machine):
    def pair(version):
        files = {arch: {f"/usr/share/monitor/{arch}": version} for arch in ("amd64", "i386")}
        return [Package("libpair", version, arch, multi_arch="same", files=files[arch]) for arch in files]

    machine.run("dpkg --add-architecture i386")
    for package in pair("1"):
        machine.install_deb(package)
    offer(machine, *pair("2"))
    machine.run("apt-mark auto libpair:i386; apt-mark hold libpair")
    upgrade = change([Change(name, "2", "1") for name in ("libpair", "libpair:i386")])
    plan = plan_of(steps.ReleaseHolds(title="Release", packages=("libpair",)), upgrade)
    words, before = saved(machine, plan), state(machine)
    finishes(machine, *words)
    assert machine.run("cat /usr/share/monitor/amd64 /usr/share/monitor/i386; apt-mark showhold libpair").stdout == "22"
    finishes(machine, *ROLLBACK)
    assert state(machine) == before


def test_a_foreign_owner_of_a_path_is_left_alone(machine):
    offer(machine, Package("new", "1", files={"/usr/bin/caffe": "#!new"}))
    host = run(machine, *saved(machine, plan_of(change([Change("new", "1")]))))
    assert (host["error"]["code"], "caffe-nv" in host["error"]["message"]) == ("file-conflict", True)
    assert machine.read("/usr/bin/caffe") == "#!/bin/sh\n"


def test_a_reinstall_fixes_an_unconfigured_package_and_brings_back_its_conffile(machine):
    machine.run("apt-mark unhold monitor; apt-get download monitor=1:1.0; dpkg --unpack monitor_*.deb")
    machine.run("rm /etc/monitor.conf* /usr/bin/monitor")
    step = change([Change("monitor", "1:1.0", "1:1.0")], restored_files=("/etc/monitor.conf",))
    finishes(machine, *saved(machine, plan_of(step)))
    assert machine.run("monitor; cat /etc/monitor.conf; dpkg --audit").stdout == "1:1.0\nversion 1:1.0\n"


def test_scripts_get_the_answers_and_the_compiler_and_no_terminal(machine):
    script = "{ echo $DEBIAN_FRONTEND; gcc; debconf-show monitor; ! read -r answer; } > /run/seen"
    offer(machine, monitor("1:2.0", scripts={"postinst": script}))
    machine.write("/usr/bin/gcc-99", "#!/bin/sh\necho gcc 99\n", 0o755)
    machine.run("apt-mark unhold monitor")
    step = change(
        [Change("monitor", "1:2.0", "1:1.0")], answers=("monitor monitor/agree boolean true",), compiler="gcc-99"
    )
    finishes(machine, *saved(machine, plan_of(step)))
    assert machine.read("/run/seen") == "noninteractive\ngcc 99\n* monitor/agree: true\n"


@pytest.mark.slow
def test_a_machine_with_unmet_dependencies_is_repaired_and_rolled_back_as_found(machine):
    offer(machine, monitor("1:2.0"))
    machine.run("apt-mark unhold monitor")
    machine.write("/tmp/broken.deb", monitor("1:1.5", depends="absent").deb())
    machine.run("dpkg --force-depends --force-confold -i /tmp/broken.deb")
    words, before = saved(machine, plan_of(change([Change("monitor", "1:2.0", "1:1.5")]))), state(machine)
    finishes(machine, *words)
    machine.run("apt-get check")
    finishes(machine, *ROLLBACK)
    assert state(machine) == before


def test_rollback_leaves_a_foreign_package_that_a_later_one_needs(machine):
    finishes(machine, *saved(machine, upgrade_plan()))
    machine.install_deb(Package("dashboard", "1", depends="monitor (>= 1:2.0)"))
    machine.run("echo for 2.0 >> /etc/monitor.conf")
    settings = machine.read("/etc/monitor.conf")
    assert finishes(machine, *ROLLBACK)["steps"][0]["note"] == "Kept for dashboard: monitor."
    assert (machine.packages()["monitor"], machine.read("/etc/monitor.conf")) == ("1:2.0", settings)


def test_rollback_keeps_later_pins_and_a_copy_of_a_purged_packages_settings(machine):
    path, later = "/etc/apt/preferences.d/local", "\nPackage: libc6\nPin: version 2.*\nPin-Priority: 1001\n"
    machine.add_repositories(site(Package("agent", "1", files={"/etc/agent.conf": "stock\n"})))
    plan = plan_of(
        steps.DisableLines(title="Disable", path=path, before=fingerprint(FOREIGN_PIN), lines=(1, 2, 3)),
        steps.ChangePackages(title="Add", install=(Change("agent", "1"),), remove=()),
    )
    finishes(machine, *saved(machine, plan))
    machine.run(f"cat >> {path}; echo mine > /etc/agent.conf", input=later)
    host = finishes(machine, *ROLLBACK)
    assert "Your later edits stay." in [step["note"] for step in host["steps"]]
    assert (machine.read(path), machine.exists("/etc/agent.conf")) == (FOREIGN_PIN + later, False)
    assert [machine.read(note.split()[-1]) for note in host["notes"]] == ["mine\n"]


def test_rollback_refuses_to_take_a_later_package_with_it_and_keeps_later_edits(machine):
    finishes(machine, *saved(machine, every_step_plan()))
    machine.install_deb(Package("dashboard", "1", depends="nvidia-361"))
    machine.run(f"echo '# later' > {APT_PIN_FILE}")
    host = run(machine, *ROLLBACK)
    assert (host["status"], host["error"]["evidence"]) == ("refused", ["apt would also remove dashboard 1"])
    assert any(step["note"].startswith(f"Your later edits of {APT_PIN_FILE} go") for step in host["steps"])

    machine.run("dpkg --purge dashboard")
    (note,) = finishes(machine, *ROLLBACK)["notes"]
    assert machine.read(note.split()[-1]) == "# later\n"
    assert not machine.exists(APT_PIN_FILE)


def test_a_missing_module_is_built_and_an_uninstaller_runs_only_if_it_is_roots(machine):
    machine.run(f"dkms remove nvidia-352/352.93 -k {KERNEL}")
    machine.write("/usr/bin/nvidia-uninstall", '#!/bin/sh\necho "$@" > /run/uninstalled; rm "$0"\n', 0o757)
    plan = plan_of(
        steps.RunUninstaller(title="Uninstall", path="/usr/bin/nvidia-uninstall"),
        steps.EnsureModule(title="Module", kernel=KERNEL, version="352.93", dkms=True),
    )
    assert run(machine, *saved(machine, plan))["error"]["code"] == "untrusted-file"
    machine.run("chmod 755 /usr/bin/nvidia-uninstall")
    finishes(machine, *saved(machine, plan))
    assert (
        machine.run(f"cat /run/uninstalled; modinfo -k {KERNEL} -F version nvidia_352").stdout == "--silent\n352.93\n"
    )
    assert finishes(machine, *ROLLBACK)["advice"] == ["This cannot be rolled back: Uninstall"]


@pytest.mark.slow
def test_the_toolkit_link_goes_through_alternatives_and_back(machine):
    machine.run("rm /usr/local/cuda; update-alternatives --install /usr/local/cuda cuda /usr/local/cuda-7.0 70")
    words = saved(machine, plan_of(steps.LinkToolkit(title="Link", target="/usr/local/cuda-7.5")))
    before = machine.run("update-alternatives --query cuda").stdout
    finishes(machine, *words)
    assert machine.run("readlink /usr/local/cuda /etc/alternatives/cuda").stdout.split() == [
        "/etc/alternatives/cuda",
        "/usr/local/cuda-7.5",
    ]
    finishes(machine, *ROLLBACK)
    assert machine.run("update-alternatives --query cuda").stdout == before


def test_unpin_leaves_no_trace_and_only_three_backups_are_kept(machine):
    before = state(machine)
    pin = steps.WriteFile(title="Pin", path=APT_PIN_FILE, before=None, content="# pinned\n")
    for _ in range(2):
        finishes(machine, *saved(machine, plan_of(pin, remember={"driver": "352"})))
        assert machine.exists(DESIRED_STATE_FILE)
        assert finishes(machine, "unpin", "--yes")["exit"] == 0
        assert state(machine) == before
    assert [entry["can_roll_back"] for entry in journal(machine)] == [False, True, True, True]
    assert machine.run(f"ls {PRIVATE_DIR}/way-back").stdout.split() == ["000002", "000003", "000004"]
    finishes(machine, *ROLLBACK)
    assert machine.read(APT_PIN_FILE) == "# pinned\n"
