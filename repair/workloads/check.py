"""The findings of `verify --for`: whether a workload, installed as it is written, runs on a machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from packaging.requirements import Requirement

from repair.checks.incompatibilities import as_finding, first_confirmed
from repair.knowledge import rules, wheels
from repair.knowledge.arguments import pythons_for
from repair.knowledge.frameworks import Build
from repair.knowledge.rules import Incompatibility
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.errors import ResolutionError
from repair.model.findings import Finding, NotRun, worst_first
from repair.model.remedy import Remedy, stackfix
from repair.workloads import age, choices, commands, compiling, conflicts, corrections, rule
from repair.workloads.model import Choice, Option, Workload
from repair.workloads.wanted import FRAMEWORKS, is_of_a_build, wanted_of

_LEFT_OUT_SHOWN = 5
WHEN_GPU_TOO_OLD = Remedy("Run it on a newer GPU, or leave that package out if the project can do without it.")
WHEN_CONTRADICTORY = Remedy("Loosen or remove a requirement that is named, or give each an environment of its own.")
WHEN_UNJUDGED = Remedy("Look up the CUDA that it needs in its documentation, and give that to plan with --cuda.")
_WHEN_UNKNOWN = Remedy("Pin the framework's version, or install it and judge that with --env.")


def check_workload(workload: Workload, machine: Machine) -> tuple[list[Finding], list[NotRun]]:
    """Return the findings, and the checks that could not run."""
    workload = variant_for(workload, machine)
    findings = [_unknown(workload, reason) for reason in workload.unknown]
    if machine.system.platform == "jetson":
        message = f"{workload} is not judged on a Jetson, which needs the builds that NVIDIA makes for its JetPack."
        remedy = Remedy("Install those, and judge them with --env.")
        return [Finding(Code.VERSION_UNKNOWN, "warning", message, remedy=remedy, live=True)], []
    try:
        findings += _findings(workload, machine)
    except ResolutionError as error:
        findings.append(_unknown(workload, error.message))
    written = [part.as_written for part in workload.parts if part.as_written]
    return list(worst_first(findings)), [*not_run(workload, written, machine), *_not_resolved(workload)]


def _has_unresolved_requirements(workload: Workload) -> bool:
    has_others = any(not is_of_a_build(one.name) for one in workload.requirements)
    return has_others and not workload.is_resolved and bool(workload.parts or workload.image)


def _not_resolved(workload: Workload) -> Iterator[NotRun]:
    if _has_unresolved_requirements(workload):
        reason = "whether they install together, and what they require, takes an index. This asks one, and corrects"
        yield NotRun(f"the other packages of {workload}", f"{reason} the command: {workload.listing.plan_command()}")


def variant_for(workload: Workload, machine: Machine) -> Workload:
    """Return the project with the first of its extras for CUDA that runs here as it is written, if one does."""
    if not (workload.variants and any(incompatibilities_as_written(workload, machine))):
        return workload
    for load in workload.variants:
        variant = load()
        is_known = any(part.as_written for part in variant.parts)
        if is_known and not any(incompatibilities_as_written(variant, machine)):
            return variant
    return workload


def _unknown(workload: Workload, reason: str) -> Finding:
    message = f"What {workload} needs is not known. {reason}{did_you_mean(workload)}"
    remedy = WHEN_UNJUDGED if workload.has_unjudged_code else _WHEN_UNKNOWN
    return Finding(Code.VERSION_UNKNOWN, "warning", message, remedy=remedy, live=True)


def _findings(workload: Workload, machine: Machine) -> list[Finding]:
    evidence = tuple(source_of(workload))
    if contradiction := choices.contradiction(workload):
        return [_named(as_finding(contradiction, *evidence, remedy=WHEN_CONTRADICTORY, live=True), workload)]
    if not (workload.parts or workload.image):
        message = f"{workload} installs no GPU framework that stackfix knows, and none of NVIDIA's wheels."
        message += did_you_mean(workload)
        return [] if workload.unknown else [Finding(Code.WORKLOAD_BUILD, "note", message, evidence, live=True)]
    fitting = choices.without_host_change(workload, machine)
    judged = _as_written(workload, machine)
    problems = [*incompatibilities_as_written(workload, machine), *_of_open_parts(judged, machine)]
    if hopeless := first_confirmed(choices.of_extensions(workload, machine)):
        return [_named(as_finding(hopeless, *evidence, remedy=WHEN_GPU_TOO_OLD, live=True), workload)]
    remedy = Remedy("No build that it allows runs here as it is. For the least change", workload.listing.plan_command())
    best = fitting or choices.for_condas_cuda(workload, machine)
    if best and age.needs_limits(best):
        text = f"Today's releases may be too new for it. For a command with {best} and packages of its time"
        remedy = Remedy(text, workload.listing.plan_command())
    elif fitting:
        remedy = commands.install(fitting, machine)
    elif best and (own := commands.with_condas_cuda(best, machine)):
        evidence += (f"With root, the machine can get those libraries instead: {remedy.command}",)
        remedy = own

    findings = [as_finding(problem, remedy=remedy, live=True) for problem in problems]
    if fitting and (toolchain := compiling.toolchain_for(fitting, machine)) and toolchain.lack:
        is_in_command = workload.listing.project.idiom == "pip"
        without_root = remedy if is_in_command else commands.toolchain_alone(toolchain)
        with_root = str(compiling.with_root(fitting, toolchain))
        findings.append(as_finding(toolchain.lack, with_root, remedy=without_root, live=True))
    if findings or workload.unknown:
        findings = list(worst_first(findings))
        findings[:1] = [replace(first, evidence=(*evidence, *first.evidence)) for first in findings[:1]]
        return [_named(finding, workload) for finding in findings]
    is_compared = bool(machine.host_gpus) and not any(_not_compared_with_tables(machine))
    verdict = "fits this driver and every GPU here" if is_compared else "could not be compared with this machine"
    if doubts := [*age.doubts_as_written(judged), *_of_missing_caps(judged), *workload.doubts]:
        message = f"{workload}: {judged} {verdict}, but whether the rest does is not known. {' '.join(doubts)}"
        return [Finding(Code.VERSION_UNKNOWN, "warning", message, evidence, remedy, live=True)]
    message = f"{workload} {verdict}, with {judged}."
    if _has_unresolved_requirements(workload):
        message = f"{workload}: {judged} {verdict}. Its other packages were compared only with stackfix's tables."
    return [Finding(Code.WORKLOAD_BUILD, "note", message, evidence, remedy, live=True)]


def _of_missing_caps(judged: Choice) -> Iterator[str]:
    """Say which limits of the frameworks a project's file lacks. Where it was resolved, only the broken ones count."""
    workload = judged.workload
    broken = []
    for text in corrections.missing_caps(judged):
        cap = Requirement(text)
        version = workload.versions.get(cap.name)
        if not (version and cap.specifier.contains(version, prereleases=True)):
            broken.append(text)
    if broken and not workload.listing.is_typed:
        yield f"It needs {' and '.join(broken)}, which the file does not say."


def did_you_mean(workload: Workload) -> str:
    """Return a question to add to a message, where a typed name is nearly that of a GPU package."""
    if not workload.listing.is_typed or workload.parts:
        return ""
    typed = workload.listing.project.requirements[0].name
    near = get_close_matches(typed, [*FRAMEWORKS, *wheels.TORCH_COMPANIONS, *wheels.extension_packages()], 1, 0.75)
    return f" Did you mean {near[0]}?" if near and near != [typed] else ""


def _named(finding: Finding, workload: Workload) -> Finding:
    return replace(finding, message=f"{workload}: {finding.message}")


def source_of(workload: Workload) -> Iterator[str]:
    """Say which file of a directory was read and why, and with which extras."""
    project = workload.listing.project
    if project.reason:
        yield f"Read {project.path}: {project.reason}."
    if project.extras:
        yield f"Of its extras and groups, this is with {', '.join(project.extras)}."


def other_file(workload: Workload) -> Iterator[Remedy]:
    """Suggest the project's other file, where only its Dockerfile fixes a release that cannot run."""
    if path := workload.listing.project.looser_file:
        yield Remedy(f"Without Docker, {path.name} allows other releases", stackfix("plan", "--for", path))


def _as_written(workload: Workload, machine: Machine) -> Choice:
    """Return the builds that the workload installs. Where it leaves one open, take the best, or else the newest."""
    options = []
    for part in workload.parts:
        if part.as_written:
            options.append(Option(part, part.as_written))
        elif part.builds and not part.is_cpu_only:
            best = next(choices.choices(replace(workload, parts=(part,)), machine), None)
            options.append(best.options[0] if best else Option(part, part.builds[-1]))
    return Choice(workload, tuple(options))


def _of_open_parts(judged: Choice, machine: Machine) -> list[Incompatibility]:
    open_builds = [option.build for option in judged.options if not option.is_as_written]
    return [found for build in open_builds for found in rule.judge(build, machine)]


def incompatibilities_as_written(workload: Workload, machine: Machine) -> Iterator[Incompatibility]:
    """Yield what goes wrong if the workload is installed as it is written."""
    for part in workload.parts:
        if part.is_cpu_only:
            message = f"Its {part.framework} is a build without CUDA, so it uses no NVIDIA GPU."
            yield Incompatibility(Code.CPU_ONLY_BUILD, message, "unconfirmed")
        if part.doubt:
            yield Incompatibility(Code.VERSION_UNKNOWN, part.doubt, "unconfirmed")
        if part.as_written:
            yield from rule.judge(part.as_written, machine)
            yield from _contradictions(workload, Option(part, part.as_written))
            yield from conflicts.with_extensions(part.as_written, workload)
            yield from conflicts.with_pins(part.as_written, workload)
    written = {part.framework: part.as_written for part in workload.parts if part.as_written}
    yield from conflicts.between(list(written.values()), workload)
    yield from (wrong.lack for wrong in compiling.wrong_images(written.get("torch"), workload))
    if workload.image:
        yield from rule.judge(workload.image, machine)
    yield from choices.of_extensions(workload, machine)


def _contradictions(workload: Workload, option: Option) -> Iterator[Incompatibility]:
    """Yield what keeps the build from being installed on any machine."""
    build, published = option.build, pythons_for(option.build)
    if option.part.is_from_conda:
        return
    if workload.pythons and published and set(published).isdisjoint(workload.pythons):
        message = (
            f"{build} is published for Python {published[0]} to {published[-1]}, "
            f"and the project asks for {workload.listing.project.python}."
        )
        yield Incompatibility(Code.PYTHON_MISMATCH, message)
    release = wheels.release_for(build.framework, build.version)
    wanted = wanted_of(build.framework, workload.listing, workload.requirements, ())
    if release and (companion := wanted.mismatched_companion(release)):
        own = dict(release.companions)[companion.name]
        message = f"{build} goes with {companion.name} {own}, not with {companion.name}{companion.specifier}."
        yield Incompatibility(Code.PACKAGE_CONFLICT, message)


def not_run(workload: Workload, builds: Sequence[Build], machine: Machine) -> Iterator[NotRun]:
    """Yield what was left out of the verdict on these builds."""
    name = str(workload)
    for reason in workload.left_out[:_LEFT_OUT_SHOWN]:
        yield NotRun(f"part of {name}", reason)
    if hidden := workload.left_out[_LEFT_OUT_SHOWN:]:
        yield NotRun(f"part of {name}", f"{len(hidden)} more entries were left out")
    if not (workload.parts or workload.image):
        return
    for build in builds:
        if not build.archs and (build.framework == "torch" or not build.is_in_tables):
            yield NotRun(f"the architectures of {build}", "metadata does not list them, so its CUDA was judged")
    for extension in workload.extensions_of_kind("prebuilt"):
        yield NotRun(f"the architectures of {extension.package}", "metadata does not list them, so torch's were judged")
    for what, reason in _not_compared_with_tables(machine):
        yield NotRun(f"{name} against {what}", reason)


def not_compared(machine: Machine) -> Iterator[tuple[str, str]]:
    """Yield each part of the machine that no build can be compared with, and why."""
    if not machine.host_gpus:
        yield "the GPUs", "this machine has none. Name the hosts that do with -i or --snapshot"
    elif machine.driver_version is None and machine.driver.max_cuda is None:
        yield "the driver", "its version is not known"
    for gpu in machine.host_gpus:
        if gpu.model is None:
            yield "the GPUs", rules.unknown(gpu.name).message


def _not_compared_with_tables(machine: Machine) -> Iterator[tuple[str, str]]:
    yield from not_compared(machine)
    if machine.system.architecture != "x86_64":
        yield f"the builds for {machine.system.architecture}", "the tables describe those for x86_64"
