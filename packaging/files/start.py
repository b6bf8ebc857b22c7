"""Start stackfix inside a bundle. The first argument is the file that the user ran."""

import os
import sys

from repair.model import program


def is_on_path(path: str) -> bool:
    """Say whether the shell finds this very file by its name."""
    for directory in os.get_exec_path():
        found = os.path.join(directory, os.path.basename(path))
        if os.path.isfile(found) and os.access(found, os.X_OK):
            return os.path.samefile(found, path)
    return False


def typed_as(path: str) -> tuple[str, ...]:
    with_directory = path if "/" in path else f"./{path}"
    if not os.access(path, os.X_OK):  # it has no x bit, or lies on a noexec file system
        return ("sh", with_directory)
    was_found_by_name = os.path.isabs(path) and is_on_path(path)
    return (os.path.basename(path) if was_found_by_name else with_directory,)


file = sys.argv.pop(1)
if sys.argv[1:2] == ["--bundled-python"]:
    os.execv(sys.executable, [sys.executable, "-B", *sys.argv[2:]])
program.started_from_bundle(os.path.realpath(file), typed_as(file))

from repair.cli.main import run_as_program  # noqa: E402 - some modules build their commands on import

run_as_program()
