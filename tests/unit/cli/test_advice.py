"""Each message leaves its reader with something to do, on the right machine."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from repair.cli.hosts import EXAMPLES
from repair.cli.main import build_parser
from repair.deploy.ansible import Event
from repair.deploy.causes import cause_of
from repair.deploy.execution import RunResult
from repair.facts.host_facts import HostError, bad_answer
from repair.lab.rollout import RolloutHost
from repair.model.codes import Code
from repair.model.findings import Finding, NotRun
from repair.model.package_change import Change
from repair.model.plan import Blocked, Plan
from repair.model.plan_storage import plan_from_json, plan_to_json
from repair.model.remedy import HostCommand, Remedy
from repair.model.remedy import stackfix as stackfix_command
from repair.model.stack import Stack
from repair.model.steps import ChangePackages, WriteFile
from repair.terminal import wrapped
from repair.views.host_selector import HostSelector
from repair.views.lab_page import page
from repair.views.lab_plan import lab_plan_lines
from repair.views.lab_rollout import closing_lines
from repair.views.lab_table import table_lines
from repair.views.local_change import failure_lines
from repair.views.plan import plan_lines
from repair.workflows.change import ChangeResult
from repair.workflows.report import Report

FOUNDING = EXAMPLES / "cuda-swaps-driver.json"
LAB = HostSelector(("-i", "my site", "-u", "ops"), "gpu", frozenset("abc"))
MAILED = HostSelector(files={"a": "a.json"})


def words(lines):
    return " ".join(" ".join(lines).split())


KEEP = stackfix_command("apply", "--driver", "keep")
CONFIGURE = HostCommand("sudo dpkg --configure -a")


@pytest.mark.parametrize(
    ("selector", "names", "command", "shown"),
    [
        (HostSelector(), "a", KEEP, "stackfix apply --driver keep"),
        (HostSelector(), "a", CONFIGURE, "sudo dpkg --configure -a"),
        (LAB, "ab", KEEP, "stackfix apply -i 'my site' -u ops -l a,b --driver keep"),
        (LAB, "abc", stackfix_command("plan"), "stackfix plan -i 'my site' -u ops -l gpu"),
        (LAB, "a", CONFIGURE, "sudo dpkg --configure -a  # on that machine"),
        (MAILED, "a", stackfix_command("plan", "--cuda", "12.9"), "stackfix plan --snapshot a.json --cuda 12.9"),
        (MAILED, "a", KEEP, "stackfix apply --driver keep  # on that machine"),
        (MAILED, "a", stackfix_command("plan", "--add-repo"), "stackfix plan --add-repo  # on that machine"),
    ],
)
def test_a_command_names_the_machines_that_it_is_about(selector, names, command, shown):
    assert str(selector.remedy(Remedy("Do", command), list(names))) == f"Do: {shown}"


def test_text_that_looks_like_a_command_stays_text():
    remedy = Remedy("Take it out of /etc/apt/stackfix apply --yes")
    assert LAB.remedy(remedy, ["a"]) == remedy


def test_a_stored_plans_advice_is_marked_as_the_hosts():
    stored = plan_from_json(plan_to_json(Plan("a", advice=(Remedy("To pin it", KEEP),))))
    assert "On that machine: To pin it: stackfix apply --driver keep" in words(lab_plan_lines([stored], LAB))


@pytest.mark.parametrize("hosts", [("--snapshot", FOUNDING), ("--example", "cuda-swaps-driver")])
def test_the_closing_command_of_a_verdict_plans_for_the_same_machine(stackfix, hosts):
    suggested = stackfix("verify", *hosts).words.rpartition(": stackfix ")[2]
    assert "361.45.11, pinned" in stackfix(*shlex.split(suggested)).out


def test_a_snapshot_never_tells_its_reader_to_change_their_own_machine(stackfix):
    assert stackfix("plan", "--snapshot", FOUNDING).out.endswith("\nstackfix apply  # on that machine\n")


def test_explain_points_its_fix_at_the_snapshot(stackfix, tmp_path):
    (tmp_path / "log").write_text("Check failed: status == CUDNN_STATUS_SUCCESS (3 vs. 0) CUDNN_STATUS_BAD_PARAM")
    assert (
        f"stackfix plan --snapshot {FOUNDING} --driver 361"
        in stackfix("explain", tmp_path / "log", "--snapshot", FOUNDING).out
    )


def test_a_directory_of_snapshots_stands_for_its_files(stackfix, tmp_path):
    assert "holds no .json file" in stackfix("verify", "--snapshot", tmp_path).err
    for example in EXAMPLES.glob("*.json"):
        (tmp_path / example.name).write_bytes(example.read_bytes())
    each = stackfix("verify", "--json", "--snapshot", *sorted(tmp_path.iterdir()))
    assert stackfix("verify", "--json", "--snapshot", tmp_path) == each
    assert stackfix("verify", "--snapshot", tmp_path).out.endswith(f"stackfix plan --snapshot {tmp_path}\n")


def test_two_snapshots_of_one_name_are_told_apart(stackfix, tmp_path):
    files = [tmp_path / "alice.json", tmp_path / "bob.json"]
    for file, example in zip(files, sorted(EXAMPLES.glob("*.json")), strict=True):
        file.write_text(json.dumps(json.loads(example.read_text()) | {"name": "ubuntu"}))
    said = stackfix("verify", "--snapshot", *files).words
    assert f"ubuntu ({files[1]})" in said
    assert said.endswith(f"stackfix plan --snapshot {files[0]} {files[1]}")
    assert [host["name"] for host in stackfix("verify", "--json", "--snapshot", *files).json["hosts"]] == ["ubuntu"] * 2


def test_a_bracketed_command_stays_on_one_line():
    command = stackfix_command("plan", "--cuda", "12.4", "--add-repo", "nvidia")
    remedies = MAILED.remedies([Remedy("Add it", command), Remedy("More.")], ["a"])
    for lead in range(30, 80):
        lines = wrapped("x" * lead, remedies=remedies)
        assert any(str(command) in line for line in lines)
        assert words(lines).endswith(f"Add it ({command}, on that machine). More.")


def test_a_plan_that_only_pins_a_working_stack_says_that_it_can_wait():
    step = WriteFile(title="Pin", path="/pin", before=None, content="")
    plan = Plan("a", now=Stack("580"), target=Stack("580", pinned=True), steps=(step,))
    assert "can wait" in words(plan_lines(plan, Remedy("To go ahead", KEEP)))
    assert "can wait" not in words(
        plan_lines(replace(plan, findings=(Finding(Code.NO_GPU, "warning", ""),)), Remedy("To go ahead", KEEP))
    )


def test_a_page_that_cannot_be_written_does_not_cost_the_report(stackfix, tmp_path):
    result = stackfix("verify", "--example", "--html", tmp_path / "absent/lab.html")
    assert (result.exit_code, "driver-too-old" in result.out, "Cannot write" in result.err) == (3, True, True)


def test_a_labs_table_closes_with_the_next_commands():
    unpinned = Finding(Code.NOT_PINNED, "note", "Loose.", remedy=Remedy("To pin it", KEEP))
    reports = [
        Report(
            "a",
            findings=(Finding(Code.NO_GPU, "fault", "Broken."),),
            not_run=(NotRun("kernel log", "only root may", needs_root=True),),
        ),
        Report("b", findings=(unpinned,)),
    ]
    *before, as_root, repairs = table_lines(reports, LAB, with_notes=True, can_become=True)
    assert "stackfix apply -i 'my site' -u ops -l b --driver keep" in words(before)
    assert as_root == "To read the hosts as root, add -b."
    assert repairs == "To see the repairs: stackfix plan -i 'my site' -u ops -l a"


def test_a_labs_plans_lose_no_advice_and_hide_no_rollback():
    plans = [
        Plan(
            "a",
            blocked=Blocked(
                Code.NOT_AVAILABLE, "It clashes.", (Remedy("Try", stackfix_command("plan", "--cuda", "12.0")),)
            ),
        ),
        Plan("b", advice=(Remedy("In your environment", HostCommand("pip install torch")),)),
        Plan("c", action="rollback", undoes=2),
    ]
    said = words(lab_plan_lines(plans, LAB))
    assert said.count("Try: stackfix plan -i 'my site' -u ops -l a --cuda 12.0") == said.count("Try") == 1
    assert "b then In your environment: pip install torch" in said
    assert "Change 2 left nothing to undo." in said
    assert "1 host: roll back change 2 (c)" in said


def test_a_host_that_was_stopped_has_no_cause_to_fix_and_a_whole_command_to_roll_back():
    stopped = RolloutHost(Plan("a"), "failed", changed=True, code="interrupted")
    said = words(closing_lines(ChangeResult([stopped, RolloutHost(Plan("b"), "unreachable", code="unreachable")]), LAB))
    assert "a stopped b unreachable 2 hosts" in said
    assert (
        "The same command finishes a. To roll the change back there: stackfix rollback -i 'my site' -u ops -l a" in said
    )


def test_the_command_in_a_hosts_error_is_pointed_at_that_host():
    said = words(lab_plan_lines([HostError("a", bad_answer())], LAB))
    assert "Try it there: stackfix verify # on that machine" in said


def test_the_page_does_not_offer_a_hosts_own_command_to_the_controller():
    finding = Finding(Code.DPKG_INTERRUPTED, "fault", "Broken.", remedy=Remedy("To finish it", CONFIGURE))
    said = words([page([Report("a", findings=(finding,))])])
    assert "To finish it: <code>sudo dpkg --configure -a</code>" in said
    assert "Only those that begin with <code>stackfix</code> also work from elsewhere" in said


def test_the_counts_use_the_package_managers_word():
    plan = Plan("a", steps=(ChangePackages(title="", install=(), remove=(Change("x", "1"),)),), removal="remove")
    assert plan_lines(plan)[-1] == "0 to install, 1 to remove."


SSH = "Failed to connect to the host via ssh: "
SUDO = "Task failed: Premature end of stream waiting for become success. >>> Standard Error "


@pytest.mark.parametrize(
    ("said", "code", "message"),
    [
        (SSH + "ssh: connect to host h port 22: No route to host", "unreachable", r"^ssh: .*\. Check that it is on"),
        (SSH + "ssh: connect to host h port 22: Connection refused", "unreachable", "sshd runs"),
        (SSH + "ssh: Could not resolve hostname h: Name or service not known", "unreachable", "ansible_host"),
        (SSH + "ops@h: Permission denied (publickey).", "unreachable", r"^ops@h.*\)\. Name the login with -u"),
        (SSH + "REMOTE HOST IDENTIFICATION HAS CHANGED! Host key verification failed.", "unreachable", "on record"),
        (SSH + "something new", "unreachable", "^something new$"),
        (SUDO + "password: guest is not in the sudoers file.", "not-root", r"^This user may not use sudo\.$"),
        (SUDO + "/bin/sh: 1: sudo: not found", "not-root", "^sudo is not installed"),
        (SUDO + "sudo: a password is required", "password-needed", "Add -K"),
    ],
)
def test_what_ssh_and_sudo_say_comes_with_advice(said, code, message):
    cause = cause_of(Event("h", "", "unreachable" if said.startswith(SSH) else "failed", {"msg": said}))
    assert (cause.code, bool(re.search(message, cause.message))) == (code, True), cause


@pytest.mark.parametrize("code", ["not-root", "password-needed"])
def test_a_user_without_root_is_told_what_to_send_to_whom(code):
    lines = failure_lines(RunResult("failed", code=code), Plan("a"))
    assert "ask an administrator" in words(lines)
    assert build_parser().parse_args(shlex.split(lines[-1].rpartition("stackfix ")[2])).command == "snapshot"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("verfy", "Did you mean verify?"),
        ("fix", "Did you mean apply?"),
        ("help", "Did you mean --help?"),
        ("apply --dry-run", "Did you mean --check?"),
        ("xyzzy", "There are: plan, apply"),
        ("plan --drivr 535", "Did you mean --driver? See: stackfix plan --help"),
        ("verify --cuda=12.4", "--cuda goes with plan, apply."),
        ("apply --snapshot me.json", "--snapshot goes with plan, verify, explain."),
        ("plan me.json", "Did you mean --snapshot me.json?"),
        ("verify hosts.ini", "Did you mean -i hosts.ini?"),
        ("--json verify", "Put --json after verify."),
    ],
)
def test_a_line_that_does_not_parse_gets_what_it_probably_meant(stackfix, line, said):
    result = stackfix(*line.split())
    assert (result.exit_code, said in result.err) == (3, True), result.err


def test_an_error_is_folded_for_a_terminal():
    ours, theirs = os.openpty()
    subprocess.run([sys.executable, "-m", "repair", "xyzzy"], stderr=theirs, check=False)
    os.close(theirs)
    lines = os.read(ours, 1 << 16).decode().splitlines()
    os.close(ours)
    assert (len(lines), max(map(len, lines)) <= 80) == (2, True)


def test_asking_for_no_driver_where_there_is_none_says_what_apply_would_do():
    plan = Plan("a", findings=(Finding(Code.DRIVER_NOT_LOADED, "fault", "No driver."),), asked={"driver": "none"})
    assert words(plan_lines(plan)).endswith("remembers that none is wanted.")


def test_a_long_traceback_from_a_host_keeps_its_last_line():
    said = "Traceback (most recent call last):\n" + '  File "a.py", line 1, in b\n' * 60 + "MemoryError"
    message = cause_of(Event(host="a", task="t", status="failed", result={"msg": said})).message
    assert (message[:9], message[-11:], len(message)) == ("Traceback", "MemoryError", 605)
