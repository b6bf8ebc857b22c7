"""The upgrade's simulation starts before it is asked for, and other questions may come in between."""

import os
import subprocess

import pytest

from repair.backends.apt.package_index import PackageIndex
from repair.backends.apt.sandbox import Sandbox
from tests import paper
from tests.standins.system import NOBLE
from tests.standins.ubuntu import archive

FORBIDDEN = "Package: dkms\nPin: version *\nPin-Priority: -1\n"


@pytest.fixture(scope="module")
def index():
    machine = paper.ubuntu(repositories=[archive(NOBLE)])
    return PackageIndex(machine.snapshot())


@pytest.fixture
def processes(monkeypatch):
    started, real = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(real(*a, **k)) or started[-1])
    return started


def install(index, name):
    return index.start_state, [], frozenset(), ["install", name]


def test_another_question_in_between_neither_changes_the_answer_nor_repeats_the_run(index, processes):
    sandbox = Sandbox(index)
    sandbox.begin(*install(index, "dkms"))
    assert set(sandbox.priorities(["dkms"], [FORBIDDEN]).values()) == {-1}
    assert "dkms" in sandbox.simulate(*install(index, "dkms")).keys() - index.installed.keys()
    assert len(processes) == 2
    sandbox.close()


def test_a_different_simulation_does_not_get_the_begun_ones_answer(index):
    sandbox = Sandbox(index)
    sandbox.begin(*install(index, "dkms"))
    assert sandbox.simulate(index.start_state, [], frozenset(), ["install"]) == index.start_state
    sandbox.close()


def test_one_that_is_never_asked_for_ends_with_the_sandbox(index, processes):
    sandbox = Sandbox(index)
    sandbox.begin(*install(index, "dkms"))
    sandbox.close()
    (process,) = processes
    assert not os.path.exists(f"/proc/{process.pid}")
