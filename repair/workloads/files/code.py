"""What a project's own code tells that its dependency file does not. The code is searched as text, and never run."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from repair.knowledge import frameworks, wheels
from repair.workloads.files import gpu_code
from repair.workloads.files.draft import shown
from repair.workloads.files.own_files import Texts, texts_of
from repair.workloads.files.project import Project

_FEWEST_IMPORTERS = 2  # one file is as often a converter of checkpoints
_IMPORT = re.compile(rb"\n(?:import|from) (torch|tensorflow|jax)\b")
_ONLY_IN_TENSORFLOW_1 = re.compile(rb"tf\.(?:contrib|placeholder|Session|get_variable|variable_scope|flags|app)\b")
_KNOWS_TENSORFLOW_2 = re.compile(rb"compat\.v[12]|compat import|disable_v2_behavior")
_GPU_PACKAGES = {"torch": "torch", "tensorflow": "tensorflow[and-cuda]", "jax": "jax[cuda12]"}


def completed(project: Project, directory: Path) -> Project:
    """Add what only the code tells: its framework, the GPU packages that it imports, and kernels that it compiles."""
    texts = texts_of(directory, (".py",))
    project = _with_imports(_with_framework(project, texts), texts)
    return replace(project, cuda_source=gpu_code.compiled_source(directory))


def _with_imports(project: Project, texts: Texts) -> Project:
    """Add each package that goes with one torch, if the code cannot start without it and the file does not name it."""
    named = {*(one.name for one in project.requirements), *(one.name for one in project.conda_packages)}
    uses_torch = project.main_framework in ("", "torch")
    can_take_more = project.idiom == "pip" and not (project.is_locked or project.has_hashes)
    for package, file, is_needed in gpu_code.imports(texts, {*named, *project.source_packages, project.name}):
        why = f"{shown(file)} imports {package}, which {project.path.name} does not name"
        is_companion = package in wheels.TORCH_COMPANIONS  # an image or another package often brings it
        if is_needed and can_take_more and uses_torch:
            project = _with(project, package, why)
        elif is_needed and not is_companion:
            project = replace(project, unnamed_imports=(*project.unnamed_imports, why))
        elif not is_companion:
            project = replace(project, optional_imports=(*project.optional_imports, why))
    return project


def _with_framework(project: Project, texts: Texts) -> Project:
    """Add the framework that the code is written for: which one it is, and a requirement where the file lacks one."""
    names = {frameworks.canonical_name(one.name) for one in project.requirements}
    names |= {frameworks.canonical_name(one.name) for one in project.conda_packages}
    if any(wheels.extension(one.name) or one.name in wheels.TORCH_COMPANIONS for one in project.requirements):
        names.add("torch")
    if "torch" in names and "tensorflow" not in names and "jax" not in names:
        return project
    main, is_tensorflow_1 = _main_framework(texts)
    if not main:
        return project
    project = replace(project, main_framework=main)
    can_take_more = project.idiom in ("pip", "uv", "poetry") and not (project.is_locked or project.has_hashes)
    if not can_take_more or main in project.source_packages:
        return project
    if main == "tensorflow" and is_tensorflow_1:
        return _with_tensorflow_1(project)
    if main not in names:
        return _with(project, _GPU_PACKAGES[main], f"Its code imports {main}, which that file does not name")
    return project


def requirement_of(directory: Path) -> str:
    """Return the requirement for the framework that the code is written for. Empty if the code does not tell."""
    main, is_tensorflow_1 = _main_framework(texts_of(directory, (".py",)))
    return "tensorflow<2" if main == "tensorflow" and is_tensorflow_1 else main


def _main_framework(texts: Texts) -> tuple[str, bool]:
    """Name the framework that most files import, and say whether a file runs only on TensorFlow 1."""
    importers, is_tensorflow_1 = _search(texts)
    ranked = [*importers.most_common(2), ("", 0), ("", 0)]
    (main, count), (_, runner_up) = ranked[:2]
    return main if count >= _FEWEST_IMPORTERS and count > runner_up else "", is_tensorflow_1


def _with_tensorflow_1(project: Project) -> Project:
    own = [one for one in project.requirements if frameworks.canonical_name(one.name) == "tensorflow"]
    allows_both = all(one.specifier.contains("1.15.5") and one.specifier.contains("2.11.0") for one in own)
    if not allows_both:
        return project
    name = own[0].name if own else "tensorflow-gpu"
    return _with(project, f"{name}<2", "Its code is written for TensorFlow 1, which that file does not say")


def _with(project: Project, requirement: str, why: str) -> Project:
    implied = Requirement(requirement)
    return replace(
        project,
        requirements=(*project.requirements, implied),
        implied=(*project.implied, implied),
        reason=f"{project.reason}. {why}, so {requirement} is added",
    )


def _search(texts: Texts) -> tuple[Counter[str], bool]:
    """Count the files that import each framework, and say whether one of them runs only on TensorFlow 1."""
    importers: Counter[str] = Counter()
    is_tensorflow_1 = False
    for text in texts.values():
        imported = sorted({name.decode() for name in _IMPORT.findall(text)})
        importers.update(imported)
        if "tensorflow" in imported and not _KNOWS_TENSORFLOW_2.search(text):
            is_tensorflow_1 = is_tensorflow_1 or bool(_ONLY_IN_TENSORFLOW_1.search(text))
    return importers, is_tensorflow_1
