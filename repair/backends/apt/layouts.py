"""How each repository names a driver's packages. A new layout is a new entry."""

from __future__ import annotations

import re
from typing import NamedTuple


class Layout(NamedTuple):
    """Names are templates: {line} is "-535-server" or "-tesla-470", {open} is "-open", and either may be empty."""

    libcuda: str
    """A pattern for the package that holds libcuda, by which the layout is known."""
    compute: tuple[str, ...]
    """What a machine needs to compute besides libcuda and the module. Names that a release lacks are skipped."""
    desktop: tuple[str, ...]


LAYOUTS = (
    # Ubuntu to 16.04, its PPA, and NVIDIA's repositories for them: the module's package holds the tools and X.
    Layout(r"libcuda1-\d+(-updates)?", compute=("nvidia-opencl-icd{line}",), desktop=()),
    # Ubuntu from 18.04, its PPA, and NVIDIA's repositories for it, which drop the line from 590 on.
    Layout(
        r"libnvidia-compute(-\d+(-server|-tesla)?)?",
        compute=("nvidia-headless-no-dkms{line}{open}", "nvidia-utils{line}"),
        desktop=("nvidia-driver{line}{open}",),
    ),
    # Debian with its tesla and legacy flavours, and NVIDIA's repositories for it.
    Layout(
        r"libcuda1|libnvidia-(tesla|legacy)-\w+-cuda1",
        compute=("nvidia{line}-smi", "nvidia-driver-cuda"),
        desktop=("nvidia{line}-driver",),
    ),
)


def layout_of(libcuda: str) -> Layout:
    """Return the layout in which libcuda's package has this name."""
    return next(layout for layout in LAYOUTS if re.fullmatch(layout.libcuda, libcuda))


def names(templates: tuple[str, ...], line: str, is_open: bool) -> list[str]:
    """Fill in a layout's templates for one line and flavour."""
    line_suffix = line and f"-{line}"
    open_suffix = "-open" if is_open else ""
    return [template.format(line=line_suffix, open=open_suffix) for template in templates]
