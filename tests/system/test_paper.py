"""A paper machine reads like a throw-away machine that really went through the same installations."""

import json

import pytest

from repair.assess.assessment import assess
from repair.machine.snapshot import Snapshot
from repair.model.desired_state import DesiredState
from repair.planner.planning import make_plan
from tests import paper
from tests.bed.hardware import GTX_960, T4
from tests.bed.ubuntu import founding_machine, ubuntu_machine
from tests.standins.system import NOBLE

INSTALLED = "nvidia-headless-535 nvidia-utils-535"
PAIRS = {
    "founding": (founding_machine, [GTX_960] * 2, lambda: paper.founding().install("cuda digits"), DesiredState()),
    "noble": (
        lambda: ubuntu_machine(NOBLE, INSTALLED),
        [T4],
        lambda: paper.ubuntu(i386=True).install(INSTALLED),
        DesiredState(driver="570"),
    ),
}


def reading(snapshot, desired):
    machine, plan = assess(snapshot).machine, make_plan(snapshot, desired)
    return {
        "kernels": [kernel._replace(module=kernel.module._replace(signer="")) for kernel in machine.kernels],
        "libraries": [(library.path, library.package) for library in machine.driver.libraries],
        "driver": (machine.driver.loaded, machine.driver.max_cuda, machine.driver.dkms, machine.driver.nouveau_blocked),
        "toolkits": machine.toolkits,
        "cudnns": machine.cudnns,
        "stack": sorted((package.name, package.version, package.automatic) for package, _ in machine.packages.stack),
        "findings": plan.findings,
        "steps": [step.title for step in plan.steps],
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", PAIRS)
def test_both_give_the_same_machine_and_the_same_plan(boot, name):
    image, gpus, on_paper, desired = PAIRS[name]
    real = boot(image(), gpus)
    real.stackfix("snapshot", "-o", "/tmp/snapshot.json")
    taken = Snapshot.from_json(json.loads(real.read("/tmp/snapshot.json")))
    assert reading(on_paper().rebooted().snapshot(), desired) == reading(taken, desired)
