"""The pins that hold a driver to its branch or its release, and the kernel to what that driver has a module for.

A record has one condition, and for each version the first record that matches decides. So "these releases, from that
source" is written as two: every other release is forbidden, and then the source is allowed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from repair.backends.apt import kernels, pins, stanzas
from repair.backends.apt.families import Families, Family
from repair.backends.apt.graph import Graph
from repair.backends.apt.package_index import PackageIndex
from repair.backends.apt.pins import ANY_DRIVER_VERSION, FORBID, Record
from repair.backends.apt.stanzas import Relation, Stanza
from repair.backends.base import USUAL_PRIORITY
from repair.backends.container_toolkit import ToolkitPin
from repair.backends.package_index import is_native, names_of
from repair.knowledge.components import COMPANIONS, WHOLE_DRIVER, PackageKind
from repair.knowledge.container_toolkit import MEMBER_GLOBS
from repair.machine.packages import source_of
from repair.versions import ModuleFlavour, Version

PREFER = 990  # over any source's own priority, and too low for apt to downgrade
INSTALLED = 100
_NOW = "release a=now"
_EPOCH = "^([0-9]+:)?"
_PLAIN = re.compile(r"[\w .-]+", re.ASCII)
# Libraries that a later release may add; not the container toolkit's, the EGL platforms' or Debian's tesla line.
# Globs, since apt compiles a regular expression anew for each package that it knows, at every start.
_NEW_LIBRARIES = ("libnvidia-[!cet]*", "libnvidia-c[!o]*", "libnvidia-e[!g]*", "libnvidia-t[!e]*")
_KERNEL_METAPACKAGES = ("linux-image-[!0-9u]*", "linux-headers-[!0-9]*")
_OTHER_FLAVOUR: dict[ModuleFlavour, ModuleFlavour] = {"open": "proprietary", "proprietary": "open"}


def driver_records(index: PackageIndex, family: Family, extent: Version, source: str) -> list[Record]:
    """Allow the releases within `extent`, a branch or one release, from the `source` that source_pin names."""
    available = _as_available(index, family)
    names = tuple(dict.fromkeys((*_names(family), *_names(available))))
    what = f"branch {extent}" if len(extent.parts) == 1 else str(extent)
    records = [Record(f"No other release than driver {what}.", names, f"version /{_outside(extent)}/", FORBID)]
    if other_flavour := _other_flavours_names(index, family, available):
        records.append(Record(f"Only {family.flavour} modules.", other_flavour, ANY_DRIVER_VERSION, FORBID))
    maker = source_of(index.maker_of(family.libcuda))
    elsewhere = [stanza for stanza in family.members.values() if source_of(stanza.origin) not in ("", maker)]
    if rebuilt := [stanza for stanza in elsewhere if (stanza.key, stanza.version) in index.with_other_builds]:
        # apt would upgrade each to the build that the driver's source has under the same version.
        records.append(Record("The builds that you prefer stay.", tuple(sorted(names_of(rebuilt))), _NOW, PREFER))
        records += pins.exactly("No other build replaces them.", rebuilt, USUAL_PRIORITY)
    records.append(Record(f"Driver {what}, as one set from one source.", names, source, PREFER))
    records += pins.exactly("Its companions from other sources.", elsewhere, PREFER)
    if helpers := names_of(pins.bound_helpers(index, family)):
        records.append(Record(pins.BOUND_HELPERS, tuple(sorted(helpers)), f"version /{_within(extent)}/", PREFER))
    return [*records, Record("What is installed stays.", names, _NOW, INSTALLED), pins.fence(index)]


def _other_flavours_names(index: PackageIndex, family: Family, available: Family) -> tuple[str, ...]:
    """Name the available packages that only the other flavour of this release has."""
    other = Families(index).around(available.libcuda, _OTHER_FLAVOUR[family.flavour])
    names = set()
    for key, stanza in other.members.items():
        is_shared = key in available.members or key in family.members
        if stanza.origin and not is_shared:
            names.add(stanza.name)
    return tuple(sorted(names))


def _as_available(index: PackageIndex, family: Family) -> Family:
    """Return the family, or the next of its branch once it has left its source.

    Only an available release shows what else the set has, such as 32-bit libraries.
    """
    later = index.successor(family.libcuda)
    if family.libcuda.origin or later is None:
        return family
    classification = index.classify(later)
    if classification is None or classification.kind != PackageKind.LIBCUDA:
        return family
    if classification.version and classification.version.major == family.version.major:
        return Families(index).around(later, family.flavour)
    return family


def _names(family: Family) -> tuple[str, ...]:
    """Return patterns for the members that a later release may add, and then the present members' names."""
    line = family.line
    if not line:
        patterns = [*_NEW_LIBRARIES, "nvidia-firmware*"]
    elif line[0].isdigit():
        patterns = [f"libnvidia*-{line}", f"nvidia*-{line}", f"nvidia-firmware-{line}-[0-9]*"]
    else:
        patterns = [f"lib*nvidia-{line}*"]
    return (*patterns, *sorted(family.set_names))


def _within(extent: Version) -> str:
    """Return a regular expression for the driver versions within `extent`."""
    return _EPOCH + str(extent).replace(".", "[.]") + "[-.+~]"


def _outside(extent: Version) -> str:
    """Return a regular expression for the driver versions outside `extent`, spelled out since POSIX cannot negate."""
    branch, _, rest = str(extent).partition(".")
    choices = []
    for place, digit in enumerate(branch):
        choices.append(f"{branch[:place]}[^{digit}]{'[0-9]' * (2 - place)}[.]")
    same = f"{branch}[.]"
    for character in rest:
        choices.append(f"{same}[^{character}]")
        same += character.replace(".", "[.]")
    if rest:
        choices.append(f"{same}[0-9]")
    return f"{_EPOCH}({'|'.join(choices)})"


def source_pin(package_index: PackageIndex, family: Family) -> str:
    """Return the condition for the family's source with its updates, but not its backports. Empty if unknown."""
    libcuda = package_index.successor(family.libcuda)
    if libcuda is None:
        return ""
    for index, available in package_index.indexes:
        for stanza in available:
            if (stanza.key, stanza.version) == (libcuda.key, libcuda.version):
                return _condition(next(stanzas.paragraphs(index.release), {}), index.site)
    return ""


def _condition(release: Mapping[str, str], site: str) -> str:
    """Write a Pin: line for a source by the fields of its Release file, or else by its site."""
    origin, label = release.get("Origin", ""), release.get("Label", "")
    if _PLAIN.fullmatch(origin):
        if source_of(origin) == "Ubuntu":
            origin = "Ubuntu*"
        return f"release o={origin}{_pockets(release)}"
    if _PLAIN.fullmatch(label):
        return f"release l={label}{_pockets(release)}"
    if _PLAIN.fullmatch(site):
        return f'origin "{site}"'
    return ""


def _pockets(release: Mapping[str, str]) -> str:
    """Narrow a condition to this pocket and its release's updates. Empty where the fields do not tell them."""
    codename, suite = release.get("Codename", ""), release.get("Suite", "")
    base = codename.partition("-")[0]
    # Ubuntu's pockets differ in their suite, and Debian's in their codename.
    field, own = "n", codename
    if suite.startswith(base):
        field, own = "a", suite
    if not re.fullmatch("[a-z]+", base) or not re.fullmatch("[a-z-]+", own):
        return ""
    pockets = f"{base}(-infra|-apps)?(-updates|-security)?"
    if not re.fullmatch(pockets, own):
        pockets += f"|{own}"
    return f",{field}=/^({pockets})$/"


def untied(index: PackageIndex, state: Mapping[str, Stanza]) -> str:
    """Name a package that an upgrade could leave behind the rest of the driver; empty if all move as one.

    A companion has uploads of its own. And `apt-get upgrade` keeps back what needs a package of a new name, as each
    release's firmware has on Ubuntu.
    """
    stack = list(filter(is_native, index.among(state.values())))
    members = index.among(stack, *WHOLE_DRIVER)
    must_follow = index.among(members, *COMPANIONS)
    has_named_firmware = any("firmware" in stanza.name for stanza in index.among(stack, PackageKind.SIDE_BY_SIDE))
    if has_named_firmware:
        must_follow += index.among(members, PackageKind.DKMS_MODULE)
        # A prebuilt module of 2024 sets no upper bound itself, and moves with nvidia-kernel-common.
        must_follow += [stanza for stanza in members if stanza.name.startswith("nvidia-kernel-common")]
    return min(names_of(set(must_follow) - _tied_to_libcuda(index, members)), default="")


def _tied_to_libcuda(index: PackageIndex, members: list[Stanza]) -> set[Stanza]:
    """Return the members that a chain of dependencies, in either direction, holds to libcuda's release."""
    neighbours: dict[Stanza, set[Stanza]] = {}
    for one, other in _ties(members):
        neighbours.setdefault(one, set()).add(other)
        neighbours.setdefault(other, set()).add(one)
    waiting = index.among(members, PackageKind.LIBCUDA)
    tied = set()
    while waiting:
        stanza = waiting.pop()
        tied.add(stanza)
        waiting += neighbours.pop(stanza, ())
    return tied


def _ties(members: list[Stanza]) -> Iterator[tuple[Stanza, Stanza]]:
    """Yield each member with each other whose release it binds."""
    graph = Graph(members)
    for stanza in members:
        for group in stanza.depends:
            if all(map(_binds_release, group)):
                for other in graph.meeting(group, stanza):
                    yield stanza, other


def _binds_release(relation: Relation) -> bool:
    """Say whether a relation has an upper bound, or a virtual name that holds the release."""
    return relation.operator in ("=", "<=", "<<") or bool(re.search(r"-[0-9]{3}\.[0-9]", relation.name))


def series_records(index: PackageIndex, state: Mapping[str, Stanza], last: Version) -> list[Record]:
    """Keep the kernel's metapackages from any series after `last`. A kernel that is asked for by name still comes."""
    later = _later_series(last)
    names = (*_KERNEL_METAPACKAGES, *kernels.metapackages(state))
    reason = f"No kernel after {last}, the last that this driver is known to build on."
    records = [Record(reason, names, f"version /{_EPOCH}{later}[.]/", FORBID)]
    if "proxmox-default-kernel" in state:  # its version says nothing, and the series is in the name that it leads to
        records.append(Record(reason, (f"/^proxmox-(kernel|headers)-{later}([.][0-9]+)?$/",), "version *", FORBID))
    return records


def container_toolkit_records(pin: ToolkitPin[Stanza]) -> list[Record]:
    """Keep later series of the container toolkit out. Within its own, the administrator's pins still choose."""
    if not pin.follows_series:
        return pins.exactly(pin.reason, pin.packages)
    return [Record(pin.reason, MEMBER_GLOBS, f"version /{_EPOCH}{_later_series(pin.version.series)}[.]/", FORBID)]


def _later_series(last: Version) -> str:
    """Return a regular expression for each MAJOR.MINOR after `last`."""
    major, minor = last.parts
    return f"({major}[.]({_above(minor)})|{_above(major)})"


def _above(number: int) -> str:
    """Return a regular expression for the larger numbers of up to two digits."""
    tens, units = divmod(number, 10)
    choices = []
    if units < 9:
        choices.append(f"{tens or ''}[{units + 1}-9]")
    if tens < 9:
        choices.append(f"[{tens + 1}-9][0-9]")
    return "|".join(choices)
