"""stackfix finds apt's files where the real apt-config does."""

import subprocess

import pytest

from repair.host.apt import places

SETTINGS = {
    "": [],
    'Dir::State::Lists "/srv/lists";': [],
    'dir { state { LISTS "other/"; }; };': [],
    'Dir::Etc "/etc/apt/"; Dir::Etc::SourceParts "/etc/apt/../apt/sources.list.d/";': [],
    'Dir::State "/srv/apt";': ["Dir::State::extended_states", "Dir::State::status"],
    'Dir::Etc::SourceParts "/dev/null";': ["Dir::Etc::SourceParts"],
    'Dir::Etc::Preferences "pins"; Dir::State::status "/srv/status";': ["Dir::Etc::Preferences", "Dir::State::status"],
    'Binary::apt::Dir::Etc::PreferencesParts "/srv/pins";': ["Dir::Etc::PreferencesParts"],
    'Binary::apt-file::Dir::Etc "/srv";': [],
    'Dir::Etc "srv";': sorted(setting for setting in places.FIXED if "Etc" in setting),
}


@pytest.mark.parametrize(("setting", "moved"), SETTINGS.items())
def test_the_lists_are_followed_and_other_moves_are_named(tmp_path, setting, moved):
    (tmp_path / "apt.conf").write_text(setting)

    def apt_config(*words):
        return subprocess.check_output(["apt-config", "-c", tmp_path / "apt.conf", *words], text=True)

    dump = apt_config("dump")
    assert apt_config("shell", "path", "Dir::State::Lists/d") == f"path='{places.lists_in(dump)}/'\n"
    assert places.moved(dump) == moved


def test_without_an_answer_the_usual_places_stand():
    assert (places.lists_in(""), places.moved("")) == (places.LISTS, [])


def test_a_link_to_the_directory_is_accepted_and_one_to_the_file_is_not(tmp_path):
    (tmp_path / "dpkg").symlink_to("/var/lib/dpkg")
    (tmp_path / "status").symlink_to("/var/lib/dpkg/status")
    assert places.moved(f'Dir::State::status "{tmp_path}/dpkg/status";') == []
    assert places.moved(f'Dir::State::status "{tmp_path}/status";') == ["Dir::State::status"]
