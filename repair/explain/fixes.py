"""Chooses a cause's fix, and works out from the facts which version to ask for or which build to install."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from repair.explain.advice import advice
from repair.explain.kinds import DRIVER_CODES
from repair.explain.mentions import FIGURES
from repair.explain.signature import signatures
from repair.explain.situation import Situation
from repair.knowledge import frameworks, releases, rules
from repair.knowledge.arguments import pip_arguments
from repair.knowledge.frameworks import Build
from repair.model.codes import Code
from repair.model.remedy import HostCommand, Remedy, StackfixCommand, stackfix
from repair.versions import Version

_FIGURE = re.compile(rf"\{{({'|'.join(FIGURES)})\}}")
_NO_DRIVER = Remedy("No driver that serves this GPU is new enough. Use a build of the program for an older CUDA.")
_JETPACK = Remedy("A Jetson's driver comes with JetPack: use builds made for your JetPack, and never a desktop driver.")
_NO_CUDNN = Remedy("No package cures this. Run on the CPU, build the program without cuDNN, or change the card.")


def _runs(now: Situation, build: Build) -> bool:
    on_driver = not now.driver or not frameworks.build_on_driver(build, now.driver.value)
    return on_driver and not any(frameworks.build_on_gpu(build, model) for model in now.models)


def _nearest_builds(now: Situation, code: Code) -> list[Build]:
    """List the builds to try: the same version for another CUDA, then the nearest versions."""
    if not now.builds:
        needs = now.driver if code == Code.DRIVER_TOO_OLD else now.gpus
        if not (needs and "torch-refuses" in now.circumstances):
            return []
        # The newest version for the oldest CUDA, which asks least of a driver. Few drivers have the newest CUDA yet.
        known = sorted((build for build in frameworks.builds("torch") if build.archs), key=lambda build: build.cuda)
        newest_cuda = releases.cuda_series()[-1].major
        return sorted(known, key=lambda build: (build.cuda.major < newest_cuda, build.version), reverse=True)
    if all(_runs(now, build) for build in now.builds.value):
        return []
    present = now.builds.value[0]
    known = [build for build in frameworks.builds(present.framework) if build.archs or not present.archs]
    later = [build for build in known if build.version > present.version]
    earlier = [build for build in reversed(known) if build.version < present.version]
    same = reversed(frameworks.builds(present.framework, present.version))
    return [*same, *(later if code == Code.GPU_TOO_NEW else earlier)]


def _other_build(now: Situation, code: Code) -> Remedy | None:
    """Suggest the nearest build of the framework that fits the GPUs and the driver."""
    fitting = next((build for build in _nearest_builds(now, code) if build.bundles_cuda and _runs(now, build)), None)
    if fitting is None or "jetson" in now.circumstances:
        return None
    # A text seldom says that torchvision is installed, and one that stays behind no longer imports.
    beside = {"torchvision", *now.circumstances & {"torchaudio"}}
    command = HostCommand(shlex.join(["pip", "install", *pip_arguments(fitting, now.models, beside, replaces=True)]))
    if code == Code.DRIVER_TOO_OLD and _newer_driver(now, code) != _NO_DRIVER:
        return Remedy("Move to a newer driver, or install a build that fits this one, which needs no root", command)
    return Remedy("Install a build that fits, which needs no root", command)


def _toolkit_for_gpus(now: Situation, code: Code) -> Remedy | None:
    if not (now.cuda and any(rules.toolkit_on_gpu(now.cuda.value, model) for model in now.models)):
        return None
    fitting = [cuda for cuda in releases.cuda_series() if not any(rules.toolkit_on_gpu(cuda, m) for m in now.models)]
    if not fitting or now.cuda_is_the_programs:
        return None
    which, cuda = ("newest", fitting[-1]) if code == Code.GPU_TOO_OLD else ("first", fitting[0])
    return Remedy(
        f"Rebuild the program with CUDA {cuda}, the {which} that has this GPU", stackfix("plan", "--cuda", cuda)
    )


def _cudnn_for_gpus(now: Situation) -> Remedy | None:
    def too_old(cudnn: Version) -> bool:
        incompatibilities = (rules.cudnn_on_gpu(cudnn, None, model) for model in now.models)
        return any(
            incompatibility and incompatibility.code == Code.GPU_TOO_OLD for incompatibility in incompatibilities
        )

    if "cudnn" not in now.circumstances or not now.models:
        return None
    fitting = [series for series in releases.cudnn_series() if not too_old(series)]
    if not fitting:
        return _NO_CUDNN
    if now.cudnn and too_old(now.cudnn.value):
        last = fitting[-1]
        return Remedy(
            f"Use cuDNN {last}, the last that has this GPU. For the system's copy", stackfix("plan", "--cudnn", last)
        )
    return None


def _needed_cuda(now: Situation) -> Version | None:
    if now.builds:
        return max(build.cuda for build in now.builds.value)
    return now.cuda.value if now.cuda else None


def _newer_driver(now: Situation, code: Code) -> Remedy | None:
    """Suggest the first long-term or production branch that cures it and serves every GPU."""
    needed = _needed_cuda(now)
    cudnn = releases.cudnn_series()[0] if "cudnn" in now.circumstances else None

    def fails(driver: Version) -> bool:
        too_old = needed and rules.toolkit_on_driver(needed, driver)
        ptx = (
            needed
            and (code == Code.PTX_TOO_NEW or "forward-compatibility" in now.circumstances)
            and rules.toolkit_ptx_on_driver(needed, driver)
        )
        return bool(too_old or ptx) or any(rules.reported_fault(driver, model, cudnn) for model in now.models)

    last = min((model.last_branch for model in now.models if model.last_branch), default=None)
    if now.driver and last and now.driver.value.major >= last:
        return _NO_DRIVER
    if not now.driver or not fails(now.driver.value) or (needed and not releases.cuda_release(needed)):
        return None
    for branch in releases.driver_branches():
        driver = Version.parse(str(branch.number))
        serves = not any(rules.driver_on_gpu(driver, model) for model in now.models)
        if branch.kind not in ("feature", "") and driver > now.driver.value and serves and not fails(driver):
            instead = "Compile for this very GPU (-arch=native), or move" if code == Code.PTX_TOO_NEW else "Move"
            return Remedy(f"{instead} to driver {driver} or a later one", stackfix("plan", "--driver", driver))
    return _NO_DRIVER


def _last_branch(now: Situation) -> Remedy | None:
    last = min((model.last_branch for model in now.models if model.last_branch), default=None)
    return Remedy(f"Go back to branch {last}, and pin it", stackfix("plan", "--driver", last)) if last else None


def _release_of(library: str) -> tuple[str, str] | None:
    """Return the component and version that hold a library: ("CUDA", "12") for libcudart.so.12."""
    name, _, version = library.partition(".so.")
    if version and name.startswith("libcudnn"):
        return "cuDNN", version.partition(".")[0]
    # From CUDA 11 on, only these carry the toolkit's major version; up to 10.0, all carried its whole version.
    has_major = name in ("libcudart", "libcublas", "libcublasLt", "libnvrtc", "libcupti", "libnvJitLink")
    if version in ("11", "11.0", "11.2", "12", "13"):
        return ("CUDA", version.partition(".")[0]) if has_major else None
    return ("CUDA", version) if "." in version else None


def _missing_library(now: Situation) -> Remedy | None:
    release = _release_of(now.wanted_library.value) if now.wanted_library else None
    if not now.wanted_library or not release:
        return None
    component, version = release
    needs = f"{now.wanted_library.value} is part of {component} {version}, and no other version can stand in for it."
    if "container" in now.circumstances:
        return Remedy(f"{needs} Use an image that has it, or install the program's build for the image's {component}.")
    known = releases.cuda_series() if component == "CUDA" else releases.cudnn_series()
    is_known = any(series.within(Version.parse(version)) for series in known)
    return Remedy(
        f"{needs} If that is installed, add its library directory to LD_LIBRARY_PATH or to /etc/ld.so.conf.d. "
        f"If not, use the program's build for the {component} that you have (or for the CPU, if there is no GPU), "
        f"or install {component} {version}" + ("" if is_known else "."),
        stackfix("plan", f"--{component.lower()}", version) if is_known else None,
    )


def better_fix(code: Code, now: Situation) -> Remedy | None:
    """Return the first fix that a detail of the text calls for, with the figures that the text states."""
    if _has_vendors_driver(code, now):
        return None
    for name, signature in signatures().items():
        fix = signature.better_fixes.get(code) if name in now.circumstances else None
        if fix and set(_FIGURE.findall(str(fix))) <= now.figures.keys():
            return _with_figures(fix, now.figures)
    return None


def _with_figures(fix: Remedy, figures: Mapping[str, str]) -> Remedy:
    def fill(text: str) -> str:
        return _FIGURE.sub(lambda match: figures[match[1]], text)

    if isinstance(fix.command, StackfixCommand):
        return Remedy(fill(fix.text), stackfix(fix.command.name, *map(fill, fix.command.flags)))
    return Remedy(fill(fix.text), fix.command and HostCommand(fill(fix.command.line)))


def _has_vendors_driver(code: Code, now: Situation) -> bool:
    """Return whether a cause is the driver's, on a platform where that comes with Windows or JetPack."""
    return code in DRIVER_CODES | {Code.DRIVER_TOO_OLD} and bool(now.circumstances & {"wsl", "jetson"})


def choose_fix(code: Code, stated: Remedy | None, now: Situation) -> Remedy:
    """Return the most specific fix: from the facts, else the one `stated` for the message, else the usual one."""
    if _has_vendors_driver(code, now):
        return _usual_fix(Code.WSL_DRIVER, now) if "wsl" in now.circumstances else _JETPACK
    if code == Code.WSL_DRIVER and now.circumstances & advice()[code].fix_when.keys():
        return _usual_fix(code, now)  # where Windows gives WSL no GPU, the message's own fix cannot work
    fix = _from_facts(code, now) or stated or _usual_fix(code, now)
    if now.driver_manager and isinstance(fix.command, StackfixCommand) and "--driver" in fix.command.flags:
        return Remedy(f"{fix.text}. The driver belongs to {now.driver_manager}: change it there.")
    names_a_toolkit = isinstance(fix.command, StackfixCommand)
    if code == Code.GPU_TOO_NEW and now.models and not names_a_toolkit and (fitting := _toolkits_for(now)):
        return replace(fix, text=f"The first CUDA that has this GPU is {fitting[0]}. {fix.text}")
    return fix


def _toolkits_for(now: Situation) -> list[Version]:
    """Return the CUDA series that can compile for every GPU, oldest first."""
    releases_by_series = {cuda: releases.cuda_release(cuda) for cuda in releases.cuda_series()}
    capabilities = {model.capability for model in now.models}
    return [cuda for cuda, release in releases_by_series.items() if release and capabilities <= set(release.targets)]


def _usual_fix(code: Code, now: Situation) -> Remedy:
    usual = advice()[code]
    return next((fix for when, fix in usual.fix_when.items() if when in now.circumstances), usual.fix)


def _from_facts(code: Code, now: Situation) -> Remedy | None:
    if code == Code.LIBRARY_MISSING and "library-not-found" in now.circumstances:
        return _missing_library(now)
    if code == Code.CUDNN_MISMATCH and "cudnn-of-other-major" in now.circumstances:
        return _missing_library(now)
    owns_driver = not now.circumstances & {"wsl", "jetson"}
    if code in (Code.GPU_TOO_OLD, Code.GPU_TOO_NEW):
        cudnn = _cudnn_for_gpus(now) if code == Code.GPU_TOO_OLD else None
        if "container" in now.circumstances and cudnn != _NO_CUDNN:
            return _other_build(now, code)  # the host's toolkit and cuDNN are not the image's
        return _other_build(now, code) or cudnn or _toolkit_for_gpus(now, code)
    if code == Code.DRIVER_TOO_OLD:
        return _other_build(now, code) or (_newer_driver(now, code) if owns_driver else None)
    if code == Code.PTX_TOO_NEW and owns_driver:
        return _newer_driver(now, code)
    return _last_branch(now) if code == Code.GPU_DROPPED_BY_DRIVER and owns_driver else None
