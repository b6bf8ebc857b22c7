"""The `stackfix` command."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from repair import __version__
from repair.cli import surroundings
from repair.host.scratch import has_writable_tmpdir
from repair.model import program
from repair.model.errors import EXIT_BAD_INPUT, StackfixError

TYPE_CHECKING = False  # importing typing would double the time that --help takes
if TYPE_CHECKING:
    from typing import NoReturn

# A summary, then examples. Each has a module of its name here, with add_arguments(parser) and run(args) -> exit code.
COMMANDS = {
    "plan": (
        "show what is wrong and the exact change that fixes it",
        "stackfix plan",
        "stackfix plan --driver 535 --cuda 12.2 --cudnn 8",
        "stackfix plan --for 'torch==2.5.1' --for ~/project",
        "stackfix plan --example cuda-swaps-driver",
    ),
    "apply": (
        "make that change, then verify it",
        "stackfix apply",
        "stackfix apply --cuda 12.4 -K",
        "stackfix apply -i inventory.yml --driver 580 --batch 4 --reboot",
    ),
    "verify": (
        "check the stack and report its faults",
        "stackfix verify",
        "stackfix verify --for requirements.txt",
        "stackfix verify --env ~/project/.venv",
        "stackfix verify --prometheus stackfix.prom",
        "stackfix verify -i inventory.yml --html lab.html",
    ),
    "explain": (
        "find the cause of an error in a log",
        "stackfix explain train.log",
        "sudo dmesg | stackfix explain",
        "stackfix explain --binary ./simulate",
    ),
    "snapshot": ("save what stackfix reads, to plan elsewhere", "stackfix snapshot -o desk.json"),
    "history": ("list the changes that stackfix has made", "stackfix history"),
    "rollback": ("roll back the last change", "stackfix rollback", "stackfix rollback -i inventory.yml -l node07"),
    "unpin": ("remove stackfix's pins", "stackfix unpin"),
}
# Reading the package indexes makes many small objects and hardly any cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_CHANGING = ("apply", "rollback", "unpin")
EXIT_BY_SIGNAL = 128
EXIT_BROKEN_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from repair.model.remedy import Remedy, stackfix

        see_help = Remedy("See", stackfix(*self.prog.split()[1:], "--help"))
        raise StackfixError("usage", f"{message[:1].upper()}{message[1:]}.", remedy=see_help)


def _examples(*lines: str) -> str:
    typed = shlex.join(program.words())
    return "\n  ".join(["examples:", *(line.replace("stackfix ", f"{typed} ") for line in lines)])


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """Build the parser. With `only`, no other command is imported, and they are listed only if it names none."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="stackfix",
        description="Take the NVIDIA driver, CUDA and cuDNN to a consistent, pinned state.",
        epilog=_examples("stackfix verify", "stackfix plan --example cuda-swaps-driver", "stackfix apply --cuda 12.4"),
        formatter_class=layout,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"stackfix {__version__}")
    parser.add_argument("--completion", choices=("bash", "zsh", "tcsh"), help="print a shell's completion script")
    parser.add_argument("--licenses", action="store_true", help="print the licences of the bundled programs")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, *examples) in COMMANDS.items():
        if only in COMMANDS and name != only:
            continue
        command = commands.add_parser(
            name,
            help=summary,
            usage="%(prog)s [options] [FILE]" if name == "explain" else "%(prog)s [options]",
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(*examples),
            formatter_class=layout,
            allow_abbrev=False,
        )
        if only in (None, name):
            module = import_module(f"repair.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print one JSON object on standard output")
            command.add_argument(
                "-v",
                "--verbose",
                action="count",
                default=0,
                help="show what Ansible, apt or dnf said; -vv also logs why the planner passed over each candidate",
            )
            command.set_defaults(run=module.run)
    return parser


def _licenses() -> str:
    if not program.bundle():
        return "This stackfix bundles nothing. Each of its dependencies was installed with its own licence.\n"
    with open(f"{sys.prefix}/lib/LICENSES.txt", encoding="utf-8") as file:
        return file.read()


def _run(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first == "relay":  # the Ansible collection's way in, and no command for people
        from repair.cli.relay import serve

        return serve()
    if first and first not in COMMANDS and not first.startswith("-"):
        from repair.cli.usage import unknown_command

        raise unknown_command(first, COMMANDS)
    parser = build_parser(only=first)
    args, unknown = parser.parse_known_args(arguments)
    if unknown:
        from repair.cli.usage import left_over

        raise left_over(build_parser(), args.command, unknown)
    if args.completion:
        from repair.cli.completion import script

        print(script(build_parser(), args.completion))
        return 0
    if args.licenses:
        print(_licenses(), end="")
        return 0
    if args.command is None:
        parser.error(f"give a command: {', '.join(COMMANDS)}")
    if args.verbose:
        from repair.terminal import show_tool_output

        show_tool_output()
    surroundings.leave_lost_directory(args)
    run: Callable[[argparse.Namespace], int] = args.run
    if args.verbose < 2:
        return run(args)
    from repair.views.debug_log import debug_log_shown

    with debug_log_shown():
        return run(args)


def _run_and_report(arguments: list[str]) -> int:
    try:
        return _run(arguments)
    except SystemExit as exiting:  # after --help or --version
        if surroundings.output_error():
            return int(exiting.code or 0)
        raise
    except StackfixError as error:
        return _report(error, arguments)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EROFS) and not has_writable_tmpdir():
            message = "No temporary directory can be written. Make /tmp writable, or set TMPDIR to one that is."
            return _report(StackfixError("no-space", message), arguments)
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        message = f"Cannot write {error.filename or 'a file'}: {error.strerror}. Make room, and run it again."
        return _report(StackfixError("no-space", message), arguments)


def _report(error: StackfixError, arguments: list[str]) -> int:
    from repair.terminal import print_error

    print_error(error, as_json="--json" in arguments)
    return error.exit_code


def run_as_program() -> NoReturn:
    """Be the whole process, and end it after the other exit handlers.

    Taking the interpreter down would only free, object by object, what the exit frees at once.
    """
    surroundings.restart_in_utf8()
    exit_codes: list[int] = []

    def leave() -> None:
        for exit_code in exit_codes:  # none after a crash
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_code)

    atexit.register(leave)  # the first to be registered runs last
    exit_codes.append(main())
    sys.exit(exit_codes[0])


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    surroundings.prepare()
    arguments = list(sys.argv[1:] if argv is None else argv)
    interruption = surroundings.Interruption()
    try:
        with interruption:
            exit_code = _run_and_report(arguments)
    except KeyboardInterrupt:
        return EXIT_BY_SIGNAL + interruption.signal
    error = surroundings.output_error()
    if error is None:
        return exit_code
    reader_has_gone = error.errno == errno.EPIPE
    if not reader_has_gone:
        print(f"stackfix: Cannot write the output: {error.strerror}.", file=sys.stderr)
    # A change's status says what became of the machine. A failure would invite a second rollback.
    if arguments and arguments[0] in _CHANGING:
        return exit_code
    return EXIT_BROKEN_PIPE if reader_has_gone else EXIT_BAD_INPUT
