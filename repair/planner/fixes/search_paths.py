"""Makes programs find the stack: the link /usr/local/cuda, the PATH, and the dynamic linker's search path."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from posixpath import dirname

from repair.checks import shadowing
from repair.checks.toolkits import is_unusable, main_toolkit
from repair.host.locations import CUDA_LINK, LOADER_FILE, PROFILE_FILE
from repair.machine.loader import USER_PATH, configured_directories
from repair.machine.model import Machine, Toolkit
from repair.machine.toolkits import DISTRIBUTION_ROOT
from repair.model.steps import LinkToolkit, RefreshLoader, SetAside, Step
from repair.planner.fixes import edits
from repair.rendering import render
from repair.versions import Version


def fix(
    now: Machine, after: Machine, requested: tuple[Version, ...], changes_stack: bool
) -> tuple[Machine, list[Step]]:
    """Point the search paths at a toolkit that works, and keep stray copies of libcuda out of them.

    A toolkit that is merely missing from the PATH is put there only with `changes_stack`, so that a healthy machine
    gets an empty plan.
    """
    after, steps = _fix_cuda_link(now, after)
    main = _requested_toolkit(after, requested) or main_toolkit(after)
    linker_steps: list[Step] = []
    if changes_stack or _path_has_wrong_toolkit(after, main):
        after, path_steps = _fix_path(after, main)
        steps += path_steps
        linker_steps += _register_libraries(after, main)
    after, shadow_steps = _remove_shadowing(after)
    linker_steps += shadow_steps

    steps += linker_steps
    removes_unpackaged_cudnn = any(cudnn.files and cudnn not in after.cudnns for cudnn in now.cudnns)
    if linker_steps or removes_unpackaged_cudnn:
        steps.append(RefreshLoader(title="Run ldconfig"))
    return after, steps


def _requested_toolkit(machine: Machine, requested: tuple[Version, ...]) -> Toolkit | None:
    for version in requested:
        for toolkit in reversed(machine.toolkits):
            if toolkit.version == version:
                return toolkit
    return None


def _path_has_wrong_toolkit(machine: Machine, main: Toolkit | None) -> bool:
    """Say whether `nvcc` is of a toolkit that cannot run, or is the distribution's where another is the main one."""
    for toolkit in machine.toolkits:
        if toolkit.root == DISTRIBUTION_ROOT:
            if main and not main.on_path:
                return True
        elif toolkit.on_path and is_unusable(toolkit.version, machine):
            return True
    return False


def _fix_cuda_link(now: Machine, after: Machine) -> tuple[Machine, list[Step]]:
    """Keep /usr/local/cuda where it points, since builds depend on it, unless that toolkit is gone or cannot run."""
    previous = _link_target(now.toolkits)
    if previous and previous.root == CUDA_LINK:
        return after, []  # a directory, not a link

    usable = _linkable(after)
    if not usable:
        steps: list[Step] = []
        if now.dangling_cuda_link:
            steps.append(LinkToolkit(title=f"Remove the dangling link {CUDA_LINK}", target=""))
        return replace(after, dangling_cuda_link=""), steps

    for toolkit in usable:
        if previous and toolkit.root == previous.root:
            if toolkit.default:
                return _with_link_to(toolkit, after), []
            # The new packages would move the link.
            step = LinkToolkit(title=f"Keep {CUDA_LINK} on CUDA {toolkit.version}", target=toolkit.root)
            return _with_link_to(toolkit, after), [step]

    target = _link_target(usable) or usable[-1]
    if previous or now.dangling_cuda_link:
        step = LinkToolkit(title=f"Point {CUDA_LINK} to CUDA {target.version}", target=target.root)
        return _with_link_to(target, after), [step]
    # There was no link, so it is left to the packages to make one.
    if target.default:
        return _with_link_to(target, after), []
    return after, []


def _link_target(toolkits: Iterable[Toolkit]) -> Toolkit | None:
    return next((toolkit for toolkit in toolkits if toolkit.default), None)


def _linkable(machine: Machine) -> list[Toolkit]:
    """List the usable toolkits in /usr/local/cuda-*, oldest first."""
    versioned = [toolkit for toolkit in machine.toolkits if toolkit.root.startswith(f"{CUDA_LINK}-")]
    return [toolkit for toolkit in versioned if not is_unusable(toolkit.version, machine)]


def _with_link_to(target: Toolkit, machine: Machine) -> Machine:
    toolkits = []
    for toolkit in machine.toolkits:
        if toolkit == target:
            toolkit = toolkit._replace(default=True)
        elif toolkit.default:  # it was on the PATH only through the link
            toolkit = toolkit._replace(default=False, on_path=False)
        toolkits.append(toolkit)
    return replace(machine, toolkits=tuple(toolkits), dangling_cuda_link="")


def _fix_path(machine: Machine, main: Toolkit | None) -> tuple[Machine, list[Step]]:
    """Put the main toolkit first on a login shell's PATH, or remove stackfix's profile script if none needs it."""
    if main is None or main.root == DISTRIBUTION_ROOT or not main.has_nvcc:
        return machine, edits.remove_file(machine, PROFILE_FILE)
    toolkits = []
    is_only_one_on_path = main.on_path
    for toolkit in machine.toolkits:
        belongs_on_path = toolkit == main or toolkit.root == DISTRIBUTION_ROOT
        if toolkit.on_path and not belongs_on_path:
            is_only_one_on_path = False
        toolkits.append(toolkit._replace(on_path=belongs_on_path))

    steps: list[Step] = []
    if PROFILE_FILE in machine.files or not is_only_one_on_path:
        title = f"Put CUDA {main.version} on the PATH with {PROFILE_FILE}"
        script = render("profile.sh.j2", toolkit=main)
        steps = edits.set_file(machine, PROFILE_FILE, script, title, "It takes effect at the next login.")
    return replace(machine, toolkits=tuple(toolkits)), steps


def _register_libraries(machine: Machine, main: Toolkit | None) -> list[Step]:
    """List the toolkits' library directories in ld.so.conf.d, unless the dynamic linker finds them already."""
    toolkits = []
    for toolkit in reversed(machine.toolkits):
        is_usable_package = toolkit.packaged and not is_unusable(toolkit.version, machine)
        if toolkit.root != DISTRIBUTION_ROOT and (toolkit == main or is_usable_package):
            toolkits.append(toolkit)
    if not toolkits:
        return edits.remove_file(machine, LOADER_FILE)
    if LOADER_FILE not in machine.files and all(toolkit.found_by_loader for toolkit in toolkits):
        return []
    is_32_bit = machine.system.architecture.startswith(("arm", "i"))
    directory = "lib" if is_32_bit else "lib64"
    content = "# Written by stackfix: the CUDA toolkits' libraries, newest first.\n"
    for toolkit in toolkits:
        content += f"{toolkit.root}/{directory}\n"
    return edits.set_file(machine, LOADER_FILE, content, f"Add the CUDA library directories to {LOADER_FILE}")


def _remove_shadowing(machine: Machine) -> tuple[Machine, list[Step]]:
    """Take each directory with a stub or a compatibility libcuda off the loader's path, and remove stray copies."""
    found = shadowing.shadows(machine)
    misplaced = [library for library in found if library.found_by not in ("", USER_PATH) and not library.is_stray]
    directories = {dirname(library.listed_as) for library in misplaced}
    lines = [line for line in configured_directories(dict(machine.files)) if line.text in directories]
    steps = edits.comment_out(machine, lines, "the directory that shadows the driver's libcuda")

    strays = list(filter(shadowing.can_be_set_aside, found))
    for library in strays:
        title = f"Back up and remove {library.listed_as}, a copy from driver {library.version} that no package owns"
        steps.append(SetAside(title=title, paths=library.stray_files))
    shadows = misplaced + strays
    libraries = tuple(library for library in machine.driver.libraries if library not in shadows)
    return replace(machine, driver=machine.driver._replace(libraries=libraries)), steps
