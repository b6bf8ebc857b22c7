"""What a CDI spec says about NVIDIA's GPUs. The same patterns read its YAML and its JSON form."""

import re

from .. import lazy_re

KIND = "nvidia.com/gpu"
# Where both name a device, the second wins.
SPEC_DIRS = ("/etc/cdi", "/var/run/cdi")
MANAGED_SPEC = "/var/run/cdi/nvidia.yaml"
SPEC_PATTERN = r"/(?:etc|var/run)/cdi/[\w.+@=-]+\.(?:yaml|json)"
VENDOR_SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"

_OUTPUT_SETTING = lazy_re.compile(r"""(?m)^NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=["']?(?:/var(?=/run))?([^\s"']+)""")


def values_of(name: str, spec: str) -> "list[str]":
    """Return the value of each key of that name, wherever it stands."""
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", spec)
    return re.findall(r"""(?<![\w-])["']?{}["']?[ \t]*:[ \t]*["']?([\w./+@=~:-]+)""".format(name), uncommented)


def host_files(spec: str) -> "list[str]":
    """Return the files that a container cannot start without: its mounts and its hooks."""
    paths = values_of("hostPath", spec) + values_of("path", spec)
    return sorted({path for path in paths if path.startswith("/") and not path.startswith("/dev/")})


def output_path(vendor_settings: str) -> str:
    """Return where the spec is generated: where the administrator has the toolkit's own service put it, if anywhere."""
    for path in _OUTPUT_SETTING.findall(vendor_settings)[-1:]:
        path = "/var" + path if path.startswith("/run/") else path
        if re.fullmatch(SPEC_PATTERN, path, re.ASCII):
            return str(path)
    return MANAGED_SPEC
