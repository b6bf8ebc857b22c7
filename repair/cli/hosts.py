"""Which machines a command is about: this one, a lab, saved snapshots, or a bundled example."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repair.cli import lab
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.views.host_selector import HostSelector
    from repair.workflows.sources import Source

EXAMPLES = Path(__file__).parent.parent / "examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in EXAMPLES.glob("*.json"))


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    hosts = parser.add_argument_group("hosts", "With none, this machine.").add_mutually_exclusive_group()
    hosts.add_argument(
        "--snapshot",
        metavar="FILE",
        nargs="+",
        action=_Snapshots,
        help="saved by `stackfix snapshot`; or a directory of them",
    )
    hosts.add_argument(
        "--example",
        metavar="NAME",
        nargs="?",
        const="cuda-swaps-driver",
        help=f"a bundled snapshot: {', '.join(example_names())}",
    )
    lab.add_lab_arguments(parser)


class _Snapshots(argparse.Action):
    """Keeps the files, and beside them the places as they were typed."""

    def __call__(self, parser: object, args: argparse.Namespace, places: Any, flag: str | None = None) -> None:
        args.snapshot = list(args.snapshot or ())
        for place in places:
            args.snapshot += self._files_in(place)
        args.snapshot_places = [*getattr(args, "snapshot_places", ()), *places]

    def _files_in(self, place: str) -> list[Path]:
        path = Path(place)
        if not os.path.isdir(path):
            return [path]
        if files := sorted([*path.glob("*.json"), *path.glob("*.json.gz")]):
            return files
        raise argparse.ArgumentError(self, f"the directory {place} holds no .json file")


def selector(args: argparse.Namespace, names: Sequence[str]) -> HostSelector:
    """Return what points a suggested command at the same hosts. `names` are those of the source, in its order."""
    from repair.views.host_selector import HostSelector

    if args.inventory:
        return lab.selector(args, names)
    files = dict(zip(names, map(str, args.snapshot or ()), strict=False))
    return HostSelector(example=args.example, files=files, places=getattr(args, "snapshot_places", ()))


def is_local(args: argparse.Namespace) -> bool:
    return not args.inventory and not args.snapshot and args.example is None


def begin_here(args: argparse.Namespace) -> Source | None:
    """Start this machine's probe, if it is the host. Unlike a lab, it may be read before the request is checked."""
    from repair.workflows.sources import LocalSource

    return LocalSource().prefetch() if is_local(args) else None


@contextmanager
def source(args: argparse.Namespace, begun: Source | None = None) -> Iterator[Source]:
    """Yield the hosts that the flags choose. A lab stays open for further queries.

    This machine's probe begins at once, so a command does best to import the rest afterwards.
    """
    from repair.workflows.sources import LabSource, LocalSource, SnapshotSource

    if lab.is_wanted(args):
        if args.snapshot or args.example is not None:
            raise StackfixError("usage", "-i cannot go with --snapshot or --example. Give one of them.")
        from repair.cli.connecting import opened
        from repair.views.lab_progress import counting

        with opened(args) as hosts:
            yield LabSource(hosts, counting, is_root=lab.reads_as_root(args))
    elif args.example is not None:
        yield SnapshotSource([_example_file(args.example)])
    elif args.snapshot:
        # JSON and a saved plan keep the host's own name.
        is_for_people = not args.json and not getattr(args, "output", None)
        yield SnapshotSource(args.snapshot, unique_names=is_for_people)
    else:
        yield begun or LocalSource().prefetch()


def _example_file(name: str) -> Path:
    if name not in example_names():
        raise StackfixError("usage", f"There is no example {name!r}. Try: {', '.join(example_names())}")
    return EXAMPLES / f"{name}.json"
