import os
import resource
from functools import partial

import pytest

from repair.facts.cache import cached_object, own_cache
from repair.host import cache
from repair.host.apt import list_files
from repair.host.probe import apt_indexes, caching, reader


@pytest.fixture
def home(monkeypatch, tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "index").write_text("one")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 0)
    return tmp_path


@pytest.fixture
def runs(home):
    """A function that gives how often the work had been done when its result was made."""
    done = []

    def run(facts="", may_be_kept=True):
        def work():
            done.append(1)
            return len(done), may_be_kept

        return cached_object("test", [f"{home}/index*"], facts, work)

    return run


def entry(home):
    (path,) = (home / "cache/stackfix").iterdir()
    return path


def test_the_work_is_done_once_for_the_same_inputs(runs, home):
    assert [runs(), runs(), runs("other"), runs("other")] == [1, 1, 2, 2]
    assert entry(home).stat().st_mode & 0o077 == 0


def test_a_file_that_is_added_removed_or_replaced_makes_it_stale(runs, home):
    assert runs() == 1
    (home / "index2").touch()
    assert runs() == 2
    before = (home / "index").stat()
    (home / "new").write_text("two")
    os.utime(home / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    (home / "new").rename(home / "index")
    assert runs() == 3
    (home / "index2").unlink()
    assert runs() == 4


def test_other_code_or_tables_make_it_stale(runs, home, monkeypatch):
    table = home / "repair/tables/cuda.csv"
    table.parent.mkdir(parents=True)
    table.write_text("one")
    monkeypatch.setattr("repair.__file__", str(home / "repair/__init__.py"))
    own_cache.cache_clear()
    assert [runs(), runs()] == [1, 1]
    table.write_text("other")
    own_cache.cache_clear()
    assert runs() == 2
    own_cache.cache_clear()


def test_a_failure_and_a_file_that_has_just_changed_are_not_kept(runs, monkeypatch):
    assert [runs(may_be_kept=False), runs(may_be_kept=False)] == [1, 2]
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 3600)
    assert [runs(), runs()] == [3, 4]


@pytest.mark.parametrize("damage", [lambda raw: b"", lambda raw: raw[:-1], lambda raw: raw[:-2] + b"\x09."])
def test_a_damaged_entry_is_replaced(runs, home, damage):
    runs()
    entry(home).write_bytes(damage(entry(home).read_bytes()))
    assert [runs(), runs()] == [2, 2]


def test_a_pipe_in_its_place_is_not_opened(runs, home):
    runs()
    path = entry(home)
    path.unlink()
    os.mkfifo(path, 0o600)
    assert runs() == 2


@pytest.mark.parametrize("place", [".", "cache", "cache/stackfix"])
def test_a_place_that_others_may_write_is_not_used(runs, home, place):
    runs()
    (home / place).chmod(0o777)
    assert [runs(), runs()] == [2, 3]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_neither_reads_nor_makes_a_users_cache(runs, home):
    os.chown(home, 1234, 1234)
    assert runs() == 1
    assert not (home / "cache").exists()
    os.chown(home, 0, 0)
    assert runs() == 2
    os.chown(entry(home), 1234, 1234)
    assert runs() == 3


def test_it_does_without_a_directory(runs, home):
    (home / "cache").write_text("a file")
    assert [runs(), runs()] == [1, 2]


def test_an_entry_that_does_not_fit_takes_no_space(home):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.Cache("code").write("test", "", "x" * 2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((home / "cache/stackfix").iterdir())


def test_a_list_that_apt_unpacks_in_part_is_neither_used_nor_kept(home, monkeypatch):
    (home / "site_Packages.lz4").touch()
    monkeypatch.setattr(reader, "start", lambda argv: lambda: (0, b"'address' site_Packages 0\n", b""))
    monkeypatch.setattr(list_files, "execute", lambda argv: (-9, b"Package: nvidia-driver\nVersion: 1\n", b""))
    probe = reader.Reader()
    read = partial(apt_indexes.read, status="", codenames=frozenset(), lists=str(home))
    caching.remembered(probe, cache.Cache("code").cached, "indexes", [], None, read)
    assert (probe.indexes, list(probe.unreadable.values())) == ([], ["apt could not unpack it"])
    assert not cache.has_entry("indexes")
