"""A plan's command is resolved before it is printed, by the real uv against an index on loopback."""

import os
import socket
import subprocess
import threading
from datetime import datetime
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError
from repair.planner.resolver.decision_log import DecisionLog
from repair.planner.resolver.framework_builds import runnable
from repair.workloads import choices, sdists, uv
from repair.workloads.advice import users_side
from repair.workloads.check import check_workload
from repair.workloads.loader import Loader
from repair.workloads.package_index import PackageIndex
from tests.unit.workloads.loopback_index import Index, tarball
from tests.unit.workloads.making import RTX_5090, V100, host, project, verdict


@pytest.fixture(autouse=True)
def index(monkeypatch, users_settings):
    monkeypatch.delenv("UV_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{httpd.server_port}/")
        yield
        httpd.shutdown()


def loader(resolver=None):
    index = PackageIndex()
    return Loader(resolver or index.resolve, release_days=index.release_days)


def advice(others, resolver=None):
    return planned(project("requirements.txt", f"torch==1.12.1+cu113\n{others}"), host(), resolver)


def planned(word, machine, resolver=None):
    """Return the sentences of the plan, and its command."""
    desired = DesiredState(framework=(word,))
    with loader(resolver).in_use():
        (choice,) = next(runnable(desired, machine, DecisionLog("node")))
        remedies = list(users_side(choice, machine, machine))
    return " ".join(one.text for one in remedies), str(remedies[-1].command)


def test_the_python_is_one_for_which_the_pins_have_wheels():
    text, command = advice("scipy==1.5.2")
    assert "--python 3.9 " in command
    assert "not wholly known" not in text


@pytest.mark.parametrize(("others", "day"), [("", "2022-09-04"), ("caller", "2023-08-05"), ("later", "2024-08-04")])
def test_an_old_projects_loose_packages_are_those_of_its_time(others, day):
    text, command = advice(others)
    assert command.endswith("'pillow<=9.2.0' 'setuptools<=65.0.0' --prefer-binary")
    assert f"at the releases of {day}" in text


def test_without_dates_the_tables_limits_apply(monkeypatch):
    monkeypatch.setattr(Index, "has_dates", False)
    text, command = advice("")
    assert "'numpy<2'" in command
    assert "pillow" not in command
    assert "Your index gives no dates" in text


@pytest.mark.parametrize("pin", ["pillow==9.9", "fussy==1.0"])
def test_what_cannot_be_installed_blocks_the_plan_with_its_pin(pin):
    with pytest.raises(ResolutionError, match=f"cannot be installed .*{pin}"):
        advice(pin)


def test_a_pin_that_the_projects_own_index_may_have_does_not_block():
    text, _ = advice("--extra-index-url https://example.invalid/simple\npillow==9.9")
    assert "The command may fail" in text


@pytest.mark.parametrize(
    ("others", "named"), [("kernels", "require more: kernels."), ("serving", "describe: tensorrt.")]
)
def test_what_the_resolution_cannot_judge_is_said(others, named):
    assert named in advice(others)[0]


def test_an_index_that_fails_is_asked_once_and_the_plan_goes_on():
    asked = []

    def resolver(question):
        asked.append(question)
        raise uv.Unresolved("no route")

    text, command = advice("scipy==1.5.2", resolver)
    assert "Not checked: whether its packages can be installed together: no route." in text
    assert "pip install" in command
    assert len(asked) == 1


@pytest.mark.parametrize("others", ["audio==0.7", "speech==1.0", "audio==0.7\none"])
def test_what_a_source_archive_requires_is_of_the_time_of_the_pins(others):
    text, command = advice(others)
    assert "'jit<=0.4'" in command
    assert "not wholly known" not in text


def test_a_package_that_compiles_is_of_that_time_too():
    project("requirements.txt", "torch==1.12.1+cu113\ndeepspeed")
    assert "'deepspeed<=0.9.0'" in planned("paper", host(toolkits=["11.3"], gcc="9.4"))[1]


def test_condas_own_names_are_not_given_to_uv():
    path = project("environment.yml", "dependencies: [python=3.9, _libgcc_mutex=0.1, pip: [torch==1.12.1, one]]")
    assert "uv resolved the packages that pip installs" in planned(path, host(V100))[0]


@pytest.mark.parametrize(("python", "pinned"), [("python>=3.8", "3.10"), ("pip", "3.10"), ("python=3.9", "")])
def test_a_conda_project_gets_limits_and_the_python_that_they_are_for(python, pinned):
    listed = f"[{python}, pytorch=1.12.1, cudatoolkit=11.3, pip: [pillow]]"
    text, command = planned(project("environment.yml", f"dependencies: {listed}"), host(V100))
    assert "'pillow<=9.2.0'" in command
    pin = f"CONDA_PINNED_PACKAGES=python={pinned} " if pinned else ""
    assert f"""echo 'torch<1.13' > "$constraint" && env {pin}PIP_CONSTRAINT="$constraint" conda env create""" in command
    assert ("leaves Python open" in text) == bool(pinned)


def test_a_command_that_takes_no_limits_says_so():
    path = project("Dockerfile", "FROM python:3.9\nRUN pip install torch==1.12.1 pillow")
    assert "Only the commands for pip and conda hold them back" in planned(path, host(V100))[0]


def test_what_an_archive_lists_never_blocks_a_plan():
    assert "require more: stale." in advice("stale==1.0")[0]


STATIC = "Metadata-Version: 2.2\nName: a\n"


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"a/PKG-INFO": f"{STATIC}Requires-Dist: B_c>1"}, ["b-c>1"]),
        ({"a/PKG-INFO": STATIC}, []),
        ({"a/PKG-INFO": "Metadata-Version: 1.0", "a/setup.py": "from distutils.core import setup"}, []),
        ({"a/PKG-INFO": "", "a/src/A.egg-info/requires.txt": "[:os_name=='nt']\nb"}, ['b; os_name == "nt"']),
        ({"a/PKG-INFO": f"{STATIC}Dynamic: Requires-Dist"}, None),
        ({"a/PKG-INFO": "Metadata-Version: 1.0", "a/other.egg-info/requires.txt": "b"}, None),
        ({"a/PKG-INFO": f"{STATIC}Requires-Dist: b @ https://example.invalid/b.zip"}, None),
        ({"a/PKG-INFO": f"{STATIC}Requires-Dist: b>=3."}, None),
        ({"a/PKG-INFO": STATIC, "a/fast.pyx": ""}, None),
    ],
)
def test_an_archive_is_believed_only_where_it_tells(texts, expected):
    found = sdists.requirements_in(tarball(texts), "a")
    assert (found and list(map(str, found))) == expected
    assert sdists.requirements_in(tarball(texts)[:40], "a") is None


def test_verify_leaves_an_old_projects_command_to_plan():
    (workload,) = Loader().load([project("requirements.txt", "torch==1.4.0\nlibrosa==0.7.2")])
    (found,), _ = check_workload(workload, host(V100))
    assert verdict(found) == "warning version-unknown"
    assert "Its framework is of 2020" in found.message
    assert str(found.remedy.command) == "stackfix plan --for paper/requirements.txt"


def commit(day):
    settings = {
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in (("NAME", "Ann"), ("EMAIL", "ann@example.org"), ("DATE", f"{day}T12:00:00"))
    }
    for words in (["init"], ["add", "."], ["commit", "-m", day]):
        subprocess.run(["git", "-C", "paper", *words], env={**os.environ, **settings}, check=True, capture_output=True)


def by_commit():
    commit("2020-11-13")
    project("README.md", "")
    commit("2026-06-01")
    project(".git/config", "[broken")  # git would refuse to start, if it read the project's settings


def as_worktree():
    commit("2020-11-13")
    os.rename("paper", "first")
    subprocess.run(["git", "-C", "first", "worktree", "add", "../paper"], check=True, capture_output=True)


def as_submodule():
    commit("2020-11-13")
    os.rename("paper/.git", "module")
    project(".git", "gitdir: ../module\n")


def by_times():
    for name in ("requirements.txt", "train.py"):
        os.utime(f"paper/{name}", (0, datetime(2020, 11, 13).timestamp()))


@pytest.mark.parametrize(
    ("date_it", "evidence"),
    [
        (by_commit, "its last commit"),
        (as_worktree, "its last commit"),
        (as_submodule, "its last commit"),
        (by_times, "its files' times"),
        (lambda: None, "the releases that it names"),
    ],
)
def test_an_old_projects_loose_framework_is_that_of_its_time(date_it, evidence):
    project("requirements.txt", "torch\none==1.0\ntwo==1.0\nthree==1.0")
    project("train.py", "import torch")
    date_it()
    text, command = planned("paper", host(V100))
    assert " torch==1.7.0 " in command
    assert f"Its code is of 2020-11, by {evidence}, so the command takes torch 1.7.0" in text


def test_a_recent_commit_outranks_old_pins():
    project("requirements.txt", "torch\none==1.0\ntwo==1.0\nthree==1.0")
    commit("2026-06-01")
    assert " torch==2.10.0" in planned("paper", host(driver="580.95.05"))[1]


def test_a_gpu_that_is_newer_than_the_project_gets_the_nearest_build_and_a_warning():
    project("requirements.txt", "torch")
    commit("2020-11-13")
    machine = host(RTX_5090, "580.95.05")
    text, command = planned("paper", machine, lambda question: {"torch": "2.10.0"})
    assert "torch==2.7.0" in command
    assert "no build of that time is known to run here" in text
    (found,), _ = check_workload(loader().load(["paper"])[0], machine)
    assert verdict(found) == "warning version-unknown"
    assert "torch 2.10.0 (cu128) may lack what that code calls" in found.message


def test_an_index_that_cannot_be_reached_is_said_plainly(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        assert "together: your package index cannot be reached (Connection refused)." in advice("one")[0]


def test_an_index_is_not_asked_twice_for_a_page(monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", os.getcwd())
    Path("uv").mkdir()
    Path("uv/uv.toml").write_text(f'[[index]]\nurl = "{os.environ["UV_DEFAULT_INDEX"]}"\ndefault = true')
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    asked, index = [], PackageIndex()
    monkeypatch.setattr(Index, "log_message", lambda self, *arguments: asked.append(self.path))
    for python in ("3.11", "3.12"):
        assert index.resolve(uv.Question(python, ("one>=0",))) == {"one": "1.0"}
    assert asked.count("/one/") == 1


def test_an_old_project_gets_the_nearest_tensorflow_whose_cuda_conda_has():
    project("requirements.txt", "tensorflow-gpu>=1.6,<2")
    commit("2018-03-01")
    (workload,) = Loader(lambda question: {"tensorflow-gpu": "1.15.5"}).load(["paper"])
    assert str(choices.for_condas_cuda(workload, host(V100))) == "tensorflow 1.13.2 (cu100)"


def test_a_preference_never_makes_a_resolution_fail(monkeypatch):
    def resolve(question, retries):
        if question.preferred:
            raise uv.Unresolved("no wheels with a matching Python ABI tag", is_conflict=True)
        return {"one": "1.0"}

    monkeypatch.setattr(uv, "resolve", resolve)
    assert PackageIndex().resolve(uv.Question("3.12", ("one>=0",), preferred=("one==1.0",))) == {"one": "1.0"}
