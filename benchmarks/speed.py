"""Whole commands beside what they compete with, in throw-away machines. Needs root: `make bench`.

Each row runs its commands in turn, so that a busy moment hits them alike, and reports the medians.
"""

import argparse
import compileall
import json
import statistics
import sys

from tests.bed.cache import CHECKOUT, cached
from tests.bed.debian import debian, debian_535
from tests.bed.environment import ENVIRONMENT_INSIDE, PYTHON
from tests.bed.machine import Machine, inside
from tests.bed.shell import sh
from tests.bed.ubuntu import ubuntu, with_packages
from tests.standins import nvidia
from tests.standins import ubuntu as archive
from tests.standins.system import JAMMY

RIVALS = {"rigsolve": "rigsolve check", "cuda-doctor": "cuda-doctor", "env-doctor": "env-doctor check"}
FIRST = "first: "  # before a command, it has stackfix's cache emptied for each run
# As in Debian's and Ubuntu's container images. apt then parses all its lists at every start.
NO_BINARY_CACHE = 'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";\n'
# Run inside the machine, so that entering it is not part of any figure.
STOPWATCH = """
import json, os, subprocess, sys, tempfile, time
rounds, commands, first, use_cpu = json.loads(sys.argv[1])
clock = (lambda: sum(os.times()[2:4])) if use_cpu else time.perf_counter
times = [[] for _ in commands]
for _ in range(rounds):
    for command, taken in zip(commands, times):
        with tempfile.TemporaryDirectory() as empty:
            env = dict(os.environ, XDG_CACHE_HOME=empty) if command.startswith(first) else None
            words = command.removeprefix(first).split()
            start = clock()
            result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, env=env)
            taken.append(clock() - start)
        assert result.stdout and b"Traceback" not in result.stderr or "pass" in command, (command, result.stderr)
print(json.dumps(times))
"""
options = argparse.Namespace(rounds=21, apply_rounds=5, cpu=False)


def timed(machine, commands, rounds, user, env=None):
    """Return the seconds of each run of each command."""
    arguments = json.dumps([rounds, commands, FIRST, options.cpu])
    return json.loads(machine.run("python3", "-c", STOPWATCH, arguments, user=user, env=env, timeout=1800).stdout)


def medians(machine, *commands, env=None):
    """Return each command's median, after one round that fills the caches."""
    machine.run("sleep 2")  # stackfix caches nothing about files that are younger
    return [statistics.median(runs[1:]) for runs in timed(machine, commands, options.rounds + 1, "guest", env)]


def report(work, ours, beside, theirs):
    print(f"| {work} | {ours * 1000:.0f} ms | {beside} | {theirs * 1000:.0f} ms | {ours / theirs:.2f}× |", flush=True)


def booted(image, has_binary_cache):
    machine = Machine(image)
    if has_binary_cache:
        machine.run("apt-cache gencaches")
    else:
        machine.write("/etc/apt/apt.conf.d/00no-cache", NO_BINARY_CACHE)
        machine.run("rm -f /var/cache/apt/*.bin")
    return machine


def labelled(work, has_binary_cache):
    return work if has_binary_cache else f"{work}, no `pkgcache.bin`"


def rival(name):
    def install(folder):
        sh(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--only-binary=:all:",
            f"--python-version={PYTHON}",
            f"--target={folder}",
            name,
        )

    return inside(cached("rival", name, install))


def verify():
    with Machine(debian_535()) as machine:
        commands = []
        for name, command in RIVALS.items():
            commands.append(
                f"/usr/bin/env PYTHONPATH={rival(name)} {ENVIRONMENT_INSIDE}/bin/python {rival(name)}/bin/{command}"
            )
        ours = "stackfix verify --no-gpu-test"
        first, repeated, *theirs = medians(machine, FIRST + ours, ours, *commands)
    for command, seconds in zip(RIVALS.values(), theirs, strict=True):
        report("`verify --no-gpu-test`, first", first, f"`{command}`", seconds)
        report("`verify --no-gpu-test`, repeated", repeated, f"`{command}`", seconds)


def plan():
    apt = "apt-get -s install nvidia-driver"
    for has_binary_cache in (True, False):
        with booted(debian(), has_binary_cache) as machine:
            first, repeated, theirs = medians(machine, FIRST + "stackfix plan", "stackfix plan", apt)
        report(labelled("`plan`, first", has_binary_cache), first, f"`{apt}`", theirs)
        report(labelled("`plan`, repeated", has_binary_cache), repeated, f"`{apt}`", theirs)


def plan_with_more_versions():
    usual = nvidia.BEFORE_590 + nvidia.SINCE_590
    tenfold = tuple(f"{version.rpartition('.')[0]}.{number:02}" for version in usual for number in range(20, 30))
    seconds = []
    for drivers in (usual, tenfold):
        sources = [archive.archive(JAMMY, drivers=()), nvidia.repository("ubuntu2204", drivers=drivers)]
        with Machine(with_packages(ubuntu(JAMMY), "versions", sources)) as machine:
            seconds += medians(machine, "stackfix plan")
    report(f"`plan`, {len(tenfold)} driver versions", seconds[1], f"the same with {len(usual)}", seconds[0])


def apply():
    for has_binary_cache in (True, False):
        ours, by_hand = [], []
        for _ in range(options.apply_rounds):
            with booted(debian(headers=True), has_binary_cache) as machine:
                ours += timed(machine, ["stackfix apply --yes"], 1, "admin")[0]
                entry = json.loads(machine.run("cat /var/lib/stackfix/journal/*.json").stdout)
                assert entry["state"] == "awaiting-reboot", entry["error"]
            (step,) = (step for step in entry["plan"]["steps"] if step["kind"] == "change-packages")
            packages = " ".join(f"{change['name']}={change['version']}" for change in step["install"])
            with booted(debian(headers=True), has_binary_cache) as machine:
                command = f"apt-get -y install --no-install-recommends {packages}"
                by_hand += timed(machine, [command], 1, "root", {"DEBIAN_FRONTEND": "noninteractive"})[0]
                assert "nvidia-kernel-dkms" in machine.packages()
        mine, theirs = statistics.median(ours), statistics.median(by_hand)
        figures = f"{mine:.1f} s | `apt-get install` | {theirs:.1f} s | {mine - theirs:+.1f} s"
        print(f"| {labelled('`apply`', has_binary_cache)} | {figures} |", flush=True)


def start_up():
    with Machine(debian()) as machine:
        ours, python = medians(machine, "stackfix --help", f"{ENVIRONMENT_INSIDE}/bin/python -c pass")
    report("`--help`", ours, "`python -c pass`", python)


ROWS = {row.__name__: row for row in (verify, plan, plan_with_more_versions, apply, start_up)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--rounds", type=int, help="runs of each quick command")
    parser.add_argument("--apply-rounds", type=int, help="runs of apply")
    parser.add_argument("--cpu", action="store_true", help="count CPU time in place of wall time, on a busy machine")
    rows = parser.parse_args(namespace=options).rows
    if not ROWS.keys() >= set(rows):
        parser.error(f"the rows are {', '.join(ROWS)}")
    compileall.compile_dir(CHECKOUT / "repair", quiet=1)  # as pip does; the machines see the checkout read-only
    print("| work | median | beside | median | result |\n|---|---|---|---|---|")
    for name in rows or ROWS:
        ROWS[name]()


if __name__ == "__main__":
    main()
