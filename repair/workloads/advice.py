"""What a plan says about a workload: why the machine changes, if it does, and the command that installs it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from repair.checks.incompatibilities import first_confirmed
from repair.machine.model import Machine
from repair.model.remedy import Remedy
from repair.workloads import age, check, choices, commands, compiling, dry_run
from repair.workloads.model import Choice


def users_side(choice: Choice, now: Machine, after: Machine) -> Iterator[Remedy]:
    """Yield the advice for one workload. `after` is the machine as the plan leaves it."""
    workload = choice.workload
    choice = dry_run.checked(choice, after) if choice.needs else choice
    run = choice.dry_run
    doubts = run.doubts if run and run.python else workload.doubts
    yield from map(Remedy, check.source_of(workload))
    for reason in (*workload.unknown, *(doubts if choice.needs else ())):
        yield Remedy(f"What {workload} needs is not wholly known. {reason}")
    for skipped in check.not_run(workload, choice.builds, after):
        yield Remedy(f"Not judged: {skipped.check}: {skipped.reason.rstrip('.')}.")
    if not choice.needs:
        message = f"{workload} installs no GPU framework that stackfix knows, so it needs no change here."
        yield Remedy(message + check.did_you_mean(workload))
        return
    yield from map(Remedy, dry_run.account(choice))
    yield from map(Remedy, age.account(choice))
    yield from map(Remedy, _reasons(choice, now, after))

    toolchain = compiling.toolchain_for(choice, after)
    if toolchain and toolchain.lack:
        yield Remedy(toolchain.lack.message)
        is_in_command = workload.listing.project.idiom == "pip"
        if not is_in_command:
            yield commands.toolchain_alone(toolchain)
    yield commands.install(choice, after)
    if without_root := commands.with_condas_cuda(choice, now):
        yield replace(without_root, text=f"Or leave the machine as it is. {without_root.text}")
    if toolchain and toolchain.wheels:
        yield replace(commands.toolchain_alone(toolchain), text="Or get nvcc from conda, and leave CUDA_HOME out")
    if toolchain and toolchain.lack:
        yield compiling.with_root(choice, toolchain)


def _reasons(choice: Choice, now: Machine, after: Machine) -> Iterator[str]:
    """Say why the machine changes, why the builds are not those that the workload names, and what stays in doubt."""
    workload = choice.workload
    doubts = [*choices.incompatibilities(choice, after), *choices.of_extensions(workload, after)]
    as_written = [found for found in check.incompatibilities_as_written(workload, after) if found not in doubts]
    if as_written:
        yield f"Installed as it is written, {workload} would not use the GPU here. {as_written[0].message}"
    lacking = first_confirmed(choices.incompatibilities(choice, now))
    if lacking is None and now.driver_version is None:
        yield f"{choice} could not be compared with a driver, since none works here now."
    elif lacking is None:
        is_same_driver = now.driver_version == after.driver_version
        yield f"This machine {'already' if is_same_driver else 'then'} suits {choice}."
    elif choices.without_host_change(workload, now) is None:
        yield f"The machine has to change, since no build that {workload} allows runs on it as it is. {lacking.message}"
    yield from (f"It may still fail. {doubt.message}" for doubt in doubts)
