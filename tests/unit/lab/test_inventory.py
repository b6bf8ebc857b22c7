"""Inventories, read by the real ansible-inventory."""

import json
import re
import subprocess

import pytest

from repair.cli.main import main
from repair.deploy import settings
from repair.lab.inventory import read_inventory, readable
from repair.lab.limits import with_ranges_spelt_out
from repair.lab.variables import desired_state_of
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from tests.bed.cache import CHECKOUT


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_HOME", str(tmp_path / "ansible"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def desired_states(*sources, limit=None, **vault):
    return {host.name: host.desired for host in read_inventory([str(source) for source in sources], limit, **vault)}


def refusal(*sources, **options):
    with pytest.raises(StackfixError) as caught:
        desired_states(*sources, **options)
    return caught.value.message


def test_the_bundled_inventories(tmp_path):
    without_its_playbook = readable(f"{CHECKOUT}/inventories/lab", tmp_path / "copy")
    hosts = read_inventory([without_its_playbook, f"{CHECKOUT}/inventories/workstation.ini"], "!gpu02")
    assert [(host.name, host.desired, host.slurm_node) for host in hosts] == [
        ("desk01", DesiredState(driver="keep", cuda=("latest",)), ""),
        ("gpu01", DesiredState(driver="535", desktop=False, cuda=("latest",)), ""),
        ("kepler01", DesiredState(driver="470", desktop=False, cuda=("latest",)), "k80-1"),
        ("localhost", DesiredState(driver="keep", cuda=("latest",)), ""),
    ]


def test_scripts_vaults_and_files_as_windows_saves_them(tmp_path):
    listing = {"all": {"hosts": ["n10"]}, "_meta": {"hostvars": {"n10": {"stackfix_cuda": [11.8, "12.4"]}}}}
    files = {
        "site/hosts": '\ufeff[gpu]\r\nn9 stackfix_cudnn="\'9.10\'"\r\n[gpu:vars]\r\nstackfix_cuda="12.1"\r\n'.encode(
            "utf-16-le"
        ),
        "site/more.ini": "\ufeff[gpu]\nn11 stackfix_cuda=11.8,12.4\n",
        "site/script": f"#!/bin/sh\necho '{json.dumps(listing)}'\n",
        "site/group_vars/gpu.yml": "stackfix_driver: 535\n",
        "site/group_vars/.DS_Store": b"\0\0\0\1Bud1",
        "key": "sesame\n",
    }
    write(tmp_path, files)
    (tmp_path / "site/script").chmod(0o755)
    encrypt = ["ansible-vault", "encrypt", "--vault-password-file=key", "site/group_vars/gpu.yml"]
    subprocess.run(
        encrypt,
        env={"PATH": settings.for_lab(tmp_path)["PATH"], "LC_ALL": "C.UTF-8", "HOME": tmp_path},
        check=True,
        input="",
        capture_output=True,
    )
    found = desired_states(
        readable("site", tmp_path / "twin"), vault_words=["--ask-vault-pass"], vault_password="sesame"
    )
    found |= desired_states(readable("site/more.ini", tmp_path / "other"), vault_words=["--vault-password-file=key"])
    assert list(found.items()) == [
        ("n9", DesiredState(driver="535", cuda=("12.1",), cudnn="9.10")),
        ("n10", DesiredState(cuda=("11.8", "12.4"))),
        ("n11", DesiredState(driver="535", cuda=("11.8", "12.4"))),
    ]


def test_nine_point_ten_is_never_taken_for_nine_point_one_and_no_template_is_rendered(tmp_path):
    yaml = "all:\n  hosts:\n    n1: {stackfix_cudnn: 9.10}\n    t: {stackfix_cuda: \"{{ lookup('pipe', 'touch x') }}\"}"
    write(tmp_path, {"a.yml": yaml, "b.ini": 'n2 stackfix_cudnn="9.10"\n[g]\nn3\n[g:vars]\nstackfix_cudnn=9.10\n'})
    trap, template = refusal("a.yml", "b.ini").splitlines()
    assert trap.startswith("n[1:3]: stackfix_cudnn is the number 9.1, which is also how Ansible reads 9.10.")
    assert template.startswith("t: stackfix_cuda holds a template")
    assert not (tmp_path / "x").exists()


def test_a_source_that_ansible_cannot_parse_is_not_passed_over(tmp_path):
    write(tmp_path, {"good.ini": "a\n", "bad.ini": "[gpu\nb ansible_password=sesame\n"})
    message = refusal("good.ini", "bad.ini")
    assert "bad.ini" in message
    assert "sesame" not in message


def test_a_misspelt_exclusion_is_not_passed_over():
    assert refusal("login,gpu1,", limit="all,!logni") == "No host or group matches 'logni'. Did you mean login?"


def test_a_limit_that_chooses_nothing_says_what_there_is(tmp_path):
    write(tmp_path, {"hosts": "[gpu]\nn[1:3]\n"})
    assert refusal("hosts", limit="zzz").endswith("Hosts: n[1:3]. Groups: gpu.")
    assert refusal("hosts", limit="!gpu").startswith("-l !gpu leaves no host. Hosts:")


def test_a_range_as_stackfix_prints_it_means_those_hosts_and_never_places_in_a_group(tmp_path):
    write(tmp_path, {"hosts": "[gpu]\ngpu[01:05]\n[desks]\ndesk[1:3].lab\n"})
    assert list(desired_states("hosts", limit="gpu[01:03], desk[2:3].lab,!gpu02")) == [
        "desk2.lab",
        "desk3.lab",
        "gpu01",
        "gpu03",
    ]


@pytest.mark.parametrize(
    ("limit", "meant"),
    [
        ("gpu[0:1]", r"^gpu\[0:1\]$"),
        ("all,!gpu[01:02]", "^all,!gpu01,!gpu02$"),
        ("~gpu[0:9]", r"^~gpu\[0:9\]$"),
        ("gpu[01:999999999]", "No host or group matches 'gpu03'"),
        ("n[1:2]", "more than one way. Name the hosts: -l n1,n2"),
        ("n,&gpu[01:02]", "more than one way"),
        ("n1:gpu[01:02]", "with commas"),
    ],
)
def test_other_ranges_are_left_to_ansible_or_refused(limit, meant):
    try:
        said = with_ranges_spelt_out(limit, {"gpu01", "gpu02", "n1", "n2"}, {"gpu", "n"})
    except StackfixError as error:
        said = error.message
    assert re.search(meant, said)


def test_a_broken_yaml_file_gets_only_the_yaml_parsers_complaint(tmp_path):
    write(tmp_path, {"bad.yml": "all:\n  hosts:\n   a:\n  b\n"})
    (complaint,) = refusal("bad.yml").splitlines()[1:]
    assert "bad.yml" in complaint


@pytest.mark.parametrize(("source", "said"), [("host.ini", "Did you mean hosts.ini?"), ("gpu01", "-i gpu01,")])
def test_an_inventory_that_is_not_there_gets_what_it_probably_meant(tmp_path, source, said):
    write(tmp_path, {"hosts.ini": ""})
    with pytest.raises(StackfixError, match=re.escape(said)):
        readable(source, tmp_path / "twin")


@pytest.mark.parametrize(
    ("variables", "desired"),
    [
        ({"stackfix_driver": 535, "stackfix_cuda": 12.0}, DesiredState(driver="535", cuda=("12.0",))),
        ({"stackfix_driver": 352.93, "stackfix_cudnn": 8.9}, DesiredState(driver="352.93", cudnn="8.9")),
        ({"stackfix_for": ["torch>=2,<3", "my project"]}, DesiredState(framework=("torch>=2,<3", "my project"))),
        ({"stackfix_driver": "none"}, DesiredState(driver="none")),
        ({"stackfix_cuda": 12.1, "stackfix_cudnn": "9.1"}, DesiredState(cuda=("12.1",), cudnn="9.1")),
        ({"stackfix_cuda": "11.8, 12.4", "stackfix_driver": None}, DesiredState(cuda=("11.8", "12.4"))),
        ({"stackfix_headless": "yes", "stackfix_desktop": False}, DesiredState(desktop=False)),
        (
            {"stackfix_add_repo": True, "stackfix_for": "torch==2.5.1"},
            DesiredState(add_repo="auto", framework="torch==2.5.1"),
        ),
        ({"stack_driver_size": 1, "nvidia_driver": "x", "stackdriver": 1}, DesiredState()),
    ],
)
def test_values_that_can_mean_one_thing(variables, desired):
    assert desired_state_of(variables) == desired


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"stackfix_cudnn": 9.2}, "how Ansible reads 9.20"),
        ({"stackfix_cuda": [12.4, 13.1]}, "how Ansible reads 13.10"),
        ({"stackfix_driver": 535.23}, "how Ansible reads 535.230"),
        ({"stackfix_driver": 550.9}, "how Ansible reads 550.90"),
        ({"stackfix_drvier": "535"}, "Did you mean stackfix_driver?"),
        ({"stakfix_cuda": "12.4"}, "Did you mean stackfix_cuda?"),
        ({"Stackfix-cudnn": "9"}, "Did you mean stackfix_cudnn?"),
        ({"stackfix_stop_file": "/etc/passwd"}, "is not one of stackfix's variables"),
        ({"stackfix_cuda": False}, "takes a word or a version"),
        ({"stackfix_driver": ["535", "550"]}, "takes a word or a version"),
        ({"stackfix_driver": "535; reboot"}, "stackfix_driver takes a branch"),
        ({"stackfix_allow_remove": "-oDir=/"}, "stackfix_allow_remove takes"),
        ({"stackfix_desktop": True, "stackfix_headless": True}, "contradict"),
        ({"stackfix_driver": {"__ansible_vault": "$ANSIBLE_VAULT"}}, "encrypted on its own"),
    ],
)
def test_values_that_are_refused(variables, words):
    with pytest.raises(StackfixError) as caught:
        desired_state_of(variables)
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (["apply", "-l", "gpu"], "--limit is for a lab"),
        (["apply", "--slurm"], "--slurm is for a lab"),
        (["rollback", "--max-failures", "0"], "--max-failures is for a lab"),
        (["apply", "-i", "a,", "-l", ""], "-l is empty"),
        (["apply", "-i", "a,", "--batch", "0"], "takes a number of hosts"),
        (["plan", "-i", "a,", "--example"], "-i cannot go with"),
        (["history", "-i", "hosts.ini"], "There is no inventory hosts.ini"),
    ],
)
def test_usage_is_checked_before_any_host_is_contacted(capsys, line, words):
    assert main(line) == 3
    assert words in capsys.readouterr().err


def test_a_name_that_could_be_a_pattern_a_path_or_a_template_is_never_contacted(tmp_path, capsys):
    names = ["!a", "../b", "-oProxyCommand=c", "{{ lookup('pipe', 'touch ran') }}"]
    write(tmp_path, {"hosts.json": json.dumps({"all": {"hosts": dict.fromkeys(names)}})})
    assert main(["snapshot", "-i", "hosts.json", "-o", "saved", "--json"]) == 3
    hosts = json.loads(capsys.readouterr().out)["hosts"]
    assert {host["name"]: host["error"]["code"] for host in hosts} == dict.fromkeys(names, "bad-host")
    assert not list(tmp_path.rglob("ran"))


def test_a_run_that_plans_nothing_takes_an_inventory_with_templates(tmp_path):
    write(
        tmp_path, {"a.yml": "all: {hosts: {a: {stackfix_driver: '{{ branch }}', stackfix_slurm_node: '{{ node }}'}}}"}
    )
    assert desired_states(tmp_path / "a.yml", plans=False, drains=False) == {"a": DesiredState()}
    assert "stackfix_slurm_node holds a template" in refusal(tmp_path / "a.yml", plans=False)
