"""What is read from a downloaded package, with the real dpkg-deb."""

import subprocess

import pytest

from repair.host.apt.deb_contents import read_all
from repair.host.system.failure import Failure
from repair.host.system.shell import Shell

CONTROL = "Package: odd\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
FILES = ("usr/share/odd/a -> b", "usr/share/odd/back\\slash", "usr/share/odd/é\tx", "usr/share/odd/" + "long" * 50)


@pytest.fixture
def deb(tmp_path):
    root = tmp_path / "root"
    for directory in ("DEBIAN", "usr/share/odd/empty"):
        (root / directory).mkdir(parents=True)
    (root / "DEBIAN").chmod(0o755)
    (root / "DEBIAN/control").write_text(CONTROL)
    for name in FILES:
        (root / name).write_text(name * 1000)
    (root / "usr/share/odd/link").symlink_to("empty")
    subprocess.run(["dpkg-deb", "-Zxz", "--build", root, tmp_path / "odd.deb"], check=True, capture_output=True)
    return tmp_path / "odd.deb"


def test_files_and_links_are_listed_by_their_very_names_and_directories_are_not(deb):
    (read,) = read_all(Shell(), [str(deb)])
    assert read.paths == {f"/{name}" for name in (*FILES, "usr/share/odd/link")}


def test_a_package_that_is_cut_short_is_a_bad_download(deb):
    deb.write_bytes(deb.read_bytes()[:-20])
    with pytest.raises(Failure) as raised:
        read_all(Shell(), [str(deb)])
    assert raised.value.code == "bad-download"
