"""The GPU code that only a project's source tells of: packages that it imports, and kernels that it compiles."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

from repair.knowledge import wheels
from repair.workloads.files.own_files import MOST_FILES, Texts, own_files, texts_of

_BUILD_FILES = (".sh", "Makefile", "CMakeLists.txt", "meson.build", "pyproject.toml")
_MOST_BUILDERS = 10 * MOST_FILES
_NAMES_KERNELS = re.compile(rb"\.cu\b|CUDAExtension|\bnvcc\b")
# Outside any block, or as the first statement of an `except` there, which is the last resort.
_ALWAYS = rb"\n(?:except\b[^\n]{0,200}\n(?:[ \t]*(?:#[^\n]*)?\r?\n){0,5}[ \t]+)?(?:import|from) "
_IMPORTS = re.compile(rb"\n(?:import|from) ([\w.]+(?: import [^\n]*)?)")
_DEEPEST_OF_THE_CORE = 4  # as in src/package/models/layers.py. Further down are its backends
_VARIANT = re.compile(r"patch|flash|deepspeed|apex|megatron|convert|export|bench|demo")


class Import(NamedTuple):
    package: str
    file: str
    is_needed: bool
    """The rest of the code loads that file. Otherwise it serves one script or one option."""


def imports(texts: Texts, named: Collection[str]) -> Iterator[Import]:
    """Yield each package that goes with one torch, is not named, and is imported under no condition."""
    own_modules = {part.removesuffix(".py") for path in texts for part in PurePath(path).parts}
    packages = {name.replace("-", "_"): name for name in (*wheels.compiled_packages(), *wheels.TORCH_COMPANIONS)}
    provided = {name.replace("-", "") for name in named}  # tiny-cuda-nn is imported as tinycudann
    modules = [one for one in packages if one not in own_modules and one.replace("_", "") not in provided]
    if not modules:
        return
    pattern = re.compile(_ALWAYS + b"(" + "|".join(modules).encode() + rb")\b")
    importers: dict[str, list[str]] = {}
    for path, text in texts.items():
        for module in set(pattern.findall(text)):
            importers.setdefault(packages[module.decode()], []).append(path)
    for package, paths in sorted(importers.items()):
        needed = next((path for path in paths if _is_loaded(path, texts)), None)
        yield Import(package, needed or paths[0], is_needed=bool(needed))


def _is_loaded(path: str, texts: Texts) -> bool:
    """Say whether a file is a main script, or a module that another always imports."""
    file = PurePath(path)
    if _VARIANT.search(path.lower()) or len(file.parts) > _DEEPEST_OF_THE_CORE:
        return False
    if len(file.parts) == 1:
        return True
    top = file.parts[0]
    has_main_scripts = any(os.sep not in other and other != "setup.py" for other in texts)
    outside = (text for other, text in texts.items() if PurePath(other).parts[0] != top)
    if has_main_scripts and top not in ("src", "lib") and not _is_imported(top, outside):
        return False  # a directory that stands by itself, such as a wrapper for another library
    others = (text for other, text in texts.items() if other != path and not _VARIANT.search(other.lower()))
    return _is_imported(file.parent.name if file.stem == "__init__" else file.stem, others)


def _is_imported(module: str, texts: Iterable[bytes]) -> bool:
    pattern = re.compile(rb"\b%s\b" % re.escape(os.fsencode(module)))
    return any(pattern.search(line) for text in texts for line in _IMPORTS.findall(text))


def compiled_source(directory: Path) -> str:
    """Return a .cu file that something compiles: a file that names it, or one above it that builds kernels."""
    sources = [PurePath(os.path.relpath(one, directory)) for one in islice(own_files(directory, (".cu",)), MOST_FILES)]
    texts = texts_of(directory, (".py", *_BUILD_FILES), _MOST_BUILDERS) if sources else {}
    builders = {PurePath(path): text for path, text in texts.items() if _NAMES_KERNELS.search(text)}
    copies = {top for top in {source.parts[0] for source in sources} if _is_optional_copy(top, texts)}
    for source in (one for one in sources if one.parts[0] not in copies):
        for builder, text in builders.items():
            if source.is_relative_to(builder.parent) or os.fsencode(source.name) in text:
                return str(source)
    return ""


def _is_optional_copy(directory: str, texts: Texts) -> bool:
    """Say whether a directory is a checkout of a package such as apex, which the rest can do without."""
    if directory not in wheels.compiled_packages() or f"{directory}/setup.py" not in texts:
        return False
    pattern = re.compile(_ALWAYS + directory.replace("-", "_").encode() + rb"\b")
    return not any(pattern.search(text) for path, text in texts.items() if PurePath(path).parts[0] != directory)
