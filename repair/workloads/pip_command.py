"""The arguments with which pip installs a whole workload with the chosen builds."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from repair.knowledge import arguments, wheels
from repair.machine.model import Machine
from repair.workloads import conflicts, other_builds
from repair.workloads.model import Choice, Option
from repair.workloads.wanted import allows_a_match, exact_pin, framework_of, label_of_index, wanted_of

# What a build brings in itself, at versions of its own.
_BROUGHT_BY_A_BUILD = re.compile(r"nvidia-(cu|nccl|nv).*|cuda-(toolkit|bindings)|triton|jax-cuda[0-9]+-pjrt")
_VALUE_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")


def path_argument(path: Path) -> str:
    """Spell a path so that no program takes it for an option or a package's name."""
    return str(path) if path.is_absolute() or str(path).startswith(".") else f"./{path}"


def name_in(argument: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", argument, maxsplit=1)[0])


def companions_of(choice: Choice) -> set[str]:
    """Name the packages that are wanted or installed beside the builds."""
    workload = choice.workload
    names = {requirement.name for requirement in workload.requirements}
    names |= {package.name for package in workload.listing.project.conda_packages}
    for option in choice.options:
        names |= set(option.resolution.versions) if option.resolution else set()
    return names | set(workload.destination.installed if workload.destination else ())


def tied_pins(choice: Choice) -> list[str]:
    """Pin the packages whose wheels are compiled against one torch, at the releases that go with the chosen one."""
    pins = {}
    for option in choice.options:
        versions = option.resolution.versions if option.resolution and option.build.framework == "torch" else {}
        for extension in choice.workload.extensions_of_kind("prebuilt"):
            if extension.package in versions:
                pins[extension.package] = f"{extension.package}=={versions[extension.package]}"
    return list((pins | {name_in(pin): pin for pin, _ in other_builds.beside_torch(choice)}).values())


def overruled(choice: Choice) -> dict[str, str]:
    """Return the limit that takes the place of each requirement that a chosen build does not work with."""
    found = [pair for build in choice.builds for pair in conflicts.overruled(build, choice.workload)]
    return {requirement.name: str(limit) for requirement, limit in found}


def of_xformers(choice: Choice) -> list[str]:
    """Return what replaces a pinned xFormers by the same release for the chosen torch. Empty if none is needed."""
    pin = exact_pin(one for one in choice.workload.requirements if one.name == "xformers").partition("+")[0]
    for option in choice.options:
        is_other_build = not (option.is_as_written or option.build.is_default)
        if pin and is_other_build and (index := arguments.torch_index(option.build)):
            return ["--force-reinstall", "--no-deps", f"xformers=={pin}", "--index-url", index]
    return []


def of_builds(choice: Choice, machine: Machine, replaces: bool = False, with_others: bool = True) -> list[str]:
    """Return the requirements and the options that select the chosen builds."""
    requirements, options = [], []
    # The default index has other builds for other processors.
    replaces = replaces or machine.system.architecture != "x86_64"
    for option in choice.options:
        if option.part.is_from_conda or not option.build.framework:
            continue
        given = arguments.pip_arguments(
            option.build, machine.models, companions_of(choice), replaces=replaces, with_others=with_others
        )
        first_option = _first_option(given)
        requirements += [word for word in given[:first_option] if not _is_overruled(word, option, choice)]
        options += given[first_option:]
    options += [
        word for _, index in other_builds.beside_torch(choice) if index for word in ("--extra-index-url", index)
    ]
    requirements += choice.workload.caps if requirements else ()
    return [*dict.fromkeys(requirements), *options]


def _first_option(words: Sequence[str]) -> int:
    return next((index for index, word in enumerate(words) if word.startswith("--")), len(words))


def _is_overruled(word: str, option: Option, choice: Choice) -> bool:
    """Say whether the workload's own pin stands: of a capped package, or of a companion of the build as written."""
    name = name_in(word)
    own = [requirement for requirement in choice.workload.requirements if requirement.name == name]
    if wheels.omits_its_torch(name):
        return _keeps_own_companion(name, choice)
    if not exact_pin(own) or _BROUGHT_BY_A_BUILD.fullmatch(name) or framework_of(name, True):
        return False
    if name not in wheels.TORCH_COMPANIONS:
        return name not in overruled(choice)
    release = wheels.release_for("torch", option.build.version)
    wanted = wanted_of("torch", choice.workload.listing, own, ())
    return option.is_as_written and not (release and wanted.mismatched_companion(release))


def _keeps_own_companion(name: str, choice: Choice) -> bool:
    """Say whether the workload asks for another release than the tables name, which also loads beside its torch."""
    torch, own = choice.torch, [one for one in choice.workload.requirements if one.name == name]
    if torch is None or not all(allows_a_match(one, torch.version) for one in own):
        return False
    usual = arguments.versions(torch, [name]).get(name)
    is_labelled = "+" in exact_pin(own)  # for a CUDA that the command may leave
    return bool(usual) and not is_labelled and not all(one.specifier.contains(str(usual)) for one in own)


def of_workload(choice: Choice, machine: Machine, replaces: bool) -> list[str]:
    """Return everything that follows `pip install`."""
    listing = choice.workload.listing
    others = _spelled_out(choice)
    builds = of_builds(choice, machine, replaces, with_others=bool(others) or not listing.is_typed)
    if listing.is_typed:
        return _merged(others, builds)
    if not _file_allows(choice, builds):
        return [*_merged(others, builds), *_own_indexes(choice)]
    pinned = {one.name for one in choice.workload.requirements if exact_pin([one])}
    if listing.project.has_hashes:
        return [*_from_file(choice), *builds[_first_option(builds) :]]
    if all(option.is_as_written for option in choice.options):
        builds = [word for word in builds if name_in(word) not in pinned]
    tied = [pin for pin in tied_pins(choice) if name_in(pin) not in pinned or "+" in pin]
    compiled = filter(None, (wheels.extension(one.name) for one in listing.project.implied))
    return [*_from_file(choice), *(one.requirement or one.package for one in compiled), *tied, *builds]


def is_brought_by_a_build(name: str) -> bool:
    return bool(_BROUGHT_BY_A_BUILD.fullmatch(name))


def from_the_index(choice: Choice, machine: Machine) -> list[Requirement]:
    """List the requirements that the command takes from an index, with each build's default in its place."""
    words = _merged(_spelled_out(choice), of_builds(choice, machine))
    found = []
    for word in words[: _first_option(words)]:
        with suppress(InvalidRequirement):  # a path or a repository
            found.append(Requirement(word))
    has_other_libraries = any(arguments.torch_index(build) and not build.is_default for build in choice.builds)
    return [one for one in found if not (one.url or (has_other_libraries and is_brought_by_a_build(one.name)))]


def with_limits(choice: Choice, given: Sequence[str]) -> list[str]:
    """Add the limits that the dry run found to pip's arguments."""
    run = choice.dry_run
    if not (run and run.as_of):
        return list(given)
    # uv saw only wheels. Without this, pip builds a later release that has none for an old Python.
    as_resolved = [] if choice.workload.extensions_of_kind("compiled") else ["--prefer-binary"]
    limited = set(map(name_in, run.limits))
    kept = [word for word in given if word not in limited and not (_is_cap(word) and name_in(word) in limited)]
    return [*kept, *run.limits, *as_resolved]


def _is_cap(word: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+<[0-9.]+", word))


def caveats(choice: Choice, given: Sequence[str]) -> list[str]:
    """Say what is lost where the arguments stand in for the project's file."""
    project = choice.workload.listing.project
    if given[0] == _from_file(choice)[0]:
        return []
    found = [f"{limit} takes the place of the file's {name}" for name, limit in overruled(choice).items()]
    found += [f"{one.build} takes the place of the pre-release" for one in choice.options if one.part.is_pre_release]
    if project.has_hashes:
        found.append("The file's hashes are for another build, so none is checked")
    if project.has_credentials:
        found.append("The file's credentials are left out, so put them in ~/.netrc")
    if from_source := [*project.source_packages, *map(shlex.quote, project.source_directories)]:
        found.append(f"Afterwards add {', '.join(from_source)} from source, as the project says")
    return found


def _merged(others: Sequence[str], builds: Sequence[str]) -> list[str]:
    """Put the other requirements after the builds' own, and the options last."""
    first_option = _first_option(builds)
    pinned = {name_in(word) for word in builds[:first_option]} & set(wheels.TORCH_COMPANIONS)
    return [*builds[:first_option], *(one for one in others if name_in(one) not in pinned), *builds[first_option:]]


def _from_file(choice: Choice) -> list[str]:
    """Return the arguments that name the project's file, from its root if it has one."""
    project = choice.workload.listing.project
    path = Path(os.path.relpath(project.path, project.root)) if project.root else project.path
    if path.name in ("pyproject.toml", "setup.py", "setup.cfg"):
        extras = ",".join(name for name in project.extras if name not in project.groups)
        groups = [f"--group={path}:{name}" for name in project.extras if name in project.groups]
        return [path_argument(path.parent) + (f"[{extras}]" if extras else ""), *groups]
    return ["-r", path_argument(path)]


def _file_allows(choice: Choice, builds: list[str]) -> bool:
    """Say whether pip can take the project's file together with these builds."""
    workload, project = choice.workload, choice.workload.listing.project
    if project.is_locked and project.path.suffix == ".toml":  # few releases of pip read a pylock.toml
        return False
    if overruled(choice) or any(option.part.is_pre_release for option in choice.options):
        return False
    named = [*workload.requirements, *project.constraints]
    changed = [option for option in choice.options if not option.is_as_written]
    for word in builds:
        name, version = name_in(word), word.partition("==")[2]
        limits = [one.specifier for one in named if version and one.name == name]
        is_refused = not all(limit.contains(version, prereleases=True) for limit in limits)
        if is_refused and (changed or name in wheels.TORCH_COMPANIONS):
            return False
    if not changed:
        return True
    pins_libraries = any(_BROUGHT_BY_A_BUILD.fullmatch(one.name) and exact_pin([one]) for one in named)
    names_a_build = any(_names_another_build(one, option) for one in named for option in changed)
    has_index = any(map(label_of_index, [project.index_url, *(address for _, address in project.wheel_urls)]))
    return not (project.is_locked or project.has_hashes or pins_libraries or names_a_build or has_index)


def _names_another_build(requirement: Requirement, option: Option) -> bool:
    """Say whether it is a package such as cupy-cuda13x or jax[cuda13], which would be installed beside the chosen."""
    if framework_of(requirement.name, True) != option.build.framework:
        return False
    is_another_package = requirement.name != name_in(option.build.requirement or option.build.framework)
    has_other_extras = requirement.extras - Requirement(option.build.requirement or option.build.framework).extras
    return is_another_package or bool(has_other_extras) or "+" in exact_pin([requirement])


def _spelled_out(choice: Choice) -> list[str]:
    """Spell each requirement other than the frameworks, and than the libraries of a build that is replaced."""
    workload, project = choice.workload, choice.workload.listing.project
    chosen = {option.build.framework for option in choice.options}
    is_changed = not all(option.is_as_written for option in choice.options)
    addresses = {requirement.name: address for requirement, address in project.wheel_urls}
    tied = {name_in(pin): pin.removeprefix(name_in(pin)) for pin in tied_pins(choice)}
    dropped = overruled(choice)
    found = []
    for requirement in workload.requirements:
        name, extension = requirement.name, wheels.extension(requirement.name)
        is_replaced = is_changed and (name in wheels.TORCH_COMPANIONS or _BROUGHT_BY_A_BUILD.fullmatch(name))
        is_unpinned_companion = name in wheels.TORCH_COMPANIONS and "torch" in chosen and not exact_pin([requirement])
        is_moved = (is_replaced or is_unpinned_companion) and not _keeps_own_companion(name, choice)
        if framework_of(name, workload.listing.is_typed) in chosen or is_moved:
            continue
        if name in dropped:
            continue
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        if "://" in addresses.get(name, ""):
            found.append(f"{name}{extras} @ {addresses[name]}")
        elif name in addresses:
            found.append(path_argument(Path(addresses[name])) + extras)
        elif extension and extension.requirement:
            found.append(extension.requirement)
        else:
            limits = [requirement, *(one for one in project.constraints if one.name == name and not one.marker)]
            versions = ",".join(str(one.specifier) for one in limits if one.specifier)
            found.append(name + extras + tied.get(name, versions))
    return found


def _own_indexes(choice: Choice) -> list[str]:
    """Return the project's index options, other than those that select a build of torch."""
    project = choice.workload.listing.project
    links = [link if "://" in link else os.path.abspath(project.path.parent / link) for link in project.find_links]
    given = ([project.index_url], project.extra_index_urls, links)
    options = []
    for option, addresses in zip(_VALUE_OPTIONS, given, strict=True):
        options += [f"{option}={address}" for address in addresses if address and not label_of_index(address)]
    return options
