"""--add-repo with dnf, and repositories that cannot be reached or lie elsewhere."""

import pytest

from tests.bed.hardware import T4
from tests.bed.promises import assert_settled, plan, versions
from tests.bed.rpm import PORT, SERVED, rpm_machine
from tests.bed.rpm_promises import apply, state
from tests.standins import rpm_nvidia, rpm_system
from tests.standins.rpm_system import FEDORA, ROCKY_9

slow = pytest.mark.slow
releases = pytest.mark.parametrize("release", [ROCKY_9, pytest.param(FEDORA, marks=slow)], ids=lambda r: r.dist)
SITE = f"http://127.0.0.1:{PORT}"
SIGN = """
mkdir -p /tmp/signed/$1; cd /tmp/signed/$1; cp $2 .
gpg --batch --passphrase= --quick-generate-key "signer of $1" rsa2048 sign never
fingerprint=$(gpg --with-colons --list-keys "signer of $1" | awk -F: '/^fpr/ {print $10}')
gpg --export --armor $fingerprint > $(echo $fingerprint | cut -c33-).pub
rpmsign --define "_gpg_name $fingerprint" --define '__gpg /usr/bin/gpg' --addsign *.rpm > /dev/null
createrepo_c --quiet --no-database .
echo $fingerprint
"""


def stock(boot, release):
    """A machine with only its own repository, and the fingerprints of those that its table knows."""
    signer, keys = boot(rpm_machine(ROCKY_9)), {}
    nvidia = rpm_nvidia.repository(release)
    for name, repository, files in (("nvidia", nvidia, "*-580.178.04-1*"), ("epel", rpm_system.epel(ROCKY_9), "*")):
        signer.publish(repository)
        keys[name] = signer.run("sh", "-ec", SIGN, "sign", name, f"{SERVED}/{repository.name}/{files}.rpm").stdout[
            -41:-1
        ]
    machine = boot(rpm_machine(release, repositories=(rpm_system.base(release),)), [T4])
    machine.run(f"base64 -d | tar -xC {SERVED}", input=signer.run("tar -cC /tmp/signed . | base64").stdout)
    write_table(machine, release, keys)
    return machine, keys


def write_table(machine, release, keys):
    system = "fedora" if release.is_fedora else "rhel"
    rows = [f"{name},{system},{release.major},{SITE}/{name}/,{key}\n" for name, key in keys.items()]
    machine.write("/etc/stackfix/tables/repositories.csv", "name,system,release,address,fingerprint\n" + "".join(rows))


def added(shown):
    return [step["path"].rpartition("/")[2] for step in shown["steps"] if step.get("path", "").endswith(".repo")]


@releases
def test_a_stock_machine_gets_the_repositories_that_its_driver_needs_and_rollback_takes_them_out(boot, release):
    machine, _ = stock(boot, release)
    start = state(machine)
    assert "stackfix plan --add-repo" in plan(machine, expect=1)["blocked"]["message"]
    shown = plan(machine, "--add-repo")
    assert added(shown) == ["stackfix-nvidia.repo", "stackfix-epel.repo"][: 1 if release.is_fedora else 2]
    assert machine.stackfix("apply", "--check", "--add-repo", user="admin").returncode == 0
    assert state(machine) == start

    assert machine.stackfix("apply", "--yes", "--add-repo", user="admin").returncode == 2
    assert versions(shown["install"]).items() <= machine.packages().items()
    assert "Key ID" in machine.run("rpm -qi kmod-nvidia-open-dkms").stdout
    machine.reboot()
    assert_settled(machine)
    assert plan(machine, "--add-repo", "nvidia")["steps"] == []
    machine.dnf("reinstall", "nvidia-modprobe")

    assert (result := machine.stackfix("rollback", "--yes", user="admin")).returncode == 2, result
    assert state(machine) == start
    assert not machine.run("ls /etc/pki/rpm-gpg", check=False).stdout


@slow
def test_a_repository_that_is_turned_off_is_not_added_again(boot):
    machine, keys = stock(boot, ROCKY_9)
    for name, folder in (("epel", "epel"), ("site-cuda", "nvidia")):
        text = f"[{name}]\nname={name}\nbaseurl={SITE}/{folder}/\nenabled=0\nexclude=slurm*\n"
        machine.write(f"/etc/yum.repos.d/{name}.repo", text)
    for desired in ((), ("--add-repo",), ("--add-repo", f"{SITE}/nvidia", "--repo-key", keys["nvidia"])):
        assert "/etc/yum.repos.d/site-cuda.repo" in plan(machine, *desired, expect=1)["blocked"]["message"]

    machine.run("rm /etc/yum.repos.d/site-cuda.repo")
    blocked = plan(machine, "--add-repo", expect=1)["blocked"]
    assert (blocked["code"], "/etc/yum.repos.d/epel.repo" in blocked["message"]) == ("repo-conflict", True)
    machine.run(blocked["message"].partition("(sudo ")[2].partition(")")[0] + " -y")
    shown = plan(machine, "--add-repo")
    assert added(shown) == ["stackfix-nvidia.repo"]
    assert machine.stackfix("apply", "--yes", "--add-repo").returncode == 2


@slow
def test_a_wrong_key_blocks_the_plan_and_one_that_signed_nothing_changes_nothing(boot):
    machine, keys = stock(boot, ROCKY_9)
    start, ours, other = state(machine), *(f"{keys[name][-8:]}.pub" for name in ("nvidia", "epel"))
    mirror = ("--add-repo", f"{SITE}/nvidia", "--repo-key", keys["nvidia"])
    assert "EPEL" in plan(machine, *mirror, expect=1)["blocked"]["message"]

    machine.run(f"cd {SERVED}; cp epel/{other} nvidia/; cp epel/{other} nvidia/{ours}")
    assert plan(machine, "--add-repo", expect=1)["blocked"]["code"] == "wrong-key"
    write_table(machine, ROCKY_9, keys | {"nvidia": keys["epel"]})
    refused = machine.stackfix("apply", "--yes", "--add-repo")
    assert (refused.returncode, "not signed by a key" in refused.output) == (1, True), refused
    assert state(machine) == start


@releases
def test_a_repository_that_dnf_would_pass_over_spoils_nothing(boot, release):
    machine = boot(rpm_machine(release), [T4])
    expected = plan(machine)["install"]
    machine.dnf("clean", "all")
    machine.write("/etc/yum.repos.d/gone.repo", f"[gone]\nname=gone\nbaseurl={SITE}/gone\nskip_if_unavailable=0\n")
    assert "metadata of gone" in str(plan(machine, expect=1)["not_run"])
    machine.run("sed -i s/unavailable=0/unavailable=1/ /etc/yum.repos.d/gone.repo")
    shown = plan(machine)
    assert shown["install"] == expected
    assert "metadata of gone" in str(shown["not_run"])
    apply(machine, shown)


@slow
@pytest.mark.parametrize(
    ("release", "settings"), [(ROCKY_9, "/etc/dnf/dnf.conf"), (FEDORA, "/etc/dnf/libdnf5.conf.d/50-site.conf")]
)
def test_repositories_are_found_where_dnfs_settings_put_them(boot, release, settings):
    machine = boot(rpm_machine(release), [T4])
    machine.run(f"mkdir -p /etc/dnf/libdnf5.conf.d; mv /etc/yum.repos.d /etc/site; touch {settings}")
    lines = "reposdir=/etc/site\nexclude=*-580.178.04\n"
    machine.write(settings, (machine.read(settings) or "[main]\n") + lines)
    assert "580.178" not in machine.dnf("repoquery", "--setopt=*.module_hotfixes=1", "nvidia-driver").stdout
    shown = plan(machine)
    assert shown["target"]["driver"] == "580.95.05"
    apply(machine, shown)
