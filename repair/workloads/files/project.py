"""What a project's dependency file asks for."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

Idiom = Literal["pip", "uv", "poetry", "conda", "dockerfile"]


@dataclass(frozen=True)
class CondaPackage:
    name: str
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    """In pip's terms: conda's `=1.12` is `==1.12.*`."""
    build: str = ""
    """Such as py3.9_cuda11.3_cudnn8.3.2_0. It may hold a `*`."""
    channel: str = ""


@dataclass(frozen=True)
class Project:
    """Names are canonical. No URL here holds a user name, a password or a query, so each may be shown."""

    path: Path
    """The file that was read."""
    idiom: Idiom
    reason: str = ""
    """Why that file, where a directory was given: "it is the only dependency file there"."""
    looser_file: Path | None = None
    """Another of the directory's files, which leaves open the release that a Dockerfile fixes."""
    requirements: tuple[Requirement, ...] = ()
    """None has a URL. Their markers are still to be evaluated: see `markers.applicable`."""
    constraints: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()
    """uv's replacements for what other packages require."""
    is_locked: bool = False
    """The requirements are every package that gets installed, each at one version."""
    has_hashes: bool = False
    """pip then refuses any further requirement beside the file."""
    has_credentials: bool = False
    """The address of an index or a wheel had some."""
    root: Path | None = None
    """The directory that its relative paths start from, or a Dockerfile's context. None if it has no such path."""
    index_url: str = ""
    """Replaces the user's default index."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    package_indexes: tuple[tuple[Requirement, str], ...] = ()
    """Requirements that are tied to an index, with its URL."""
    wheel_urls: tuple[tuple[Requirement, str], ...] = ()
    """Requirements that were given as a wheel, with its URL or path. Their version is the wheel's."""
    source_packages: tuple[str, ...] = ()
    """Packages that are built from a repository or an archive. They are not among the requirements."""
    source_directories: tuple[str, ...] = ()
    """Directories that are installed, as in `-e .`."""
    extras: tuple[str, ...] = ()
    """The project's own extras and groups that were included."""
    other_extras: tuple[str, ...] = ()
    other_cuda_extras: tuple[str, ...] = ()
    """Those that stackfix could have chosen in place of the one for the newest CUDA."""
    groups: tuple[str, ...] = ()
    """Which of all these names are dependency groups."""
    name: str = ""
    """What a conda project calls its environment."""
    python: SpecifierSet = field(default_factory=SpecifierSet)
    """Empty where the project does not say."""
    conda_packages: tuple[CondaPackage, ...] = ()
    conda_channels: tuple[str, ...] = ()
    base_image: str = ""
    """What a Dockerfile's last stage starts from."""
    build_images: tuple[tuple[str, str], ...] = ()
    """Each package that a Dockerfile installs, with the image of that stage, unless the stage installs an nvcc."""
    main_framework: str = ""
    """The one that most of a directory's code imports, where that was looked for."""
    cuda_source: str = ""
    """One of a directory's own .cu files that something in it compiles, relative to it."""
    implied: tuple[Requirement, ...] = ()
    """Those of the requirements that only the code tells."""
    unnamed_imports: tuple[str, ...] = ()
    """Each says that the code needs a package that compiles, which could not be added to this kind of file."""
    optional_imports: tuple[str, ...] = ()
    """Each says that one script or option needs such a package."""
    variables: tuple[tuple[str, str], ...] = ()
    """A Dockerfile's settings for compiling, such as TORCH_CUDA_ARCH_LIST."""
    unread: tuple[str, ...] = ()
    """What was left out, each as "FILE:LINE: why"."""
