"""What `verify --for` and `plan --for` say of real projects, on paper machines from Pascal to Blackwell.

    python -m benchmarks.projects DIRECTORY [--reports DIRECTORY]

Each directory in DIRECTORY is a project. One that does not pin its frameworks is resolved through your index settings.
"""

import argparse
import io
import json
import statistics
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from repair.cli.main import main as stackfix
from repair.machine.snapshot import save
from tests import paper
from tests.bed.hardware import A100, P100, RTX_4090, RTX_5090, V100
from tests.standins.system import JAMMY

MACHINES = {
    "P100, 535": (P100, "nvidia-driver-535"),
    "V100, 580": (V100, "nvidia-driver-580"),
    "A100, 550": (A100, "nvidia-driver-550"),
    "RTX 4090, 570": (RTX_4090, "nvidia-driver-570"),
    "RTX 5090, 580": (RTX_5090, "nvidia-driver-580-open"),
}


def run(*arguments):
    """Return what a command prints as JSON for each machine, or its error."""
    output, errors = io.StringIO(), io.StringIO()
    with redirect_stdout(output), redirect_stderr(errors):
        stackfix([*map(str, arguments), "--json"])
    report = json.loads(output.getvalue() or "{}")
    return report.get("hosts") or [{"error": errors.getvalue() or report}] * len(MACHINES)


def verdict(report):
    """Name the workload's faults and warnings."""
    if "error" in report:
        return "refused"
    codes = {finding["code"] for finding in report["findings"] if finding["severity"] != "note"}
    codes.discard("security-update")  # of the machine's own driver
    if codes:
        return ", ".join(sorted(codes))
    return "fits" if any(finding["code"] == "workload-build" for finding in report["findings"]) else "silent"


def outcome(plan):
    if "error" in plan:
        return "refused"
    if plan["blocked"]:
        return "blocked"
    return "host change" if plan["steps"] else "command"


def has_verdict(said, planned):
    """Say whether the framework was judged. Where only the rest is unknown, the plan goes on."""
    return said not in ("refused", "silent") and not ("version-unknown" in said and planned == "blocked")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("projects", type=Path)
    parser.add_argument("--reports", type=Path, help="keep each project's reports here, to check them")
    options = parser.parse_args()
    if options.reports:
        options.reports.mkdir(parents=True, exist_ok=True)
    projects = sorted(path for path in options.projects.iterdir() if path.is_dir())
    judged, outcomes, seconds = 0, Counter(), []
    print("| project |", " | ".join(MACHINES), "| plan, s |\n|---|---|" + "---|" * len(MACHINES))
    with tempfile.TemporaryDirectory() as directory:
        snapshots = []
        for gpu, driver in MACHINES.values():
            machine = paper.ubuntu(JAMMY, [gpu], with_nvidia=True).install(driver).rebooted()
            snapshots.append(save(machine.snapshot(), Path(directory, f"{gpu.device}.json")))
        for project in projects:
            arguments = ["--snapshot", *snapshots, "--for", project]
            verdicts, started = run("verify", *arguments), time.monotonic()
            answers = zip(MACHINES, verdicts, run("plan", *arguments), strict=True)
            seconds.append(time.monotonic() - started)
            reports = {name: {"verify": report, "plan": plan} for name, report, plan in answers}
            if options.reports:
                (options.reports / f"{project.name}.json").write_text(json.dumps(reports, indent=1))
            cells = [(verdict(report["verify"]), outcome(report["plan"])) for report in reports.values()]
            judged += all(has_verdict(*cell) for cell in cells)
            outcomes.update(planned for _, planned in cells)
            print(f"| {project.name} |", " | ".join(map(": ".join, cells)), f"| {seconds[-1]:.0f} |", flush=True)
    print(f"\n{judged} of {len(projects)} projects get a verdict on every machine.")
    print("Plans:", ", ".join(f"{count} {name}" for name, count in outcomes.most_common()))
    print(f"A plan took {statistics.median(seconds):.0f} s at the median, and {max(seconds):.0f} s at most.")


if __name__ == "__main__":
    main()
