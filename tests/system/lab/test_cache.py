"""What a host has cached never hides a change to it."""

import json

import pytest

from tests.bed.ubuntu import founding_machine

CACHE = "/home/admin/.cache/stackfix"
SETTLE = "sleep 2.1"  # nothing is cached about younger files


def cached_and_fresh(lab, host):
    """Return the host's snapshot as read with its cache, and as read without."""
    taken = []
    for _ in range(2):
        assert lab.stackfix("snapshot", "-o", "saved").returncode == 0
        taken.append(json.loads(lab.run("cat saved/a.json").stdout) | {"taken": ""})
        host.run(f"rm -r {CACHE}")
    return taken


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "apt-get -y install nvidia-361",
        "apt-mark hold nvidia-352",
        "apt-mark auto libc6",
        "dpkg --add-architecture arm64",
        "echo 'APT::Install-Recommends \"0\";' > /etc/apt/apt.conf.d/99site",
        "rm /var/lib/apt/lists/*Packages*",
        "rm $(readlink -f /usr/lib/*/libcuda.so.1)",
        f"for entry in {CACHE}/*; do truncate -s -1 $entry; done; apt-mark hold nvidia-352",
    ],
)
def test_a_change_shows_at_once(lab, change):
    host = lab.add("a", founding_machine())
    host.run(SETTLE)
    assert lab.stackfix("snapshot", "-o", "saved").returncode == 0
    before = json.loads(lab.run("cat saved/a.json").stdout) | {"taken": ""}
    assert {"indexes@a", "runtime@a"} <= set(host.run(f"ls {CACHE}").stdout.split())
    host.run(change, env={"DEBIAN_FRONTEND": "noninteractive"})
    cached, fresh = cached_and_fresh(lab, host)
    assert cached == fresh != before


@pytest.mark.slow
def test_root_runs_no_code_from_the_login_users_cache(lab):
    host = lab.add("a", founding_machine())
    host.write("/etc/sudoers.d/home", 'Defaults !always_set_home, env_keep += "HOME"\n')
    lab.write("ansible.cfg", "[sudo_become_plugin]\nflags = -S -n\n")
    lab.stackfix("verify", "--no-gpu-test")
    host.run(f"touch -a -d 2000-01-01 {CACHE}/*")
    listing = f"stat -c '%n %U %X %Y' {CACHE}/*"
    before = host.run(listing).stdout
    assert lab.report("verify", "-b", "--no-gpu-test", expect=2)["a"]["findings"]
    assert host.run(listing).stdout == before
    assert not host.exists("/root/.cache/stackfix")
