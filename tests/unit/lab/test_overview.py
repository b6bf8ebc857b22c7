"""The lab's tables and its page."""

from dataclasses import replace

from repair.cli.hosts import EXAMPLES
from repair.cli.main import main
from repair.model.codes import Code
from repair.model.findings import Finding, Subject
from repair.model.remedy import Remedy
from repair.model.stack import Stack
from repair.views.host_selector import HostSelector
from repair.views.lab_page import page
from repair.views.lab_table import table_lines
from repair.workflows.report import Report

USUAL = Report(
    "",
    gpus=("A100 SXM4 80GB",) * 8,
    stack=Stack("580.105.08", "open", ("12.4", "12.8", "13.0"), "9.10.2", pinned=True),
    kernel="5.14.0-570.12.1.el9_6.x86_64",
    containers="Docker 26.1.5, Podman 5.4.2",
)
HELD = Finding(Code.KERNEL_HELD, "warning", "The pins keep a kernel back.", remedy=Remedy("Take it."))


def lab(size):
    return [replace(USUAL, name=f"compute-{number:03}") for number in range(size)]


def test_the_tables_fit_80_columns_and_lose_no_word():
    odd = replace(USUAL, name="desk", kernel="6.8.0-51-generic", findings=(HELD,), containers="")
    lines = table_lines([*lab(3), odd], HostSelector(), with_notes=False, can_become=False)
    assert max(map(len, lines)) <= 80
    rows = [" ".join(line.split()) for line in lines]
    assert "desk 6.8.0-51-generic * yes kernel * none *" in rows
    assert sum(row.startswith("compute-[000:002] 5.14.0-") for row in rows) == 1
    assert all(word in " ".join(rows) for word in ("80GB", "580.105.08", "13.0", "26.1.5", "5.4.2", "x86_64"))


def test_a_host_without_a_toolkit_is_not_said_to_have_no_cuda():
    bare = replace(USUAL, name="a", gpus=("T4",), stack=Stack("580.105.08", "open", (), None))
    lines = table_lines([bare], HostSelector(), with_notes=False, can_become=False)
    assert "a T4 580.105.08 open no toolkit none healthy" in [" ".join(line.split()) for line in lines]


def test_in_a_large_lab_hosts_that_are_alike_share_a_row():
    hosts = lab(200)
    hosts[7] = replace(hosts[7], gpus=USUAL.gpus[1:])
    lines = table_lines(hosts, HostSelector(), with_notes=False, can_become=False)
    names = [line.split()[0] for line in lines if line.startswith("  compute")]
    assert names == ["compute-007", "compute-[000:006],", "compute-[008:199]", "compute-[000:199]"]


def test_the_page_of_a_large_lab_names_each_problem_once_and_opens_no_evidence():
    hosts = [replace(host, findings=(HELD,)) for host in lab(200)]
    summary, _, rest = page(hosts).partition("<h2>Hosts</h2>")
    assert (summary.count(HELD.message), "compute-[000:199]" in summary) == (1, True)
    assert (rest.count("Podman 5.4.2"), rest.count("<details>"), rest.count("<details open>")) == (1, 200, 0)
    assert page(hosts[:3]).count("<details open>") == 3


def test_one_v_shows_a_labs_notes_and_two_the_tools_too(capsys, monkeypatch):
    monkeypatch.setattr("repair.terminal._showing_tool_output", False)
    main(["verify", "-v", "--snapshot", str(EXAMPLES)])
    shown = capsys.readouterr()
    assert ("[cuda-metapackage]" in shown.out, shown.err) == (True, "")
    main(["verify", "-vv", "--snapshot", str(EXAMPLES)])
    assert "$ apt-get" in capsys.readouterr().err


def test_a_newer_branch_or_toolkit_waits_only_behind_a_pin():
    ended, fix = (replace(HELD, code=code) for code in (Code.BRANCH_ENDED, Code.SECURITY_UPDATE))
    toolkit = replace(HELD, code=Code.NEWER_RELEASE, subject=Subject.CONTAINER_TOOLKIT)
    pinned = replace(USUAL, findings=(ended, fix, toolkit))
    assert pinned.waiting == ("security", "branch", "containers")
    assert replace(pinned, stack=replace(pinned.stack, pinned=False)).waiting == ("security",)
