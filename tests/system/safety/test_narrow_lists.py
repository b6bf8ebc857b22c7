"""apt runs a transaction on a copy of its lists that has only the plan's packages."""

import re
from dataclasses import replace
from urllib.parse import quote

import pytest

from tests.bed.hardware import T4
from tests.bed.ubuntu import ubuntu_machine
from tests.standins import ubuntu
from tests.standins.package import Package
from tests.standins.repository import Repository
from tests.standins.system import NOBLE
from tests.system.safety.scene import awkward_machine, finishes, monitor, plan_of, run, saved, upgrade_plan
from tests.system.safety.test_failures import SITE, offer, refused

LIST = "/etc/apt/sources.list.d/site.list"


@pytest.fixture
def machine(boot):
    return boot(awkward_machine())


def test_a_dependency_that_the_plan_lacks_is_not_taken_from_the_sources(machine):
    offer(machine, monitor("1:2.0", depends="gauge"), Package("gauge", "1"))
    assert "gauge" in " ".join(refused(machine, upgrade_plan(), "stale-plan")["error"]["evidence"])


def test_a_source_that_nothing_signs_stays_untrusted(machine):
    machine.run(f"sed -i 's/trusted=yes/allow-insecure=yes/' {LIST}; apt-get update")
    refused(machine, upgrade_plan(), "unauthenticated")


@pytest.mark.slow
@pytest.mark.parametrize("mirrors", ["mirror+file:/srv/mirrors", "mirror+http://127.0.0.1:8000/mirrors"])
def test_a_list_of_mirrors_is_followed_and_apt_knows_all_its_packages_afterwards(machine, mirrors):
    machine.run(f"cp -rL {SITE} /srv/copy")
    machine.write("/srv/mirrors", "http://127.0.0.1:8000/gone\tpriority:1\nhttp://127.0.0.1:8000/copy\tpriority:2\n")
    machine.start("python3 -m http.server -b 127.0.0.1 -d /srv 8000")
    machine.write(LIST, f"deb [trusted=yes] {mirrors} /\n")
    machine.run("until apt-get update --error-on=any; do sleep 0.1; done", timeout=60)
    known = sorted(machine.run("apt-cache pkgnames").stdout.split())
    said = finishes(machine, *saved(machine, upgrade_plan()), "--verbose")["said"]
    assert machine.packages()["monitor"] == "1:2.0" and "unsandboxed" not in said
    assert sorted(machine.run("apt-cache pkgnames").stdout.split()) == known


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directory", "ending", "compress"),
    [("my debs", "gz", "gzip.compress"), ("debs", "bz2", "bz2.compress")],
)
def test_a_local_source_is_read_wherever_it_lies_and_however_its_list_is_kept(machine, directory, ending, compress):
    pack = f"import bz2, gzip, sys; sys.stdout.buffer.write({compress}(sys.stdin.buffer.read()))"
    machine.run(f"cp -rL {SITE} '/srv/{directory}'")
    machine.run(f"python3 -c '{pack}' < Packages > Packages.{ending}; rm Packages Release", cwd=f"/srv/{directory}")
    machine.write(LIST, f"deb [trusted=yes] file:/srv/{quote(directory)} ./\n")
    machine.write("/etc/apt/apt.conf.d/99site", 'Acquire::GzipIndexes "true";\n')
    machine.run(f"apt-get update -o Acquire::IndexTargets::deb::Packages::KeepCompressedAs={ending}")
    machine.run(f"ls /var/lib/apt/lists/*debs_._Packages.{ending}")
    machine.stackfix("snapshot", "-o", "/srv/snapshot.json", check=True)
    assert "Version: 1:2.0" in machine.read("/srv/snapshot.json")
    finishes(machine, *saved(machine, upgrade_plan()))
    assert machine.packages()["monitor"] == "1:2.0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pinned", "extra"),
    [("a-rival", "*", "x"), ("z-rival", "*", "x" * 5000), ("a-rival", "nvidia-*", "x" * 5000)],
    ids=["first and alike", "last", "first and pinned by name"],
)
def test_a_forbidden_source_does_not_supply_a_version_that_another_has_too(boot, name, pinned, extra):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"), [T4])
    utils = ubuntu.archive(NOBLE).find("nvidia-utils-580")
    rebuilt = replace(utils, files={**utils.files, "/usr/share/rival": extra})
    machine.add_repositories(Repository(name, name, "Rival", "Rival", {"": [rebuilt]}))
    machine.write("/etc/apt/preferences.d/rival", f"Package: {pinned}\nPin: release o=Rival\nPin-Priority: -1\n")
    finishes(machine, "apply", "--yes", "--driver", "580")
    assert machine.packages()[utils.name] == utils.version and not machine.exists("/usr/share/rival")
    assert "Inst " not in machine.apt("--simulate", "dist-upgrade").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "setting"),
    [
        ("preferences.d/rival", "Package: *\nPin: release o=Rival\nPin-Priority: 600\n"),
        ("preferences.d/00-rival", "Package: *nvidia*\nPin: release o=Rival\nPin-Priority: 1001\n"),
        ("apt.conf.d/99site", 'APT::Default-Release "rival";\n'),
    ],
    ids=["a general pin", "a pin that the plan overrules", "a default release"],
)
def test_a_preferred_source_supplies_a_version_that_an_earlier_one_has_too(boot, path, setting):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"), [T4])
    rebuilt = []
    for package in ubuntu.archive(NOBLE).packages:
        if "-580" in package.name:
            rebuilt.append(
                replace(package, files={**package.files, f"/usr/share/rival/{package.filename}": "x" * 20000})
            )
    machine.add_repositories(Repository("z-rival", "rival", "Rival", "Rival", {"main": rebuilt}, suite="rival"))
    machine.write(f"/etc/apt/{path}", setting)
    finishes(machine, "apply", "--yes", "--driver", "580")
    installed = {name.partition(":")[0] for name in machine.packages() if "-580" in name}
    assert {name.partition("_")[0] for name in machine.run("ls /usr/share/rival").stdout.split()} == installed
    machine.reboot()
    assert run(machine, "plan", "--driver", "580")["steps"] == []
    assert not re.search("Inst |the pins keep", machine.apt("--simulate", "dist-upgrade").output)


@pytest.mark.slow
def test_one_rebuilt_package_of_the_same_length_stays_until_its_next_version(boot):
    machine = boot(ubuntu_machine(NOBLE, "nvidia-driver-535"), [T4])
    utils = ubuntu.archive(NOBLE).find("nvidia-utils-580")
    rebuilt = replace(utils, files={**utils.files, "/usr/share/rival": "x" * 1100})
    assert len(rebuilt.deb()) == len(utils.deb())
    machine.add_repositories(Repository("z-rival", "rival", "Rival", "Rival", {"": [rebuilt]}))
    machine.write("/etc/apt/preferences.d/rival", "Package: *\nPin: release o=Rival\nPin-Priority: 600\n")
    finishes(machine, "apply", "--yes", "--driver", "580")
    assert machine.exists("/usr/share/rival") and "Inst " not in machine.apt("--simulate", "dist-upgrade").stdout
    machine.add_repositories(ubuntu.archive(NOBLE).adding(replace(utils, version=utils.version + "+1")))
    assert f"Candidate: {utils.version}+1" in machine.run("apt-cache policy nvidia-utils-580").stdout


@pytest.mark.slow
def test_a_damaged_list_is_named_without_its_token(machine):
    machine.run(f"mkdir /srv/t0ken; cp -rL {SITE} /srv/t0ken/site")
    machine.write(LIST, "deb [trusted=yes] copy:/srv/t0ken/site /\n")
    machine.run("apt-get update; echo '-----BEGIN PGP SIGNED MESSAGE-----' | tee /var/lib/apt/lists/*t0ken*Release")
    host = refused(machine, upgrade_plan(), "bad-lists", "--verbose")
    assert "_..._Release" in str(host["error"]) and "t0ken" not in str(host)


@pytest.mark.slow
def test_a_forbidden_source_supplies_nothing_where_the_plan_fetches_lists_of_its_own(machine):
    rebuilt = monitor("1:2.0", files={"/usr/share/rival": "x" * 5000})
    machine.add_repositories(Repository("a-rival", "a-rival", "Rival", "Rival", {"": [rebuilt]}))
    machine.write("/etc/apt/preferences.d/rival", "Package: *\nPin: release o=Rival\nPin-Priority: -1\n")
    download, *rest = upgrade_plan().steps
    finishes(machine, *saved(machine, plan_of(replace(download, refresh=True), *rest)))
    assert machine.packages()["monitor"] == "1:2.0" and not machine.exists("/usr/share/rival")


@pytest.mark.slow
def test_a_run_goes_on_when_its_transaction_has_replaced_python(machine):
    postinst = "rm /run/stackfix/runtime-*/compiled-*"  # another Python would look for a file of another name
    offer(machine, monitor("1:2.0", scripts={"postinst": postinst}))
    finishes(machine, *saved(machine, upgrade_plan()))
    assert machine.run("ls /run/stackfix").stdout == "lock\n"
