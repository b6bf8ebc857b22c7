"""Environments in miniature, laid out and linked as the real wheels are."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from repair.cli.main import main
from repair.environment import (
    Environment,
    active_environment,
    check_environment,
    environment_findings,
    find_environment,
)
from repair.explain import explain_text
from repair.explain.binary import explain_binary
from repair.knowledge import gpus, wheels
from repair.machine.model import Cudnn, Gpu, Toolkit
from repair.model.errors import StackfixError
from repair.versions import Version
from tests.unit.proof.making import A100, P100, RTX_5090, T4, V100, fatbin, link, machine_with

SITE = "lib/python3.11/site-packages"
HEALTHY = machine_with("580.95.05", T4)
TRAP = "raise SystemExit('the environment was imported')\n"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def distribution(site, name, version, *requirements, files=()):
    info = site / f"{name.replace('-', '_')}-{version}.dist-info"
    write(info / "METADATA", "".join(f"Requires-Dist: {line}\n" for line in requirements))
    write(info / "RECORD", "".join(f"{path.relative_to(site)},,{path.stat().st_size}\n" for path in files))


def cudnn_header(site, version):
    numbers = zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split("."), strict=True)
    write(site / "nvidia/cudnn/include/cudnn_version.h", "".join(f"#define CUDNN_{k} {v}\n" for k, v in numbers))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A venv with torch 2.5.1+cu124."""
    root = tmp_path_factory.mktemp("venv")
    site, lib = root / SITE, root / SITE / "torch/lib"
    link(root / "bin/python", program=True)
    write(site / "pip/__init__.py")
    jit = link(site / "nvidia/nvjitlink/lib/libnvJitLink.so.12", source="void complete_12_4(void) {}")
    calls = "void complete_12_4(void); void solve(void) { complete_12_4(); }"
    wheels = [
        link(site / "nvidia/cusparse/lib/libcusparse.so.12", jit, source=calls, runpath="$ORIGIN/../../nvjitlink/lib"),
        link(site / "nvidia/cuda_runtime/lib/libcudart.so.12"),
        link(site / "nvidia/cublas/lib/libcublas.so.12"),
        link(site / "nvidia/cudnn/lib/libcudnn.so.9", runpath="$ORIGIN"),
    ]
    link(site / "nvidia/cudnn/lib/libcudnn_graph.so.9")
    cudnn_header(site, "9.1.0")
    rpath = ":".join(f"$ORIGIN/../../nvidia/{path.parts[-3]}/lib" for path in wheels) + ":$ORIGIN"
    link(lib / "libtorch_global_deps.so", *wheels, rpath=rpath)
    targets = 'const char *targets[] = {"", "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"};'
    link(lib / "libtorch_python.so", *wheels, source=targets, rpath=rpath)
    write(site / "torch/__init__.py", TRAP)
    settings = "__all__ = ['__version__', 'debug', 'cuda', 'hip']\n__version__ = '2.5.1+cu124'\n"
    write(site / "torch/version.py", TRAP + settings + "cuda: Optional[str] = '12.4'\n")
    distribution(site, "torch", "2.5.1", 'nvidia-cudnn-cu12 (==9.1.0.70) ; platform_system == "Linux"')
    distribution(site, "nvidia-cudnn-cu12", "9.1.0.70", files=wheels[-1:])
    return root


@pytest.fixture
def root(template, tmp_path):
    return shutil.copytree(template, tmp_path / "my env")


@pytest.fixture
def site(root):
    return root / SITE


@pytest.fixture
def without_torch(site):
    shutil.rmtree(site / "torch")
    return site


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A shell in which nothing is active."""
    for name in os.environ.copy():
        if name.startswith(("VIRTUAL_ENV", "CONDA", "MAMBA", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "SUDO_", "CUDA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def check(root, machine, is_local=True):
    return check_environment(root if isinstance(root, Environment) else find_environment(root), machine, is_local)


def only(root, machine=HEALTHY, is_local=True):
    (finding,), not_run = check(root, machine, is_local)
    assert finding.live
    assert not_run == []
    return finding


def test_a_build_that_fits_gets_a_note(root):
    note = only(root)
    assert (note.code, note.severity) == ("environment-build", "note")
    assert "CUDA 12.4 for sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90, and loads cuDNN 9.1.0. It fits" in note.message
    assert f"{root}/{SITE}/nvidia/cublas/lib/libcublas.so.12 (by RPATH)" in note.evidence


def test_a_gpu_newer_than_the_build(root):
    finding = only(root, machine_with("580.95.05", T4, RTX_5090))
    assert (finding.code, finding.severity) == ("gpu-too-new", "fault")
    assert re.search(
        rf"'{root}/bin/python' -m pip install torch==2\.7\.1\+cu128 --index-url \S+/cu128$", str(finding.remedy)
    )


def test_a_driver_older_than_the_build_keeps_the_version(root):
    finding = only(root, machine_with("470.256.02", T4))
    assert (finding.code, finding.severity) == ("driver-too-old", "fault")
    assert re.search(r"torch==2\.5\.1\+cu118 --index-url \S+/cu118$", str(finding.remedy))


def test_where_no_build_fits_it_says_so(root):
    assert "No build of torch" in str(only(root, machine_with("580.95.05", P100, RTX_5090)).remedy)


def test_a_jetson_is_not_sent_to_a_desktop_wheel(root, site):
    write(site / "torch/version.py", "__version__ = '2.5.1'\ncuda = None\n")
    jetson = replace(HEALTHY, gpus=(Gpu("integrated", 0, gpus.jetson_gpu("tegra234")),))
    assert "JetPack" in str(only(root, jetson).remedy)


def test_a_build_without_cuda_matters_only_beside_a_gpu(root, site):
    write(site / "torch/version.py", "\ufeff__version__ = '2.5.1+cpu'\r\ncuda: Optional[str] = None\r\n")
    finding = only(root)
    assert (finding.code, finding.severity) == ("cpu-only-build", "warning")
    assert "torch==2.5.1" in str(finding.remedy)
    assert only(root, machine_with(None)).severity == "note"


@pytest.mark.parametrize(("version", "gpu", "code"), [("9.24.0", V100, "gpu-too-old"), ("9.0.0", T4, "cudnn-mismatch")])
def test_a_cudnn_that_was_replaced(root, site, version, gpu, code):
    cudnn_header(site, version)
    finding = only(root, machine_with("580.95.05", gpu))
    assert (finding.code, finding.severity) == (code, "fault")
    assert str(finding.remedy).endswith("pip install nvidia-cudnn-cu12==9.1.0.70 --force-reinstall --no-deps")


def test_a_cudnn_that_another_cudas_wheel_wrote_over(root, site):
    library = link(site / "nvidia/cudnn/lib/libcudnn.so.9", source="char other[9999] = {1};", runpath="$ORIGIN")
    distribution(site, "nvidia-cudnn-cu11", "9.1.0.70", files=[library])
    finding = only(root)
    assert (finding.code, finding.severity) == ("cudnn-mismatch", "warning")
    assert "built for CUDA 11" in finding.message


def test_a_missing_library(root, site):
    (site / "nvidia/cudnn/lib/libcudnn.so.9").write_text("")
    finding = only(root)
    assert (finding.code, finding.severity) == ("library-missing", "fault")
    assert "is damaged" in finding.evidence[0]
    assert "pip install torch==2.5.1" in str(finding.remedy)


@pytest.mark.parametrize(("source", "severity"), [("", "fault"), ("void complete_12_4(void) {}", "warning")])
def test_a_toolkit_on_the_shells_path_shadows_what_only_a_runpath_finds(root, tmp_path, monkeypatch, source, severity):
    link(tmp_path / "cuda/libnvJitLink.so.12", source=source)
    link(tmp_path / "cuda/libcublas.so.12")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "cuda"))
    finding = only(root)
    assert (finding.code, finding.severity) == ("library-shadowed", severity)
    assert "would load libnvJitLink.so.12 from elsewhere" in finding.message
    assert str(finding.remedy).startswith(f"Take {tmp_path}/cuda out of LD_LIBRARY_PATH")

    load = f"import ctypes; ctypes.CDLL({str(root / SITE / 'torch/lib/libtorch_global_deps.so')!r})"
    real = subprocess.run([sys.executable, "-c", load], capture_output=True, text=True)
    assert ("undefined symbol: complete_12_4" in real.stderr) == (severity == "fault")


def test_a_part_of_cudnn_can_be_shadowed_alone(root, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(link(tmp_path / "cuda/libcudnn_graph.so.9").parent))
    assert "would load libcudnn_graph.so.9 from elsewhere" in only(root).message


def test_cudnns_parts_are_loaded_from_the_bottom_up(root, site, tmp_path, monkeypatch):
    link(site / "nvidia/cudnn/lib/libcudnn.so.9", rpath="$ORIGIN")
    link(site / "nvidia/cudnn/lib/libcudnn_adv.so.9", site / "nvidia/cudnn/lib/libcudnn_graph.so.9", runpath="$ORIGIN")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(link(tmp_path / "cuda/libcudnn_graph.so.9").parent))
    assert only(root).code == "environment-build"


def test_a_torch_that_preloads_its_wheels_is_not_shadowed(root, site, tmp_path, monkeypatch):
    link(site / "torch/lib/libtorch_global_deps.so")
    write(
        site / "torch/__init__.py", '("nvjitlink", "libnvJitLink.so.*[0-9]"),\n    _preload_cuda_deps(required=False)'
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(link(tmp_path / "cuda/libnvJitLink.so.12").parent))
    assert only(root).code == "environment-build"


def tensorflow(site):
    settings = "[('cuda_compute_capabilities', ['sm_60', 'sm_70', 'compute_75']), ('cuda_version', '12.5.1'), "
    write(site / "tensorflow/python/platform/build_info.py", f"build_info = dict({settings}('cudnn_version', '9')])")
    runpath = ":".join(f"$ORIGIN/../nvidia/{name}/lib" for name in ("cublas", "cudnn", "cuda_runtime"))
    link(site / "tensorflow/libtensorflow_framework.so.2", link(site / "stubs/libcuda.so.1"), runpath=runpath)
    distribution(site, "tensorflow", "2.19.0", "nvidia-cudnn-cu12==9.3.0.75; extra == 'and-cuda'")
    cudnn_header(site, "9.3.0")


def test_tensorflow_is_read_from_its_build_info(root, without_torch):
    tensorflow(without_torch)
    assert "CUDA 12.5 for sm_60 sm_70 sm_75 compute_75, and loads cuDNN 9.3.0" in only(root).message
    on_ptx = only(root, machine_with("580.95.05", A100))
    assert (on_ptx.code, on_ptx.severity) == ("gpu-too-new", "warning")
    assert only(root, machine_with("535.309.01", A100)).code == "ptx-too-new"


def test_an_older_cudnn_on_the_shells_path_is_cured_in_the_shell(root, without_torch, tmp_path, monkeypatch):
    tensorflow(without_torch)
    old = link(tmp_path / "cuda/libcudnn.so.9")
    old.symlink_to(old.rename(old.with_name("libcudnn.so.9.1.0")))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    findings, _ = check(root, HEALTHY)
    assert [finding.code for finding in findings] == ["cudnn-mismatch", "library-shadowed"]
    assert str(findings[0].remedy) == str(findings[1].remedy)


def test_the_stub_of_libcuda_is_a_fault(root, without_torch, monkeypatch):
    tensorflow(without_torch)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(without_torch / "stubs"))
    assert "stub of libcuda" in only(root).message


def test_jax_needs_its_plugin(root, without_torch):
    distribution(without_torch, "jaxlib", "0.6.0")
    assert str(only(root).remedy).endswith("pip install 'jax[cuda12]==0.6.0'")
    rpath = ":".join(f"$ORIGIN/../../nvidia/{name}/lib" for name in ("cublas", "cudnn", "cuda_runtime"))
    link(without_torch / "jax_plugins/xla_cuda12/xla_cuda_plugin.so", rpath=rpath)
    distribution(without_torch, "jax-cuda12-plugin", "0.6.0", 'nvidia-cudnn-cu12<10.0,>=9.8; extra == "with-cuda"')
    finding = only(root, machine_with("580.95.05", V100))
    assert finding.message == "jax 0.6.0 needs cuDNN 9.8 or a later 9.x, and would load 9.1.0."
    assert "'nvidia-cudnn-cu12>=9.8,<9.11'" in str(finding.remedy)


def test_an_old_jax_cannot_compile_for_blackwell(root, without_torch):
    distribution(without_torch, "jaxlib", "0.4.26")
    plugin = link(without_torch / "jax_plugins/xla_cuda12/xla_cuda_plugin.so", code=fatbin("sm_90 compute_90"))
    blackwell = machine_with("580.95.05", RTX_5090)
    finding = check(root, blackwell)[0][0]
    assert [(one.runs, one.reason) for one in explain_binary(plugin, blackwell).verdicts] == [("no", finding.message)]
    assert (finding.code, finding.severity) == ("gpu-too-new", "fault")
    assert "its compiler predates" in finding.message


@pytest.mark.parametrize(("numpy", "code"), [("1.26.4", "environment-build"), ("2.1.0", "package-conflict")])
def test_numpy_2_beside_a_torch_that_predates_it(root, site, numpy, code):
    source = site / "torch/version.py"
    source.write_text(source.read_text().replace("2.5.1+cu124", "2.2.2+cu121").replace("12.4", "12.1"))
    distribution(site, "numpy", numpy)
    finding = only(root)
    assert finding.code == code
    assert code == "environment-build" or command(finding).endswith("install 'numpy<2'")


def test_onnxruntime_does_not_find_the_wheels_by_itself(root, without_torch):
    needs = [
        link(without_torch / "nvidia/cublas/lib/libcublas.so.12"),
        link(without_torch / "nvidia/x/lib/libcufft.so.77"),
    ]
    provider = without_torch / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    link(provider, *needs, code=fatbin("sm_75 sm_90"), rpath=needs[0].parent)
    distribution(without_torch, "onnxruntime-gpu", "1.22.0")
    finding = only(root)
    assert (finding.code, finding.severity) == ("library-missing", "warning")
    assert str(finding.remedy).endswith(f"LD_LIBRARY_PATH='{needs[1].parent}'")
    too_new = check(root, machine_with("580.95.05", RTX_5090))[0][0]
    assert too_new.code == "gpu-too-new"
    assert "1.22" not in str(too_new.remedy)


def test_cupy_fits_what_its_cuda_fits(root, without_torch):
    cublas = link(without_torch / "cupy_backends/libcublas.so.13")
    link(without_torch / "cupy_backends/cuda/libs/cublas.cpython-311.so", cublas, rpath=cublas.parent)
    distribution(without_torch, "cupy-cuda13x", "13.6.0")
    assert only(root).code == "environment-build"
    finding = only(root, machine_with("580.95.05", P100))
    assert finding.code == "gpu-too-old"
    assert str(finding.remedy).endswith("pip install cupy-cuda12x")


def test_condas_python_lends_its_rpath(root, site):
    link(root / "bin/python", program=True, rpath="$ORIGIN/../lib")
    (site / "nvidia/cublas/lib/libcublas.so.12").rename(root / "lib/libcublas.so.12")
    (root / "lib/python3.1").symlink_to("python3.11")
    assert f"{root}/lib/libcublas.so.12 (by RPATH)" in only(root).evidence


def test_a_venv_that_inherits_the_systems_packages(root, tmp_path):
    (tmp_path / "thin" / SITE).mkdir(parents=True)
    write(tmp_path / "thin/pyvenv.cfg", f"home = {root}/bin\nuv = 0.9\ninclude-system-site-packages = true\n")
    remedy = str(only(tmp_path / "thin", machine_with("470.256.02", T4)).remedy)
    assert f"uv pip install --python {tmp_path}/thin/bin/python torch==2.5.1" in remedy


@pytest.mark.parametrize(
    ("machine", "why"),
    [(machine_with(None), "has none"), (machine_with(None, T4), "not known"), (machine_with("580", 0xFFFF), "tables")],
)
def test_what_cannot_be_compared_is_not_called_fitting(root, machine, why):
    (note,), (not_run,) = check(root, machine)
    assert "fits" not in note.message
    assert why in not_run.reason


def test_a_damaged_or_empty_environment_is_not_called_healthy(root, site):
    (site / "torch/lib/libtorch_python.so").write_text("cut")
    (found,), _ = check(root, HEALTHY)
    assert (found.severity, found.code) == ("warning", "version-unknown")
    assert "libtorch_python.so is damaged" in found.message
    shutil.rmtree(site / "torch")
    assert "holds none of torch" in check(root, HEALTHY)[1][0].reason


def test_a_directory_that_is_no_environment_is_refused(root):
    for folder, words in ((root / "bin", "no lib/python"), (root / "gone", "No such"), (root / "bin/python", "Not a")):
        with pytest.raises(StackfixError, match=words):
            find_environment(folder)


OLD_DRIVER = machine_with("470.256.02", T4)
EXPORTS = 'void f(void) __asm__("_ZN3c103newEv"); void f(void) {}'


def companion(site, name, version, *requirements, cudart=12, calls="_ZN3c103newEv"):
    core = site / "torch/lib/libc10.so"
    if not core.exists():
        link(core, source=EXPORTS)
    needs = [link(site / f"stubs/libcudart.so.{cudart}")] if cudart else []
    source = f'void f(void) __asm__("{calls}"); void g(void) {{ f(); }}'
    library = link(site / name.replace("-", "_") / "_C.so", core, *needs, source=source)
    distribution(site, name, version, *requirements, files=[library])


def command(finding):
    return str(finding.remedy.command)


def as_conda(root, *records):
    for record in records:
        write(root / f"conda-meta/{record}.json", '{"depends": ["cudnn >=9.1,<10.0a0", "libcurl", "numpy"]}')
    write(root / SITE / "torch/version.py", "__version__ = '2.5.1'\ncuda = '12.4'\n")


def test_matching_companions_are_silent_and_move_with_torch(root, site):
    companion(site, "torchvision", "0.20.1", "torch (==2.5.1)")
    companion(site, "torchaudio", "2.5.1+cu124", "torch==2.5.1+cu124")
    companion(site, "flash-attn", "2.7.0", "torch")
    distribution(site, "lightning", "1.0", "torch<2")  # not compiled
    assert only(root).code == "environment-build"
    install, rebuild = command(only(root, OLD_DRIVER)).split(" && ")
    assert "torch==2.5.1+cu118 torchvision==0.20.1+cu118 torchaudio==2.5.1+cu118 --index-url" in install
    assert rebuild.endswith("--no-deps --no-build-isolation --no-cache-dir flash-attn")


def test_a_companion_for_another_torch(root, site):
    companion(site, "torchvision", "0.15.2", "torch (==2.0.1)")
    finding = only(root)
    assert finding.severity == "fault"
    assert finding.message.startswith("torchvision 0.15.2 is compiled for torch 2.0.1")
    assert command(finding).endswith("pip install torch==2.5.1 torchvision==0.20.1")


def test_a_companion_that_states_no_version_is_judged_by_its_symbols(root, site):
    companion(site, "flash-attn", "2.7.0", "torch", calls="_ZN3c103oldEv")
    finding = only(root)
    assert finding.severity == "fault"
    assert finding.evidence[0].endswith("flash_attn/_C.so: undefined symbol: _ZN3c103oldEv")


def test_a_companion_for_another_cuda(root, site):
    companion(site, "torchvision", "0.20.1", "torch==2.5.1", cudart="11.0")
    finding = only(root)
    assert "torchvision 0.20.1 is built with CUDA 11, and torch 2.5.1+cu124 with CUDA 12.4" in finding.message
    assert "torchvision==0.20.1+cu124" in command(finding)


def test_another_minor_of_cuda_matters_only_to_a_release_that_refuses_it(root, site):
    companion(site, "torchaudio", "2.5.1+cu121", "torch==2.5.1")
    assert only(root).code == "environment-build"
    write(site / "torchaudio/_extension/utils.py", "TorchAudio were compiled with different CUDA versions.")
    assert only(root).severity == "fault"


def test_a_torchvision_without_cuda(root, site):
    companion(site, "torchvision", "0.20.1+cpu", "torch==2.5.1", cudart=None)
    assert only(root).severity == "warning"


def test_vllm_is_not_left_on_another_cuda_than_its_torch(root, site):
    companion(site, "vllm", "0.7.3", "torch==2.5.1")
    assert command(only(root, machine_with("470.256.02", T4))) == "stackfix plan --for vllm==0.7.3"


def test_vllm_keeps_its_release_and_gets_its_torch(root, site):
    companion(site, "vllm", "0.8.5", "torch==2.6.0")
    assert "install torch==2.6.0+cu124 --index-url" in command(only(root))


@pytest.mark.parametrize(
    ("jax", "plugin", "words"), [("0.6.0", "0.5.3", "is compiled for jaxlib 0.5.3"), ("0.7.0", "0.6.0", "requires")]
)
def test_jax_and_its_plugin_must_match_jaxlib(root, without_torch, jax, plugin, words):
    distribution(without_torch, "jaxlib", "0.6.0")
    distribution(without_torch, "jax", jax, f"jaxlib<={jax},>={jax}", 'jaxlib==0.1; extra == "ci"')
    distribution(without_torch, "jax-cuda12-plugin", plugin)
    link(without_torch / "jax_plugins/xla_cuda12/xla_cuda_plugin.so")
    (finding,) = [one for one in check(root, HEALTHY)[0] if one.code == "toolkit-mismatch"]
    assert words in finding.message
    assert command(finding).endswith("install 'jax[cuda12]==0.6.0'")


def test_a_cupy_that_links_to_no_cuda_library_has_the_cuda_of_its_name(root, without_torch):
    link(without_torch / "cupy_backends/cuda/libs/cublas.cpython-311.so")
    distribution(without_torch, "cupy-cuda12x", "14.0.1", "cuda-pathfinder")
    assert command(only(root, is_local=False)).endswith("install 'cupy-cuda12x[ctk]==14.0.1'")
    link(without_torch / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    assert "is built with CUDA 12." in only(root).message


def test_a_conda_torch_gets_a_conda_command(root, site):
    as_conda(root, "pytorch-2.5.1-py3.11_cuda12.4_cudnn9.1.0_0")
    write(root / "conda-meta/history", "# cmd: /opt/conda/bin/conda create\n# cmd: /opt/conda/bin/mamba install x\n")
    distribution(site, "torchvision", "0.20.1")
    packages = "'pytorch=2.5.1=*cuda11.8*' torchvision=0.20.1 pytorch-cuda=11.8 'mkl<2024.1'"
    assert command(only(root, OLD_DRIVER)) == f"mamba install -p '{root}' -c pytorch -c nvidia {packages}"
    assert "-c conda-forge pytorch-gpu=2.7.1" in command(only(root, machine_with("580.95.05", RTX_5090)))
    (site / "nvidia/cublas/lib/libcublas.so.12").write_text("")
    assert command(only(root)).endswith("-c conda-forge --force-reinstall 'cudnn >=9.1,<10.0a0'")


@pytest.mark.parametrize(
    ("build", "mkl", "imports"),
    [
        ("py3.11_cuda12.4_cudnn9.1.0_0", "2024.1.0", False),
        ("py3.11_cuda12.4_cudnn9.1.0_0", "2024.0.0", True),
        ("cuda126_mkl_py311_303", "2025.0.0", True),
    ],
)
def test_a_torch_of_pytorchs_channel_needs_an_early_mkl(root, build, mkl, imports):
    as_conda(root, f"pytorch-2.5.1-{build}", f"mkl-{mkl}-0")
    finding = only(root)
    assert finding.code == ("environment-build" if imports else "package-conflict")
    assert imports or command(finding) == f"conda install -p '{root}' 'mkl<2024.1'"


def test_a_package_past_any_limit_of_the_release(root, site, monkeypatch):
    release = replace(wheels.release_for("torch", Version.parse("2.5.1")), caps=("protobuf<3.21",))
    monkeypatch.setattr(wheels, "release_for", lambda *_: release)
    distribution(site, "protobuf", "3.21.0")
    assert command(only(root)).endswith("pip install 'protobuf<3.21'")


def test_a_pip_torch_in_a_conda_environment_gets_a_pip_command(root):
    write(root / "conda-meta/python-3.11.9-0.json")
    assert "-m pip install torch==2.5.1+cu118" in command(only(root, OLD_DRIVER))


def test_a_build_that_is_not_published_for_this_python_gets_a_new_environment(root):
    (root / "lib/python3.11").rename(root / "lib/python3.12")
    finding = only(root, machine_with("440.118.02", T4))
    assert "No build that fits is published for Python 3.12" in finding.remedy.text
    create, install = command(finding).split(" && ")
    assert create == f"uv venv --seed --python 3.10 '{root}-py3.10'"
    assert install.startswith(f"'{root}-py3.10/bin/python' -m pip install torch==1.12.1")


def test_another_host_is_judged_by_its_own_system_libraries(root, without_torch, monkeypatch):
    tensorflow(without_torch)
    shutil.rmtree(without_torch / "nvidia")
    sonames = ("libcudart.so.12", "libcublas.so.12", "libcudnn.so.9")
    cache = [(soname, str(link(root.parent / "system" / soname))) for soname in sonames]
    monkeypatch.setattr("repair.explain.binary.loader.Loader._cache", cache)
    assert only(root).code == "environment-build"
    assert "needs libcudart.so.12, libcublas.so.12, libcudnn.so.9" in only(root, is_local=False).message

    toolkit = Toolkit(Version.parse("12.6"), "/usr/local/cuda-12.6")
    node = replace(HEALTHY, toolkits=(toolkit,), cudnns=(Cudnn(Version.parse("9.5.1"), path="/usr/lib/libcudnn.so.9"),))
    assert "libcublas.so.12: /usr/local/cuda-12.6 on lab" in only(root, node, is_local=False).evidence
    older = replace(node, cudnns=(Cudnn(Version.parse("9.1.0")),))
    assert only(root, older, is_local=False).code == "cudnn-mismatch"
    off_path = replace(node, toolkits=(toolkit._replace(found_by_loader=False),))
    assert only(root, off_path, is_local=False).code == "library-missing"
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/cuda-12.6/lib64")
    assert only(root, off_path, is_local=False).code == "environment-build"


def test_a_login_node_need_not_have_the_systems_libraries(root, without_torch):
    tensorflow(without_torch)
    shutil.rmtree(without_torch / "nvidia")
    findings, not_run = check(root, machine_with(None), is_local=False)
    assert [finding.severity for finding in findings] == ["note"]
    assert "-i or --snapshot" in not_run[-1].reason


def test_wheels_for_another_processor_are_not_called_fitting(root, site):
    write(site / "torch-2.5.1.dist-info/WHEEL", "Tag: cp311-cp311-manylinux_2_28_aarch64\n")
    findings, (not_run,) = check(root, HEALTHY)
    assert (findings, not_run.reason) == ([], "it is built for aarch64, and lab is x86_64")


@pytest.fixture
def user_site(tmp_path, home, site):
    """torch in ~/.local for the system's Python 3.11, beside what an older and a newer Python have left."""
    for version in ("3.11", "3.13"):
        write(tmp_path / f"usr/bin/python{version}")
        (tmp_path / f"usr/bin/python{version}").chmod(0o755)
    (tmp_path / "usr/bin/python3").symlink_to("python3.11")
    write(tmp_path / "usr/lib/python3/dist-packages/pip/__init__.py")
    write(tmp_path / "usr/lib/python3.11/EXTERNALLY-MANAGED")
    for version in ("3.8", "3.13"):
        (home / f".local/lib/python{version}/site-packages/torch").mkdir(parents=True)
    shutil.copytree(site, home / ".local" / SITE)
    return {"HOME": str(home), "PATH": str(tmp_path / "usr/bin")}


def test_the_users_own_packages_go_with_the_systems_python(user_site, home, tmp_path):
    environment = find_environment(home / ".local", user_site)
    assert environment == active_environment(user_site)
    expected = f"{tmp_path}/usr/bin/python3 -m pip install --user --break-system-packages torch==2.5.1+cu118"
    assert command(only(environment, OLD_DRIVER)).startswith(expected)
    with pytest.raises(StackfixError, match="PATH has no such Python"):
        find_environment(home / ".local", user_site | {"PATH": str(home)})


def test_which_environment_is_active(user_site, root, home, tmp_path, monkeypatch):
    def active(**settings):
        environment = active_environment(user_site | settings)
        return environment and environment.root

    empty = tmp_path / "empty"
    (empty / SITE).mkdir(parents=True)
    assert active(VIRTUAL_ENV=str(root)) == root
    assert active(VIRTUAL_ENV=str(empty)) is None
    assert active(VIRTUAL_ENV=str(tmp_path / "deleted")) is None
    assert active(VIRTUAL_ENV=str(empty), CONDA_PREFIX=str(root), PATH=f"{root}/bin:{empty}/bin") == root
    assert active(PYTHONNOUSERSITE="1") is None

    write(root / "pyvenv.cfg")
    (root / "bin/python3").symlink_to("python")
    assert active(PATH=f"{root}/bin") == root

    monkeypatch.setattr(sys, "prefix", str(empty))  # stackfix's own
    assert active(VIRTUAL_ENV=str(empty)) == home / ".local"
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert active(SUDO_USER="ada") is None
    assert active(SUDO_USER="ada", VIRTUAL_ENV=str(root)) == root


def test_the_users_own_torch_hides_condas(user_site, root):
    as_conda(root, "pytorch-2.5.1-0")
    finding = only(active_environment(user_site | {"CONDA_PREFIX": str(root)}))
    assert (finding.code, command(finding)) == ("library-shadowed", "export PYTHONNOUSERSITE=1")


def test_a_conda_environment_is_found_by_its_name(home, tmp_path):
    places = {
        "base": tmp_path / "conda",
        "a": tmp_path / "conda/envs/a",
        "b": home / ".conda/envs/b",
        "c": home / "scratch/c",
        "d": tmp_path / "anywhere/d",
    }
    for place in places.values():
        (place / "conda-meta").mkdir(parents=True, exist_ok=True)
        (place / SITE).mkdir(parents=True)
    write(home / ".condarc", "envs_dirs:\n  - ~/scratch\n")
    write(home / ".conda/environments.txt", f"{places['d']}\n{tmp_path}/gone\n")
    settings = {"HOME": str(home), "CONDA_EXE": str(tmp_path / "conda/bin/conda")}
    assert {name: find_environment(name, settings).root for name in places} == places
    with pytest.raises(StackfixError, match=r"gone is neither a directory nor a conda environment\. Conda's are: a, b"):
        find_environment("gone", settings)


@pytest.mark.parametrize(
    ("cuda", "machine", "code"), [("'12.4'", OLD_DRIVER, "driver-too-old"), ("None", HEALTHY, "cpu-only-build")]
)
def test_explain_gets_the_real_cause_from_the_active_environment(root, site, monkeypatch, cuda, machine, code):
    write(site / "torch/version.py", f"__version__ = '2.5.1'\ncuda = {cuda}\n")
    companion(site, "torchvision", "0.15.2", "torch==2.0.1")
    monkeypatch.setenv("VIRTUAL_ENV", str(root))
    text = ">>> import torch\n>>> torch.cuda.is_available()\nFalse\n"
    (finding,) = environment_findings(machine)
    cause = explain_text(text, machine, [finding])[0]
    assert cause.code == code
    assert command(finding) in str(cause.to_json())


@pytest.mark.parametrize(
    ("text", "cuda", "codes"),
    [
        (">>> torch.cuda.is_available()\nFalse", "'12.4'", ["no-gpu"]),
        (">>> torch.cuda.is_available()\nFalse", None, ["no-gpu", "cpu-only-build"]),
        ("RuntimeError: Found no NVIDIA driver on your system.", "'12.4'", ["no-gpu", "driver-not-loaded"]),
        ("Tesla T4\n>>> torch.cuda.is_available()\nFalse", "'12.4'", None),
        ("AssertionError: Torch not compiled with CUDA enabled", "'12.4'", None),
    ],
)
def test_explain_on_a_login_node(root, site, monkeypatch, capsys, text, cuda, codes):
    write(site / "torch/version.py", f"__version__ = '2.5.1'\ncuda = {cuda}\n")
    write(root / "log", text)
    monkeypatch.setenv("VIRTUAL_ENV", str(root))
    monkeypatch.setattr("repair.cli.explain._has_nvidia_gpu", lambda: False)
    main(["explain", str(root / "log"), "--json"])
    out = capsys.readouterr().out
    found = [cause["code"] for cause in json.loads(out)["causes"]]
    assert found == codes if codes else "no-gpu" not in found
    assert ("not a CPU build" in out) == bool(codes and cuda)
    assert ("left out" in out) == (not codes)


@pytest.mark.parametrize(("version", "fits"), [("0.1.1", True), ("0.7.0", False), ("0.0.3", False), ("0.2.0a0", True)])
def test_torchcodec_is_matched_though_it_requires_no_torch(root, site, version, fits):
    companion(site, "torchcodec", version)
    (found,), _ = check_environment(find_environment(str(root)), HEALTHY)
    assert found.code == ("environment-build" if fits else "toolkit-mismatch")
    assert fits or "torchcodec==0.1.1" in command(found)
