"""Where the time of `verify --no-gpu-test` goes, on the machine of `benchmarks.speed`. Needs root."""

import json
import statistics

from tests.bed.debian import debian_535
from tests.bed.environment import ENVIRONMENT_INSIDE
from tests.bed.machine import Machine

ROUNDS = 11
# The parts run one after another here; the command overlaps them. Nothing is cached.
PARTS = """
import gc, json, time
gc.set_threshold(100_000)
times, last = {}, time.perf_counter()
def done(part):
    global last
    now = time.perf_counter()
    times[part], last = times.get(part, 0) + now - last, now
from repair.cli.main import build_parser
build_parser("verify")
done("importing the command")
from repair.host import probe
def uncached(name, patterns, facts, work):
    if name != "indexes":
        return work()[0]
    done("the probe, with its imports")
    result = work()[0]
    done("reading apt's indexes")
    return result
snapshot = probe.take_snapshot(uncached)
done("the probe, with its imports")
import repair.workflows.verify, repair.views.findings
from repair.assess import assessment
done("importing the checks")
from repair.backends.apt.backend import AptBackend
del AptBackend.begin_upgrade
upgrade_risks = assessment.upgrade_risks
def timed(*arguments):
    done("parsing, and the checks")
    result = upgrade_risks(*arguments)
    done("simulating the upgrade with apt")
    return result
assessment.upgrade_risks = timed
assessment.assess(assessment.Snapshot.from_json(snapshot))
done("parsing, and the checks")
print(json.dumps(times))
"""

if __name__ == "__main__":
    with Machine(debian_535()) as machine:
        command = f"{ENVIRONMENT_INSIDE}/bin/python", "-c", PARTS
        runs = [json.loads(machine.run(*command, user="guest").stdout) for _ in range(ROUNDS)]
    for part in runs[0]:
        print(f"| {part} | {statistics.median(run[part] for run in runs) * 1000:.0f} ms |")
