"""Loose requirements, resolved by the real uv against wheels made here."""

import io
import os
import shutil
import socket
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repair.workloads import indexes, uv
from repair.workloads.check import check_workload
from repair.workloads.loader import Loader
from tests.unit.workloads.making import INDEX, P100, V100, command, host, judged, project, resolved, verdict

pytestmark = pytest.mark.usefixtures("of_recent_projects")
FITS = "note workload-build"
NEW_DRIVER = host(driver="580.95.05")


@pytest.mark.parametrize(
    ("word", "machine", "expected", "ending"),
    [
        ("torch>=2", NEW_DRIVER, FITS, "pip install torch==2.14.1"),
        ("torch", host(), "fault driver-too-old", f"pip install torch==2.14.1 --index-url {INDEX}/cu126"),
        ("trainer", host(), "fault driver-too-old", f"torch==2.14.1+cu126 trainer --extra-index-url {INDEX}/cu126"),
        ("modern", host(driver="470.256.02"), "fault driver-too-old", "stackfix plan --for modern"),
        ("vllm", NEW_DRIVER, FITS, "pip install torch==2.14.0 vllm==0.36.0"),
        ("vllm", host(), "fault driver-too-old", "pip install torch==2.9.0 vllm==0.12.0"),
        ("vllm==0.36.0", host(), "fault driver-too-old", "stackfix plan --for vllm==0.36.0"),
        ("cupy", host(), FITS, "pip install 'cupy-cuda12x[ctk]==14.3.0'"),
        ("dataframes", host(), "fault driver-too-old", "stackfix plan --for dataframes"),
        ("dataframes", NEW_DRIVER, FITS, "pip install dataframes"),
        ("tensorflow==2.30.0", host(), FITS, "pip install 'tensorflow[and-cuda]==2.30.0'"),
        ("tensorflow==2.30.0", host(V100), "fault gpu-too-old", "stackfix plan --for tensorflow==2.30.0"),
    ],
)
def test_a_loose_or_new_requirement_is_judged_by_what_it_comes_to(word, machine, expected, ending):
    found = resolved(word, machine)
    assert verdict(found) == expected
    assert command(found).endswith(ending)


def test_a_release_newer_than_the_tables_says_what_metadata_does_not():
    _, not_run = judged("tensorflow", host(), uv.resolve)
    assert [skipped.check for skipped in not_run] == ["the architectures of tensorflow 2.30.0 (cu128)"]


def test_a_gpu_that_no_build_helps_is_the_only_finding():
    findings, _ = judged("vllm", host(P100), uv.resolve)
    assert list(map(verdict, findings)) == ["fault gpu-too-old"]


def test_a_workload_without_cuda_is_a_note():
    assert "installs no GPU framework" in resolved("plain", host()).message


def test_what_cannot_be_resolved_is_unknown():
    found = resolved("absent", host())
    assert verdict(found) == "warning version-unknown"
    assert "absent was not found" in found.message


def test_one_package_that_is_absent_does_not_hide_the_framework():
    found = resolved(project("requirements.txt", "torch\nabsent"), NEW_DRIVER)
    assert verdict(found) == "warning version-unknown"
    assert "torch 2.14.1 (cu130) fits" in found.message
    assert "Only its GPU packages were resolved" in found.message


def test_old_pins_are_resolved_for_an_older_python_without_those_that_have_no_wheel():
    def resolver(question):
        if "source-only" not in question.excluded:
            raise uv.Unresolved("no wheel", True, ["source-only"])
        if question.python != "3.10":
            raise uv.Unresolved("no torch 2.0.1 for this Python", True)
        return {"torch": "2.0.1", "old": "1.0"}

    (found,), not_run = judged(project("requirements.txt", "torch\nold==1.0\nsource-only==1.0"), host(), resolver)
    assert "torch 2.0.1" in found.message
    assert "--python 3.10 " in command(found)
    assert not_run[0].reason.startswith("source-only has no wheel")


def test_each_question_is_asked_once_for_all_hosts():
    asked = []
    (workload,) = Loader(lambda question: asked.append(question) or uv.resolve(question)).load(["vllm"])
    for machine in (host(), NEW_DRIVER, host(driver="535.261.03"), host()):
        check_workload(workload, machine)
    assert len(asked) == len(set(asked))
    assert ("torch<=2.10.0",) in [question.constraints for question in asked]


@pytest.fixture
def server(tmp_path, wheels, monkeypatch):
    """An index on loopback. Yields its address, and the paths that it was asked for."""
    root, requests = tmp_path / "served", []
    for wheel in wheels.iterdir():
        directory = root / wheel.name.partition("-")[0].replace("_", "-")
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, directory)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

        def send_head(self):
            return self.send_error(401) if self.path.startswith("/locked/") else super().send_head()

    monkeypatch.delenv("UV_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()


def test_pips_index_is_used_and_its_password_is_not_shown(server, monkeypatch):
    address, requests = server
    monkeypatch.setenv("PIP_INDEX_URL", f"http://ann:hunter2@{address}/")
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert verdict(resolved("trainer", NEW_DRIVER)) == FITS
    assert "/trainer/" in requests
    assert "hunter2" not in resolved("absent", host()).message


def test_refused_credentials_are_not_taken_for_a_missing_package(server, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ann:wrong@{server[0]}/locked/")
    assert "refuses your credentials" in resolved("trainer", host()).message


def test_a_project_can_make_uv_contact_nothing_and_run_nothing(server, tmp_path, monkeypatch):
    address, requests = server
    setup = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    project("setup.py", setup)
    project("uv.toml", f'index-url = "http://{address}/"\n')
    (tmp_path / "links").mkdir()
    with tarfile.open(tmp_path / "links/built-1.0.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("built-1.0/setup.py")
        member.size = len(setup)
        archive.addfile(member, io.BytesIO(setup.encode()))
    monkeypatch.setenv("PIP_FIND_LINKS", f"{os.environ['PIP_FIND_LINKS']} {tmp_path / 'links'}")
    lines = [
        f"--extra-index-url http://{address}/",
        f"--find-links http://{address}/torch/",
        "--no-binary :all:",
        "-e .",
        f"other @ http://{address}/other-1.0.tar.gz",
        f"plain @ http://{address}/plain/plain-1.0-py3-none-any.whl",
        "built",
        "torch",
    ]
    project("requirements.txt", "\n".join(lines))
    monkeypatch.chdir("paper")
    (found,), not_run = judged("requirements.txt", NEW_DRIVER, uv.resolve)
    assert verdict(found) == "warning version-unknown"
    assert found.message.endswith("may compile or require more: other, the directory '.', built.")
    assert any(skipped.reason.startswith("built has no wheel") for skipped in not_run)
    assert (requests, (tmp_path / "ran").exists()) == ([], False)


def test_an_index_that_never_answers_is_given_up(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        monkeypatch.delenv("UV_OFFLINE")
        monkeypatch.setattr(uv, "SECONDS", 0.2)
        assert "uv gave no answer" in resolved("vllm", host()).message


def test_pips_variables_outrank_its_files_and_uvs_own_settings_both(tmp_path):
    (tmp_path / "pip.conf").write_text("[global]\nindex_url = http://a.invalid/\nextra-index-url = http://b.invalid/\n")
    environ = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "UV_NO_CONFIG": "1"}
    variables, _ = indexes.uv_settings({**environ, "PIP_EXTRA_INDEX_URL": "http://c.invalid/"})
    assert (variables["UV_DEFAULT_INDEX"], variables["UV_INDEX"]) == ("http://a.invalid/", "http://c.invalid/")
    assert indexes.uv_settings({**environ, "UV_INDEX": "http://d.invalid/"}) == ({}, [])
