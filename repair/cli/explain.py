"""stackfix explain"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.remedy import Remedy, stackfix

if TYPE_CHECKING:
    from repair.explain import Explanation
    from repair.explain.binary import BinaryReport
    from repair.explain.machine_parts import MachineParts
    from repair.machine.model import Machine
    from repair.model.findings import Finding

EXIT_NOTHING_RECOGNISED = 1
# WSL and a Jetson show no GPU on a PCI bus, and some sandboxes show no bus. Nodes in /dev outlive a driver.
_GPU_SIGNS = ("/proc/driver/nvidia", "/dev/dxg", "/usr/lib/wsl", "/etc/nv_tegra_release")
_SETTLED_BY_BINARY = {Code.GPU_TOO_OLD, Code.GPU_TOO_NEW, Code.PTX_TOO_NEW}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="a log, packed or not; with none or -, standard input")
    parser.add_argument("--binary", metavar="FILE", type=Path, help="say which GPUs a program or library can run on")
    machine = parser.add_mutually_exclusive_group()
    machine.add_argument("--snapshot", metavar="FILE", type=Path, help="use this saved machine's facts, not this one's")
    machine.add_argument("--no-machine", action="store_true", help="use only the facts in the text")


def run(args: argparse.Namespace) -> int:
    from repair import terminal
    from repair.explain import Explanation
    from repair.views import causes

    def select_host(remedy: Remedy) -> Remedy:
        if not args.snapshot:
            return remedy
        from repair.views.host_selector import HostSelector

        return HostSelector(files={"it": str(args.snapshot)}).remedy(remedy, ["it"])

    facts = _MachineFacts(args)
    if args.binary and args.file is None:
        explanation = Explanation(used_machine=True)
    else:
        with _open(args.file) as stream:
            explanation = _explain_log(stream, args.file, facts)
    machine = facts.read(None)[0] if args.binary and explanation.used_machine else None
    explanation = replace(explanation, notes=(*explanation.notes, *facts.notes))

    if not args.binary:
        body, lines = explanation.to_json(), causes.explanation_lines(explanation, select_host)
    else:
        from repair.explain.binary import explain_binary
        from repair.views.binary import binary_lines

        report = explain_binary(args.binary, machine, explanation.gpus, explanation.driver)
        explanation = _with_binary(explanation, report)
        body, lines = {**explanation.to_json(), "binary": report.to_json()}, binary_lines(report)
        if explanation.causes:
            lines += ["", *causes.explanation_lines(explanation, select_host)]
    if args.json:
        terminal.print_json(body)
    else:
        terminal.print_lines(lines)
    return 0 if explanation.causes or args.binary else EXIT_NOTHING_RECOGNISED


def _open(file: str | None) -> AbstractContextManager[IO[bytes]]:
    if file is None or file == "-":
        if sys.stdin.isatty():
            print("Paste the error, then press Enter and Ctrl-D.", file=sys.stderr)
        return nullcontext(sys.stdin.buffer)
    try:
        return open(file, "rb")
    except OSError as error:
        looks_like_a_message = " " in file
        paste = Remedy("To give the error's text itself, run this and paste it", stackfix("explain"))
        message = f"Cannot read {file[:200]}: {error.strerror}."
        raise StackfixError("bad-input", message, remedy=paste if looks_like_a_message else None) from None


class _MachineFacts:
    """The machine that the text may be about. This one is read only as far as asked for."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.notes: tuple[str, ...] = ()
        self._facts: tuple[Machine | None, Sequence[Finding]] = None, ()
        self._may_read_local = not (args.no_machine or args.snapshot)
        self._lacks_environment = not args.no_machine
        self._is_local = not args.snapshot
        self._has_no_gpu = False
        self._has_binary = bool(args.binary)
        if args.snapshot:
            from repair.assess.assessment import assess
            from repair.machine.snapshot import load

            assessment = assess(load(args.snapshot))
            self._facts = assessment.machine, assessment.findings

    def read(self, parts: MachineParts | None) -> tuple[Machine | None, Sequence[Finding]]:
        if parts is None and self._has_binary:
            from repair.explain.machine_parts import MachineParts

            parts = MachineParts()
        if self._may_read_local and parts is not None:
            self._may_read_local = False
            self._read_local(parts)
        machine, findings = self._facts
        if parts and parts.environment and self._lacks_environment and (name := self._name_if_without_gpu()):
            from repair.environment import findings_without_gpu

            if found := findings_without_gpu(name):
                self.notes = ()
                return None, found
        if machine and parts and parts.environment and self._lacks_environment:
            from repair.environment import environment_findings
            from repair.model.findings import worst_first

            self._lacks_environment = False
            self._facts = machine, worst_first([*findings, *environment_findings(machine, self._is_local)])
        return self._facts

    def _name_if_without_gpu(self) -> str:
        machine = self._facts[0]
        if machine is None:
            return "This machine" if self._has_no_gpu else ""
        is_certain = machine.system.platform == "native" and any(one.code == Code.NO_GPU for one in self._facts[1])
        return machine.name if is_certain else ""

    def _read_local(self, parts: MachineParts) -> None:
        """Check this machine. One that cannot be read is a note: the log can still be explained."""
        if not _has_nvidia_gpu():
            self._has_no_gpu = True
            self.notes = ("This machine's facts were left out: it has no NVIDIA GPU.",)
            return
        try:
            self._facts = (not parts.whole and _check_quickly()) or _check_whole()
        except StackfixError as error:
            self.notes = (f"This machine's facts were left out. {error.message}",)


def _check_quickly() -> tuple[Machine, Sequence[Finding]] | None:
    """Check the GPUs, the driver and the toolkits. Return None unless they are sound: the packages may say why not."""
    from repair.checks.suite import run_checks
    from repair.host.probe import take_quick_snapshot
    from repair.machine.packages import Packages
    from repair.machine.reading import read_machine
    from repair.machine.snapshot import Snapshot
    from repair.machine.system import read_system

    snapshot = Snapshot.from_json(take_quick_snapshot())
    machine = read_machine(snapshot, read_system(snapshot), Packages(known=False))
    findings = run_checks(machine)
    is_sound = machine.driver.loaded and all(finding.severity == "note" for finding in findings)
    # Fabric Manager is checked by its package.
    return (machine, findings) if is_sound and not machine.has_nvswitch else None


def _check_whole() -> tuple[Machine, Sequence[Finding]]:
    from repair.assess.assessment import assess
    from repair.facts.local import local_snapshot

    assessment = assess(local_snapshot())
    return assessment.machine, assessment.findings


def _has_nvidia_gpu() -> bool:
    """Look for any sign of one, without the probe. A container sees its host's PCI bus."""
    if any(Path(sign).exists() for sign in _GPU_SIGNS):
        return True
    for path in (*Path("/sys/bus/pci/devices").glob("*/vendor"), Path("/proc/device-tree/compatible")):
        with suppress(OSError):
            content = path.read_bytes()
            if content.startswith(b"0x10de") or b"nvidia," in content:
                return True
    return False


def _explain_log(stream: IO[bytes], file: str | None, facts: _MachineFacts) -> Explanation:
    from repair.explain import explain_input
    from repair.explain.reading import LogReader

    reader = LogReader(stream, "The input" if file is None or file == "-" else file)
    explanation = explain_input(reader, facts.read)
    return replace(explanation, notes=(*explanation.notes, reader.damage)) if reader.damage else explanation


def _with_binary(explanation: Explanation, report: BinaryReport) -> Explanation:
    """Merge the binary's causes into the log's. What the file holds outranks what the log only suggests."""
    from repair.explain.causes import by_confidence

    settled = {cause.code for cause in report.causes}
    if report.verdicts and all(verdict.runs in ("yes", "no") for verdict in report.verdicts):
        settled |= _SETTLED_BY_BINARY
    merged = by_confidence([*report.causes, *(cause for cause in explanation.causes if cause.code not in settled)])
    overturned = merged[:1] != list(explanation.causes[:1])
    return replace(explanation, causes=tuple(merged), verdict="" if overturned else explanation.verdict)
