"""A directory's code tells which framework it is for."""

import os
from pathlib import Path

import pytest

from repair.model.errors import StackfixError
from tests.unit.workloads.making import V100, command, finding, host, judged, project, verdict

pytestmark = pytest.mark.usefixtures("of_recent_projects")
TORCH = "import torch\n"
TENSORFLOW_1 = "import tensorflow as tf\nx = tf.placeholder(tf.int32)\n"


def paper(requirements, *sources):
    project("requirements.txt", requirements)
    for number, text in enumerate(sources):
        project(f"file{number}.py", text)
    return "paper"


def test_the_framework_that_the_file_forgets_is_added_and_the_other_is_left_on_the_cpu():
    path = paper("tensorflow==1.15.2", TORCH, TORCH, TENSORFLOW_1)
    found = finding(path, host(V100), lambda question: {"torch": "1.13.1", "tensorflow": "1.15.2"})
    assert "torch 1.13.1 (cu117) fits" in found.message
    assert "Its code imports torch" in found.evidence[0]
    assert command(found).endswith(" torch==1.13.1 'numpy<2' 'protobuf<3.21'")


@pytest.mark.parametrize(
    ("source", "asked"),
    [(TENSORFLOW_1, True), (TENSORFLOW_1.replace("tensorflow as", "tensorflow.compat.v1 as"), False)],
)
def test_code_for_tensorflow_1_does_not_get_2(source, asked):
    def resolver(question):
        return {"tensorflow": "1.15.5" if "tensorflow<2" in question.requirements else "2.22.1"}

    found = finding(paper("tensorflow>=1.11", source, source), host(V100, toolkits=["10.0"]), resolver)
    assert command(found).endswith("pip install tensorflow-gpu==1.15.5 'numpy<2' 'protobuf<3.21'") is asked


def test_the_main_framework_is_not_excused_for_lacking_cuda():
    found = finding(
        paper("jax==0.4.35\ntensorflow==2.18.0", "import os\rimport jax\r", "\ufefffrom jax import jit"), host()
    )
    assert verdict(found) == "warning cpu-only-build"
    assert command(found).endswith("requirements.txt 'jax[cuda12]==0.4.35' 'nvidia-cuda-nvcc-cu12<12.9'")


def test_only_the_projects_own_code_counts(tmp_path):
    paper("jax[cuda12]==0.4.35", TORCH)
    os.mkfifo("paper/pipe.py")
    (tmp_path / "paper/env").mkdir()
    for name in ("pyvenv.cfg", "a.py", "b.py"):
        project(f"env/{name}", TORCH)
    assert "torch" not in finding("paper", host()).message


def test_a_projects_own_cuda_code_needs_an_nvcc():
    path = paper("torch==2.5.1")
    project("kernel.cu", "")
    project("ops.py", 'load("ops", sources=["kernel.cu"])')
    found = finding(path, host())
    assert verdict(found) == "warning toolkit-mismatch"
    assert "kernel.cu" in found.message
    assert "cuda-toolkit=12.4" in command(found)
    assert verdict(finding(path, host(toolkits=["12.4"]))) == "note workload-build"


def test_a_repository_that_compiles_needs_an_nvcc():
    path = paper("torch==2.5.1\ngit+https://github.com/NVlabs/tiny-cuda-nn/#subdirectory=bindings/torch")
    assert verdict(finding(path, host())) == "fault toolkit-mismatch"


@pytest.mark.parametrize("package", ["ctranslate2", "paddlepaddle-gpu", "mxnet-cu101"])
def test_gpu_code_that_the_tables_lack_is_unknown(package):
    found = finding(paper("brings-it"), host(), lambda question: {"brings-it": "1", package: "1"})
    assert verdict(found) == "warning version-unknown"
    assert package in found.message
    _, not_run = judged(paper(f"torch==2.5.1\n{package}"), host())
    assert any(package in one.reason for one in not_run)


def test_code_without_a_dependency_file_is_told_what_to_ask():
    project("model.py", TENSORFLOW_1)
    project("main.py", TENSORFLOW_1)
    with pytest.raises(StackfixError, match="--for 'tensorflow<2'"):
        finding("paper", host())


def test_a_pinned_pre_release_is_not_said_to_fit():
    found = finding(paper("tensorflow[and-cuda]==2.18.0rc1"), host())
    assert verdict(found) == "warning version-unknown"
    assert "pin 2.18.0" in found.message


@pytest.mark.parametrize(("pins", "is_capped"), [("", True), ("pillow==6.2.1", False)])
def test_an_old_torchvision_gets_a_pillow_that_it_imports(pins, is_capped):
    found = finding(paper(f"torch==1.1.0\ntorchvision==0.3.0\n{pins}"), host(V100))
    assert ("'pillow<9'" in command(found)) is is_capped


def test_an_old_torchvision_from_conda_gets_its_pillow_from_conda():
    path = project("environment.yml", "dependencies: [python=3.7, pytorch=1.1.0, torchvision, cudatoolkit=10.0]")
    assert command(finding(path, host(V100))).endswith("conda install -y -n paper 'pillow<9'")


def test_the_command_for_a_pre_release_takes_the_final_one():
    found = finding(paper("tensorflow[and-cuda]==2.18.0rc1\ntqdm"), host())
    assert command(found).endswith("pip install 'tensorflow[and-cuda]==2.18.0' tqdm")
    path = project("environment.yml", "dependencies: [pip: [torch==2.5.0rc1]]")
    assert finding(path, host()).remedy.text.startswith("First pin torch 2.5.0 in paper/environment.yml.")


@pytest.mark.parametrize(
    ("flavour", "expected"), [("runtime", "warning toolkit-mismatch"), ("devel", "note workload-build")]
)
def test_a_dockerfiles_image_needs_an_nvcc_for_the_projects_own_code(flavour, expected):
    project("Dockerfile", f"FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-{flavour}\nRUN pip install tqdm")
    project("kernel.cu", "")
    project("ops.py", 'load("ops", sources=["kernel.cu"])')
    assert verdict(finding("paper", host())) == expected


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("git+https://github.com/ann/kernels", "kernels"),
        ("-e ./ops", "./ops"),
        ("https://example.org/main.zip", "could not be read"),
        ("nvidia-dali-cuda110", "nvidia-dali-cuda110"),
        ("spconv-cu118==2.3.6", "spconv-cu118"),
        ("tensorrt", "tensorrt"),
        ("nvidia-cublas-cu10==10.2", "nvidia-cublas-cu10"),
    ],
)
def test_a_requirement_that_cannot_be_judged_is_never_said_to_fit(line, named):
    found = finding(paper(f"torch==2.5.1\n{line}"), host())
    assert verdict(found) == "warning version-unknown"
    assert named in found.message
    assert "pip install" in command(found)


def test_a_pinned_project_says_what_was_not_compared():
    (found,), (skipped,) = judged(paper("torch==2.5.1\nscipy==1.5.2"), host())
    assert found.message.endswith("Its other packages were compared only with stackfix's tables.")
    assert skipped.reason.endswith("stackfix plan --for paper")


@pytest.mark.parametrize(
    ("word", "advice"),
    [("docker-daemon:app:1", "Save the image"), ("paper", "write oci:"), ("paper/app.tar", "write docker-archive:")],
)
def test_an_image_is_not_taken_for_a_project(word, advice):
    project("oci-layout", "{}")
    project("app.tar", "")
    with pytest.raises(StackfixError, match=advice):
        finding(word, host())


def write(files):
    for name, text in files.items():
        path = Path("paper", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.mark.parametrize(
    ("files", "is_compiled"),
    [
        ({"detectron2/csrc/rotate.cu": "", "detectron2/layers.py": TORCH}, False),
        ({"copied/rotate.cu": "", "other/setup.py": "glob('*.cu')"}, False),
        ({"apex/csrc/adam.cu": "", "apex/setup.py": "CUDAExtension", "train.py": "try:\n    import apex"}, False),
        ({"apex/csrc/adam.cu": "", "apex/setup.py": "CUDAExtension", "train.py": "import apex"}, True),
        ({"ops/src/rotate.cu": "", "ops/setup.py": "glob('src/*.cu')"}, True),
        ({"cuda/wkv.cu": "", "src/model.py": "load(sources=['cuda/wkv.cu'])"}, True),
        ({"ops/rotate.cu": "", "ops/Makefile": "\tnvcc -c $<"}, True),
    ],
)
def test_only_kernels_that_something_compiles_need_an_nvcc(files, is_compiled):
    write({"requirements.txt": "torch==2.5.1", **files})
    assert verdict(finding("paper", host())) == ("warning toolkit-mismatch" if is_compiled else "note workload-build")


FALLBACK = "try:\r\n    import newer\r\nexcept ImportError:\r\n    # the older one\r\n    from flash_attn import f\r\n"


@pytest.mark.parametrize(
    ("files", "is_needed"),
    [
        ({"train.py": "import flash_attn"}, True),
        ({"models/layers.py": FALLBACK, "models/net.py": "from models.layers import Attention"}, True),
        ({"train.py": "try:\n    import flash_attn\nexcept ImportError:\n    pass"}, False),
        ({"train.py": "def fast():\n    import flash_attn"}, False),
        ({"train.py": "import flash_attn", "flash_attn/__init__.py": ""}, False),
        ({"main.py": TORCH, "d2/net.py": "import flash_attn", "d2/train.py": "import net"}, False),
        ({"a/b/c/d/norm.py": "import flash_attn", "a/b/c/d/net.py": "from . import norm"}, False),
        ({"tools/measure.py": "import flash_attn"}, False),
        ({"train/monkey_patch.py": "import flash_attn", "train/lean.py": "from . import monkey_patch"}, False),
    ],
)
def test_a_package_that_compiles_counts_if_the_code_cannot_start_without_it(files, is_needed):
    write({"requirements.txt": "torch==2.5.1", **files})
    assert verdict(finding("paper", host(V100))) == ("fault gpu-too-old" if is_needed else "note workload-build")
    assert ("requirements.txt flash-attn" in command(finding("paper", host()))) is is_needed


def test_an_import_of_one_script_is_listed_and_one_that_cannot_be_added_is_a_doubt():
    write(
        {"environment.yml": "dependencies: [pip: [torch==2.5.1]]", "a.py": "import apex", "x/b.py": "import deepspeed"}
    )
    (found,), not_run = judged("paper", host())
    assert verdict(found) == "warning version-unknown"
    assert "'a.py' imports apex, which environment.yml does not name" in found.message
    assert any("'x/b.py' imports deepspeed" in one.reason for one in not_run)


def test_a_torchvision_that_only_the_code_names_is_torchs_own():
    found = finding(paper("torch==2.5.1", "from torchvision import models"), host())
    assert command(found).endswith("requirements.txt torchvision==0.20.1")


def test_an_old_jax_keeps_the_cudnn_that_it_loads():
    assert "'nvidia-cudnn-cu12<9'" in command(finding("jax[cuda12_pip]==0.4.25", host()))


def test_the_file_in_env_outranks_a_setup_py_that_only_names_the_framework():
    write({"setup.py": "setup(install_requires=['torch'])", "env/lab.yml": "dependencies: [pip: [torch==2.5.1]]"})
    assert finding("paper", host()).message.startswith("paper/env/lab.yml fits")
