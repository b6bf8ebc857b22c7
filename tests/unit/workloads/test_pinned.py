"""Workloads that the tables judge alone. Asking uv fails the test."""

import shlex

import pytest

from repair.knowledge.arguments import pins
from repair.model.errors import StackfixError
from repair.workloads.listing import listings
from repair.workloads.loader import Loader
from repair.workloads.model import Destination
from tests.unit.workloads.making import (
    INDEX,
    P100,
    RTX_5090,
    T4,
    V100,
    command,
    finding,
    host,
    judged,
    project,
    resolved,
    verdict,
)

pytestmark = pytest.mark.usefixtures("of_recent_projects")
FITS = "note workload-build"
OLD_DRIVER = host(driver="470.256.02")


@pytest.mark.parametrize(
    ("word", "machine", "expected", "ending"),
    [
        ("torch==2.5.1", host(), FITS, "pip install torch==2.5.1"),
        ("torch==2.5.*", host(), FITS, "pip install torch==2.5.1"),
        ("torch==2.5", host(), FITS, "pip install torch==2.5.0"),
        ("torch==2.11.0", host(), "fault driver-too-old", f"torch==2.11.0 --index-url {INDEX}/cu128"),
        ("torch==2.14.1", host(P100, "580.95.05"), "fault gpu-too-old", f"torch==2.14.1 --index-url {INDEX}/cu126"),
        ("torch==2.11.0+cu130", host(), "fault driver-too-old", "stackfix plan --for torch==2.11.0+cu130"),
        ("torch==2.5.1", host(RTX_5090, "580.95.05"), "fault gpu-too-new", "stackfix plan --for torch==2.5.1"),
        ("torch==2.8.0", host(packages={"libc6": "2.27-3"}), "fault library-missing", "plan --for torch==2.8.0"),
        ("torchvision==0.20.1", host(), FITS, "pip install torch==2.5.1 torchvision==0.20.1"),
        ("tensorflow==2.22.1", host(), FITS, "pip install 'tensorflow[and-cuda]==2.22.1'"),
        ("tensorflow==2.22.1", host(V100), "fault gpu-too-old", "==2.22.1' 'nvidia-cudnn-cu12<9.11'"),
        ("tensorflow==2.12.0", host(), "fault library-missing", "pip install tensorflow==2.12.0 'numpy<2'"),
        ("cupy-cuda12x==13.6.0", host(), "fault library-missing", "stackfix plan --for cupy-cuda12x==13.6.0"),
        (
            "jax[cuda12]==0.4.35",
            host(V100),
            "fault gpu-too-old",
            "'jax[cuda12]==0.4.35' 'nvidia-cuda-nvcc-cu12<12.9' 'nvidia-cudnn-cu12<9.11'",
        ),
        (
            "jax==0.4.35",
            host(V100),
            FITS,
            "'jax[cuda12]==0.4.35' 'nvidia-cuda-nvcc-cu12<12.9' 'nvidia-cudnn-cu12<9.11'",
        ),
        ("cupy-cuda12x==13.6.0", host(toolkits=["12.4"]), FITS, "pip install cupy-cuda12x==13.6.0"),
        ("cupy-cuda113==10.6.0", host(toolkits=["11.3"]), FITS, "pip install cupy-cuda113==10.6.0"),
    ],
)
def test_a_requirement_gets_a_verdict_and_a_command(word, machine, expected, ending):
    found = finding(word, machine)
    assert verdict(found) == expected
    assert command(found).endswith(ending)


@pytest.mark.parametrize(
    ("word", "machine", "start"),
    [
        ("torch==2.5.1", host(), "python3 -m venv --upgrade-deps venv-torch-2.5.1 && venv-torch-2.5.1/bin/pip install"),
        ("torch==2.5.1", host(packages={"dpkg": "1.22"}), "uv venv --seed --python 3.12 "),  # it lacks python3-venv
        ("torch==1.12.1", host(), "uv venv --seed --python 3.10 venv-torch-1.12.1 && "),
        ("tensorflow==2.10.1", host(), "conda create -y -n tensorflow-2.10.1 -c conda-forge cudatoolkit=11.2 cudnn=8 "),
        ("torch==1.2.0", host(V100), "conda create -y -n torch-1.2.0 -c conda-forge python=3.7 pip && conda run"),
    ],
)
def test_the_command_brings_a_python_that_the_release_is_published_for(word, machine, start):
    assert command(finding(word, machine)).startswith(start)


def test_each_word_is_a_workload_but_torchs_companions_join_it():
    found = listings(["torchvision", "jax", "torch==2.5.1", "tensorflow"])
    assert [one.words for one in found] == [("jax",), ("torch==2.5.1", "torchvision"), ("tensorflow",)]
    assert command(finding(["torch==2.5.1", "torchvision"], OLD_DRIVER)).endswith(
        f"pip install torch==2.5.1 torchvision==0.20.1 --index-url {INDEX}/cu118"
    )


def test_a_packages_name_is_not_its_checkout(tmp_path):
    (tmp_path / "vllm").mkdir()
    assert listings(["vllm"])[0].is_typed


@pytest.mark.parametrize(
    ("text", "machine", "expected", "arguments"),
    [
        ("torch==2.5.1\ntorchaudio\ntqdm", host(), FITS, "-r ./paper/requirements.txt torchaudio==2.5.1"),
        (
            "torch==2.5.1\ntorchvision==0.20.1\ntqdm",
            OLD_DRIVER,
            "fault driver-too-old",
            f"-r ./paper/requirements.txt torch==2.5.1+cu118 torchvision==0.20.1+cu118 --extra-index-url {INDEX}/cu118",
        ),
        (
            "torch==1.12.1+cu113\nnumpy==1.21.6",
            host(),
            FITS,
            f"-r ./paper/requirements.txt --extra-index-url {INDEX}/cu113",
        ),
        (
            "torch==2.5.1\nnvidia-cublas-cu12==12.4.5.8\nnvidia-ml-py==12.560.30",
            OLD_DRIVER,
            "fault driver-too-old",
            f"torch==2.5.1+cu118 nvidia-ml-py==12.560.30 --extra-index-url {INDEX}/cu118",
        ),
        (f"-i {INDEX}/cpu\ntorch==2.5.1\ntqdm>4", host(), "warning cpu-only-build", "torch==2.5.1 tqdm>4"),
        ("torch==2.5.1\ntorchvision==0.15.2", host(), "fault package-conflict", "torch==2.5.1 torchvision==0.20.1"),
        ("torch==2.6.0.dev20241001+cu124", host(), FITS, "-r ./paper/requirements.txt"),
        (
            "jax==0.4.35\njaxlib==0.4.34\njax-cuda12-plugin==0.4.35\nnvidia-cuda-runtime-cu12==12.6.77",
            host(),
            FITS,
            "-r ./paper/requirements.txt",
        ),
        (
            "jax==0.4.35",
            host(),
            "warning cpu-only-build",
            "-r ./paper/requirements.txt jax[cuda12]==0.4.35 nvidia-cuda-nvcc-cu12<12.9",
        ),
        (
            "tensorflow==2.18.0",
            host(),
            "fault library-missing",
            "-r ./paper/requirements.txt tensorflow[and-cuda]==2.18.0",
        ),
        ("torch==2.5.1\nonnxruntime-gpu==1.20.0\njax==0.4.35", host(), FITS, "-r ./paper/requirements.txt"),
    ],
)
def test_a_requirements_file_is_installed_whole(text, machine, expected, arguments):
    found = finding(project("requirements.txt", text), machine)
    assert verdict(found) == expected
    assert shlex.split(command(found).rpartition("pip install ")[2]) == arguments.split()


def test_a_command_without_the_file_names_what_it_leaves_out():
    text = "torch==2.11.0+cu130\ngit+https://example.invalid/clip.git"
    assert "Afterwards add clip from source" in finding(project("requirements.txt", text), host()).remedy.text


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("requirements.txt", "git+https://example.invalid/model.git", "warning version-unknown"),
        ("environment.yml", "dependencies: [jax]", "warning version-unknown"),
        ("environment.yml", "dependencies: [openmm, cuda-version=13.0]", "fault driver-too-old"),
    ],
)
def test_a_project_without_a_known_build_is_not_taken_to_need_nothing(name, text, expected):
    assert verdict(finding(project(name, text), host())) == expected


def test_a_pinned_numpy_dates_the_python():
    found = finding(project("requirements.txt", "torch==2.2.0\nnumpy==1.22.4"), host())
    assert "--python 3.10 " in command(found)


def test_a_python_that_the_release_lacks_is_a_fault():
    text = '[project]\nname = "a"\nrequires-python = ">=3.12"\ndependencies = ["torch==2.0.1"]\n'
    assert verdict(finding(project("pyproject.toml", text), host())) == "fault python-mismatch"


def test_a_directory_says_which_file_was_read():
    project("requirements.txt", "torch==2.5.1")
    assert finding("paper", host()).evidence[0].startswith("Read paper/requirements.txt: ")


def test_a_uv_project_gets_its_lines():
    text = '[project]\nname = "a"\ndependencies = ["torch==2.14.1", "torchvision"]\n[tool.uv]\npackage = false\n'
    remedy = finding(project("pyproject.toml", text), host()).remedy
    assert str(remedy.command) == "uv add --project ./paper --python 3.12 torch==2.14.1 torchvision==0.29.1"
    assert remedy.lines == (
        "[[tool.uv.index]]",
        'name = "pytorch-cu126"',
        f'url = "{INDEX}/cu126"',
        "explicit = true",
        "[tool.uv.sources]",
        'torch = { index = "pytorch-cu126" }',
        'torchvision = { index = "pytorch-cu126" }',
    )


def test_a_poetry_project_gets_an_explicit_source():
    text = '[tool.poetry]\nname = "a"\n[tool.poetry.dependencies]\npython = "^3.10"\ntorch = "2.5.1"\n'
    found = command(finding(project("pyproject.toml", text), OLD_DRIVER))
    assert f"source add --priority explicit pytorch-cu118 {INDEX}/cu118 && " in found
    assert "add --lock --source pytorch-cu118 torch==2.5.1 && " in found


def test_a_conda_torch_is_replaced_by_conda():
    text = "channels: [pytorch]\ndependencies: [python=3.9, pytorch=1.12.1, torchvision, cudatoolkit=10.2]\n"
    path = project("environment.yml", text)
    assert command(finding(path, host(V100))) == (
        "conda env create -n paper -f ./paper/environment.yml && conda install -y -n paper -c pytorch 'numpy<2'"
        " 'mkl<2024.1'"
    )
    found = finding(path, host())
    assert verdict(found) == "fault gpu-too-new"
    assert command(found).endswith(
        " -n paper -c pytorch -c conda-forge 'pytorch=1.12.1=*cuda11.6*' torchvision=0.13.1 cudatoolkit=11.6"
        " 'mkl<2024.1' 'numpy<2'"
    )


@pytest.mark.parametrize(
    ("text", "machine", "expected"),
    [
        ("FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime\nRUN pip install torch tqdm", host(), FITS),
        ("FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime", OLD_DRIVER, "fault driver-too-old"),
        (
            "FROM nvidia/cuda:11.2.2-cudnn8-runtime\nRUN pip install tensorflow==2.10.0 'numpy<2' 'protobuf<3.20'",
            host(),
            FITS,
        ),
        ("FROM nvidia/cuda:13.0.0-devel-ubuntu24.04", host(), "fault driver-too-old"),
        ("FROM nvidia/cuda:12.8.0-devel-ubuntu24.04", host(), "warning driver-too-old"),
        ("FROM tensorflow/tensorflow:1.12.0-gpu-py3\nRUN pip install regex==2017.4.5", host(P100), FITS),
        ("FROM tensorflow/tensorflow:1.12.0-gpu-py3", host(), "fault gpu-too-new"),
        ("FROM tensorflow/tensorflow:1.12.0-gpu-py3\nRUN pip install tensorflow==2.10.0", host(), FITS),
        ("FROM our/base:7", host(), "warning version-unknown"),
    ],
)
def test_a_dockerfile_is_judged_with_its_base_image(text, machine, expected):
    assert verdict(finding(project("Dockerfile", text), machine)) == expected


COMPILES = ["torch==2.5.1", "flash-attn"]


@pytest.mark.parametrize(
    ("machine", "expected", "part"),
    [
        (host(toolkits=["12.4"]), FITS, "env CUDA_HOME=/usr/local/cuda-12.4 venv"),
        (host(toolkits=["12.4"], gcc="14.2", other_gccs=(12, 14)), FITS, "CC=gcc-12 CXX=g++-12 "),
        (host(toolkits=["12.4"], gcc="14.2"), "fault host-compiler", "cuda-toolkit=12.4 'gxx<14' python=3.12 pip"),
        (host(), "fault toolkit-mismatch", "conda create -y -n torch-2.5.1 -c conda-forge cuda-toolkit=12.4 "),
        (host(toolkits=["11.8"], gcc="11.4"), FITS, f"torch==2.5.1+cu118 --extra-index-url {INDEX}/cu118 && env"),
    ],
)
def test_a_package_that_compiles_needs_torchs_nvcc_and_its_gcc(machine, expected, part):
    found = finding(COMPILES, machine)
    assert verdict(found) == expected
    assert part in command(found)
    assert "--no-build-isolation torch==2.5.1" in command(found)


def test_the_route_with_root_is_offered_too():
    assert finding(COMPILES, host()).evidence[-1].endswith("plan --cuda 12.4 --for torch==2.5.1 --for flash-attn")


def test_the_active_environment_is_repaired_in_place_and_then_fits():
    before = Destination("3.12", "pip install", {"torch": "2.14.1", "torchvision": "0.29.1"})
    assert command(finding("torch==2.14.1", host(), destination=before)) == (
        f"pip install torch==2.14.1+cu126 torchvision==0.29.1+cu126 --index-url {INDEX}/cu126"
    )
    after = Destination("3.12", "pip install", {"torch": "2.14.1+cu126"})
    assert verdict(finding("torch==2.14.1", host(), destination=after)) == FITS
    assert command(finding("torch==1.12.1", host(), destination=after)).startswith("uv venv")


def test_a_machine_without_a_gpu_is_not_said_to_fit():
    (found,), not_run = judged("torch==2.5.1", host(card=None))
    assert "could not be compared" in found.message
    assert [skipped.check for skipped in not_run] == ["torch==2.5.1 against the GPUs"]


def test_a_name_in_a_command_stays_text(tmp_path):
    directory = tmp_path / "$(reboot); x"
    directory.mkdir()
    (directory / "requirements.txt").write_text("torch==2.5.1")
    words = shlex.split(command(finding(str(directory), host())))
    assert (words[4], words[-1]) == ("venv-reboot-x", str(directory / "requirements.txt"))


def test_cuda_13s_nvcc_comes_from_nvidias_wheels():
    found = command(finding(["torch==2.11.0", "flash-attn"], host(driver="580.95.05")))
    home = "venv-torch-2.11.0/lib/python3.12/site-packages/nvidia/cu13"
    assert " 'cuda-toolkit[nvcc,crt,nvvm,cccl]==13.0.*' torch==2.11.0 && " in found
    assert f'ln -sf libcudart.so.13 {home}/lib/libcudart.so && env CUDA_HOME="$PWD/{home}" venv' in found


def test_wheels_bring_no_gcc_so_conda_does():
    found = finding(["torch==2.11.0", "flash-attn"], host(driver="580.95.05", gcc="17.1"))
    assert command(found).startswith("conda create")


def test_a_uv_project_compiles_with_the_matching_toolkit():
    text = '[project]\nname = "a"\ndependencies = ["torch==2.5.1", "flash-attn"]\n[tool.uv]\npackage = false\n'
    found = finding(project("pyproject.toml", text), host(toolkits=["11.8", "12.4"]))
    assert command(found).startswith("env CUDA_HOME=/usr/local/cuda-12.4 uv sync")


@pytest.mark.parametrize(
    ("torch", "ending"),
    [
        ("2.0.1", "pip install -r ./paper/requirements.txt"),
        ("2.11.0", f"pip install torch==2.11.0+cu128 tqdm==4.66.0 --extra-index-url {INDEX}/cu128"),
    ],
)
def test_a_file_with_hashes_gets_no_requirement_beside_it(torch, ending):
    text = f"torch=={torch} \\\n  --hash=sha256:aa\ntqdm==4.66.0 --hash=sha256:bb"
    assert command(finding(project("requirements.txt", text), host())).endswith(ending)


def test_relative_paths_are_installed_from_the_projects_root(tmp_path):
    project("setup.py", "")
    (tmp_path / "paper/requirements").mkdir()
    found = command(finding(project("requirements/gpu.txt", "torch==2.5.1\n-e ."), host()))
    assert found.startswith("cd ./paper && python3 -m venv --upgrade-deps venv-paper && ")
    assert found.endswith("-r ./requirements/gpu.txt")


def test_a_file_that_is_spelled_out_loses_nothing_unsaid(tmp_path):
    project("limits.txt", "tqdm<4.60")
    lines = ["-i https://bob:secret@index.invalid/simple", "-f wheels", "-c limits.txt", "-e .", "tqdm>4"]
    text = "\n".join([*lines, "torch==2.11.0+cu130", "wheels/own-1.0-py3-none-any.whl"])
    remedy = finding(project("requirements.txt", text), host()).remedy
    words = shlex.split(str(remedy.command))
    assert {"tqdm>4,<4.60", "./wheels/own-1.0-py3-none-any.whl", f"--find-links={tmp_path}/paper/wheels"} <= set(words)
    assert remedy.text.endswith("put them in ~/.netrc. Afterwards add . from source, as the project says")
    assert "secret" not in str(remedy)


@pytest.mark.parametrize("copy", ["requirements.txt .", ". ."])
def test_docker_builds_in_the_context_that_has_the_copied_files(tmp_path, copy):
    project("requirements.txt", "torch==2.5.1")
    (tmp_path / "paper/docker").mkdir()
    project("docker/requirements.txt", "docker")
    path = project("docker/Dockerfile", f"FROM python:3.12\nCOPY {copy}\nRUN pip install -r requirements.txt")
    assert command(finding(path, host())) == "docker build -t paper -f ./paper/docker/Dockerfile ./paper"


@pytest.mark.parametrize(
    ("word", "ending"),
    [
        ("torch==2.5.1+cu113", " torch==2.5.1"),
        ("torch==2.0.1+cu121", " 'numpy<2'"),
        ("jax[cuda11]==0.6.2", "12]==0.6.2'"),
    ],
)
def test_a_build_that_was_never_published_does_not_fit(word, ending):
    found = finding(word, host())
    assert verdict(found) == "warning version-unknown"
    assert command(found).endswith(ending)


def test_a_patch_release_after_the_tables_is_looked_up():
    assert verdict(resolved("torch==2.5.7", host())) == "warning version-unknown"


@pytest.mark.parametrize("word", ["ubuntu:22.04", "registry.example/nvidia/pytorch:24.01-py3"])
def test_an_image_needs_its_transport(word):
    with pytest.raises(StackfixError, match="write docker:// before"):
        listings([word])
    assert listings([f"docker://{word}"]) == []


def test_flash_attention_2_does_not_run_on_turing():
    found = finding(COMPILES, host(T4, toolkits=["12.4"]))
    assert (verdict(found), found.remedy.command) == ("fault gpu-too-old", None)


def test_a_pinned_xformers_follows_torch_to_another_build():
    found = command(finding(project("requirements.txt", "torch==2.5.1\nxformers==0.0.29"), OLD_DRIVER))
    assert found.endswith(f"pip install --force-reinstall --no-deps xformers==0.0.29 --index-url {INDEX}/cu118")


WITH_EXTRAS = """
[project]
name = "a"
[project.optional-dependencies]
gpu = ["torch==2.8.0+cu126"]
gpu-cu128 = ["torch==2.8.0+cu128"]
[dependency-groups]
train = ["torch==2.5.1"]
[tool.uv]
package = false
"""


@pytest.mark.parametrize(
    ("word", "card", "option"),
    [("paper", RTX_5090, "--extra=gpu-cu128"), ("paper", P100, "--extra=gpu"), ("./paper[train]", T4, "--group=train")],
)
def test_the_projects_own_extra_for_this_gpu_is_taken(word, card, option):
    project("pyproject.toml", WITH_EXTRAS)
    found = finding(word, host(card, "580.95.05"))
    assert (verdict(found), command(found).split()[-1]) == (FITS, option)


def test_poetry_installs_the_extra_that_was_judged():
    text = '[tool.poetry.dependencies]\ntorch = {version = "2.5.1", optional = true}\n'
    text += '[tool.poetry.extras]\ngpu = ["torch"]'
    assert command(finding(project("pyproject.toml", text), host())).endswith("install --extras=gpu")


def test_a_dockerfile_with_jaxs_gpu_build_outranks_a_file_without(tmp_path):
    project("requirements.txt", "jax==0.4.26")
    (tmp_path / "paper/docker").mkdir()
    project("docker/Dockerfile", "FROM python:3.11\nRUN pip install jax==0.4.26 jaxlib==0.4.26+cuda12.cudnn89")
    assert command(finding("paper", host())).startswith("docker build -t paper ")


@pytest.mark.parametrize(
    ("version", "expected"), [("0.4.26", "fault gpu-too-new"), ("0.4.38", "warning gpu-too-new"), ("0.6.2", FITS)]
)
def test_an_old_jax_cannot_compile_for_blackwell(version, expected):
    assert verdict(finding(f"jax[cuda12]=={version}", host(RTX_5090, "580.95.05"))) == expected


def test_a_conda_environment_keeps_its_own_name():
    path = project("environment.yml", "name: SE3_nv\ndependencies: [pytorch=2.5.1, pytorch-cuda=12.4]")
    assert command(finding(path, host())).startswith("conda env create -n SE3_nv ")


def test_a_misspelt_package_gets_a_suggestion():
    assert resolved("tensorfow", host()).message.endswith("Did you mean tensorflow?")


def test_a_list_that_conda_exported_is_installed_as_one():
    text = "python=3.6.10=h7579374_2\npytorch=1.3.1=py3.6_cuda10.1.243_cudnn7.6.3_0\ntensorflow=1.14.0=mkl_py36_0"
    found = finding(project("requirements.txt", text), host(P100))
    assert found.message.endswith("with torch 1.3.1 (cu101).")
    assert command(found) == "conda create -y -n paper --file ./paper/requirements.txt"


def test_tensorflow_gpu_ends_where_that_package_does():
    (workload,) = Loader().load([project("requirements.txt", "tensorflow-gpu>=2.11")])
    assert pins(workload.parts[0].as_written) == ["tensorflow-gpu==2.11.0"]
