"""What the steps of the build share."""

import json
import subprocess
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FILES = HERE / "files"
CHECKOUT = HERE.parent
PYTHON = "3.12"
GLIBC = "2.17"
# Where the packages put the bundle. It is also the prefix compiled into Python and OpenSSL, so only root may create it.
PREFIX = "/usr/lib/stackfix"
# Not python3: its directory leads the PATH of Ansible, and so of ssh and of inventory scripts.
INTERPRETER = "bin/stackfix-python"
STDLIB = f"lib/python{PYTHON}"
SITE = f"{STDLIB}/site-packages"
CONDA_OPTIONS = ("--yes", "--no-pyc", "--override-channels", "--channel", "conda-forge")

CondaPackage = dict[str, Any]


def run(*command: object, env: dict[str, str] | None = None) -> str:
    """Run a command and return its output. End the build with that output if it fails."""
    words = list(map(str, command))
    done = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout[-4000:]}")
    return done.stdout


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a hard link into a cache
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def conda_packages(environment: Path) -> dict[str, CondaPackage]:
    """Return conda's record of each package of an environment, by name."""
    records = [json.loads(path.read_bytes()) for path in sorted(environment.glob("conda-meta/*.json"))]
    return {record["name"]: record for record in records}
