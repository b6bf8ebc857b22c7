"""A .deb made from an installed package's files, for a version that no archive has any more."""

import io
import os
import re
import tarfile

from ..system import disk

MYPY = False
if MYPY:
    from typing import IO, Callable

    from ..system.shell import Shell
    from .dpkg import Stanza

_ABOUT_THIS_MACHINE = ("Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited")
_DIVERSION = re.compile(r"(?:diverted by \S+|locally diverted) to: (/.*)")
_AR_HEADER_SIZE = 60


def repack(shell: "Shell", package: "Stanza", path: str) -> None:
    files = _files(shell, package.full_name())
    members = shell.run(["dpkg-query", "--control-path", package.full_name()], log=False).split()
    control = {member.rpartition(".")[2]: disk.read_bytes(member) or b"" for member in members}
    control["control"] = package.without(*_ABOUT_THIS_MACHINE).encode("utf-8")
    conffiles = [name for name in package.conffiles(obsolete=False) if name in files]
    control["conffiles"] = "".join(name + "\n" for name in conffiles).encode("utf-8")
    with open(path, "wb") as deb:
        deb.write(b"!<arch>\n")
        _add_member(deb, "debian-binary", lambda: deb.write(b"2.0\n"))
        _add_member(deb, "control.tar.gz", lambda: _write_control(deb, control))
        _add_member(deb, "data.tar.gz", lambda: _write_data(deb, files))


def _files(shell: "Shell", name: str) -> "dict[str, str]":
    """Map each path of the package that still exists to where it is, which a diversion may have changed."""
    places = {}
    path = ""
    for line in shell.run(["dpkg-query", "--listfiles", name], log=False, decode=os.fsdecode).split("\n"):
        diversion = _DIVERSION.fullmatch(line)
        if diversion:
            places[path] = diversion.group(1)
        elif line.startswith("/"):
            path = line
            places[path] = path
    return {path: place for path, place in places.items() if os.path.lexists(place)}


def _write_control(deb: "IO[bytes]", control: "dict[str, bytes]") -> None:
    with _open_tar(deb) as tar:
        for name, content in sorted(control.items()):
            if content:
                member = tarfile.TarInfo("./" + name)
                member.size = len(content)
                member.mode = 0o755 if name in ("preinst", "postinst", "prerm", "postrm", "config") else 0o644
                tar.addfile(member, io.BytesIO(content))


def _write_data(deb: "IO[bytes]", files: "dict[str, str]") -> None:
    folders = {os.path.dirname(path) for path in files}
    # dpkg wants directories before their files, and links after their targets.
    order = sorted(files, key=lambda path: (path not in folders and os.path.islink(files[path]), path))
    with _open_tar(deb) as tar:
        for path in order:
            # The package's /lib is a directory, though on this machine it may be a link to /usr/lib.
            place = os.path.realpath(files[path]) if path in folders else files[path]
            tar.add(place, "." if path == "/." else "." + path, recursive=False)


def _open_tar(deb: "IO[bytes]") -> tarfile.TarFile:
    return tarfile.open(fileobj=deb, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT)


def _add_member(deb: "IO[bytes]", name: str, write: "Callable[[], object]") -> None:
    start = deb.tell()
    deb.write(b" " * _AR_HEADER_SIZE)
    write()
    size = deb.tell() - start - _AR_HEADER_SIZE
    deb.seek(start)
    deb.write("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n".format(name, 0, 0, 0, 100644, size).encode("ascii"))
    deb.seek(0, os.SEEK_END)
    deb.write(b"\n" * (size % 2))
