"""Snapshots written by someone who means harm, given to the command line."""

import gzip
import json
import re
import subprocess

import pytest
import yaml

from repair.assess import time_limit
from repair.host.text import fingerprint, redact, without_url_paths
from repair.model.errors import StackfixError
from tests.unit.hostile.making import put, rich

STATUS = "/var/lib/dpkg/status"


def poisoned(payload):
    """With `payload` wherever free text can reach a plan, and the machine still plannable."""
    data = rich()
    data["name"] = payload
    data["unreadable"][payload] = payload
    data["files"]["/etc/os-release"] += f"\nNAME='{payload}'\n"
    data["files"]["/etc/modprobe.d/ban.conf"] = f"install nvidia /bin/false {payload}\n"
    data["commands"]["dmesg"]["output"] += payload
    data["commands"]["apt-sources"]["output"] = payload
    for index in data["indexes"]:
        index |= {"release": f"Origin: {payload}\nLabel: {payload}", "site": payload, "component": payload}
    return data


@pytest.mark.parametrize("command", ["plan", "verify"])
def test_no_escape_reaches_the_terminal(run, command):
    _, output = run(poisoned("\x1b]0;owned\x07\x9b2J\u202e\x08"), command)
    assert "owned" in output
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output)


def test_no_text_is_evaluated_here_or_by_ansible(run, tmp_path):
    payload = "{{ 1234*2 }} {% raw %} [[ 1234*2 ]] $(touch ran) `touch ran`"
    data = poisoned(payload)
    data["files"]["/etc/modprobe.d/{{ 1234*2 }}$(touch ran).conf"] = "alias nvidia off\n"
    code, output = run(data, "plan", "-o", str(tmp_path / "out"))
    playbook = (tmp_path / "out/plans/1.yml").read_text()
    assert (code, list((tmp_path / "here").iterdir())) == (0, [])
    assert "2468" not in output + playbook
    scalars = [event for event in yaml.parse(playbook) if isinstance(event, yaml.ScalarEvent)]
    assert {event.tag for event in scalars if "{{ 1234" in event.value} == {"!unsafe"}


def test_a_snapshots_apt_configuration_runs_nothing_and_writes_nowhere(run, tmp_path, monkeypatch):
    mark, hook = tmp_path / "here/ran", tmp_path / "hook"
    hook.write_text(f"#!/bin/sh\ntouch {mark}\n")
    hook.chmod(0o755)
    names = ("APT::Install::Pre-Invoke::", "AptCli::Hooks::Install::", "Dir::Bin::dpkg", "APT::Solver")
    settings = "".join(f'{name} "{hook}";\n' for name in names) + f'Dir::Cache::pkgcache "{mark}";\n'
    data = rich()
    data["files"] |= dict.fromkeys(["/etc/apt/apt.conf", "/etc/apt/apt.conf.d/99x", f"/..{mark}"], settings)
    data["files"][f"/etc/apt/preferences.d/../../../..{mark}"] = settings
    data["files"][STATUS] += f"\nPackage: -oDir::Bin::dpkg={hook}\nStatus: install ok unpacked\nVersion: 1\n"
    smuggled = f'APT::Default-Release "x"; Dir::Bin::dpkg "{hook}";\nAPT::Architectures:: "i386"; Dir "{mark}";\n'
    data["commands"]["apt-config"]["output"] += f"\n{settings}{smuggled}"
    data["indexes"][0] |= {"site": f"../../../..{mark}", "component": f"../../../..{mark}"}
    started, start = [], subprocess.Popen.__init__

    def recording(self, words, **options):
        started.append(words)
        start(self, words, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", recording)
    assert run(data)[0] == 0
    assert not mark.exists()
    assert {tuple(words[:2]) for words in started} == {("apt-get", "-s"), ("apt-cache", "policy")}
    assert str(tmp_path) not in str(started)


@pytest.mark.parametrize(
    ("address", "left"),
    [
        ("https://lab:secret@m.example/a", "https://m.example/a"),
        ("https://me@lab.example:sec@ret@m.example:8443/a@b", "https://m.example:8443/a@b"),
        ("http://lab:sec/ret@m.example/a", "http://m.example/a"),
        (f"https://{'secret' * 900}@[::1]/a", "https://[::1]/a"),
        ("'https://m.example/a?sig=secret' name", "'https://m.example/a' name"),
        ("https://m.example/Secret0123456789/lab/deb", "https://m.example/TOKEN/lab/deb"),
        (
            "http://a:secret@one.example/,tor+http://b:secret@two.example/",
            "http://one.example/,tor+http://two.example/",
        ),
        ("proxy_password = secret", "proxy_password ="),
    ],
)
def test_credentials_are_cut_and_the_lines_stay(address, left):
    assert redact(f"# one\n{address}\nthree") == f"# one\n{left}\nthree"
    assert fingerprint(address) == fingerprint(left)


@pytest.mark.parametrize(
    ("line", "logged"),
    [
        ("Get:1 https://h/a-1_b.c/deb noble/main amd64 x 1", "Get:1 https://h/.../ noble/main amd64 x 1"),
        ("E: Failed to fetch http://u:p@h/tok/pool/x_1.deb  404", "E: Failed to fetch http://h/.../x_1.deb  404"),
        ("The repository 'https://h/t0k noble Release' is", "The repository 'https://h/.../ noble Release' is"),
        ("for https://h:8/tok/repodata/repomd.xml (IP: 1)", "for https://h:8/.../repomd.xml (IP: 1)"),
        ("/var/lib/apt/lists/partial/h_tok_dists_a_InRelease -", "/var/lib/apt/lists/partial/h_..._InRelease -"),
        ("MergeList /tmp/stackfix-a_b/lists/h_tok_._Packages", "MergeList /tmp/stackfix-a_b/lists/h_..._Packages"),
        ("/srv/apt/h_tok_dists_a_main_i18n_Translation-en.xz", "/srv/apt/h_..._Translation-en.xz"),
        ("/var/lib/apt/lists/h_tok_Packages.diff_Index", "/var/lib/apt/lists/h_..._Packages.diff_Index"),
        ("/var/lib/apt/lists/h_tok_dists_a_dep11_CID-Index-amd64.gz", "/var/lib/apt/lists/h_..._CID-Index-amd64.gz"),
        ("/var/lib/apt/lists/auxfiles/h_tok_mirrors.txt", "/var/lib/apt/lists/auxfiles/h_..._mirrors.txt"),
        ("/var/cache/apt/archives/x_1_amd64.deb", "/var/cache/apt/archives/x_1_amd64.deb"),
    ],
)  # fmt: skip
def test_a_log_names_the_host_and_the_file_but_no_folder(line, logged):
    assert without_url_paths(line) == logged


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(bytes(2**20)) * 9999,
        lambda: b"[" + b"[]," * 300_000,
        lambda: put(rich(), ("files", "/etc/apt/preferences"), "#" * 2**21),
        lambda: put(rich(), ("files", STATUS), "Package: a\n\n" * 150_000),
        lambda: put(rich(), ("name",), "x" * 5000),
        lambda: put(rich(), ("paths",), {f"/{number}": {} for number in range(5001)}),
    ],
)
def test_what_is_over_a_limit_is_refused_by_name(run, make):
    code, output = run(make(), "plan", "--json")
    assert (code, '"too-large"' in output) == (3, True), output


def test_judging_that_does_not_end_is_given_up(monkeypatch):
    monkeypatch.setattr(time_limit, "CPU_SECONDS", 0.05)
    with pytest.raises(StackfixError, match="read of lab takes over"), time_limit.bounded("lab"):
        re.match("(a*)*b", "a" * 99)


def test_a_snapshot_copied_with_its_markdown_fence_reads_the_same(run):
    assert run(f"```json\r\n{json.dumps(rich())}\r\n```\r\n".encode(), "verify") == run(rich(), "verify")
