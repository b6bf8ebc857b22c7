"""Sets up a run's loader of workloads: with the user's index, and on this machine with the active environment."""

from __future__ import annotations

from repair.environment import Environment, active_environment
from repair.knowledge import wheels
from repair.workloads import uv
from repair.workloads.loader import Loader
from repair.workloads.model import Destination
from repair.workloads.package_index import PackageIndex


def loader_for(is_local: bool) -> Loader:
    index = PackageIndex()
    if not is_local:
        return Loader(index.resolve, release_days=index.release_days)
    environment = active_environment()
    return Loader(index.resolve, uv.command(), _destination(environment) if environment else None, index.release_days)


def _destination(environment: Environment) -> Destination | None:
    """Return the environment as a place to install into, unless pip would break something there."""
    installed = {distribution.name: distribution.version for distribution in environment.distributions}
    is_condas = any(name.startswith(("pytorch", "tensorflow", "jax", "cupy")) for name in environment.conda_packages)
    is_compiled_against = any(map(wheels.extension, installed))
    if environment.kind == "user" or environment.python_version is None or is_condas or is_compiled_against:
        return None
    return Destination(str(environment.python_version), environment.pip("pip install"), installed)
