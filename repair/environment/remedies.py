"""The command that gives an environment a build for this machine."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from repair.environment import installers
from repair.environment.builds import Installed
from repair.environment.companions import Mismatch, pinned_torch, torch_companions
from repair.environment.site_packages import Environment
from repair.knowledge import arguments, frameworks, releases, rules, wheels
from repair.knowledge.frameworks import Build
from repair.machine.model import Machine
from repair.model.remedy import HostCommand, Remedy, stackfix
from repair.versions import Version

# Each writes the same files as the CUDA build, under another name.
_CPU_PACKAGES = {"onnxruntime": "onnxruntime", "tensorflow": "tensorflow-cpu"}
_LAST_TORCH_WITH_CUDA_11_IN_CONDA = Version.parse("2.5")
_REBUILD = ("--force-reinstall", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def published(installed: Installed) -> Build | None:
    """Return the table's row for this very build, or else one for the same CUDA major."""
    version, cuda = Version.find(installed.version), installed.cuda
    if version is None or cuda is None:
        return None
    same_major = [build for build in frameworks.builds(installed.framework, version) if build.cuda.major == cuda.major]
    exact = [build for build in same_major if build.cuda == cuda]
    return next(iter(exact or same_major), None)


def _fits(build: Build, machine: Machine) -> bool:
    """Say whether the build brings its own CUDA, and runs on this driver and every GPU."""
    driver = machine.driver_version
    misses_a_gpu = any(frameworks.build_on_gpu(build, gpu) for gpu in machine.models)
    needs_newer_driver = bool(driver and frameworks.build_on_driver(build, driver))
    return build.bundles_cuda and not misses_a_gpu and not needs_newer_driver


def _is_for_python(build: Build, environment: Environment) -> bool:
    pythons = arguments.pythons_for(build)
    return not pythons or str(environment.python_version) in pythons


def _is_in_conda(build: Build) -> bool:
    is_late_torch = build.framework == "torch" and build.version.series > _LAST_TORCH_WITH_CUDA_11_IN_CONDA
    return not (is_late_torch and build.cuda.major < 12)


def _nearest(installed: Installed, environment: Environment, machine: Machine, keep: bool) -> Build | None:
    """Return a build that fits: of the same version, else of the next newer one, else of the last before it.

    One for the environment's Python comes before any other.
    """
    is_conda = installers.conda_record(installed, environment) is not None
    version, present = Version.find(installed.version), published(installed)
    every = frameworks.builds(installed.framework)
    lists_archs = any(build.archs for build in every)

    def suits(build: Build) -> bool:
        is_present = present and build.label == present.label and present.version.within(build.version.series)
        if is_present and not keep:
            return False
        if lists_archs and not build.archs:
            return False
        if is_conda and not _is_in_conda(build):
            return False
        return _fits(build, machine)

    def preference(build: Build) -> tuple[bool, bool, Version]:
        return build.cuda == installed.cuda, build.is_default, build.cuda

    if version and (same := list(filter(suits, frameworks.builds(installed.framework, version)))):
        return max(same, key=preference)
    others = list(filter(suits, every))
    if not keep and present and not lists_archs:  # nothing says that the same CUDA would do better
        others = [build for build in others if build.label != present.label]
    others = [build for build in others if _is_for_python(build, environment)] or others
    if not others:
        return None
    newer = [build for build in others if version and build.version > version]
    nearest = newer[0] if newer else others[-1]
    return max((build for build in others if build.version == nearest.version), key=preference)


def another_build(installed: Installed, environment: Environment, machine: Machine, keep: bool = False) -> Remedy:
    """Suggest a build that fits. With `keep`, only its libraries are lacking, so the present one may be the answer."""
    if any(gpu.integrated for gpu in machine.models):
        return Remedy(f"On a Jetson, install the build of {installed.framework} that NVIDIA makes for its JetPack.")
    if installed.framework == "cupy":
        return _cupy(installed, environment, machine)
    build = _nearest(installed, environment, machine, keep)
    if build is None:
        return Remedy(
            f"No build of {installed.framework} in stackfix's tables fits both this driver and every GPU here. "
            "Build it from source, hide a GPU with CUDA_VISIBLE_DEVICES, or see what a newer driver takes",
            stackfix("plan", "--driver", "latest"),
        )
    version = Version.find(installed.version)
    is_same_version = version is not None and version.within(build.version)
    if is_same_version or _is_for_python(build, environment):
        return _install(
            build, installed, environment, machine, replaces=True, stale=_stale(build, installed, environment)
        )

    python, beside = arguments.pythons_for(build)[-1], _names(environment)
    if installers.conda_record(installed, environment):
        command = installers.conda_install(build, beside, environment, python)
    else:
        command = installers.new_venv(build, machine.models, beside, environment, python)
    text = f"No build that fits is published for Python {environment.python_version}."
    return Remedy(f"{text} Make a new environment with Python {python} and {build}", HostCommand(command))


def _names(environment: Environment) -> set[str]:
    return {distribution.name for distribution in environment.distributions}


def _stale(build: Build, installed: Installed, environment: Environment) -> list[str]:
    """List the packages that are compiled against the installed torch, and would not load beside this build."""
    version = Version.find(installed.version)
    keeps_version = version is not None and version.within(build.version)
    keeps_cuda = installed.cuda is not None and installed.cuda.major == build.cuda.major
    if installed.framework != "torch" or (keeps_version and keeps_cuda):
        return []
    return [companion.distribution.name for companion in torch_companions(environment)]


def _install(
    build: Build, installed: Installed, environment: Environment, machine: Machine, replaces: bool, stale: Sequence[str]
) -> Remedy:
    """Suggest installing a build with its companions. `stale` names what must then be replaced or compiled again."""
    for name in stale:
        engine = environment.distribution(re.escape(name))
        version = Version.find(engine.version) if engine else None
        rows = [row for row in wheels.other_builds(name) if version and row.holds_for(version)]
        if engine and any(row.label.startswith(f"cu{build.cuda.major}") for row in rows):
            text = f"{engine} has a build of its own for CUDA {build.cuda.major}. For the command that installs it"
            return Remedy(text, stackfix("plan", "--for", f"{name}=={engine.version.partition('+')[0]}"))
    beside = _names(environment)
    stale = [name for name in stale if name not in wheels.TORCH_COMPANIONS]
    prebuilt = [name for name in stale if (known := wheels.extension(name)) and known.kind == "prebuilt"]
    compiled = [name for name in stale if name in wheels.compiled_packages()]
    if installers.conda_record(installed, environment):
        commands = [installers.conda_install(build, beside, environment)]
        if of_pip := arguments.left_to_pip(build, beside):
            commands.append(installers.pip(environment, "install", arguments.pins(build, of_pip)[1:]))
        compiled = [name for name in compiled if name not in environment.conda_packages]
        prebuilt = []
    else:
        # The installer takes another release of these only if the one that is there requires another torch.
        prebuilt = [
            name for name in prebuilt if pinned_torch(name, environment) not in (None, arguments.exact_version(build))
        ]
        words = arguments.pip_arguments(build, machine.models, beside, replaces=replaces, with_others=bool(prebuilt))
        commands = [installers.pip(environment, "install", [*prebuilt, *words])]
        if cpu_only := environment.distribution(_CPU_PACKAGES.get(installed.framework, "")):
            commands.insert(0, installers.pip(environment, "uninstall", [cpu_only.name]))
    commands += [_rebuild(name, environment) for name in compiled]

    moved = [*(name for name in wheels.TORCH_COMPANIONS if build.framework == "torch" and name in beside), *prebuilt]
    text = f"Install {build}"
    if moved:
        text += f" with its {', '.join(moved)}"
    if compiled:
        text += f", and compile {', '.join(compiled)} again"
    if left := [name for name in stale if name not in prebuilt and name not in compiled]:
        text = f"{', '.join(left)} will also need a build for CUDA {build.cuda} and that torch. {text}"
    return Remedy(text, HostCommand(" && ".join(commands)))


def _rebuild(name: str, environment: Environment) -> str:
    """Return the command that compiles an extension against the torch that is there, and leaves that torch alone."""
    known = wheels.extension(name)
    command = installers.pip(environment, "install", [*_REBUILD, (known and known.requirement) or name])
    return " ".join([*(known.variables if known else ()), command])


def matching_companions(
    mismatches: Sequence[Mismatch], installed: Installed, environment: Environment, machine: Machine
) -> Remedy:
    """Suggest one command for all the packages that are compiled for another build than the installed one."""
    stale = [mismatch.companion.name for mismatch in mismatches]
    # Whoever has vLLM wants that release of it, and it runs with one torch only.
    wanted = pinned_torch("vllm", environment) if "vllm" in stale else None
    if wanted and wanted != Version.find(installed.version):
        build = _nearest(replace(installed, version=str(wanted)), environment, machine, keep=True)
        if build and build.version == wanted:
            others = [name for name in _stale(build, installed, environment) if name != "vllm"]
            return _install(build, installed, environment, machine, replaces=True, stale=others)
    build = published(installed)
    if build is None:
        return Remedy(f"Install the builds of {', '.join(stale)} that go with {installed}.")
    replaces = any(mismatch.is_other_cuda for mismatch in mismatches)
    return _install(build, installed, environment, machine, replaces, stale)


def libraries_for(installed: Installed, environment: Environment, machine: Machine) -> Remedy:
    """Suggest how to get the CUDA libraries that a sound build lacks."""
    known = published(installed)
    record = installers.conda_record(installed, environment)
    if record and installed.cuda:
        command = installers.conda_libraries(record, installed.cuda, environment)
        if command is None:
            return another_build(installed, environment, machine, keep=True)
        return Remedy("Have conda install the libraries that it depends on", HostCommand(command))
    if known is None:
        return another_build(installed, environment, machine, keep=True)
    if not known.bundles_cuda:
        cudnn = ("--cudnn", known.cudnn.series) if known.cudnn else ()
        return Remedy("This release uses the system's libraries", stackfix("plan", "--cuda", known.cuda, *cudnn))
    words = arguments.pip_arguments(known, machine.models)
    # Uninstalling one of NVIDIA's wheels takes files that another, which pip still counts as installed, shares.
    if environment.distribution("nvidia-cublas.*"):
        words.append("--force-reinstall")
    return Remedy("Install NVIDIA's wheels for it", HostCommand(installers.pip(environment, "install", words)))


def _cupy(installed: Installed, environment: Environment, machine: Machine) -> Remedy:
    driver = machine.driver_version

    def fits(series: Version) -> bool:
        if driver and (rules.toolkit_on_driver(series, driver) or rules.toolkit_ptx_on_driver(series, driver)):
            return False
        return not any(rules.toolkit_on_gpu(series, gpu) for gpu in machine.models)

    able = [series for series in releases.cuda_series() if series.major > 10 and fits(series)]
    if not able:
        return Remedy("No CUDA that CuPy's wheels are made for fits both this driver and every GPU here.")
    if installers.conda_record(installed, environment):
        command = installers.conda(environment, "install", ["-c", "conda-forge", "cupy", f"cuda-version={able[-1]}"])
        return Remedy(f"Install CuPy for CUDA {able[-1]}", HostCommand(command))
    same = [series for series in able if installed.cuda and series.major == installed.cuda.major]
    if same:
        return Remedy("CuPy uses the system's toolkit. Add one that fits", stackfix("plan", "--cuda", same[-1]))
    present = [name for name in sorted(_names(environment)) if name == "cupy" or name.startswith("cupy-cuda")]
    remove = installers.pip(environment, "uninstall", present)
    install = installers.pip(environment, "install", [f"cupy-cuda{able[-1].major}x"])
    return Remedy(f"With a CUDA {able[-1]} toolkit at hand, replace this CuPy", HostCommand(f"{remove} && {install}"))


def another_cudnn(installed: Installed, environment: Environment, machine: Machine) -> Remedy:
    """Suggest the oldest cuDNN that the framework accepts, which is also the one that keeps the most GPUs."""
    known = published(installed)
    wanted = max(filter(None, (installed.cudnn, known.cudnn if known else None)), default=None)
    cuda = installed.cuda
    if not (wanted and cuda) or any(rules.cudnn_on_gpu(wanted, cuda, gpu) for gpu in machine.models):
        return another_build(installed, environment, machine)
    is_from_conda = "cudnn" in environment.conda_packages
    if not (is_from_conda or environment.distribution("nvidia-cudnn-cu[0-9]+")):
        if known and known.bundles_cudnn:
            return another_build(installed, environment, machine, keep=True)
        return Remedy(
            f"Put cuDNN {wanted.series} in the environment, or in the system",
            stackfix("plan", "--cudnn", wanted.series),
        )
    limit = Version.parse(str(wanted.major + 1))
    for series in releases.cudnn_series():
        drops_a_gpu = series > wanted and any(rules.cudnn_on_gpu(series, cuda, gpu) for gpu in machine.models)
        if drops_a_gpu:
            limit = min(series, limit)
            break
    if environment.distribution("nvidia-cudnn-cu[0-9]+"):
        versions = f"=={wanted}" if len(wanted.parts) > 3 else f">={wanted},<{limit}"
        words = [f"nvidia-cudnn-cu{cuda.major}{versions}", "--force-reinstall", "--no-deps"]
        command = installers.pip(environment, "install", words)
    else:
        command = installers.conda(environment, "install", ["-c", "conda-forge", f"cudnn>={wanted.series},<{limit}"])
    return Remedy("Install a cuDNN that fits", HostCommand(command))
