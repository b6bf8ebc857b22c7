"""One package in a transaction. A simulation needs it, and none of a plan's steps."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    name: str
    """With ":arch" only for a foreign architecture."""
    version: str
    previous: str | None = None
    """The version that an install replaces."""
    download_bytes: int = 0
    installed_bytes: int = 0
