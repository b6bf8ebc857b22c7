"""The findings about an environment's frameworks."""

from __future__ import annotations

import os
from collections.abc import Iterator

from repair.checks.incompatibilities import as_finding
from repair.environment import companions, fit, installers, loading, other_host, remedies
from repair.environment.builds import READERS, Installed
from repair.environment.site_packages import Environment
from repair.explain.binary import libraries
from repair.explain.binary.fit import image_names
from repair.knowledge import arguments, rules, wheels
from repair.knowledge.rules import Incompatibility
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.findings import Finding, NotRun, worst_first
from repair.model.remedy import HostCommand, Remedy
from repair.versions import Version

_NUMPY_1 = "numpy<2"


def check_frameworks(environment: Environment, machine: Machine, is_local: bool) -> tuple[list[Finding], list[NotRun]]:
    """Check each framework in the environment. Return the findings, and the checks that could not run."""
    findings: list[Finding] = []
    not_run: list[NotRun] = []
    for name, read in READERS.items():
        try:
            installed = read(environment)
            if installed is None:
                continue
            for result in _check(installed, environment, machine, is_local):
                if isinstance(result, Finding):
                    findings.append(result)
                else:
                    not_run.append(result)
        except (StackfixError, LookupError, OSError) as error:
            message = f"Whether {name} in {environment.root} runs here is not known. {error}"
            remedy = Remedy("If its installation was interrupted or its files are damaged, install it again.")
            findings.append(Finding(Code.VERSION_UNKNOWN, "warning", message, remedy=remedy, live=True))
    if not findings and not not_run:
        not_run.append(NotRun(str(environment.root), f"it holds none of {', '.join(READERS)}"))
    return list(worst_first(findings)), list(dict.fromkeys(not_run))


def _check(
    installed: Installed, environment: Environment, machine: Machine, is_local: bool
) -> Iterator[Finding | NotRun]:
    """Check one framework's build, the libraries that it would load, and what is compiled against it."""
    subject = f"{installed} in {environment.root}"
    processors = {one.architecture for one in environment.distributions if one.name.startswith(installed.framework)}
    processors.discard("")
    if processors and machine.system.architecture not in processors:
        yield NotRun(subject, f"it is built for {min(processors)}, and {machine.name} is {machine.system.architecture}")
        return
    hiding = list(_hidden_by_user_site(installed, environment))
    too_new = [*_too_new_packages(installed, environment), *_too_new_mkl(installed, environment)]
    if installed.cuda is None:
        message = f"{subject} is a build without CUDA, so it uses no NVIDIA GPU."
        other_build = remedies.another_build(installed, environment, machine) if machine.host_gpus else None
        if other_build:
            yield Finding(Code.CPU_ONLY_BUILD, "warning", message, remedy=other_build, live=True)
        else:
            yield Finding(Code.CPU_ONLY_BUILD, "note", message, live=True)
        yield from (*hiding, *too_new)
        yield from _companions(installed, environment, machine, other_build)
        return

    build = f"{subject} is built with CUDA {installed.cuda}"
    if installed.targets:
        build += f" for {image_names(installed.targets)}"
    incompatibilities = list(fit.build_incompatibilities(installed, installed.cuda, machine))
    other_build = remedies.another_build(installed, environment, machine) if incompatibilities else None
    results = [_result(incompatibility, subject, build, other_build) for incompatibility in incompatibilities]
    build_fits = not any(isinstance(result, Finding) and result.severity == "fault" for result in results)
    results += [*hiding, *too_new, *_companions(installed, environment, machine, None if build_fits else other_build)]

    loaded = loading.load(installed, environment, is_local)
    absent, host = loading.not_found(loaded), other_host.HostLibraries()
    if not is_local:
        host = other_host.look_up([one.name for one in absent if not one.problem], installed.cuda, machine)
        absent = [one for one in absent if one.name not in host.found and one.name not in host.unknown]
    if host.unknown:
        results.append(NotRun(subject, f"it is not known whether {machine.name} has {', '.join(host.unknown)}"))
    shadowed = list(loading.shadowed(installed, loaded, environment))
    results += shadowed
    # A login node often lacks the libraries that its compute nodes have. Only torch needs them to be imported.
    if absent and not machine.host_gpus and installed.framework != "torch":
        names = ", ".join(one.name for one in absent)
        results.append(
            NotRun(subject, f"it takes {names} from the system, and a machine without a GPU need not have them")
        )
    elif absent:
        supply = remedies.libraries_for(installed, environment, machine) if build_fits else other_build
        results += loading.missing(installed, absent, environment, supply)

    # Another build would bring another cuDNN.
    cudnn = fit.loaded_cudnn(loaded, host, environment) if build_fits else None
    if cudnn:
        for incompatibility in fit.cudnn_incompatibilities(installed, cudnn, machine):
            remedy = _cudnn_remedy(cudnn.soname, shadowed, installed, environment, machine)
            results.append(_result(incompatibility, subject, cudnn.evidence, remedy))
    results += _not_compared(subject, machine)
    yield from results

    if not any(isinstance(result, Finding) for result in results):
        message = build + (f", and loads cuDNN {cudnn.version}." if cudnn else ".")
        if not results:
            message += " It fits this driver and every GPU here."
        copies = [libraries.describe(one) for one in loaded if libraries.is_nvidia(one.name) and one.elf]
        copies += [f"{soname}: {place} on {machine.name}" for soname, place in host.found.items()]
        yield Finding(Code.ENVIRONMENT_BUILD, "note", message, tuple(copies), live=True)


def _companions(
    installed: Installed, environment: Environment, machine: Machine, replacement: Remedy | None
) -> Iterator[Finding]:
    """Report the packages that are compiled for another build. A `replacement` of the framework moves them too."""
    mismatches = list(companions.mismatches(installed, environment))
    if not mismatches:
        return
    remedy = replacement or remedies.matching_companions(mismatches, installed, environment, machine)
    for mismatch in mismatches:
        yield Finding(Code.TOOLKIT_MISMATCH, mismatch.severity, mismatch.message, mismatch.evidence, remedy, live=True)


def _too_new_packages(installed: Installed, environment: Environment) -> Iterator[Finding]:
    """Report what is past a wheel's limits, such as NumPy 2. Other builds may have been made for it."""
    version = Version.find(installed.version)
    release = wheels.release_for(installed.framework, version) if version else None
    is_wheel = "git" not in installed.version and not installers.conda_record(installed, environment)
    for cap in release.caps if release and is_wheel else ():
        name, _, bound = cap.partition("<")
        package = environment.distribution(name)
        found = Version.find(package.version) if package else None
        if not (package and found) or found < Version.parse(bound):
            continue
        if cap == _NUMPY_1:
            message = f"{installed} is compiled for NumPy 1, and cannot use the NumPy {package.version} beside it."
            purpose = "To go back to NumPy 1"
        else:
            message = f"{installed} needs {cap}, and cannot use the {name} {package.version} beside it."
            purpose = f"To go back to an earlier {name}"
        remedy = Remedy(purpose, HostCommand(installers.pip(environment, "install", [cap])))
        yield Finding(Code.PACKAGE_CONFLICT, "fault", message, (str(package.info),), remedy, live=True)


def _too_new_mkl(installed: Installed, environment: Environment) -> Iterator[Finding]:
    """Report an MKL with which a torch of PyTorch's conda channel does not import."""
    if installed.framework != "torch":
        return
    torch, mkl = installers.conda_record(installed, environment), environment.conda_packages.get("mkl")
    # That channel's builds are named as py3.11_cuda12.4_..., and conda-forge's as cuda126_mkl_py311...
    if not (torch and mkl and torch.path.stem.rpartition("-")[2].startswith("py3.")):
        return
    version = Version.find(mkl.version)
    if version and version >= Version.parse(arguments.MKL_CAP.partition("<")[2]):
        message = f"{installed} does not import: it calls iJIT_NotifyEvent, which MKL {mkl.version} lacks."
        command = HostCommand(installers.conda(environment, "install", [arguments.MKL_CAP]))
        yield Finding(
            Code.PACKAGE_CONFLICT,
            "fault",
            message,
            (str(mkl.path),),
            Remedy("To go back to an earlier MKL", command),
            live=True,
        )


def _hidden_by_user_site(installed: Installed, environment: Environment) -> Iterator[Finding]:
    """Report a framework in ~/.local that conda's Python imports in place of the environment's own."""
    if environment.kind != "conda":
        return
    copies = [site / installed.framework for site in environment.sites if os.path.isdir(site / installed.framework)]
    if len(copies) > 1 and not copies[0].is_relative_to(environment.root):
        message = f"{installed} in the user's own site-packages hides the {installed.framework} of {environment.root}."
        remedy = Remedy("To use the environment's own", HostCommand("export PYTHONNOUSERSITE=1"))
        yield Finding(Code.LIBRARY_SHADOWED, "warning", message, tuple(map(str, copies)), remedy, live=True)


def _cudnn_remedy(
    library: str, shadowed: list[Finding], installed: Installed, environment: Environment, machine: Machine
) -> Remedy | None:
    """Suggest ending the shadowing if that is why this cuDNN is loaded, and otherwise another cuDNN."""
    for finding in shadowed:
        if any(library in line for line in finding.evidence):
            return finding.remedy
    return remedies.another_cudnn(installed, environment, machine)


def _result(incompatibility: Incompatibility, subject: str, evidence: str, remedy: Remedy | None) -> Finding | NotRun:
    if incompatibility.certainty == "unknown":
        return NotRun(subject, incompatibility.message)
    return as_finding(incompatibility, evidence, remedy=remedy, live=True)


def _not_compared(subject: str, machine: Machine) -> Iterator[NotRun]:
    """Yield a NotRun for the driver or each GPU that the build could not be compared with."""
    if not machine.host_gpus:
        yield NotRun(
            f"{subject} against the GPUs", "this machine has none; -i or --snapshot compares it with other hosts"
        )
    elif machine.driver_version is None:
        yield NotRun(f"{subject} against the driver", "its version is not known")
    for gpu in machine.host_gpus:
        if gpu.model is None:
            yield NotRun(f"{subject} against the GPUs", rules.unknown(gpu.name).message)
