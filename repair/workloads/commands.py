"""The user's side of a choice: one command that installs the workload, in the idiom of its project."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from repair.knowledge import arguments
from repair.machine.model import Machine
from repair.model.remedy import HostCommand, Remedy
from repair.versions import Version
from repair.workloads import base_image, compiling, conda, corrections, other_builds, pip_command, pythons
from repair.workloads.compiling import Toolchain, toolchain_for
from repair.workloads.files import Project
from repair.workloads.model import Choice, Option
from repair.workloads.pip_command import name_in, path_argument

_UV_FETCHES_FROM = Version.parse("3.8")
_VENV_UPGRADES_PIP_FROM = Version.parse("3.9")
_BUILD_TOOLS = ("setuptools", "wheel", "packaging", "ninja", "psutil")


def install(choice: Choice, machine: Machine) -> Remedy:
    """Return the command that installs the workload with the chosen builds. It needs no root."""
    idiom: dict[str, Callable[[Choice, Machine], Remedy]]
    idiom = {"pip": _pip, "uv": _uv, "poetry": _poetry, "conda": _conda, "dockerfile": _dockerfile}
    project = choice.workload.listing.project
    remedy = idiom[project.idiom](choice, machine)
    finals = [f"{one.build.framework} {one.build.version}" for one in choice.options if one.part.is_pre_release]
    if finals and project.idiom != "pip":  # pip's command spells the final release out
        return replace(remedy, text=f"First pin {' and '.join(finals)} in {project.path}. {remedy.text}")
    return remedy


def _chain(*commands: Sequence[str] | str) -> HostCommand:
    """Join commands with &&. A string is quoted already."""
    return HostCommand(" && ".join(one if isinstance(one, str) else shlex.join(one) for one in commands))


def _changed(choice: Choice) -> list[Option]:
    return [option for option in choice.options if not option.is_as_written]


def _pip_afterwards(choice: Choice, machine: Machine, needed: Sequence[str]) -> list[list[str]]:
    """List the arguments of each `pip install` that leads from the project as it is written to the chosen builds."""
    first = other_builds.before_replacing(choice)
    changed = pip_command.of_builds(replace(first, options=tuple(_changed(first))), machine, replaces=True)
    tied = pip_command.tied_pins(first) if changed else []
    words = [*(one for one in needed if one not in changed), *tied, *changed]
    return [*filter(None, [words]), *other_builds.replacements(choice)]


def _subject(choice: Choice) -> str:
    workload = choice.workload
    names_only_frameworks = workload.listing.is_typed and not (workload.resolution or workload.extensions)
    if names_only_frameworks or not choice.needs:
        return str(choice)
    return f"{workload} with {choice}"


def with_condas_cuda(choice: Choice, machine: Machine) -> Remedy | None:
    """Return pip's command with an old CUDA and cuDNN from conda, if the machine lacks only those."""
    libraries = conda.libraries_for(choice, machine)
    return _pip(choice, machine, libraries) if libraries and choice.workload.listing.project.idiom == "pip" else None


def _pip(choice: Choice, machine: Machine, libraries: Sequence[str] = ()) -> Remedy:
    workload, system_python = choice.workload, pythons.of_system(machine)
    destination, name, root = workload.destination, workload.listing.short_name, workload.listing.project.root
    python = pythons.for_choice(choice, pythons.at_hand_for(choice, machine))
    toolchain = toolchain_for(choice, machine)
    lacks_toolchain = toolchain is not None and toolchain.lack is not None
    needs_condas_nvcc = bool(toolchain and toolchain.lack and not toolchain.wheels)
    needs_conda = Version.parse(python) < _UV_FETCHES_FROM or needs_condas_nvcc or bool(libraries)
    directory = f"venv-{name}"
    create: list[Sequence[str] | str] = [["cd", path_argument(root)]] if root and root != Path() else []
    pip, where = f"{directory}/bin/pip install", f"a new environment with Python {python}"

    is_in_place = destination is not None and destination.python == python and not (lacks_toolchain or libraries)
    if destination and is_in_place:
        pip, where = destination.pip_install, "the active environment"
    elif needs_conda:
        tools = toolchain.conda_arguments if toolchain and lacks_toolchain else ["-c", "conda-forge"]
        create.append(["conda", "create", "-y", "-n", name, *tools, *libraries, f"python={python}", "pip"])
        pip = f"conda run -n {name} pip install"
        where = f"a new conda environment with Python {python}{' and nvcc' if lacks_toolchain else ''}"
        where += ", CUDA and cuDNN" if libraries else ""
    elif python == system_python and Version.parse(python) >= _VENV_UPGRADES_PIP_FROM:
        create.append(["python3", "-m", "venv", "--upgrade-deps", directory])
    else:
        create.append(f"{workload.uv or 'uv'} venv --seed --python {python} {directory}")
        where += ", which uv fetches"

    first = other_builds.before_replacing(choice)
    packages = pip_command.of_workload(first, machine, replaces=is_in_place)
    caveats = pip_command.caveats(first, packages)
    steps = [pip]
    if toolchain:
        torch_first = [*_BUILD_TOOLS, *filter(None, [toolchain.wheels])]
        steps = [f"{pip} {shlex.join([*torch_first, *pip_command.of_builds(choice, machine, is_in_place)])}"]
        settings = _settings(choice, toolchain)
        if toolchain.wheels:
            major = toolchain.torch.cuda.major
            home = f"{directory}/lib/python{python}/site-packages/nvidia/cu{major}"
            # Extensions link with -lcudart, and a wheel cannot hold the link that this needs.
            steps.append(f"ln -sf libcudart.so.{major} {home}/lib/libcudart.so")
            settings = f'{settings or "env "}CUDA_HOME="$PWD/{home}" '
            caveats.insert(0, "nvcc comes from NVIDIA's wheels: keep that CUDA_HOME for what compiles later")
        steps.append(f"{settings}{pip} --no-build-isolation")
    steps[-1] += f" {shlex.join(pip_command.with_limits(choice, packages))}"
    steps += [f"{pip} {shlex.join(words)}" for words in other_builds.replacements(choice)]
    if xformers := pip_command.of_xformers(choice):
        steps.append(f"{pip} {shlex.join(xformers)}")
    command = _chain(*create, *steps)
    return Remedy(". ".join([f"Install {_subject(choice)}, without root, in {where}", *caveats]), command)


def _settings(choice: Choice, toolchain: Toolchain | None) -> str:
    """Return what goes before a command that compiles: the settings that select nvcc, gcc and the GPU code."""
    if toolchain is None:
        return ""
    settings = [*toolchain.variables, *(one for extension in choice.workload.extensions for one in extension.variables)]
    return f"{shlex.join(['env', *settings])} " if settings else ""


def _requirements(choice: Choice, machine: Machine) -> tuple[list[str], list[str]]:
    """Return the pins that a lock must take: those from PyTorch's index, and the others."""
    from_torch_index, others = [], pip_command.tied_pins(choice) if _changed(choice) else []
    for option in _changed(choice):
        pins = arguments.pins(option.build, pip_command.companions_of(choice))
        if arguments.torch_index(option.build):
            elsewhere = arguments.left_to_default_index(option.build, pip_command.companions_of(choice))
            from_torch_index += [pin for pin in pins if name_in(pin) not in elsewhere]
            others += [pin for pin in pins if name_in(pin) in elsewhere]
        else:
            others += pins
        others += arguments.caps(option.build, machine.models)
    return from_torch_index, list(dict.fromkeys([*others, *corrections.of(choice)]))


def _extras(project: Project, for_an_extra: str, for_a_group: str) -> list[str]:
    return [f"{for_a_group if name in project.groups else for_an_extra}={name}" for name in project.extras]


def _uv(choice: Choice, machine: Machine) -> Remedy:
    workload, torch = choice.workload, choice.torch
    path = workload.listing.project.path
    flags = ["--project", path_argument(path.parent), "--python", pythons.for_choice(choice)]
    from_torch_index, others = _requirements(choice, machine)
    uv = _settings(choice, toolchain_for(choice, machine)) + (workload.uv or "uv")
    extras = _extras(workload.listing.project, "--extra", "--group")
    sync = f"{uv} sync {shlex.join([*flags, *extras])}"
    if not (from_torch_index or others):
        return Remedy(f"Install {_subject(choice)}, without root", _chain(sync))
    add = f"{uv} add {shlex.join([*flags, *from_torch_index, *others])}"
    command = _chain(f"{add} --no-sync", sync) if extras else _chain(add)
    if not (torch and from_torch_index):
        return Remedy(f"Install {_subject(choice)}, without root", command)
    index = f"pytorch-{torch.label}"
    own = [(name_in(pin), url) for pin, url in other_builds.beside_torch(choice) if url]
    lines = (
        *_uv_index(index, arguments.torch_index(torch)),
        *(line for name, url in own for line in _uv_index(f"{name}-{torch.label}", url)),
        "[tool.uv.sources]",
        *(f'{name} = {{ index = "{name}-{torch.label}" }}' for name, _ in own),
        *(f'{name_in(pin)} = {{ index = "{index}" }}' for pin in from_torch_index),
    )
    text = (
        f"For {choice}, without root: put the lines below in {path.parent / 'pyproject.toml'}, "
        "in place of any other source for those packages, and take any build's label out of their pins. Then run"
    )
    return Remedy(text, command, lines=lines)


def _uv_index(name: str, address: str) -> list[str]:
    return ["[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(address)}", "explicit = true"]


def _poetry(choice: Choice, machine: Machine) -> Remedy:
    torch, python = choice.torch, pythons.for_choice(choice)
    poetry = ["poetry", "-C", path_argument(choice.workload.listing.project.path.parent)]
    from_torch_index, others = _requirements(choice, machine)
    commands = [[*poetry, "env", "use", f"python{python}"]]
    if torch and from_torch_index:
        source = f"pytorch-{torch.label}"
        commands.append([*poetry, "source", "add", "--priority", "explicit", source, arguments.torch_index(torch)])
        commands.append([*poetry, "add", "--lock", "--source", source, *from_torch_index])
        for pin, url in other_builds.beside_torch(choice):
            if url:
                source = f"{name_in(pin)}-{torch.label}"
                commands.append([*poetry, "source", "add", "--priority", "explicit", source, url])
                commands.append([*poetry, "add", "--lock", "--source", source, pin])
                others.remove(pin)
    if others:
        commands.append([*poetry, "add", "--lock", *others])
    text = f"Install {_subject(choice)}, without root, with Python {python}"
    settings = _settings(choice, toolchain_for(choice, machine))
    return Remedy(
        text,
        _chain(
            *commands,
            settings
            + shlex.join([*poetry, "install", *_extras(choice.workload.listing.project, "--extras", "--with")]),
        ),
    )


def _conda(choice: Choice, machine: Machine) -> Remedy:
    project, name = choice.workload.listing.project, choice.workload.listing.short_name
    is_yaml = project.path.suffix in (".yml", ".yaml")
    verb = ["env", "create", "-n", name, "-f"] if is_yaml else ["create", "-y", "-n", name, "--file"]
    create = shlex.join(["conda", *verb, path_argument(project.path)])
    settings = _settings(choice, toolchain_for(choice, machine))
    if python := pythons.to_pin_in_conda(choice):  # `conda env create` takes no package beside the file
        settings = f"{settings or 'env '}CONDA_PINNED_PACKAGES=python={python} "
    commands: list[Sequence[str] | str] = []
    if cap := corrections.of_condas_torch(choice):  # pip takes a constraint only from a file
        commands += ["constraint=$(mktemp)", f'echo {shlex.quote(cap)} > "$constraint"']
        settings = f'{settings or "env "}PIP_CONSTRAINT="$constraint" '
    commands.append(settings + create)
    needed = corrections.of(choice)
    dated = choice.dry_run.limits if choice.dry_run else ()
    of_conda = {package.name for package in project.conda_packages}
    of_conda |= {"numpy", "pillow"} if any(option.part.is_from_conda for option in choice.options) else set()
    of_conda -= {requirement.name for requirement in choice.workload.requirements}
    limits = [one for one in needed if name_in(one) in of_conda or one == arguments.MKL_CAP]
    replaced = [option for option in _changed(choice) if option.part.is_from_conda]
    for option in replaced:
        if any(package.name == "cpuonly" for package in project.conda_packages):
            commands.append(["conda", "remove", "-y", "-n", name, "--force", "cpuonly"])
        packages = arguments.conda_arguments(option.build, pip_command.companions_of(choice))
        commands.append(
            ["conda", "install", "-y", "-n", name, *packages, *(one for one in limits if one not in packages)]
        )
    if limits and not replaced:
        channels = [word for channel in project.conda_channels for word in ("-c", channel)]
        commands.append(["conda", "install", "-y", "-n", name, *channels, *limits])
    for words in _pip_afterwards(choice, machine, [*(one for one in needed if one not in limits), *dated]):
        commands.append(["conda", "run", "-n", name, "pip", "install", *words])
    return Remedy(f"Install {_subject(choice)}, without root, in a new conda environment", _chain(*commands))


def _dockerfile(choice: Choice, machine: Machine) -> Remedy:
    listing = choice.workload.listing
    path, context = listing.project.path, listing.project.root or listing.project.path.parent
    build = ["docker", "build", "-t", listing.short_name.lower(), "-f", path_argument(path), path_argument(context)]
    edits, lines = [], []
    for wrong in compiling.wrong_images(choice.torch, choice.workload):
        is_twin = base_image.cuda_of(wrong.image) == base_image.cuda_of(wrong.replacement)
        lacking = "" if is_twin else ", which has no Python until you install one"
        edits.append(f"start from {wrong.replacement}{lacking}, in place of {wrong.image}")
    needed = corrections.of(choice)
    if arguments.MKL_CAP in needed:
        needed.remove(arguments.MKL_CAP)
        edits.append(f"have conda install '{arguments.MKL_CAP}' together with pytorch")
    for words in _pip_afterwards(choice, machine, needed):
        lines.append(shlex.join(["RUN", "pip", "install", *words]))
    if lines:
        place = "after its last pip install"
        if compiled := [extension.package for extension in choice.workload.extensions_of_kind("compiled")]:
            place = f"after it installs torch and before it compiles {' and '.join(compiled)}"
        edits.append(f"put the {'lines' if lines[1:] else 'line'} below {place}")
    if not edits:
        return Remedy(f"Build {_subject(choice)}", _chain(build))
    return Remedy(f"For {choice}, edit {path}: {'; '.join(edits)}. Then run", _chain(build), lines=tuple(lines))


def toolchain_alone(toolchain: Toolchain) -> Remedy:
    """Suggest conda's compiler, apart from the environment that the workload gets."""
    name = f"cuda-{toolchain.torch.cuda}"
    create = ["conda", "create", "-y", "-n", name, *toolchain.conda_arguments]
    return Remedy("To get it from conda without root, before you install", _chain(create, ["conda", "activate", name]))
