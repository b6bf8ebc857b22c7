"""How each engine runs a container from a directory, and removes every trace of it."""

import abc
import contextlib
import os
import re
import shutil

from ..probe.reader import SYSTEM_PATH
from .running import CannotRun, run

MYPY = False
if MYPY:
    from typing import Callable, ContextManager, Iterator

    from .filesystem import Container

    CommandFor = Callable[[list[str]], list[str]]
    """Takes options of the engine, and returns a command that runs the words which follow it in the container."""

_CDI = ["--device", "nvidia.com/gpu=all"]
# NVIDIA's guide turns SELinux's labels off too, and the host's files are not labelled for containers.
_RUN = ["run", "--rm", "--network", "none", "--security-opt", "label=disable"]


def _is_on_path(program: str) -> bool:
    return shutil.which(program, path=SYSTEM_PATH) is not None


def _binds(option: str, container: "Container") -> "list[str]":
    words = []
    for path in container.binds:
        words += [option, "{}:{}:ro".format(os.path.realpath(path), path)]
    return words


def _suffix(scratch: str) -> str:
    return re.sub("[^a-z0-9]", "0", os.path.basename(scratch).rpartition("-")[2].lower())


def _add_name(names: "list[str]", scratch: str) -> str:
    """Name one more container. Only these are ever removed."""
    names.append("stackfix-gpu-test-{}-{}".format(_suffix(scratch), len(names)))
    return names[-1]


class Engine(abc.ABC):
    name = ""
    program = ""

    def is_installed(self) -> bool:
        return _is_on_path(self.program)

    def require_usable(self) -> None:  # noqa: B027 (most engines need nothing)
        """Raise CannotRun if this process cannot, or should not, start a container."""

    @abc.abstractmethod
    def gpu_options(self) -> "list[str]":
        """Return the options with which its users ask for the GPUs."""

    @abc.abstractmethod
    def session(self, container: "Container", scratch: str, timeout: float) -> "ContextManager[CommandFor]":
        """Prepare the container for the block, and remove every trace of it afterwards."""


class Docker(Engine):
    name = "Docker"
    program = "dockerd"
    SOCKET, PID_FILE = "/var/run/docker.sock", "/var/run/docker.pid"

    def require_usable(self) -> None:
        # A request to its socket would have systemd start it, and with it every container that restarts.
        if not (os.path.exists(self.PID_FILE) and os.path.exists(self.SOCKET)):
            raise CannotRun("its daemon is not running at " + self.SOCKET)
        if not os.access(self.SOCKET, os.W_OK):
            raise CannotRun("only root and the docker group may use it", needs_root=True)

    def gpu_options(self) -> "list[str]":
        return ["--gpus", "all"] if _is_on_path("nvidia-container-runtime-hook") else _CDI

    @contextlib.contextmanager
    def session(self, container: "Container", scratch: str, timeout: float) -> "Iterator[CommandFor]":
        # An empty directory of settings keeps the user's contexts and proxies out.
        docker = ["docker", "--config", os.path.join(scratch, "settings"), "--host", "unix://" + self.SOCKET]
        image, archive = "stackfix-gpu-test:" + _suffix(scratch), os.path.join(scratch, "root.tar")
        names = []  # type: list[str]
        import tarfile

        with tarfile.open(archive, "w") as tar:
            tar.add(container.root, ".")

        def command_for(options: "list[str]") -> "list[str]":
            own = ["--name", _add_name(names, scratch), "--pull", "never", "--log-driver", "none"]
            return docker + _RUN + own + _binds("--volume", container) + options + [image]

        try:
            status, output = run(docker + ["import", archive, image], timeout)
            if status != 0:
                raise CannotRun("it cannot import the test's image: " + output.strip()[-300:])
            yield command_for
        finally:
            if names:
                run(docker + ["rm", "--force"] + names, timeout)
            run(docker + ["rmi", "--force", image], timeout)


class Podman(Engine):
    name = "Podman"
    program = "podman"

    def require_usable(self) -> None:
        if os.geteuid() != 0:
            raise CannotRun("without root it would leave a process and files behind", needs_root=True)

    def gpu_options(self) -> "list[str]":
        return _CDI

    @contextlib.contextmanager
    def session(self, container: "Container", scratch: str, timeout: float) -> "Iterator[CommandFor]":
        # Its own storage, so that the machine's stays as it is.
        podman = ["podman", "--storage-driver", "vfs", "--events-backend", "none"]
        for option in ("root", "runroot", "tmpdir"):
            podman += ["--" + option, os.path.join(scratch, "podman-" + option)]
        names = []  # type: list[str]

        def command_for(options: "list[str]") -> "list[str]":
            own = ["--name", _add_name(names, scratch), "--timeout", str(int(timeout) + 1), "--log-driver", "none"]
            return podman + _RUN + own + _binds("--volume", container) + options + ["--rootfs", container.root]

        try:
            yield command_for
        finally:
            if names:
                run(podman + ["rm", "--force", "--ignore", "--time", "0"] + names, timeout)


class Apptainer(Engine):
    name = "Apptainer"
    program = "apptainer"

    def gpu_options(self) -> "list[str]":
        return ["--nv"]

    @contextlib.contextmanager
    def session(self, container: "Container", scratch: str, timeout: float) -> "Iterator[CommandFor]":
        libraries = "/.singularity.d/libs"  # where --nv puts the driver's
        os.makedirs(container.root + libraries)

        def command_for(options: "list[str]") -> "list[str]":
            apptainer = ["env", "APPTAINER_CONFIGDIR=" + os.path.join(scratch, "settings"), "apptainer", "--silent"]
            own = ["exec", "--no-mount", "home,cwd,bind-paths", "--no-eval", "--env", "LD_LIBRARY_PATH=" + libraries]
            return apptainer + own + _binds("--bind", container) + options + [container.root]

        yield command_for


ENGINES = (Docker(), Podman(), Apptainer())
