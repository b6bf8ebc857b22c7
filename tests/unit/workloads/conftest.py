"""Machines without a package manager, and a directory of empty wheels as the user's only index."""

import os
import zipfile

import pytest

from repair.workloads import age
from tests.unit.cli.conftest import saved, stackfix  # noqa: F401

CUDA_13 = ["cuda-toolkit==13.0.2", "nvidia-cudnn-cu13==9.24.0.43"]
CUDA_12 = ["nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cudnn-cu12==9.10.2.21"]
FLOATING = [f'{name}; extra == "and-cuda"' for name in ("nvidia-cuda-runtime-cu12>=12.5", "nvidia-cudnn-cu12>=9.3")]
PUBLISHED = {
    "torch==2.14.1": CUDA_13,
    "torch==2.14.0": CUDA_13,
    "torch==2.10.0": CUDA_12,
    "torch==2.9.0": CUDA_12,
    "vllm==0.36.0": ["torch==2.14.0"],
    "vllm==0.12.0": ["torch==2.9.0"],
    "trainer==1.0": ["torch>=2.9"],
    "modern==1.0": ["torch>=2.14"],
    "dataframes==1.0": CUDA_13,
    "plain==1.0": [],
    "tensorflow==2.30.0": FLOATING,
    "cupy-cuda12x==14.3.0": [],
    "cuda-toolkit==13.0.2": [],
    "nvidia-cuda-runtime-cu12==12.8.90": [],
    "nvidia-cudnn-cu13==9.24.0.43": [],
    "nvidia-cudnn-cu12==9.10.2.21": [],
    "nvidia-cudnn-cu12==9.29.0.40": [],
}


def write_wheel(directory, pin, requirements):
    name, version = pin.replace("-", "_").split("==")
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: and-cuda\n"]
    metadata += [f"Requires-Dist: {requirement}\n" for requirement in requirements]
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", "".join(metadata))
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheels")
    for pin, requirements in PUBLISHED.items():
        write_wheel(directory, pin, requirements)
    return directory


@pytest.fixture(autouse=True)
def users_settings(monkeypatch, tmp_path, tmp_path_factory, wheels):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_")) and name != "UV_OFFLINE"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "uv"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def of_recent_projects(monkeypatch):
    """No framework counts as old, so `verify` words the command itself."""
    monkeypatch.setattr(age, "_is_old", lambda *arguments: False)
