"""Everything that a controller wants from a host, other than a change to its stack.

Answers travel packed, so that nothing on the way can take a host's text for a template.
"""

import base64
import json
import os
import subprocess
import zlib

from .probe import take_snapshot
from .probe.reader import SYSTEM_PATH
from .scratch import choose_tmpdir
from .text import decode

MYPY = False
if MYPY:
    from typing import Any

    from .probe.caching import Cache

    Message = dict[str, Any]

SIMULATORS = ("apt-get", "apt-cache")
SLURM_TOOLS = ("scontrol", "squeue")
SLURM_SECONDS = 120


def pack(message: "Message") -> str:
    return decode(base64.b64encode(zlib.compress(json.dumps(message).encode(), 1)))


def reply(question: "Message", cache: "Cache") -> "Message":
    """Return the result of the task that asked: the packed answer, or a failure."""
    choose_tmpdir()
    try:
        return {"answer": pack(answer(question, cache))}
    except Exception as error:
        return {"failed": True, "code": "probe-failed", "msg": "{}: {}".format(type(error).__name__, error)}


def answer(question: "Message", cache: "Cache") -> "Message":
    found = {"boot": boot_id()}  # type: Message
    if question.get("snapshot"):
        found["snapshot"] = take_snapshot(cache)
    driver_hangs = False
    if question.get("gpu_health"):
        from .gputest import health

        found["gpu_health"] = health.read_health()
        driver_hangs = health.has_hung(found["gpu_health"])
    if question.get("gpu_test") and not driver_hangs:
        from . import container_test, gputest

        results = gputest.run_all()
        found["gpu_test"] = dict(results, containers=container_test.run_all(results["gpus"]))
    if question.get("journal"):
        from .transaction import journal

        found["journal"] = journal.texts()
    if "refresh" in question:
        from .probe.refreshed import refreshed

        found["refreshed"] = refreshed(question["refresh"])
    if "simulate" in question:
        found["results"] = [simulate(question["simulate"])]
    if "slurm" in question:
        found["results"] = [run_slurm(argv) for argv in question["slurm"]]
    return found


def boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return ""


def simulate(request: "Message") -> "list[Any]":
    """Run the controller's simulation in a copy of its directory, whose path is `request["folder"]` there."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="stackfix-") as folder:

        def moved(text: str) -> str:
            return text.replace(request["folder"], folder)

        for name, content in request["files"]:
            if content is None:
                os.mkdir(os.path.join(folder, name))
            else:
                with open(os.path.join(folder, name), "wb") as file:
                    file.write(moved(content).encode("utf-8", "surrogateescape"))
        environment = {name: moved(value) for name, value in request["environment"].items()}
        argv = [moved(word) for word in request["argv"]]
        status, output, errors = _run(argv, SIMULATORS, dict(environment, PATH=SYSTEM_PATH), request["seconds"])
        return [status, output.replace(folder, request["folder"]), errors.replace(folder, request["folder"])]


def run_slurm(argv: "list[str]") -> "list[Any]":
    # The site's own PATH and SLURM_CONF count; a user's SQUEUE_USERS would hide other people's jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCONTROL_"))}
    environment["PATH"] = os.pathsep.join([os.environ.get("PATH", SYSTEM_PATH), SYSTEM_PATH, "/opt/slurm/bin"])
    return _run(argv, SLURM_TOOLS, environment, SLURM_SECONDS)


def _run(argv: "list[str]", allowed: "tuple[str, ...]", environment: "dict[str, str]", seconds: float) -> "list[Any]":
    """Return the status, output and errors. The status is None if the program did not run to its end."""
    if argv[0] not in allowed:
        return [None, "", "{} is not a program that stackfix runs".format(argv[0])]
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that Ctrl-C does not cut it short.
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
    except OSError as error:
        return [None, "", "{} could not be started: {}".format(argv[0], error.strerror)]
    try:
        output, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return [None, "", "{} gave no answer in {} s".format(argv[0], seconds)]
    return [process.returncode, decode(output), decode(errors)]
