"""The newest kernel that a driver builds on. The limit belongs to a release and its packaging, not to a branch."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from repair.knowledge import releases
from repair.knowledge.table import read_table
from repair.versions import Version


class KernelLimit(NamedTuple):
    """Kernel series. Between the two nothing is known, and only a build shows."""

    proven: Version | None = None
    """It builds up to this one."""
    doubtful_after: Version | None = None
    """Someone looked, and found it to build no further. A later kernel may still work."""

    def with_proof(self, series: Version | None) -> KernelLimit:
        """Return the limit, given that the driver has been built for that series."""
        if series is None:
            return self
        doubtful_after = self.doubtful_after and max(self.doubtful_after, series)
        return KernelLimit(max(self.proven or series, series), doubtful_after)

    def proves(self, kernel: Version) -> bool:
        return self.proven is not None and kernel.series <= self.proven

    def doubts(self, kernel: Version) -> bool:
        return self.doubtful_after is not None and kernel.series > self.doubtful_after


@cache
def _rows() -> dict[tuple[Version, str], Version]:
    return {(row.version("release"), row.get("package")): row.series("kernel") for row in read_table("kernels")}


def kernel_limit(driver: Version, package: str = "", stated: Version | None = None) -> KernelLimit:
    """Return the limit of a release, in the `package` of that version, whose description may have `stated` it."""
    patched, at_or_before, at_or_after = [], [], []
    for (release, pattern), kernel in _rows().items():
        if release.major != driver.major:
            continue
        if pattern:
            if fnmatchcase(package, pattern):
                patched.append(kernel)
            continue
        if release <= driver:
            at_or_before.append(kernel)
        if release >= driver:
            at_or_after.append(kernel)
    if own := stated or max(patched, default=None):
        return KernelLimit(own, own)

    # A release builds wherever an earlier one of its branch does, and no further than a later one.
    doubtful_after = min(at_or_after, default=None)
    branch = releases.driver_branch(driver.major)
    if doubtful_after is None and branch:
        doubtful_after = branch.newest_kernel
    return KernelLimit(max(at_or_before, default=None), doubtful_after)
