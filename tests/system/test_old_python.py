"""repair/host under the oldest Python to be had. The lab's tests apply a plan with it."""

import json

import pytest

from repair.deploy import bundle
from repair.lab.remote_query import unpack
from tests.bed.environment import CHECKOUT_INSIDE
from tests.bed.lab_images import python
from tests.bed.machine import inside
from tests.bed.ubuntu import founding_machine

IMPORT_ALL_AND_PROBE = f"""
import importlib, json, pkgutil, sys
sys.path.insert(0, "{CHECKOUT_INSIDE}")
import repair.host
found = pkgutil.walk_packages(repair.host.__path__, "repair.host.", onerror=importlib.import_module)
names = [name for _, name, _ in found]
# Each as the first: whether Python 3.4 gets through a circle of imports depends on where it enters.
for name in names:
    for loaded in [loaded for loaded in sys.modules if loaded.startswith("repair.host.")]:
        vars(repair.host).pop(loaded.split(".")[2], None)
        del sys.modules[loaded]
    importlib.import_module(name)
for name in names:
    importlib.import_module(name)
foreign = [name for name in sys.modules if name.startswith("repair.") and not name.startswith("repair.host")]
print(json.dumps([sys.version_info[:2], foreign, repair.host.probe.take_snapshot()]))
"""


def test_every_host_module_imports_and_the_probe_reads_the_same(boot):
    old = inside(python("3.4", "3.5", "3.6"))
    machine = boot(founding_machine())
    answers = [
        json.loads(machine.run(path, "-ISB", "-c", IMPORT_ALL_AND_PROBE, user="guest", env=environment).stdout)
        for path, environment in ((f"{old}/bin/python3", {"LD_LIBRARY_PATH": f"{old}/lib"}), ("python3", {}))
    ]
    (version, foreign, by_old), (_, _, by_new) = answers
    assert (version <= [3, 6], foreign) == (True, [])
    assert by_old | {"taken": ""} == by_new | {"taken": ""}
    assert any("Package: nvidia-361\n" in index["packages"] for index in by_old["indexes"])


@pytest.mark.parametrize("start", ["- < question.py", "question.py"])
def test_a_question_is_answered_whatever_characters_the_sources_hold(boot, monkeypatch, start):
    # Wherever Python's buffers end in so long a run of three bytes, some end within a character.
    sources = {**bundle.asking_sources(), "repair/__init__.py": f"# {'…' * 10000}"}
    monkeypatch.setattr(bundle, "asking_sources", lambda: sources)
    old = inside(python("3.4", "3.5", "3.6"))
    reply = boot(founding_machine()).run(
        f"cd /tmp; cat > question.py; LD_LIBRARY_PATH={old}/lib {old}/bin/python3 -I -S {start}",
        user="guest",
        input=bundle.asking_program({"journal": True}),
    )
    assert unpack(json.loads(reply.stdout)["answer"])["journal"] == {}
