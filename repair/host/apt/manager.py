"""apt and dpkg as the steps use them."""

import os
import tempfile

from ..package_manager import Manager, Package
from ..system import disk
from ..system.failure import Failure
from . import apt_archive, apt_get, apt_hooks, apt_lists, deb_leftovers, downloads, dpkg, execution, places
from .database import Database, left_alone

MYPY = False
if MYPY:
    from ..package_manager import Contents, Transaction
    from ..system.shell import Shell

# For work on the installed packages alone. Loading the package lists would take apt a second or two.
_NO_SOURCES = apt_archive.only_source(os.devnull)


class Apt(Manager):
    download_dir = apt_archive.CACHE

    def __init__(self, shell: "Shell") -> None:
        super().__init__(shell)
        self.database = Database(shell)

    def lock_holder(self) -> "int | None":
        return dpkg.lock_holder()

    def require_usual_places(self) -> None:
        moved = places.moved(places.machines_dump())
        if moved:
            raise Failure("apt-files-moved", places.complaint(moved) + " " + places.WAY_OUT)

    def packages(self) -> "dict[str, Package]":
        automatic = set()
        for mark in dpkg.stanzas(disk.read_text(places.MARKS)):
            if mark.fields.get("Auto-Installed") == "1":
                automatic.add(mark.name(self.database.native))
        packages = {}
        for name, stanza in self.database.read().items():
            if stanza.state != "absent":
                size = stanza.number("Installed-Size") * 1024
                packages[name] = Package(stanza.version, stanza.state, name in automatic, size)
        return packages

    def holds(self) -> "set[str]":
        return {name for name, stanza in self.database.read().items() if stanza.selection == "hold"}

    def is_consistent_for(self, transaction: "Transaction") -> bool:
        packages = self.database.read()
        ignored = left_alone(transaction, packages)
        if self.database.is_unfinished(ignored):
            return False
        with tempfile.NamedTemporaryFile(prefix="stackfix-") as status:
            status.write(dpkg.status_for_apt(packages, ignored, False).encode("utf-8"))
            status.flush()
            check = ["apt-get", "-q", "-s", "check", "-o", "Dir::State::status=" + status.name] + _NO_SOURCES
            return self.shell.attempt(check, log=False)[0] == 0

    def dry_run(self, transaction: "Transaction") -> "list[str]":
        if transaction.as_found:
            return []
        return apt_get.unplanned_changes(self.database, transaction)

    def has_downloaded(self, name: str, version: str) -> bool:
        return bool(downloads.cached_deb(self.database, name, version))

    def download(self, transaction: "Transaction") -> None:
        downloads.download(self.database, transaction)

    def inspect(self, transaction: "Transaction") -> "Contents":
        return downloads.inspect(self.database, transaction)

    def reconfigure(self, names: "list[str]") -> None:
        self.shell.run(["dpkg-reconfigure"] + names)

    def extract(self, transaction: "Transaction", names: "list[str]", folder: str) -> None:
        for path in downloads.incoming_debs(self.database, transaction):
            if self.shell.run(["dpkg-deb", "--field", path, "Package"], log=False).strip() in names:
                self.shell.run(["dpkg-deb", "--extract", path, folder])

    def run_hooks(self) -> "list[str]":
        return apt_hooks.run(self.shell)

    def may_stay_configured(self, name: str) -> bool:
        return bool(deb_leftovers.edited_files(self.database.read()[name]))

    def refresh_lists(self) -> "list[str]":
        return apt_lists.refresh()

    def execute(self, transaction: "Transaction") -> None:
        self.notes += execution.execute(self.database, transaction)

    def save(self, names: "list[str]", folder: str) -> "list[str]":
        packages = self.database.read()
        return apt_archive.save(self.shell, {name: packages[name] for name in names}, folder)

    def config_files(self, names: "list[str]") -> "list[str]":
        packages = self.database.read()
        paths = set()
        for name in packages.keys() & names:
            for path in packages[name].conffiles():
                paths.update([path, path + ".dpkg-dist", path + ".dpkg-old"])
        return sorted(paths)

    def mark(self, automatic: "dict[str, bool]") -> None:
        present = self.present_packages()
        wrong = [name for name in sorted(automatic) if name in present and present[name].automatic != automatic[name]]
        for verb, value in (("auto", True), ("manual", False)):
            names = [name for name in wrong if automatic[name] == value]
            if names:
                self.shell.run(["apt-mark", verb] + names + _NO_SOURCES)

    def hold(self, held: "dict[str, bool]") -> None:
        holds = self.holds()
        selections = {}
        for name, should_be_held in held.items():
            if should_be_held and name not in holds:
                selections[name] = "hold"
            elif not should_be_held and name in holds:
                selections[name] = "install"
        self.database.set_selections(selections)
