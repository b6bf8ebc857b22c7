"""The `apt-get install` command of a transaction, and its simulation."""

import contextlib
import os
import re
import tempfile

from ..system import disk
from ..system.failure import Failure
from . import apt_archive, apt_lists, dpkg, list_files, places, rival_builds
from .apt_view import as_options
from .database import dpkg_options, is_present, left_alone, to_install

MYPY = False
if MYPY:
    from typing import Iterator

    from ..package_manager import Transaction
    from ..system.shell import Shell
    from .database import Database

# Beside the real one, since apt takes its locks in the directory of the status file.
STATUS_COPY = places.STATUS + ".stackfix"
SETTINGS = [
    "APT::Install-Recommends=false",
    "APT::Install-Suggests=false",
    "APT::Get::AutomaticRemove=false",
    "APT::Get::Fix-Missing=false",
    "APT::Get::Purge=false",
    "APT::Get::allow-downgrades=true",
    "APT::Get::allow-change-held-packages=true",
    "APT::Ignore-Hold=true",
    "APT::Color=false",
    "Acquire::Retries=3",
    "DPkg::Lock::Timeout=60",
    "DPkg::Use-Pty=false",
]
_SIMULATED = re.compile(r"^(Inst|Purg|Remv) (\S+)(?: \[(\S*)\])?(?: \((\S+))?", re.M)
_OBSTACLE = re.compile(r"^E: (.*)|^ (\S+ : .*)|^ +((?:Pre)?Depends: .*|Conflicts: .*|Breaks: .*)", re.M)


@contextlib.contextmanager
def command_for(
    database: "Database", transaction: "Transaction", simulate: bool = False, pretend_finished: bool = False
) -> "Iterator[list[str]]":
    """Yield the command line. Its own pins replace the machine's, so it does the same before and after those change.

    With `simulate` or `pretend_finished`, apt sees the packages as if an interrupted dpkg had finished.
    """
    packages = database.read()
    pretending = (simulate or pretend_finished) and database.is_unfinished()
    install = to_install(transaction, packages)
    remove = [name for name in transaction.remove if is_present(packages, name)]
    if pretending:
        remove = [name for name in remove if packages[name].state != "half-installed"]
    with tempfile.TemporaryDirectory(prefix="stackfix-") as scratch:
        settings = SETTINGS + _pin_versions(install, scratch) + ["DPkg::Path=" + os.environ["PATH"]]
        status = scratch + "/status" if simulate or pretending else STATUS_COPY
        if pretending or transaction.left_alone:
            seen = dpkg.status_for_apt(packages, left_alone(transaction, packages), pretending)
            disk.write(status, seen.encode("utf-8"))
            settings += ["Dir::State::status=" + status, "Dir::Cache::pkgcache="]
        settings += ["DPkg::Options::=" + option for option in dpkg_options(transaction)]
        command = ["apt-get", "-q", "-s" if simulate else "-y", "--reinstall", "install"]
        command += [name + "=" + install[name] for name in sorted(install)]
        command += [name + "-" for name in remove]
        command += as_options(settings)
        if transaction.saved_in:
            command += apt_archive.use_instead_of_sources(database.shell, transaction.saved_in, scratch)
        else:
            command += _narrowed_sources(database, transaction, install, scratch, keep=not simulate)
        try:
            yield command
        finally:
            disk.remove(status)


def unplanned_changes(database: "Database", transaction: "Transaction") -> "list[str]":
    """Simulate the transaction. Return a sentence for each change beyond it, or for each of apt's objections."""
    with command_for(database, transaction, simulate=True) as command:
        status, output = database.shell.attempt(command, log=False)
    if status and transaction.list_problems:
        message = "The package lists could not be fetched. Check the network and the proxy."
        raise Failure("download-failed", message, transaction.list_problems)
    if status:
        failure = database.shell.failure(command, status, output)
        if failure.code == "bad-lists":  # a new plan would meet the same
            raise failure
        obstacles = ["".join(groups).strip() for groups in _OBSTACLE.findall(output)]
        return ["apt says: " + line for line in obstacles or output.splitlines()[-3:]]
    install = to_install(transaction, database.read())
    unplanned = []
    for verb, name, present, version in _SIMULATED.findall(output):
        if verb != "Inst" and database.plain_name(name) not in transaction.remove:
            unplanned.append("apt would also remove {} {}".format(name, present).rstrip())
        elif verb == "Inst" and install.get(database.plain_name(name)) != version:
            unplanned.append("apt would also install {} {}".format(name, version))
    return unplanned


def downgrade_options(shell: "Shell", command: "list[str]") -> "list[str]":
    """Return --force-yes for apt before 1.1, which downgrades only so. Refuse the unsigned packages it would accept."""
    if not re.match(r"apt (0\.|1\.0)", shell.run(["apt-get", "--version"], log=False)):
        return []
    output = shell.attempt(command + ["--force-yes", "--print-uris"], log=False)[1]
    if "cannot be authenticated" in output:
        raise Failure("unauthenticated", "A package is not signed by a key that this machine trusts.")
    return ["--force-yes"]


def _narrowed_sources(
    database: "Database", transaction: "Transaction", install: "dict[str, str]", scratch: str, keep: bool
) -> "list[str]":
    """Return the options under which apt sees the transaction's sources, and in them only what is to be installed."""
    os.chmod(scratch, 0o711)  # apt fetches lists into it, as a user of its own
    if transaction.private_lists:
        view = apt_lists.private_view(database.shell, transaction, scratch, keep)
        sources, lists = view.options(), view.lists
    else:
        sources, lists = [], places.machines_lists()
    narrowing = list_files.narrow(lists, sorted(install), scratch + "/lists")
    rival_builds.drop_unplanned(database, transaction, sources, scratch + "/lists")
    return sources + as_options(narrowing)


def _pin_versions(install: "dict[str, str]", scratch: str) -> "list[str]":
    """Write pins for these versions into `scratch`. Return the settings under which they are apt's only pins."""
    os.mkdir(scratch + "/empty")
    pins = ["Package: {}\nPin: version {}\nPin-Priority: 1001\n\n".format(*row) for row in install.items()]
    disk.write(scratch + "/preferences", "".join(pins).encode("utf-8"))
    return [
        "Dir::Etc::Preferences={}/preferences".format(scratch),
        "Dir::Etc::PreferencesParts={}/empty".format(scratch),
    ]
