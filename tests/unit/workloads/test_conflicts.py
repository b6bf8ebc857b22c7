"""Workloads that cannot be installed as they are written, on any machine."""

import re
import shlex

import pytest
from packaging.specifiers import SpecifierSet

from repair.workloads import uv
from repair.workloads.specifiers import are_disjoint
from tests.unit.workloads.making import INDEX, RTX_5090, command, finding, host, judged, project, resolved, verdict

pytestmark = pytest.mark.usefixtures("of_recent_projects")
FITS, CONFLICT = "note workload-build", "fault package-conflict"
NEW_DRIVER = host(driver="580.95.05")


def of_file(text, machine=NEW_DRIVER):
    return finding(project("requirements.txt", text), machine)


def last_arguments(found):
    return shlex.split(command(found).rpartition("pip install ")[2])


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("==1.26.4", ">=2", True),
        (">=2", "<2", True),
        ("==2.1.*", "~=2.2", True),
        ("==2.5.1+cu118", "==2.5.1+cu121", True),
        ("==2.5.1+cu118", "==2.5.1", False),
        (">1.2", "<1.3", False),
        (">2", "!=3", False),
        (">=1.2", "!=1.2.*", False),
        ("<2", "<1.5", False),
        (">1.0.post1", "<1.1", False),
        (">=1.0rc1", "<=1.0rc2", False),
    ],
)
def test_ranges_are_disjoint_only_if_no_version_is_in_both(one, other, expected):
    assert are_disjoint(SpecifierSet(one), SpecifierSet(other)) is expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("torch==2.5.1\ntorch==2.4.0", "both torch==2.5.1 and torch==2.4.0"),
        ("torch==2.5.1\nscipy==1.10.1\nscipy>=1.11", "both scipy==1.10.1 and scipy>=1.11"),
        ("torch==2.5.1\nvllm==0.6.3", "vllm 0.6.3 requires torch 2.3.1 or 2.4.0, not 2.5.1"),
        ("torch==2.1.2\nxformers==0.0.20", "xformers 0.0.20 requires torch 2.0.1"),
        ("torch==2.8.0\nbitsandbytes==0.43.1", "bitsandbytes 0.43.1 has no library for the CUDA 12.8"),
        ("torch==2.8.0\ntensorflow[and-cuda]==2.18.0", "One environment cannot hold both"),
        ("torch==2.8.0\njax[cuda12]==0.4.26", "requires at least CUDA 12.1 and cuDNN 8.9"),
    ],
)
def test_what_no_build_cures_is_a_fault_without_a_command(text, words):
    found = of_file(text)
    assert (verdict(found), found.remedy.command) == (CONFLICT, None)
    assert words in found.message


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("torch==2.0.1\nnumpy==2.1.0\ntqdm", "torch==2.0.1 numpy<2 tqdm"),
        ("tensorflow[and-cuda]==2.15.1\nnumpy>=2", "tensorflow[and-cuda]==2.15.1 numpy<2"),
        ("torch==2.5.1\nnvidia-cudnn-cu12==8.9.2.26", "torch==2.5.1"),
        ("torch==2.5.1\ntorchvision==0.20.0", "torch==2.5.1 torchvision==0.20.1"),
        (
            "torch==2.5.1\nbitsandbytes==0.42.0",
            f"-r ./paper/requirements.txt torch==2.5.1+cu121 --extra-index-url {INDEX}/cu121",
        ),
        (
            "torch==2.5.1\njax[cuda12]==0.6.2",
            f"-r ./paper/requirements.txt torch==2.5.1+cu118 jax[cuda12]==0.6.2 --extra-index-url {INDEX}/cu118",
        ),
    ],
)
def test_a_conflict_that_can_be_cured_gets_the_command(text, arguments):
    found = of_file(text)
    assert (verdict(found), last_arguments(found)) == (CONFLICT, arguments.split())


@pytest.mark.parametrize(
    "text",
    [
        "torch==2.8.0\njax[cuda12]==0.6.2",
        "torch==2.5.1\ntensorflow==2.18.0",
        "torch==2.0.0\ntorchvision==0.15.0\nnumpy<2",
        "torch==2.5.1\nscipy==1.10.1; python_version < '3.9'\nscipy>=1.11; python_version >= '3.9'",
    ],
)
def test_what_goes_together_fits(text):
    assert verdict(of_file(text)) == FITS


def test_frameworks_of_two_cudas_are_moved_to_one():
    found = of_file("torch==2.11.0\njax[cuda12]==0.6.2")
    assert verdict(found) == "warning package-conflict"
    assert "torch==2.11.0+cu128" in last_arguments(found)


def test_onnxruntimes_index_for_cuda_12_selects_that_build():
    index = "--extra-index-url https://example.invalid/_packaging/onnxruntime-cuda-12/pypi/simple/"
    assert verdict(of_file(f"{index}\ntorch==2.3.1\nonnxruntime-gpu==1.18.0\nnumpy<2")) == FITS


@pytest.mark.parametrize(
    ("name", "text", "ending"),
    [
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = ["torch==2.1.2"]\n[tool.uv]\npackage = false', ""),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "2.1.2"', " && poetry -C ./paper install"),
        ("environment.yml", "dependencies: [python=3.10, pytorch=2.1.2, pytorch-cuda=12.1]", " 'mkl<2024.1'"),
        ("environment.yml", "dependencies: [python=3.10, pip: [torch==2.1.2]]", ""),
    ],
)
def test_every_idiom_keeps_numpy_2_from_a_torch_that_predates_it(name, text, ending):
    assert command(finding(project(name, text), host())).endswith(f" 'numpy<2'{ending}")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("FROM python:3.11\nRUN pip install torch==2.1.2", ("RUN pip install 'numpy<2'",)),
        ("FROM python:3.11\nRUN pip install torch==2.1.2 numpy==1.26.4", ()),
        ("FROM python:3.8\nRUN pip install torch==2.1.2", ()),
        ("FROM pytorch/pytorch:2.1.2-cuda12.1-cudnn8-runtime", ()),
    ],
)
def test_a_dockerfile_gets_the_limit_only_where_numpy_2_would_come(text, lines):
    assert finding(project("Dockerfile", text), host()).remedy.lines == lines


@pytest.mark.parametrize(
    ("name", "text", "cap"),
    [
        ("requirements.txt", "torch==2.1.2\nnumpy", "numpy<2"),
        ("requirements.txt", "torch==2.1.2\nnumpy==1.26.4", ""),
        ("requirements.txt", "jax[cuda12]==0.4.35", "nvidia-cuda-nvcc-cu12<12.9"),
        ("requirements.txt", "jax==0.4.35\ntorch==2.5.1", ""),
        ("environment.yml", "channels: [pytorch, conda-forge]\ndependencies: [pytorch=2.5.1]", "mkl<2024.1"),
        ("environment.yml", "dependencies: [pytorch::pytorch=2.5.1, cudatoolkit=11.8]", "mkl<2024.1"),
        ("environment.yml", "dependencies: [pytorch=2.5.1, pytorch-cuda=12.4, mkl=2023.1]", ""),
        ("environment.yml", "channels: [conda-forge]\ndependencies: [pytorch=2.5.1, cuda-version=11.8]", ""),
    ],
)
def test_a_file_that_lacks_a_frameworks_limit_is_not_called_fitting(name, text, cap):
    found = finding(project(name, text), host())
    assert verdict(found) == ("warning version-unknown" if cap else FITS)
    assert (f"It needs {cap}, which" in found.message) == bool(cap)
    assert re.findall(r"'([\w-]+<[0-9.]+)'", command(found)) == ([cap] if cap else [])


def test_a_dockerfiles_mkl_is_left_to_conda():
    text = "FROM continuumio/miniconda3\nRUN conda install pytorch=2.5.1 pytorch-cuda=12.4 -c pytorch -c nvidia"
    remedy = finding(project("Dockerfile", text), host()).remedy
    assert "have conda install 'mkl<2024.1' together with pytorch" in remedy.text
    assert remedy.lines == ()


@pytest.mark.parametrize(
    ("text", "expected", "said", "installed"),
    [
        ("torch==2.5.1\ntorchcodec", "warning version-unknown", "needs torchcodec>=0.1,<0.2,", "torchcodec==0.1.1"),
        ("torch==2.8.0\ntorchcodec==0.6.0", FITS, "", "-r"),
        ("torch==2.8.0\ntorchcodec<0.7", FITS, "", "-r"),
        ("torch==2.13.0\ntorchcodec==0.12.0", FITS, "", "-r"),
        ("torch==2.8.0\ntorchcodec==0.5", CONFLICT, "goes with torchcodec 0.7.0", "torchcodec==0.7.0"),
        ("torch==2.8.0\ntorchcodec>=0.9", CONFLICT, "goes with torchcodec 0.7.0", "torchcodec==0.7.0"),
        ("torch\ntorchcodec==0.7.0", "warning version-unknown", "needs torch<2.9,", "torch==2.8.0"),
    ],
)
def test_torchcodec_is_matched_with_torch(text, expected, said, installed):
    found = of_file(text)
    assert verdict(found) == expected
    assert said in found.message
    assert installed in last_arguments(found)


def test_a_torch_from_before_torchcodec():
    assert "No release of torchcodec is compiled for torch 2.3.1" in of_file("torch==2.3.1\ntorchcodec").message


@pytest.mark.parametrize(("asked", "given"), [("", "==0.15.0+cu126"), ("==0.14.0", "==0.14.0")])
def test_torchcodec_moves_to_another_cuda_with_torch(asked, given):
    arguments = last_arguments(of_file(f"torch==2.13.0\ntorchcodec{asked}", host()))
    assert "torch==2.13.0+cu126" in arguments
    assert f"torchcodec{given}" in arguments or (asked and "-r" in arguments)


def test_an_early_torchcodec_is_not_tied_to_torchs_index():
    text = '[project]\nname = "a"\ndependencies = ["torch==2.7.1", "torchcodec"]\n[tool.uv]\n'
    found = finding(project("pyproject.toml", text), host(RTX_5090, "580.95.05"))
    assert "torchcodec==0.5" in command(found)
    assert found.remedy.lines[-1] == 'torch = { index = "pytorch-cu128" }'


def test_uv_is_told_the_torchcodec_that_no_metadata_asks_for():
    text = '[project]\nname = "a"\ndependencies = ["torch==2.8.0", "torchcodec"]\n[tool.uv]\n'
    assert "'torchcodec>=0.6,<0.8'" in command(finding(project("pyproject.toml", text), NEW_DRIVER))


def test_a_contradiction_that_only_the_index_shows():
    found = resolved(project("requirements.txt", "torch<2.14\nmodern"), host())
    assert verdict(found) == CONFLICT
    assert "modern" in found.message


def test_an_old_bitsandbytes_holds_a_loose_torch_back_and_looks_for_the_systems_cuda():
    def resolver(question):
        return {"torch": "2.7.1" if question.constraints else "2.14.1", "bitsandbytes": "0.40.0"}

    path = project("requirements.txt", "bitsandbytes==0.40.0")
    findings, _ = judged(path, NEW_DRIVER, resolver)
    assert list(map(verdict, findings)) == [CONFLICT, "warning library-missing"]
    assert "torch==2.7.1+cu118" in last_arguments(findings[0])
    assert len(judged(path, host(driver="580.95.05", toolkits=["11.8"]), resolver)[0]) == 1
    assert command(finding(path, host(RTX_5090, "580.95.05"), resolver)).startswith("stackfix plan")


def test_a_prebuilt_package_is_not_taken_years_back_for_lack_of_a_wheel():
    def resolver(question):
        if not question.constraints:
            return {"vllm": "0.2.2", "torch": "2.14.1"}
        if question.constraints == ("vllm>0.6.3",) or not question.excluded:
            raise uv.Unresolved("no wheel", True, ["airports"])
        return {"vllm": "0.6.3", "torch": "2.4.0"}

    assert command(finding("vllm<=0.6.3", host(), resolver)).endswith("torch==2.4.0 vllm==0.6.3")


FLASH = "RUN pip install torch==2.5.1 && pip install flash-attn"
MISMATCH = "fault toolkit-mismatch"


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        (f"FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n{FLASH}", FITS, "Build "),
        (
            f"FROM nvidia/cuda:12.1.1-runtime-ubuntu22.04\n{FLASH}",
            MISMATCH,
            "from nvidia/cuda:12.1.1-devel-ubuntu22.04,",
        ),
        (f"FROM python:3.12\n{FLASH}", MISMATCH, "nvidia/cuda:12.4.0-devel-ubuntu22.04, which has no Python"),
        (f"FROM nvidia/cuda:11.8.0-devel-ubuntu22.04\n{FLASH}", MISMATCH, "RUN pip install torch==2.5.1+cu118"),
        (f"FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\n{FLASH}", MISMATCH, "2.5.1-cuda12.4-cudnn9-devel"),
        (f"FROM ubuntu:24.04\nRUN apt-get install -y cuda-toolkit-12-4\n{FLASH}", FITS, "Build "),
        (f"FROM python:3.12\nENV FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE\n{FLASH}", FITS, "Build "),
        (
            f"FROM nvidia/cuda:12.4.1-devel-ubuntu22.04 AS a\n{FLASH}\nFROM python:3.12\nCOPY --from=a /venv /venv",
            FITS,
            "Build ",
        ),
    ],
)
def test_a_dockerfile_compiles_with_the_nvcc_of_that_stage(text, expected, words):
    found = finding(project("Dockerfile", text), host())
    assert verdict(found) == expected
    assert words in " ".join([found.remedy.text, *found.remedy.lines])
