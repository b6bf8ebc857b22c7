"""The files in a backup: saving them, comparing them with what is there now, and restoring them."""

import contextlib
import hashlib
import os
import stat

from ..locations import PRIVATE_DIR
from ..package_setup import unit_state_files
from ..system import disk
from ..system.failure import Failure
from ..text import UNDECODED

MYPY = False
if MYPY:
    from .. import schema
    from .context import Context

_MANIFEST = "/files.json"
_ADDED = "/added.json"  # the contents of the configuration files that came with new packages


def save(context: "Context", paths: "list[str]") -> "dict[str, schema.SavedFile]":
    """Copy the files that an inherited backup does not have yet. Return the manifest of all saved files."""
    manifest = _manifest(context) if context.entry["before"] else {}
    for path in paths:
        if path not in manifest:
            manifest[path] = _save_file(context, path)
    disk.write_json(context.backup_dir + _MANIFEST, manifest, 0o600)
    return manifest


def record_final_contents(context: "Context") -> None:
    """Record each file as the change leaves it, so that a rollback can recognise later edits."""
    manifest = _manifest(context)
    for path, saved in manifest.items():
        saved["left"] = _content_of(path)
    disk.write_json(context.backup_dir + _MANIFEST, manifest, 0o600)
    added = [name for name, was in context.entry["before"].get("packages", {}).items() if was["version"] is None]
    if added:
        contents = {path: _content_of(path) for path in context.manager.config_files(added)}
        disk.write_json(context.backup_dir + _ADDED, contents, 0o600)


def differing(context: "Context", paths: "list[str]") -> "list[str]":
    """Return the paths that are no longer as they were saved."""
    manifest = _manifest(context)
    return [path for path in paths if _content_of(path) != manifest[path]["content"]]


def keep_later_edits(context: "Context", paths: "list[str]") -> None:
    """Keep a copy of each of these files that was edited after the change."""
    manifest = _manifest(context)
    for path in differing(context, paths):
        _keep_if_edited(context, path, manifest[path].get("left"))


def keep_edits_of_packages(context: "Context", names: "list[str]") -> None:
    """Keep a copy of the edited configuration files of packages that came with the change, and are about to go."""
    final_contents = disk.read_json(context.backup_dir + _ADDED)
    for path in sorted(set(context.manager.config_files(names)) - set(context.entry["before"]["config_files"])):
        _keep_if_edited(context, path, final_contents.get(path))


def restore(context: "Context", paths: "list[str]") -> None:
    """Make these paths as they were saved, whatever they hold now."""
    manifest = _manifest(context)
    changed = differing(context, paths)
    for path in paths:
        saved = manifest[path]
        if saved["kind"] == "absent":
            disk.remove(path)
            for directory in saved["new_folders"]:
                with contextlib.suppress(OSError):  # something else lives there by now
                    os.rmdir(directory)
        elif saved["kind"] == "link" and path in changed:
            disk.link(path, saved["target"])
        elif saved["kind"] == "file" and path in changed:
            user, group = saved["owner"]
            disk.copy(copy_path(context, path), path, saved["mode"], (user, group))


def remove_added_unit_links(context: "Context") -> None:
    """Undo the enabling and masking of the units that came or went with the change, unless their package stays."""
    backup = context.entry["before"]
    for unit, existed in backup.get("units", {}).items():
        if existed or not os.path.exists("/lib/systemd/system/" + unit):
            for path in set(unit_state_files(unit)) - set(backup["config_files"]):
                disk.remove(path)


def copy_path(context: "Context", path: str) -> str:
    """Return where the backup keeps its copy of a file."""
    return "{}/files/{}".format(context.backup_dir, hashlib.sha256(path.encode("utf-8")).hexdigest())


def _keep_if_edited(context: "Context", path: str, final_content: "str | None") -> None:
    content = _content_of(path)
    if content.startswith("file ") and final_content not in (content, None):
        copy = "{}/edited/{:06}{}".format(PRIVATE_DIR, context.entry["id"], path)
        disk.copy(path, copy, 0o600)
        context.notes.append("{} had been edited since the change. That version is kept as {}".format(path, copy))


def _manifest(context: "Context") -> "dict[str, schema.SavedFile]":
    return dict(disk.read_json(context.backup_dir + _MANIFEST))


def _content_of(path: str) -> str:
    if os.path.islink(path):
        return "link " + os.readlink(path)
    if os.path.isfile(path):
        return "file " + disk.sha256(path)
    return "other" if os.path.exists(path) else "absent"


def _save_file(context: "Context", path: str) -> "schema.SavedFile":
    if UNDECODED in path:
        message = "No backup can be made of {}, whose name is not UTF-8. Purge its package, and plan again."
        raise Failure("not-utf-8", message.format(path))
    content = _content_of(path)
    saved = {"kind": content.split()[0], "content": content}  # type: schema.SavedFile
    if saved["kind"] == "link":
        saved["target"] = os.readlink(path)
    elif saved["kind"] == "file":
        status = os.stat(path)
        saved["mode"] = stat.S_IMODE(status.st_mode)
        saved["owner"] = [status.st_uid, status.st_gid]
        disk.copy(path, copy_path(context, path), 0o600)
    else:
        saved["new_folders"] = []
        while not os.path.lexists(os.path.dirname(path)):
            path = os.path.dirname(path)
            saved["new_folders"].append(path)
    return saved
