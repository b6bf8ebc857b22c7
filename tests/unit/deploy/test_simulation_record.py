"""A simulation is skipped only while every one of its inputs is as it was when one passed."""

import pytest

from repair.host.apt import dpkg, simulation_record
from repair.host.package_manager import Transaction
from repair.host.system.shell import Shell
from repair.rendering import render

FILES = ("status", "extended_states", "etc/sources.list", "etc/sources.list.d/a.list", "lists/a_Packages")


class Host:
    """A root for the real apt-config, and a simulation that counts its runs."""

    def __init__(self, root):
        self.root, self.shell, self.runs = root, Shell(), 0
        self.shell.log_path = str(root / "log")
        self.transaction = Transaction({"libcuda1": "535"}, [])
        for name in (*FILES, "etc/apt.conf.d/10site"):
            self.write(name, "")
        places = {"Etc": "etc", "State": ".", "State::status": "status", "State::Lists": "lists"}
        self.write("apt.conf", "".join(f'Dir::{name} "{root / place}";\n' for name, place in places.items()))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def check(self, objections=(), meanwhile=lambda: None):
        def simulate():
            self.runs += 1
            meanwhile()
            return list(objections)

        return simulation_record.unless_passed(self.shell, self.transaction, simulate)

    def runs_in_two_checks(self, between=lambda: None):
        self.check()
        between()
        self.check()
        return self.runs


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setattr(simulation_record, "RECORD", str(tmp_path / "run/simulated"))
    monkeypatch.setattr("repair.host.cache.SETTLED_SECONDS", 0)
    monkeypatch.setattr(dpkg, "UPDATES", str(tmp_path / "updates/[0-9]*"))
    return Host(tmp_path)


def test_the_plans_own_hooks_and_pins_need_no_second_simulation(host):
    def write_own_files():
        guard, hook = simulation_record.KERNEL_GUARD_FILE, simulation_record.APT_HOOK_FILE
        host.write("etc/apt.conf.d/90stackfix", render("apt.conf.j2", guard=guard, hook=hook, driver_patterns=["a$"]))
        host.write("etc/preferences.d/00-stackfix.pref", "Package: a\n")
        host.transaction.superseded = {"old"}

    assert host.runs_in_two_checks(write_own_files) == 1
    assert (host.root / "run/simulated").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", [*FILES, "updates/0001", "lists/b_Packages", "etc/sources.list.d/b.sources"])
def test_a_changed_or_new_file_needs_another(host, name):
    assert host.runs_in_two_checks(lambda: host.write(name, "changed")) == 2


@pytest.mark.parametrize("setting", ['APT::Get::Fix-Broken "true";', 'AptCli::Hooks::Install { "veto"; };'])
def test_a_new_setting_needs_another(host, setting):
    assert host.runs_in_two_checks(lambda: host.write("etc/apt.conf.d/90stackfix", setting)) == 2


def test_another_transaction_needs_another(host):
    assert host.runs_in_two_checks(lambda: host.transaction.remove.append("thesis")) == 2


@pytest.mark.parametrize("field", ["private_lists", "saved_in"])
def test_a_transaction_with_lists_of_its_own_is_always_simulated(host, field):
    setattr(host.transaction, field, "/somewhere")
    assert host.runs_in_two_checks() == 2


def test_objections_are_found_afresh(host):
    assert [host.check(["no"]), host.check(["still no"])] == [["no"], ["still no"]]


def test_a_change_during_the_simulation_leaves_no_record(host):
    host.check(meanwhile=lambda: host.write("status", "changed"))
    assert not (host.root / "run/simulated").exists()


def test_lists_that_were_just_written_leave_no_record(host, monkeypatch):
    monkeypatch.setattr("repair.host.cache.SETTLED_SECONDS", 3600)
    assert host.runs_in_two_checks() == 2


def test_check_mode_writes_nothing(host):
    host.shell.log_path = ""
    host.check()
    assert not (host.root / "run").exists()


def test_the_record_goes_when_the_transaction_starts(host):
    assert host.runs_in_two_checks(simulation_record.forget) == 2
