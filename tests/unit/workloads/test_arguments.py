import pytest

from repair.knowledge import frameworks, gpus, wheels
from repair.knowledge.arguments import conda_arguments, pip_arguments, pythons_for
from repair.versions import Version

INDEX = "https://download.pytorch.org/whl"
BOTH = ("torchvision", "torchaudio", "requests")
V100, T4 = gpus.identify(0x1DB4), gpus.identify(0x1EB8)


def build(framework, version, label):
    return next(one for one in frameworks.builds(framework, Version.parse(version)) if one.label == label)


@pytest.mark.parametrize(
    ("version", "label", "options", "expected"),
    [
        ("2.5.1", "cu124", {}, "torch==2.5.1 torchvision==0.20.1 torchaudio==2.5.1"),
        ("2.14", "cu126", {}, f"torch==2.14.1 torchvision==0.29.1 torchaudio==2.11.0 --index-url {INDEX}/cu126"),
        (
            "2.5.1",
            "cu124",
            {"replaces": True},
            f"torch==2.5.1+cu124 torchvision==0.20.1+cu124 torchaudio==2.5.1+cu124 --index-url {INDEX}/cu124",
        ),
        (
            "2.5.1",
            "cu118",
            {"with_others": True},
            f"torch==2.5.1+cu118 torchvision==0.20.1+cu118 torchaudio==2.5.1+cu118 --extra-index-url {INDEX}/cu118",
        ),
        (
            "1.9.1",
            "cu111",
            {},
            f"torch==1.9.1+cu111 torchvision==0.10.1+cu111 torchaudio==0.9.1 numpy<2 --extra-index-url {INDEX}/cu111",
        ),
        (
            "1.7.1",
            "cu102",
            {"replaces": True},
            "torch==1.7.1 torchvision==0.8.2 torchaudio==0.7.2 numpy<2 --force-reinstall",
        ),
    ],
)
def test_the_companions_move_with_torch(version, label, options, expected):
    assert pip_arguments(build("torch", version, label), [T4], BOTH, **options) == expected.split()


def test_cudnn_is_capped_only_where_it_floats_past_a_gpu():
    assert pip_arguments(build("tensorflow", "2.22.1", "cu125"), [V100])[-1] == "nvidia-cudnn-cu12<9.11"
    assert pip_arguments(build("tensorflow", "2.22.1", "cu125"), [T4]) == ["tensorflow[and-cuda]==2.22.1"]
    assert pip_arguments(build("tensorflow", "2.18.0", "cu125"), [V100]) == ["tensorflow[and-cuda]==2.18.0"]


@pytest.mark.parametrize(
    ("version", "label", "expected"),
    [
        (
            "1.12.1",
            "cu113",
            "-c pytorch -c conda-forge pytorch=1.12.1=*cuda11.3* torchvision=0.13.1 cudatoolkit=11.3 mkl<2024.1",
        ),
        (
            "2.5.1",
            "cu118",
            "-c pytorch -c nvidia pytorch=2.5.1=*cuda11.8* torchvision=0.20.1 pytorch-cuda=11.8 mkl<2024.1",
        ),
        ("2.10.0", "cu126", "-c conda-forge pytorch-gpu=2.10.0 torchvision cuda-version=12"),
    ],
)
def test_conda_names_its_cuda_as_each_era_does(version, label, expected):
    assert conda_arguments(build("torch", version, label), ["torchvision"]) == expected.split()


def test_a_release_has_its_own_pythons():
    assert pythons_for(build("torch", "1.12.1", "cu113")) == ("3.7", "3.8", "3.9", "3.10")
    assert pythons_for(build("tensorflow", "2.6.1", "cu112"))[0] == "3.6"
    assert pythons_for(build("tensorflow", "2.6.4", "cu112"))[0] == "3.7"


@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax", "onnxruntime", "cupy"])
def test_every_listed_release_has_a_build(framework):
    assert [one.version for one in wheels.releases_of(framework) if not frameworks.builds(framework, one.version)] == []
