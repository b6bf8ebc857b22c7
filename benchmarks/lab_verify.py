"""`stackfix verify` against `ansible -m setup` on the same hosts, over SSH: python -m benchmarks.lab_verify [ROUNDS]

It needs root. The hosts are throw-away machines, so their work and the controller's share this machine's cores.
"""

import os
import statistics
import sys

from tests.bed.debian import debian_535
from tests.bed.environment import ENVIRONMENT_INSIDE
from tests.bed.lab import Lab

HOSTS = 20
FIRST = "stackfix verify, first"
COMMANDS = {
    "ansible -m setup": f"{ENVIRONMENT_INSIDE}/bin/ansible -i hosts.ini all -m setup",
    FIRST: "stackfix verify -i hosts.ini",
    "stackfix verify, repeated": "stackfix verify -i hosts.ini",
}


def measure(image, rounds):
    seconds = {name: [] for name in COMMANDS}
    with Lab() as lab:
        for number in range(HOSTS):
            # Real hosts differ in small ways, so none may be answered from another's result.
            lab.add(f"gpu{number:02}", image).write("/etc/modprobe.d/site.conf", f"# nvidia, host {number}\n")
        lab.run("sleep 2")  # stackfix caches nothing about files that are younger
        for _ in range(rounds):
            for name, command in COMMANDS.items():
                lab.run("for socket in .ansible/cp/*; do ssh -O exit -S $socket host; done; true", check=False)
                if name == FIRST:
                    for machine in (lab.controller, *lab.hosts.values()):
                        machine.run("rm -rf .cache/stackfix", user="admin")
                before = os.times()
                lab.run(command)
                after = os.times()
                cpu = after.children_user + after.children_system - before.children_user - before.children_system
                seconds[name].append((after.elapsed - before.elapsed, cpu))
    return seconds


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    results = measure(debian_535(), rounds)
    print(f"{HOSTS} Debian 12 hosts with whole package indexes; {os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}")
    for name, runs in results.items():
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        each = ", ".join(f"{elapsed:.1f}" for elapsed, _ in runs)
        print(f"  {name:<27}{wall:5.1f} s  (of {each}), with {cpu:.1f} s of the controller's processor time")
