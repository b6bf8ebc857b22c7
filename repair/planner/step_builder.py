"""Puts a solution's steps in order, and writes their titles and notes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from repair.assess.prediction import changed_names
from repair.backends.base import Backend, Pins, Simulation
from repair.checks.modules import skipped_kernels
from repair.host.locations import KERNEL_GUARD_FILE, PIN_FILES
from repair.knowledge.components import LIBRARIES, PackageKind
from repair.machine.model import Machine
from repair.model.desired_state import DesiredState
from repair.model.package_change import Change
from repair.model.steps import (
    ChangePackages,
    Download,
    EnsureModule,
    FileStep,
    KeepPackages,
    ReleaseHolds,
    Step,
    WriteFiles,
)
from repair.planner import pinning
from repair.planner.fixes import kernel_modules
from repair.planner.resolver.solution import Solution
from repair.planner.wording import capitalised, listed, some

# A title names only a few packages. These kinds tell the reader most.
_NAMED_FIRST = (
    PackageKind.DKMS_MODULE,
    PackageKind.LIBCUDA,
    PackageKind.TOOLKIT_METAPACKAGE,
    PackageKind.TOOLKIT,
    *LIBRARIES,
    PackageKind.PREBUILT_MODULE,
)


def persistent_steps(
    now: Machine, solution: Solution, backend: Backend, desired: DesiredState, writes_pins: bool
) -> list[Step]:
    """Return the steps that change the disk: downloads, trial builds, pins, the transaction, and the fixes after it."""
    simulation = solution.simulation
    held = _held_packages_that_change(now, simulation)
    pins: Pins | None = None
    hooks: list[Step] = []
    if writes_pins:
        pins = backend.pins(solution.after.packages, pinning.scope_of(desired, solution.after, held))
        hooks = pinning.hook_steps(now, pins)

    steps: list[Step] = []
    if simulation.install:
        steps.append(_download(simulation))
    if simulation.new_kernels and KERNEL_GUARD_FILE not in now.files:
        steps += [*hooks, *solution.trials]  # a kernel that is installed for the trial must not become the default
    else:
        steps += [*solution.trials, *hooks]
    driverless = solution.request.driverless
    if held:
        note = "" if driverless else "The pin replaces the hold."
        steps.append(ReleaseHolds(title=f"Unhold {some(held)}", note=note, packages=held))
    if simulation.keep and (pins or (driverless and simulation.remove)):
        steps.append(_mark_manual(now, simulation))
    if pins:
        steps += pinning.pin_steps(now, pins)
    if driverless:
        steps += [*pinning.remove_pins_steps(now), *pinning.remove_hooks_steps(now)]
    steps += solution.before_packages
    if _needs_transaction(now, solution):
        steps.append(_transaction(now, solution, backend.removal))
    steps += solution.after_packages
    if _hooks_must_run(now, solution, steps):
        steps.append(pinning.run_hooks_step())
    return [*steps, *solution.container_steps]


def _download(simulation: Simulation) -> Step:
    count = len(simulation.install)
    noun = "package" if count == 1 else "packages"
    size = _format_size(sum(change.download_bytes for change in simulation.install))
    return Download(title=f"Download {count} {noun} ({size})", packages=simulation.install)


def _format_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.0f} MB"
    return "under 1 MB"


def _held_packages_that_change(now: Machine, simulation: Simulation) -> tuple[str, ...]:
    changing = changed_names(simulation)
    return tuple(package.name for package in now.packages.installed if package.held and package.name in changing)


def _mark_manual(now: Machine, simulation: Simulation) -> Step:
    title = f"Keep {_summarise(simulation.keep, now, simulation)} from being autoremoved"
    return KeepPackages(title=title, packages=simulation.keep)


def _needs_transaction(now: Machine, solution: Solution) -> bool:
    """Say whether packages change, or an earlier run left some to be configured."""
    if solution.simulation.install or solution.simulation.remove:
        return True
    is_unfinished = now.packages.interrupted or _retries_failed_kernels(now, solution)
    return is_unfinished and not now.packages.locked_by


def _retries_failed_kernels(now: Machine, solution: Solution) -> bool:
    """Say whether a kernel that failed at the driver's build can be configured, as its module is built or skipped."""
    builds_module = any(isinstance(step, EnsureModule) for step in solution.after_packages)
    return bool(now.packages.failed_to_configure) and (builds_module or solution.holds_kernel)


def _hooks_must_run(now: Machine, solution: Solution, steps: list[Step]) -> bool:
    """Say whether the hooks are new, or may choose another default kernel after these steps."""
    if any(isinstance(step, WriteFiles) for step in steps):
        return True
    if KERNEL_GUARD_FILE not in now.files:
        return False
    if solution.request.driverless:
        return True  # the hooks go, and what they have decided goes with them
    guard_is_active = bool(skipped_kernels(now))
    default_is_outdated = guard_is_active and now.next_kernel != solution.after.next_kernel
    return default_is_outdated or any(map(_concerns_hooks, steps))


def _concerns_hooks(step: Step) -> bool:
    if isinstance(step, FileStep):
        return step.path in PIN_FILES
    return isinstance(step, ChangePackages | EnsureModule)


def _transaction(now: Machine, solution: Solution, removal: str) -> Step:
    """Build the step that changes the packages. `removal` is the package manager's verb for removing one."""
    simulation = solution.simulation
    unpurged = []
    if removal == "purge":  # an unmanaged package keeps its configuration and data
        for change in simulation.remove:
            if now.packages.by_name[change.name].classification is None:
                unpurged.append(change.name)
    return ChangePackages(
        title=_transaction_title(now, simulation, removal, unpurged),
        note=" ".join(_transaction_notes(now, solution)),
        install=simulation.install,
        remove=simulation.remove,
        wanted=simulation.wanted,
        answers=simulation.answers,
        compiler=kernel_modules.compiler(now, solution.after),
        unpurged=tuple(unpurged),
        left_alone=simulation.left_alone,
        restored_files=simulation.restored_files,
    )


def _transaction_title(now: Machine, simulation: Simulation, removal: str, unpurged: list[str]) -> str:
    """Summarise a transaction: "Purge a and b; install c, d and 7 more"."""
    names: dict[str, list[str]] = {
        verb: [] for verb in ("remove", removal, "install", "upgrade", "downgrade", "reinstall")
    }
    for change in simulation.remove:
        verb = "remove" if change.name in unpurged else removal
        names[verb].append(change.name)
    for change in simulation.install:
        names[_install_verb(change, simulation)].append(change.name)

    clauses = []
    if now.packages.interrupted or not any(names.values()):
        clauses.append("finish the interrupted installation")
    for verb, packages in names.items():
        if packages:
            clauses.append(f"{verb} {_summarise(packages, now, simulation)}")
    return capitalised("; ".join(clauses))


def _install_verb(change: Change, simulation: Simulation) -> str:
    if change.previous is None:
        return "install"
    if change.previous == change.version:
        return "reinstall"
    if change.name in simulation.downgraded:
        return "downgrade"
    return "upgrade"


def _transaction_notes(now: Machine, solution: Solution) -> Iterator[str]:
    """Yield the side effects that the user should know before saying yes."""
    simulation = solution.simulation
    if simulation.answers:
        yield "Its installer fetches cuDNN from NVIDIA during this step."
    old, new = now.next_kernel, solution.after.next_kernel
    if old and new and old.release != new.release:
        yield f"Kernel {new.release} becomes the default at boot, in place of {old.release}."
    if simulation.edited_files:
        yield f"Your edited {listed(simulation.edited_files)} will stay."
    if simulation.restored_files:
        yield f"The deleted {listed(simulation.restored_files)} will be restored."

    retried, still_broken = [], []
    for name in simulation.left_alone:
        is_failed_kernel = name.startswith("linux-") and name in now.packages.failed_to_configure
        if is_failed_kernel and _retries_failed_kernels(now, solution):
            retried.append(name)
        else:
            still_broken.append(name)
    if retried:
        yield f"It also configures {some(retried, 5)}."
    if still_broken:
        yield f"Broken already, and not part of the stack: {some(still_broken, 5)}."


def _summarise(names: Sequence[str], now: Machine, simulation: Simulation) -> str:
    """Name the most informative of these packages, and count the rest."""

    def rank(name: str) -> tuple[int, int]:
        package = simulation.after.by_name.get(name) or now.packages.by_name[name]
        if package.classification is None:
            return len(_NAMED_FIRST) + 1, len(name)
        if package.classification.kind not in _NAMED_FIRST:
            return len(_NAMED_FIRST), len(name)
        return _NAMED_FIRST.index(package.classification.kind), len(name)

    return some(sorted(names, key=rank))
