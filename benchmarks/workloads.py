"""How long `--for` takes on a pinned project, as a whole command against a snapshot, where no index answers."""

import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from repair.machine.snapshot import save
from tests import paper
from tests.bed.hardware import A100
from tests.standins.system import JAMMY

ROUNDS = 7
PACKAGES = 200
SOURCES = 300


def cpu_seconds(*arguments):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    command = [sys.executable, "-m", "repair", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode < 3 and "version-unknown" not in result.stdout, result
    return used() - before


def main():
    with tempfile.TemporaryDirectory() as directory, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        os.environ["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        machine = paper.ubuntu(JAMMY, [A100], with_nvidia=True).install("nvidia-driver-570").rebooted()
        # An installed stackfix has its bytecode, which a checkout may not.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=directory)
        snapshot = save(machine.snapshot(), Path(directory, "a100.json"))
        project = Path(directory, "project")
        project.mkdir()
        for number in range(SOURCES):
            Path(project, f"module{number}.py").write_text("import torch\n" + "value = torch.zeros(1)\n" * 400)
        requirements = project / "requirements.txt"
        others = [f"package{number}==1.{number}" for number in range(PACKAGES - 2)]
        requirements.write_text("\n".join(["torch==2.11.0", "torchvision==0.26.0", *others]))
        plain = ["verify", "--snapshot", str(snapshot)]
        with_project = ["--snapshot", str(snapshot), "--for", project]
        commands = {"verify": plain, "verify --for": ["verify", *with_project], "plan --for": ["plan", *with_project]}
        # In turn, so that a busy moment hits both alike. The first round only warms the caches.
        rounds = [[cpu_seconds(*arguments) for arguments in commands.values()] for _ in range(ROUNDS + 1)][1:]
        for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
            print(f"| {name} | {statistics.median(times):.2f} s of CPU |")


if __name__ == "__main__":
    main()
