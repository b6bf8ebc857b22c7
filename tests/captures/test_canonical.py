"""Canonical's driver packaging, branch by branch. The answers come from its summaries and two tables made of it."""

import csv
import re
from dataclasses import dataclass

import pytest

from repair.backends.apt import stanzas
from repair.backends.apt.families import Families
from repair.backends.apt.naming import classify
from repair.backends.apt.package_index import PackageIndex
from repair.host.apt.places import STATUS
from repair.knowledge.components import DRIVER_CORE, PackageKind
from repair.machine.snapshot import Index, Snapshot

ROLES = {
    r"NVIDIA libcompute package|NVIDIA CUDA runtime library": PackageKind.LIBCUDA,
    r"NVIDIA DKMS package.*|NVIDIA (legacy )?binary driver - version .*": PackageKind.DKMS_MODULE,
    r"NVIDIA binary Xorg driver, kernel module and VDPAU library": PackageKind.DKMS_MODULE,
    r"NVIDIA binary Xorg driver": PackageKind.DISPLAY,
    r"Firmware files used by the kernel module": PackageKind.SIDE_BY_SIDE,
}


@dataclass
class Branch:
    row: dict
    text: str
    packages: list
    leading: dict  # each transitional metapackage and where it leads

    @property
    def name(self):
        return self.row["git_branch"]

    @property
    def real(self):
        """Some branches have become transitional as a whole, and kept their summaries."""
        line = self.row["source_package"].removeprefix("nvidia-graphics-drivers-")
        if f"nvidia-driver-{line}" in self.leading:
            return []
        return [stanza for stanza in self.packages if "transitional" not in stanza.fields["Description"].lower()]


def table(captures, name):
    with (captures.parent / "facts" / name).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def branches(captures):
    found, transitionals = [], table(captures, "ubuntu_transitionals.csv")
    for row in table(captures, "ubuntu_branches.csv"):
        if row["control_older_than_changelog"] == "no":
            text = (captures / "ubuntu-control" / f"{row['git_branch']}.control").read_text()
            text = re.sub(r"(?m)^Architecture: .*", "Architecture: amd64", text)  # a source lists several
            leading = {t["package"]: t["depends_on"] for t in transitionals if t["git_branch"] == row["git_branch"]}
            found.append(Branch(row, text, list(stanzas.parse(text, "amd64")), leading))
    assert len(found) > 190
    return found


def test_every_package_is_read_and_none_is_unmanaged(branches):
    assert [b.name for b in branches if len(b.packages) != int(b.row["binary_packages"])] == []
    assert [(b.name, stanza.name) for b in branches for stanza in b.packages if classify(stanza) is None] == []


def test_transitional_packages_are_known_by_what_they_lead_to(branches):
    wrong = []
    for branch in branches:
        real = branch.real
        for stanza in branch.packages:
            # nvidia-352-uvm leads to nvidia-352, and so is a part of that very driver.
            stays = stanza.name.endswith("-uvm") and any(f"{other.name}-uvm" == stanza.name for other in real)
            leaves = stanza.name in branch.leading or not (stanza in real or stays)
            if (classify(stanza).kind == PackageKind.TRANSITIONAL) != leaves:
                wrong.append((branch.name, stanza.name))
    assert wrong == []
    assert sum(len(branch.leading) for branch in branches) > 200


def test_real_packages_have_their_role_version_line_and_flavour(branches):
    wrong = []
    for branch in branches:
        version = re.match(r"[0-9.]+", branch.row["version"])[0]
        line = branch.row["source_package"].removeprefix("nvidia-graphics-drivers-")
        for stanza in branch.real:
            summary, classification = stanza.fields["Description"], classify(stanza)
            kind = next(
                (kind for words, kind in ROLES.items() if re.fullmatch(words, summary)), PackageKind.DRIVER_PART
            )
            flavour = (
                ("open" if "open kernel" in summary else "proprietary")
                if kind == PackageKind.DKMS_MODULE
                else classification.module
            )
            if (classification.kind, str(classification.version), classification.line, classification.module) != (
                kind,
                version,
                line,
                flavour,
            ):
                wrong.append((branch.name, stanza.name, summary, classification))
    assert wrong == []


def test_each_family_has_one_module_and_nothing_of_the_other_flavour(branches):
    wrong, count = [], 0
    for branch in branches:
        catalogue = PackageIndex(
            Snapshot("x", files={STATUS: ""}, indexes=(Index("", "Origin: Ubuntu", "", "", branch.text),))
        )
        core = {stanza.name for stanza in branch.real if classify(stanza).kind in DRIVER_CORE}
        families = [family for family in Families(catalogue) if family.of_kind(PackageKind.DKMS_MODULE)]
        count += len(families)
        for family in families:
            flavours = [family.classifications[stanza.key].module for stanza in family.of_kind(PackageKind.DKMS_MODULE)]
            if flavours != [family.flavour]:
                wrong.append((branch.name, family.flavour, flavours))
        left_out = core.difference(*(family.members for family in families))
        if left_out and any(classify(stanza).kind == PackageKind.LIBCUDA for stanza in branch.real):
            wrong.append((branch.name, left_out))
    assert wrong == []
    assert count > 150
