"""What verify says of container engines, and what a plan does about it."""

import json
from dataclasses import replace
from functools import cache

import pytest
import yaml

from repair.assess.assessment import assess
from repair.checks import containers as checks
from repair.host.engines import daemons
from repair.host.engines.cdi import MANAGED_SPEC, VENDOR_SETTINGS
from repair.host.engines.settings import CONTAINERD_CONFIG, DOCKER_CONFIG
from repair.host.locations import CDI_FILES, CDI_SCRIPT_FILE, CDI_VENDOR_FILE, DESIRED_STATE_FILE, PODMAN_HOOK_FILE
from repair.machine.reading import read_machine
from repair.machine.snapshot import load, save
from repair.model import steps
from repair.model.desired_state import DesiredState
from repair.model.plan_storage import plan_to_json
from repair.planner.fixes import containers as fixes
from repair.planner.planning import make_plan
from repair.views.plan import plan_lines
from repair.workflows.sources import SnapshotSource
from repair.workflows.verify import verify
from tests import paper
from tests.paper.applying import execute
from tests.paper.containers import spec_text
from tests.standins.system import NOBLE
from tests.unit.images.making import CUDA_12_4, layout

HAND_MADE = "/etc/cdi/nvidia.yaml"
DROP_IN = "/etc/systemd/system/docker.service.d/site.conf"
SYSTEMD = {"/run/systemd/system/x": "", "/sys/fs/cgroup/cgroup.controllers": ""}
WANTED = {DESIRED_STATE_FILE: '{"format": 1, "wish": {"containers": true}}'}
NVIDIA = 'runtimes.nvidia.path = "nvidia-container-runtime"'
CGROUPFS, CDI = 'exec-opts = ["native.cgroupdriver=cgroupfs"]', "features.cdi = true"
ASKS_FOR_SYSTEMD = {DOCKER_CONFIG: '{"exec-opts": ["native.cgroupdriver=systemd"]}'}
V2 = 'plugins."io.containerd.grpc.v1.cri"'


@cache
def bare():
    return paper.ubuntu(NOBLE, with_nvidia=True).install("nvidia-driver-570").rebooted()


@cache
def with_toolkit():
    return bare().install("nvidia-container-toolkit=1.17.8-1")


@cache
def assessed():
    return assess(with_toolkit().snapshot()).machine


def machine_with(files, start=None, **versions):
    programs = {f"/usr/bin/{name}": f"#!/bin/sh\necho {version}\n" for name, version in versions.items()}
    start = start or with_toolkit()
    return start.but(files=start.files | programs | files)


def read(machine):
    """Read it without the package manager, whose part is the same on all of these."""
    return read_machine(machine.snapshot(), assessed().system, assessed().packages)


def found(machine):
    return {(str(finding.code), finding.severity) for finding in checks.check(read(machine))}


def fixed(machine):
    """Return the fixes' steps and the machine after them, having checked that they are all that it needs."""
    now = read(machine)
    _, planned = fixes.fix(now, now, DesiredState())
    plan = replace(bare_plan(), steps=(*planned, steps.RefreshCdi(title="", path=MANAGED_SPEC)))
    after = execute(machine, plan)
    assert fixes.fix(read(after), read(after), DesiredState())[1] == []
    assert [finding for finding in checks.check(read(after)) if finding.severity != "note" and not finding.live] == []
    return planned, after


@cache
def bare_plan():
    return replace(bare().plan(), remember={})


def added(planned):
    return [line for step in planned if isinstance(step, steps.EditSettings) for line in step.added]


def process(pid, name, *arguments, uid=0):
    files = {"comm": name[:15] + "\n", "cmdline": "\0".join([name, *arguments]), "status": f"Uid:\t{uid}\t{uid}\n"}
    files["stat"] = f"{pid} ({name}) S" + " 0" * 18 + " 500"
    return {"/proc/1/comm": "systemd\n"} | {f"/proc/{pid}/{file}": text for file, text in files.items()}


def driver_of(machine):
    return machine.loaded.version


@pytest.mark.parametrize(
    ("version", "files", "lines"),
    [
        ("20.10.24", {}, [NVIDIA]),
        ("20.10.24", SYSTEMD, [NVIDIA, CGROUPFS]),
        ("20.10.24", ASKS_FOR_SYSTEMD, [NVIDIA, CGROUPFS]),
        ("26.1.5", SYSTEMD, [NVIDIA, CGROUPFS, CDI]),
        ("26.1.5", ASKS_FOR_SYSTEMD, [NVIDIA, CDI]),
        ("26.1.5", {DOCKER_CONFIG: '{"exec-opts": ["native.cgroupdriver = systemd"]}'}, [NVIDIA, CDI]),
        ("24.0.7", {DOCKER_CONFIG: '{"exec-opts": ["Native.CgroupDriver= systemd"]}'}, [NVIDIA, CGROUPFS]),
        ("24.0.7", SYSTEMD | {DOCKER_CONFIG: '{"exec-opts": [" native.cgroupdriver =cgroupfs"]}'}, [NVIDIA]),
        ("26.1.5", SYSTEMD | {"/usr/bin/kubelet": ""}, [NVIDIA, CDI]),
        ("26.1.5", {DOCKER_CONFIG: '{"features": {"cdi": false}}'}, [NVIDIA]),
        (
            "28.2.2",
            {DOCKER_CONFIG: '{"cdi-spec-dirs": ["/srv"]}'},
            [NVIDIA, 'cdi-spec-dirs = ["/srv", "/var/run/cdi"]'],
        ),
        ("29.2.0", SYSTEMD, [NVIDIA]),
        # dockerd does not start if the file repeats a flag.
        (
            "27.5.1",
            SYSTEMD | process(9, "dockerd", "--feature", "a", "--exec-opt=native.cgroupdriver=systemd"),
            [NVIDIA],
        ),
        ("24.0.7", {DROP_IN: "ExecStart=dockerd \\\n --add-runtime=nvidia=nvidia-container-runtime"}, []),
    ],
)
def test_docker_gets_what_its_version_needs(version, files, lines):
    assert added(fixed(machine_with(files | WANTED, dockerd=version))[0]) == lines


def test_the_set_up_that_loses_gpus_on_a_reload_is_repaired_unasked_and_nothing_else_is_set():
    machine = machine_with(SYSTEMD, dockerd="26.1.5")
    assert found(machine) == {("container-cgroups", "warning")}
    planned, after = fixed(machine)
    assert (added(planned), len(planned), found(after)) == ([CGROUPFS], 1, set())
    assert fixed(machine.write(DESIRED_STATE_FILE, '{"format": 1, "wish": {"containers": false}}'))[0] == []


@pytest.mark.parametrize(
    ("version", "text", "section", "keys"),
    [
        ("1.6.20", None, V2, ["version", "runc.runtime_type", "nvidia.runtime_type", "BinaryName"]),
        (
            "1.7.24",
            "[plugins.cri]\n",
            "plugins.cri",
            ["runc.runtime_type", "nvidia.runtime_type", "BinaryName", "enable_cdi"],
        ),
        ("2.1.0", "version = 3\n", 'plugins."io.containerd.cri.v1.runtime"', ["nvidia.runtime_type", "BinaryName"]),
        (
            "2.1.0",
            f"version = 2\n[{V2}.containerd.runtimes.runc.options]\nSystemdCgroup = true",
            V2,
            ["nvidia.runtime_type", "BinaryName", "nvidia.options.SystemdCgroup"],
        ),
        ("1.7.24", 'disabled_plugins = ["cri"]\n', "", []),
    ],
)
def test_containerd_gets_the_keys_of_its_configurations_version(version, text, section, keys):
    lines = added(fixed(machine_with({CONTAINERD_CONFIG: text} | WANTED, containerd=version))[0])
    assert len(lines) == len(keys)
    for line, key in zip(lines, keys, strict=True):
        assert line.startswith((f"{section}.", "version")) and f"{key} = " in line


def test_the_import_that_replaces_the_cri_section_is_the_file_to_edit():
    files = {CONTAINERD_CONFIG: f'version = 2\nimports = ["conf.d/*.toml"]\n[{V2}]\n'}
    files |= {"/etc/containerd/conf.d/a.toml": f"[{V2}.registry]\n", "/etc/containerd/conf.d/b.toml": "[debug]\n"}
    assert fixed(machine_with(files | WANTED, containerd="1.7.24"))[0][0].path == "/etc/containerd/conf.d/a.toml"


def test_dockers_other_exec_options_stay_and_are_not_shown():
    text = '{"exec-opts": ["native.cgroupdriver=systemd", "native.umask=zqx"]}'
    planned, after = fixed(machine_with({DOCKER_CONFIG: text}, dockerd="24.0.7"))
    assert "zqx" not in str(planned)
    assert after.files[DOCKER_CONFIG] == '{"exec-opts": ["native.umask=zqx", "native.cgroupdriver=cgroupfs"]}'


def test_dgx_os_keeps_its_own_set_up_unless_containers_are_asked_for():
    machine = read(machine_with(SYSTEMD | {HAND_MADE: spec_text("535.104.05")}, dockerd="28.2.2"))
    machine = replace(machine, system=machine.system._replace(dgx=True))
    assert {(finding.severity, finding.live) for finding in checks.check(machine)} == {
        ("fault", True),
        ("warning", True),
    }
    assert fixes.fix(machine, machine, DesiredState())[1] == []


def test_a_containerd_that_only_serves_docker_is_no_engine():
    assert read(machine_with({}, dockerd="28.2.2", containerd="1.7.24")).containers.summary == "Docker 28.2.2"


def test_a_runtime_that_points_at_nothing_is_pointed_at_the_toolkit_or_else_removed():
    text = '{"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": "/usr/local/nvidia/runtime"}}, "mtu": 1}'
    machine = machine_with({DOCKER_CONFIG: text}, dockerd="24.0.7")
    (finding,) = checks.check(read(machine))
    assert (finding.code, finding.severity) == ("container-runtime", "fault") and DOCKER_CONFIG in finding.message
    assert added(fixed(machine)[0]) == [NVIDIA]
    assert fixed(machine_with({DOCKER_CONFIG: text}, bare(), dockerd="24.0.7"))[1].files[DOCKER_CONFIG] == '{"mtu": 1}'


@pytest.mark.parametrize(
    ("specs", "words"),
    [
        ({HAND_MADE: spec_text("535.104.05")}, "names the libraries of driver 535.104.05"),
        ({HAND_MADE: spec_text("{driver}", "0.7.0")}, "Podman 4.9.3 cannot parse"),
        ({HAND_MADE: spec_text("{driver}", library_directory="/gone")}, "files that are gone"),
        ({HAND_MADE: ""}, "empty or damaged"),
        ({HAND_MADE: spec_text("{driver}"), "/etc/cdi/gpu.yaml": spec_text("{driver}")}, "define the same GPUs"),
        ({"/etc/cdi/n.json": json.dumps(yaml.safe_load(spec_text("470.1")))}, "driver 470.1"),
    ],
)
def test_a_spec_that_does_not_work_is_a_fault_and_gives_way_to_the_managed_one(specs, words):
    files = {path: text.replace("{driver}", driver_of(bare())) for path, text in specs.items()}
    other = {"/etc/cdi/other.yaml": spec_text("1.1").replace("nvidia.com/gpu", "k8s.example/gpu")}
    machine = machine_with(files | other, podman="4.9.3")
    (fault,) = (finding for finding in checks.check(read(machine)) if finding.severity == "fault")
    assert words in fault.message and next(iter(specs)) in fault.message + str(fault.evidence)
    after = fixed(machine)[1]
    assert [spec.path for spec in read(after).containers.specs] == [MANAGED_SPEC]
    assert after.files["/etc/cdi/other.yaml"] and found(after) == set()


@pytest.mark.parametrize(
    ("version", "present", "absent"),
    [
        ("3.4.4", [PODMAN_HOOK_FILE], ["no-additional-gids"]),
        ("4.2.0", ["type-index", "no-additional-gids"], [PODMAN_HOOK_FILE]),
        ("4.9.3", ["no-additional-gids", CDI_VENDOR_FILE], ["type-index"]),
        ("5.4.2", [], ["no-additional-gids", CDI_VENDOR_FILE]),
    ],
)
def test_podman_gets_what_its_version_can_read(version, present, absent):
    machine = machine_with(WANTED, podman=version)
    assert "fault" in dict(found(machine)).values()
    files = fixed(machine)[1].files
    everything = " ".join(files) + files[CDI_SCRIPT_FILE]
    assert [word for word in present + absent if word in everything] == present


def test_the_spec_stays_where_the_toolkits_own_service_is_told_to_write_it():
    files = {VENDOR_SETTINGS: f"NVIDIA_CTK_CDI_OUTPUT_FILE_PATH={HAND_MADE}\n"} | WANTED
    assert [spec.path for spec in read(fixed(machine_with(files, podman="5.4.2"))[1]).containers.specs] == [HAND_MADE]


def test_apptainer_needs_only_the_service():
    (step,), _ = fixed(machine_with(WANTED, bare(), apptainer="1.4.5"))
    assert CDI_SCRIPT_FILE in step.paths


def test_a_snap_and_a_rootless_docker_are_named():
    snap = {"/snap/docker/current/meta": ""}
    assert found(machine_with(snap)) == {("container-snap", "warning")}
    assert found(machine_with(snap | WANTED)) == {("container-snap", "fault")}
    rootless = machine_with(process(9, "dockerd", uid=1000), dockerd="26.1.5")
    assert "rootless" in next(checks.check(read(rootless))).message and not read(rootless).containers.engines[0].running


def test_containers_from_nothing_to_a_driver_change_and_to_no_driver(tmp_path):
    secrets = {
        DOCKER_CONFIG: '{"proxies": {"http-proxy": "http://u:zqx@p"}, "log-opts": {"splunk-token": "zqx"}}',
        CONTAINERD_CONFIG: f'version = 2 # zqx\n[{V2}.registry.configs."zqx.example".auth]\npassword = "zqx"\n',
        HAND_MADE: spec_text(driver_of(bare())) + "  env:\n  - TOKEN=zqx\n",
        DROP_IN: "Environment=HTTP_PROXY=http://u:zqx@p\n",
    }
    running = process(9, "dockerd", "--http-proxy=http://u:zqx@p")
    machine = machine_with(secrets | running, bare(), dockerd="26.1.5", containerd="1.7.24", podman="4.9.3")
    plan = machine.plan(containers=True)
    shown = "\n".join(plan_lines(plan))
    mailed = save(machine.snapshot(), tmp_path / "snapshot.json")
    assert "zqx" not in json.dumps([machine.snapshot().to_json(), plan_to_json(plan)]) + shown
    assert make_plan(load(mailed), DesiredState(containers=True)) == plan
    assert f"+ {CDI}" in shown
    assert "lacks NVIDIA's container toolkit" in shown and "plan --containers" not in shown
    assert [step.kind for step in plan.steps[-2:]] == ["refresh-cdi", "restart-engine"]

    machine = machine.execute(plan)
    assert (machine.plan().steps, found(machine)) == ((), set())
    assert machine.files[CONTAINERD_CONFIG].startswith(secrets[CONTAINERD_CONFIG])
    machine = machine.execute(machine.plan(driver="580"))
    assert found(machine) == set()  # the spec waits for the reboot, which other findings ask for
    machine = machine.rebooted()
    assert f"libcuda.so.{driver_of(machine)}" in machine.files[MANAGED_SPEC] and found(machine) == set()
    assert found(machine.write(MANAGED_SPEC, None)) == {("cdi-spec", "fault")}
    assert [step.kind for step in machine.write(MANAGED_SPEC, None).plan().steps] == ["refresh-cdi"]
    machine = machine.execute(machine.plan(driver="none"))
    assert not any(machine.files.get(path) for path in (*CDI_FILES, MANAGED_SPEC))


def test_a_driver_change_takes_over_a_spec_that_it_would_make_stale():
    machine = machine_with({HAND_MADE: spec_text(driver_of(bare()))}, podman="5.4.2")
    assert found(machine) == {("cdi-spec", "note")} and fixed(machine)[0] == []
    after = machine.execute(machine.plan(driver="580")).rebooted()
    assert [spec.path for spec in read(after).containers.specs] == [MANAGED_SPEC] and found(after) == set()


def test_a_file_that_does_not_parse_blocks_only_a_plan_for_containers():
    machine = machine_with({DOCKER_CONFIG: '{\n"a": 1\n"b": 2}'}, dockerd="26.1.5")
    blocked = machine.plan(containers=True).blocked
    assert blocked.code == "container-config" and f"{DOCKER_CONFIG} does not parse at line 3" in blocked.reason
    assert found(machine) == {("container-config", "warning")} and fixed(machine)[0] == []


@pytest.mark.parametrize(("text", "words"), [("", "is empty"), (" \n", "is empty"), ("\ufeff{}", "byte-order mark")])
def test_docker_reads_an_empty_file_or_a_byte_order_mark_only_from_23(text, words):
    (finding,) = checks.check(read(machine_with({DOCKER_CONFIG: text}, dockerd="20.10.24")))
    assert finding.code == "container-config" and f"{words}, so Docker 20.10.24 cannot start" in finding.message
    assert found(machine_with({DOCKER_CONFIG: text}, dockerd="23.0.0")) == set()


def test_setting_up_docker_20_fills_an_empty_file_and_is_blocked_by_a_byte_order_mark():
    machine = machine_with({DOCKER_CONFIG: ""}, dockerd="20.10.24")
    assert found(machine.execute(machine.plan(containers=True))) == set()
    assert machine.write(DOCKER_CONFIG, "\ufeff{}").plan(containers=True).blocked.code == "container-config"


def test_an_overdue_restart_waits_for_the_containers_or_for_permission():
    busy = process(9, "dockerd") | process(10, "containerd-shim-runc-v2", "-namespace", "moby")
    machine = machine_with(busy, dockerd="26.1.5")
    machine = machine.execute(machine.plan(containers=True)).write(daemons.restart_marker("docker"), "9 500 1\n")
    assert ("engine-restart", "warning") in found(machine) and machine.plan().steps == ()
    assert [(step.engine, step.force) for step in machine.plan(restart_engines=True).steps] == [("docker", True)]
    assert [step.force for step in machine.write("/proc/10/comm", None).plan().steps] == [False]
    assert found(machine.write(daemons.restart_marker("docker"), "9 499 1\n")) == set()


def test_a_stale_spec_shows_its_libcuda_before_its_other_files():
    firmware = "".join(f"  - hostPath: /lib/firmware/nvidia/535.104.05/{number}.bin\n" for number in range(30))
    text = spec_text("535.104.05").replace("  mounts:\n", f"  mounts:\n{firmware}")
    (fault,) = checks.check(read(machine_with({HAND_MADE: text}, podman="4.9.3")))
    assert fault.evidence[0].endswith("/libcuda.so.535.104.05")


def test_verify_for_an_image_says_once_that_the_toolkit_is_missing(tmp_path):
    snapshot = save(machine_with({}, bare(), dockerd="28.2.2").snapshot(), tmp_path / "snapshot.json")
    (report,) = verify(SnapshotSource([snapshot]), workloads=[layout(tmp_path / "image", CUDA_12_4)]).reports
    assert [finding.severity for finding in report.findings if finding.code == "container-runtime"] == ["fault"]
