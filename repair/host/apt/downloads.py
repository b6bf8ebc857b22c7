"""A transaction's .deb files: downloading them, finding them, and reading what they hold."""

import os
import re
from urllib.parse import unquote

from ..package_manager import Contents
from ..package_setup import UNIT_FILE
from . import apt_archive, apt_get, deb_contents, dpkg
from .database import is_present

MYPY = False
if MYPY:
    from ..package_manager import Transaction
    from .database import Database


def download(database: "Database", transaction: "Transaction") -> None:
    with apt_get.command_for(database, transaction, pretend_finished=True) as command:
        options = ["--download-only"]
        if dpkg.was_interrupted():  # apt then refuses to take its locks, even to download
            options += ["-o", "Debug::NoLocking=true"]
        database.shell.run(command + options + apt_get.downgrade_options(database.shell, command))


def cached_deb(database: "Database", name: str, version: str) -> str:
    """Return the package's path in apt's cache, or "" if it is not there."""
    package, _, foreign = name.partition(":")
    architectures = [foreign] if foreign else [database.native, "all"]
    return max(apt_archive.find_deb(apt_archive.CACHE, package, version, each) for each in architectures)


def incoming_debs(database: "Database", transaction: "Transaction") -> "list[str]":
    """Return the files of the packages to install.

    A package has none if it could not be saved, or if it is unpacked already and so was not downloaded.
    """
    versions = transaction.install.items()
    if transaction.saved_in:
        paths = [os.path.join(transaction.saved_in, apt_archive.deb_name(*version)) for version in versions]
        return list(filter(os.path.isfile, paths))
    paths = [cached_deb(database, name, version) for name, version in versions]
    if not all(paths):
        paths += _local_debs(database, transaction)
    return list(filter(None, paths))


def inspect(database: "Database", transaction: "Transaction") -> Contents:
    """Read the downloaded packages. Raise Failure if one holds a file of a package that stays."""
    packages = database.read()
    incoming = {}
    new_paths = set()  # type: set[str]
    for deb in deb_contents.read_all(database.shell, incoming_debs(database, transaction)):
        incoming[deb.stanza.name(database.native)] = deb
        new_paths |= deb.paths
    staying, outgoing = {}, {}
    old_paths = set()  # type: set[str]
    for name, stanza in packages.items():
        if not is_present(packages, name):
            continue
        if name in transaction.remove:
            outgoing[name] = dpkg.files_of(stanza)
            old_paths |= outgoing[name]
        elif name in incoming:
            old_paths |= dpkg.files_of(stanza)
        else:
            staying[name] = stanza
    if incoming and not transaction.as_found:
        deb_contents.refuse_conflicts(database.shell, incoming, staying)
    contents = Contents()
    contents.superseded = deb_contents.superseded(outgoing, new_paths)
    old_units = _units(old_paths)
    contents.units = {unit: unit in old_units for unit in old_units ^ _units(new_paths)}
    return contents


def _local_debs(database: "Database", transaction: "Transaction") -> "list[str]":
    """Find the packages of a file: source, such as a local installer's, which apt does not copy to its cache."""
    with apt_get.command_for(database, transaction, pretend_finished=True) as command:
        output = database.shell.attempt(command + ["--print-uris", "--force-yes"], log=False)[1]
    return [unquote(path) for path in re.findall(r"(?m)^'file:(/.+)' ", output)]


def _units(paths: "set[str]") -> "set[str]":
    return {os.path.basename(path) for path in paths if UNIT_FILE.fullmatch(path)}
