"""--for and --env through the commands, on machines that the real apt plans."""

import json
import shutil
from functools import cache

import pytest

from repair.facts.host_facts import HostFacts
from repair.model.desired_state import DesiredState
from repair.planner.rollback.resume import as_asked
from repair.workflows.sources import LocalSource
from tests import paper
from tests.bed.hardware import A100, RTX_5090
from tests.standins.system import JAMMY
from tests.unit.workloads.making import INDEX, project


@cache
def server(branch, card=A100):
    return paper.ubuntu(JAMMY, [card], with_nvidia=True).install(f"nvidia-driver-{branch}").rebooted()


def host_of(result):
    return result.json["hosts"][0]


def test_a_healthy_machine_is_left_alone_where_a_build_fits(stackfix, saved):
    plan = host_of(stackfix("plan", "--snapshot", saved(server(570)), "--for", "torch", "--json"))
    assert plan["steps"] == []
    assert plan["advice"][-2] == "This machine already suits torch 2.14.1 (cu126)."
    assert plan["advice"][-1].endswith(f"pip install torch==2.14.1 --index-url {INDEX}/cu126")


def test_the_machine_changes_where_no_build_fits_and_the_plan_says_why(stackfix, saved):
    plan = host_of(stackfix("plan", "--snapshot", saved(server(570)), "--for", "vllm==0.36.0", "--json"))
    assert (plan["target"]["driver"].partition(".")[0], plan["target"]["pinned"]) == ("580", True)
    assert any("no build that vllm==0.36.0 allows runs on it as it is" in line for line in plan["advice"])


def test_a_requested_driver_gets_the_build_that_it_allows():
    assert "(cu130)" in str(server(570).plan(framework="torch==2.14.1", driver="580").advice[-1])


def test_every_workload_is_met():
    plan = server(570).plan(framework=("torch==2.11.0+cu130", "tensorflow==2.12.0"))
    assert (plan.target.driver.partition(".")[0], plan.target.cuda) == ("580", ("11.8",))
    commands = [str(remedy.command) for remedy in plan.advice if remedy.command]
    assert [line.rpartition("pip install ")[2] for line in commands] == [
        "torch==2.11.0",
        *["tensorflow==2.12.0 'numpy<2'"] * 2,
    ]
    assert "cudatoolkit=11.8 cudnn=8" in commands[-1]


def test_contradictory_pins_block_the_plan_without_blaming_the_machine():
    blocked = server(570).plan(framework=(project("requirements.txt", "torch==2.5.1\ntorch==2.4.0"),)).blocked
    assert blocked.code == "package-conflict"
    assert blocked.message.endswith("an environment of its own.")


def test_a_cuda_that_no_source_has_can_come_from_conda():
    blocked = server(570).plan(framework=("tensorflow==2.10.1",), cuda=("11.2",)).blocked
    assert "conda create -y -n tensorflow-2.10.1 -c conda-forge cudatoolkit=11.2 cudnn=8 " in blocked.message


def test_a_release_without_code_for_the_gpu_is_blocked_with_the_nearest():
    blocked = server("570-open", RTX_5090).plan(framework=("jax==0.6.2", "torch==2.5.1")).blocked
    assert blocked.message.endswith("is 2.7.1: stackfix plan --for jax==0.6.2 --for torch==2.7.1")


def test_a_dockerfile_that_cannot_run_points_to_the_projects_looser_file():
    project("Dockerfile", "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-devel")
    project("requirements.txt", "torch>=2")
    blocked = server("570-open", RTX_5090).plan(framework=("./paper",)).blocked
    assert "allows other releases (stackfix plan --for paper/requirements.txt)" in blocked.message


def test_uvs_pylock_is_not_given_to_uv_sync_which_does_not_read_it():
    text = 'lock-version = "1.0"\ncreated-by = "uv"\npackages = [{name = "torch", version = "2.5.1"}]'
    advice = server(570).plan(framework=(project("pylock.toml", text),)).advice
    assert str(advice[-1].command).endswith("/bin/pip install torch==2.5.1")


def test_an_unknown_workload_blocks_the_plan(stackfix, saved):
    result = stackfix("plan", "--snapshot", saved(server(570)), "--for", "absent", "--json")
    assert (result.exit_code, host_of(result)["blocked"]["code"]) == (1, "version-unknown")


def test_the_suggested_toolkit_ends_the_need_for_condas():
    plan = server(570).plan(framework=("torch==2.8.0", "flash-attn"))
    assert plan.steps == ()
    assert str(plan.advice[-1].command) == "stackfix plan --cuda 12.8 --for torch==2.8.0 --for flash-attn"
    with_root = server(570).plan(framework=("torch==2.8.0", "flash-attn"), cuda=("12.8",))
    assert "env CUDA_HOME=/usr/local/cuda-12.8 " in str(with_root.advice[-1].command)


def test_a_projects_lines_are_printed_unfolded(stackfix, saved):
    project("pyproject.toml", '[project]\nname = "a"\ndependencies = ["torch==2.14.1"]\n[tool.uv]\npackage = false\n')
    printed = stackfix("plan", "--snapshot", saved(server(570)), "--for", "paper").out
    assert 'torch = { index = "pytorch-cu126" }' in [line.strip() for line in printed.splitlines()]


def test_verify_says_on_which_hosts_it_runs(stackfix, saved):
    snapshots = [saved(server(branch), f"{branch}.json") for branch in (570, 580)]
    result = stackfix("verify", "--snapshot", *snapshots, "--for", "torch==2.14.1")
    assert result.exit_code == 2
    assert "needs driver 580.65.06 or newer" in result.words
    assert "torch==2.14.1 fits this driver and every GPU here" in result.words


def test_one_workload_is_stored_as_earlier_releases_stored_it():
    assert as_asked(DesiredState(framework=("torch==2.5.1",))) == {"framework": "torch==2.5.1"}
    several = as_asked(DesiredState(framework=("torch", "jax")))
    assert json.loads(json.dumps(several)) == several


@pytest.fixture
def environment(tmp_path):
    """A virtual environment with a torch for CUDA 13."""
    torch = tmp_path / "venv/lib/python3.12/site-packages/torch"
    (torch / "lib").mkdir(parents=True)
    (torch / "version.py").write_text("__version__ = '2.14.1+cu130'\ncuda = '13.0'\n")
    (torch.parent / "torch-2.14.1.dist-info").mkdir()
    (tmp_path / "venv/pyvenv.cfg").write_text("home = /usr/bin\n")
    shutil.copy("/bin/true", torch / "lib/libtorch_python.so")  # any ELF file
    return tmp_path / "venv"


@pytest.fixture
def rebooted_here(monkeypatch):
    """Make this machine a healthy one that has had its reboot. Return the findings by which its change is closed."""
    closed_by = []
    monkeypatch.setattr(LocalSource, "prefetch", lambda source: source)
    monkeypatch.setattr(LocalSource, "read", lambda *_, **parts: iter([HostFacts(server(570).snapshot())]))
    monkeypatch.setattr(HostFacts, "reboot_state", "rebooted")
    monkeypatch.setattr("repair.workflows.post_reboot.close_after_reboot", closed_by.extend)
    return closed_by


def faults(result):
    return {finding["code"] for finding in host_of(result)["findings"] if finding["severity"] == "fault"}


def test_the_active_environment_is_judged_on_this_machine_only(
    stackfix, saved, environment, rebooted_here, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    monkeypatch.setenv("PATH", f"{environment}/bin", prepend=":")
    assert "driver-too-old" in faults(stackfix("verify", "--json"))
    snapshot = saved(server(570))
    elsewhere = stackfix("verify", "--snapshot", snapshot, "--json")
    assert faults(elsewhere) == set()
    assert f"the active environment {environment}" in str(host_of(elsewhere)["not_run"])
    assert "driver-too-old" in faults(stackfix("verify", "--snapshot", snapshot, "--env", environment, "--json"))


def test_explain_judges_the_active_environment_against_a_snapshot(stackfix, saved, environment, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    log = project("job.log", "torch.cuda.is_available() returns False\n")
    printed = stackfix("explain", log, "--snapshot", saved(server(570))).out
    assert "likely     The driver is too old for this CUDA" in printed


def test_the_users_faults_do_not_count_against_a_change(stackfix, environment, rebooted_here):
    result = stackfix("verify", "--env", environment, "--for", "torch==2.11.0+cu130", "--json")
    assert (result.exit_code, [finding for finding in rebooted_here if finding.severity == "fault"]) == (2, [])


def test_a_project_without_code_for_the_gpu_says_which_file_and_suggests_no_repository():
    project("requirements.txt", "torch==1.6.0\nflash-attn")
    message = server(570).plan(framework="paper").blocked.message
    assert message.startswith("Read paper/requirements.txt: ")
    assert message.endswith("Run paper on another GPU, or change the release that it pins.")


def test_cuda_13s_nvcc_is_offered_from_wheels_from_conda_and_with_root():
    advice = server(580).plan(framework=("torch==2.11.0", "deepspeed")).advice
    from_wheels, from_conda, with_root = (str(remedy.command) for remedy in advice[-3:])
    assert "cuda-toolkit[nvcc" in from_wheels
    assert from_conda.startswith("conda create")
    assert with_root.startswith("stackfix plan --cuda 13.0")
