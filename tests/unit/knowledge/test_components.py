"""The table of components agrees with itself, and with the names that the probe records."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repair.host.stack_names import RPM_STACK_NAMES, STACK_CLUES, STACK_NAMES
from repair.knowledge import components, container_toolkit
from repair.knowledge.components import COMPONENTS, PackageKind, TiedTo

NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789.-XNVC"
# The probe also records whatever is installed, and whatever a recorded package needs. That is how it finds these.
FOUND_AS_DEPENDENCIES = {
    "deb": ("libcu", "libnpp", "gds-tools", "libxnvctrl"),
    "rpm": ("egl-", "libcu", "libnpp"),
}
DECLARED = [
    pytest.param(package_format, names, id=f"{component.name}-{names.kind.name}-{package_format}")
    for component in COMPONENTS
    for names in component.packages
    for package_format in ("deb", "rpm")
    if names.pattern(package_format)
]
KINDS_BY_TIE = {
    TiedTo.DRIVER: (*components.DRIVER_SET, PackageKind.SIDE_BY_SIDE),
    TiedTo.KERNEL: (PackageKind.PREBUILT_MODULE, PackageKind.SIDE_BY_SIDE),
    TiedTo.TOOLKIT: components.WHOLE_TOOLKIT,
    TiedTo.CUDA: (*components.LIBRARIES, PackageKind.LIBRARY_PART),
    TiedTo.NOTHING: (
        PackageKind.CONTAINER_TOOLKIT,
        PackageKind.HELPER,
        PackageKind.DRIVER_PIN,
        PackageKind.EGL_PLATFORM,
    ),
}


def is_recorded(package_format, name):
    if package_format == "rpm":
        return bool(RPM_STACK_NAMES.search(name))
    return bool(STACK_NAMES.search(name)) and any(clue in name.encode() for clue in STACK_CLUES)


@pytest.mark.parametrize(("package_format", "names"), DECLARED)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_the_probe_records_every_declared_package(package_format, names, data):
    name = data.draw(st.from_regex(names.pattern(package_format), fullmatch=True, alphabet=NAME_CHARACTERS))
    may_come_as_dependency = names.kind in (PackageKind.TOOLKIT_PART, PackageKind.HELPER, PackageKind.EGL_PLATFORM)
    is_dependency = may_come_as_dependency and name.startswith(FOUND_AS_DEPENDENCIES[package_format])
    assert is_dependency or is_recorded(package_format, name), f"Add {name} to repair/host/stack_names.py"


@pytest.mark.parametrize("component", COMPONENTS, ids=repr)
def test_a_components_kinds_suit_what_it_is_tied_to(component):
    assert {names.kind for names in component.packages} <= set(KINDS_BY_TIE[component.tied_to])


@pytest.mark.parametrize("package_format", ["deb", "rpm"])
def test_the_container_toolkits_set_and_what_it_replaced_are_its_packages(package_format):
    for name in (*container_toolkit.SET, *container_toolkit.RETIRED):
        assert components.matches(package_format, name)[0].component is components.CONTAINER_TOOLKIT


@pytest.mark.parametrize(
    ("package_format", "name", "first"),
    [
        ("deb", "libnvidia-nscq-570", "NSCQ"),
        ("deb", "libnvidia-container1", "container toolkit"),
        ("deb", "xserver-xorg-video-nvidia-570", "display driver"),
        ("deb", "libcudnn9-cuda-12", "cuDNN"),
        ("deb", "cudnn9-cuda-12-9", "cuDNN"),
        ("rpm", "libnvidia-egl-gbm", "driver"),
        ("rpm", "nvidia-driver", "display driver"),
        ("rpm", "nvidia-fabric-manager", "Fabric Manager"),
    ],
)
def test_a_narrow_declaration_wins_over_the_drivers_wide_one(package_format, name, first):
    assert components.matches(package_format, name)[0].component.name == first


@pytest.mark.parametrize("name", ["bash", "cuda-repo-ubuntu2204-12-4", "nvidia-driver-local-repo-ubuntu2204-550", ""])
def test_other_packages_fit_no_declaration(name):
    assert components.matches("deb", name) == []


def test_what_is_tied_to_the_driver_cannot_be_unpinned():
    with pytest.raises(ValueError, match="tied to the driver"):
        replace(components.FABRIC_MANAGER, pinned=False)
