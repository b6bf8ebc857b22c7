"""Predicts the machine after a transaction, so that the checks of `verify` can judge it before anything changes."""

from __future__ import annotations

from dataclasses import replace

from repair.assess.prediction.changes import changed_names, touches
from repair.assess.prediction.containers import predict_containers
from repair.assess.prediction.display import predict_display
from repair.assess.prediction.kernels import predict_kernels
from repair.assess.prediction.libraries import predict_cudnns, predict_driver, predict_toolkits
from repair.backends.base import Simulation
from repair.machine.model import Machine

__all__ = ["after_transaction", "changed_names", "touches"]


def after_transaction(
    machine: Machine,
    simulation: Simulation,
    *,
    by_stackfix: bool,
    holds_kernel: bool = False,
    retries_builds: bool = False,
) -> Machine:
    """Return the machine as a simulated transaction would leave it.

    by_stackfix: every module that can be built is built. Otherwise only the packages' own scripts run.
    holds_kernel: the boot guard is installed, and skips a kernel without a module.
    retries_builds: another build of a release that has failed is assumed to work, since a trial build comes first.
    """
    gccs = sorted({*machine.system.other_gccs, *simulation.new_gccs})
    return replace(
        machine,
        system=machine.system._replace(other_gccs=tuple(gccs)),
        packages=simulation.after,
        kernels=predict_kernels(machine, simulation, by_stackfix, holds_kernel, retries_builds),
        driver=predict_driver(machine, simulation),
        display=predict_display(machine, simulation),
        containers=predict_containers(machine, simulation),
        toolkits=predict_toolkits(machine, simulation),
        cudnns=predict_cudnns(machine, simulation),
    )
