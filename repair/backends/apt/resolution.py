"""Has apt resolve a selection, behind the pins that the plan would write."""

from __future__ import annotations

from collections.abc import Iterable

from repair.backends.apt import graph, hooks, pins, preferences, solver_errors
from repair.backends.apt.families import Families, Family
from repair.backends.apt.package_index import PackageIndex
from repair.backends.apt.sandbox import Sandbox
from repair.backends.apt.stanzas import Stanza
from repair.backends.base import Unsolvable
from repair.backends.selection import Selection
from repair.knowledge.components import CUDNN, DRIVER_SET, PackageKind
from repair.machine.packages import Classification

_DISPENSABLE = (PackageKind.TOOLKIT_PART, PackageKind.TOOLKIT_METAPACKAGE, PackageKind.HELPER)


def changes_nothing(index: PackageIndex, selection: Selection[Stanza], stack_is_whole: bool) -> bool:
    """Say whether apt need not run. What else is broken has to be fixed only if it does."""
    if selection.remove or index.not_installed(selection.install.values()):
        return False
    is_sound = len(index.sound_state) == len(index.installed)
    if is_sound:
        return True
    is_out_of_step = bool(index.among(graph.out_of_step(index.installed)))
    return stack_is_whole and not selection.reinstall and not is_out_of_step


def _is_dispensable(classification: Classification) -> bool:
    """Say whether a broken package may go in place of being upgraded. cuDNN's parts include its metapackages."""
    is_part_of_cudnn = classification.kind == PackageKind.LIBRARY_PART and classification.component is CUDNN
    return is_part_of_cudnn or classification.kind in _DISPENSABLE


def _install_arguments(install: Iterable[str], remove: Iterable[str]) -> list[str]:
    removals = [f"{key}-" for key in sorted(remove)]
    return ["--no-install-recommends", "--allow-downgrades", "install", *sorted(install), *removals]


def _pinned_names(stanzas: Iterable[Stanza]) -> list[str]:
    return [stanza.pinned_name for stanza in stanzas]


class Resolution:
    def __init__(
        self, index: PackageIndex, sandbox: Sandbox, selection: Selection[Stanza], family: Family | None
    ) -> None:
        """Prepare the pins. With no `family`, whatever the selection leaves of the driver stays as it is."""
        self._index, self._sandbox, self._selection = index, sandbox, selection
        intended = list(selection.applied_to(index.installed).values())
        self._family = family or Families(index).among(intended)
        records = pins.unwanted_records(selection.unwanted)
        if family is None:
            records += pins.held_records(index.among(intended, *DRIVER_SET))
        records += pins.driver_records(index, self._family)
        records += pins.component_records(index, intended)
        self._preferences = [pins.text(records), *preferences.of_the_site(index.snapshot.files)]

    def end_state(self) -> dict[str, Stanza]:
        """Return the installed packages after the transaction. Raises Unsolvable."""
        after = self._resolved()
        if len(self._index.sound_state) < len(self._index.installed):
            self._confirm(after)
        return after

    def _confirm(self, after: dict[str, Stanza]) -> None:
        """Simulate again from the broken state, as the host will. apt can find no order past a forced conflict."""
        index = self._index
        arriving = _pinned_names(index.not_installed(after.values()))
        leaving = index.installed.keys() - after.keys()
        if not (arriving or leaving):
            return
        try:
            self._sandbox.simulate(
                index.start_state, self._preferences, frozenset(), _install_arguments(arriving, leaving)
            )
        except Unsolvable as error:
            hint = "Remove the package that was forced in with `dpkg --purge --force-depends`, and plan again."
            raise Unsolvable(f"{error} {hint}") from None

    def _resolved(self) -> dict[str, Stanza]:
        index = self._index
        try:
            kept, after = self._keeping_broken()
        except Unsolvable as error:
            plain = solver_errors.fenced_off(index, self._selection.install.values(), self._family)
            raise Unsolvable(plain or str(error)) from None
        # apt would sooner remove a package than upgrade it; named, it has to try.
        lost = [stanza.key for stanza in index.unmanaged if stanza.key not in after]
        if not lost:
            return after
        try:
            return self._attempt([*kept, *lost])
        except Unsolvable:
            return after

    def _keeping_broken(self) -> tuple[tuple[str, ...], dict[str, Stanza]]:
        """Resolve, keeping as much as can be of the broken packages. Return the names that did it, and the end state.

        They stay as they are if they can. Failing that, metapackages go and the rest may take their newest version.
        Last the unmanaged ones go too, which the planner accepts only with the user's permission.
        """
        index, selection = self._index, self._selection
        decided = index.sound_state.keys() | selection.remove | selection.install.keys()
        as_they_are, at_any_version, only_the_stack = [], [], []
        for key, stanza in index.installed.items():
            if key in decided:
                continue
            as_they_are.append(stanza.pinned_name)
            classification = index.classify(stanza)
            if classification is None:
                at_any_version.append(key)
            elif not _is_dispensable(classification):
                at_any_version.append(key)
                only_the_stack.append(key)

        errors = []
        for kept in dict.fromkeys(map(tuple, (as_they_are, at_any_version, only_the_stack))):
            try:
                return kept, self._attempt(kept)
            except Unsolvable as error:
                errors.append(error)
        raise errors[0]

    def _attempt(self, kept: Iterable[str]) -> dict[str, Stanza]:
        index, selection = self._index, self._selection
        names = {*kept, *_pinned_names(selection.install.values())}
        arguments = _install_arguments(names, selection.remove & index.sound_state.keys())
        unmanaged_holds = frozenset(key for key in index.held if not index.classify(index.installed[key]))
        question = index.sound_state, self._preferences, unmanaged_holds, arguments
        self._sandbox.begin(*question)
        hooks.prepare()  # while apt works
        return self._sandbox.simulate(*question)
