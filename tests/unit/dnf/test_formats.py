"""RPM's ordering, the two lock files, and what dnf 4 and dnf 5 print."""

import pytest
import solv
from hypothesis import given, settings
from hypothesis import strategies as st

from repair.backends.dnf import locks
from repair.backends.dnf.records import parse
from repair.host.dnf.dnf_command import table
from repair.host.dnf.rpm_order import order
from repair.host.locations import DNF4_LOCK_FILE, DNF5_LOCK_FILE
from repair.model.errors import StackfixError

PIECE = st.text("019ab.Z_+~^", min_size=1, max_size=7)
EVR = st.builds("{}{}-{}".format, st.sampled_from(["", "0:", "3:", "10:"]), PIECE, PIECE)
OURS = [
    locks.Group("Why.", {"nvidia-driver": "3:580.95.05-1.el9", "libnccl": "2.27.7-1+cuda12.9", "nvidia-open": None})
]
THEIRS = {
    DNF4_LOCK_FILE: "# Added lock\nkernel-0:5.14.0-570.el9.*\n!bash-0:5.2-1.el9.*\n",
    DNF5_LOCK_FILE: 'version = "1.0"\n\n[[packages]]\nname = "kernel"\n\n[[packages.conditions]]\nkey = "evr"\n'
    'comparator = "<="\nvalue = "5.14.0-570.el9"\n\n[[packages]]\nname = "bash"\n'
    'conditions = [{key = "evr", comparator = "!=", value = "5.2-1.el9"}]\n',
}
ALLOWED = ["nvidia-driver 3:580.95.05-1.el9", "libnccl 2.27.7-1+cuda12.9", "kernel 5.14.0-570.el9", "bash 5.2-2.el9"]
HIDDEN = ["nvidia-driver 3:590.48.01-1.el9", "libnccl 2.27.7-1+cuda13.0", "kernel 5.14.0-611.el9", "bash 5.2-1.el9"]
HIDDEN += ["nvidia-open 3:580.95.05-1.el9"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(EVR, EVR)
def test_versions_are_ordered_as_libsolv_orders_them(one, other):
    pool = solv.Pool()
    pool.setdisttype(solv.Pool.DISTTYPE_RPM)
    repository = pool.add_repo("both")
    first, second = repository.add_solvable(), repository.add_solvable()
    first.evr, second.evr = one, other
    assert (order(one) > order(other)) - (order(one) < order(other)) == first.evrcmp(second)


@pytest.mark.parametrize("path", THEIRS)
def test_locks_allow_then_fence_and_leave_the_administrators_as_they_were(path):
    text = locks.with_ours(path, THEIRS[path], OURS, [], "rocky-9")
    lines = (package.replace(" ", "\t") + "\tx86_64\t0\t0" + "\t" * 5 for package in ALLOWED + HIDDEN)
    records = parse("\n".join(lines), "x86_64", frozenset())
    assert list(map(str, locks.allowed(records, locks.parse(path, text.replace("\n", "\r\n"))))) == ALLOWED
    assert locks.with_ours(path, text, OURS, [], "rocky-9") == text
    assert locks.without_pins({path: text}) == {path: THEIRS[path]}
    assert locks.without_pins(THEIRS) == {}


def test_unpin_removes_only_the_file_that_dnf_can_do_without():
    files = {path: locks.with_ours(path, "", OURS, [], "rocky-9") for path in THEIRS}
    assert locks.without_pins(files) == {DNF4_LOCK_FILE: "", DNF5_LOCK_FILE: None}


@pytest.mark.parametrize(
    "entry",
    [
        "[[ packages ]] # ours\nname   =   'gcc'\nconditions = [{value = '14', key = 'evr', comparator = '=='}]",
        '[[packages]]\n"name" = "\\u0067cc"\ncomment = """\nname = "vim" {\n"""\n'
        '[[packages.conditions]]\nkey = "evr"\ncomparator = "="\nvalue = "14"',
        'packages = [{name = "gcc", conditions = [{key = "evr", comparator = "=", value = "14"}]}]',
        '[[packages]]\nname = "gcc"\n[[packages]]\nname = "gcc"\nconditions = [\n'
        '{key = "evr", comparator = "~", value = "9"},\n{key = "evr", comparator = "=", value = "14"},\n]',
        '[[packages]]\nname = "gcc"\n# (a comment)\nits second line\n"""\n'
        'conditions = [{key = "evr", comparator = "=", value = "14"}]',
    ],
    ids=["spacing", "strings", "inline", "what dnf skips", "an older saved snapshot"],
)
def test_a_lock_is_read_however_the_toml_spells_it(entry):
    found = locks.parse(DNF5_LOCK_FILE, f"\ufeff{locks.TOML_START}{entry}\n")
    assert [(lock.name, lock.conditions) for lock in found] == [("gcc", (("=", "14"),))]


def test_locks_can_follow_the_empty_array_that_dnf_leaves():
    cleared = f"packages = []\n{locks.TOML_START}"
    assert locks.with_ours(DNF5_LOCK_FILE, cleared, OURS, [], "f") == locks.with_ours(DNF5_LOCK_FILE, "", OURS, [], "f")


@pytest.mark.parametrize("start", ["# ours\n", "\ufeff# ours\n", "packages = []\n", "lost"])
def test_pinning_adds_the_version_line_without_which_dnf_5_ignores_the_file(start):
    whole = locks.with_ours(DNF5_LOCK_FILE, "", OURS, [], "f")
    start = start.replace("lost", whole.removeprefix(locks.TOML_START))
    assert locks.obeyed(DNF5_LOCK_FILE, start) == []
    pinned = locks.obeyed(DNF5_LOCK_FILE, locks.with_ours(DNF5_LOCK_FILE, start, OURS, [], "f"))
    assert [lock.name for lock in pinned] == [lock.name for lock in locks.parse(DNF5_LOCK_FILE, whole)] != []


@pytest.mark.parametrize("start", ["", 'version = "2.0"\n'])
def test_pinning_never_puts_ignored_locks_into_effect(start):
    ignored = THEIRS[DNF5_LOCK_FILE].replace(locks.TOML_START, start)
    assert locks.obeyed(DNF5_LOCK_FILE, ignored) == []
    with pytest.raises(StackfixError, match="dnf ignores"):
        locks.with_ours(DNF5_LOCK_FILE, ignored, OURS, [], "f")


def test_locks_are_never_appended_to_an_inline_array():
    with pytest.raises(StackfixError, match=r"Write each lock as a \[\[packages\]\] table"):
        locks.with_ours(DNF5_LOCK_FILE, locks.TOML_START + 'packages = [{name = "gcc"}]\n', OURS, [], "f")


DNF4 = """Installing:
 a-name-so-long-that-it-has-a-line-of-its-own
                  x86_64  3:580.95.05-1.el9    cuda  1.8 k
     replacing  nvidia-driver-NVML.x86_64 3:550.54.15-1.el9
Upgrading:
 glibc            i686    2.34.1-1.el9         baseos             1.1 k
Removing dependent packages:
 grubby           x86_64  1.0-1.el9            @baseos             39
Enabling module streams:
 perl                     5.26

Transaction Summary
"""
DNF5 = """Removing dependent packages:
 grubby    x86_64 0:1.0-1.el9       fedora                39.0   B
Upgrading:
 glibc     i686   0:2.34.1-1.el9    fedora                 0.0   B
   replacing glibc       i686 0:2.34-1.el9      fedora                 0.0   B
Installing:
 a-name-so-long-that-it-has-a-line-of-its-own x86_64 3:580.95.05-1.el9 cuda 429.0   B
   replacing nvidia-driver-NVML x86_64 3:550.54.15-1.el9 cuda 1.0 KiB

Transaction Summary:
 Installing:         1 package
"""


@pytest.mark.parametrize("output", [DNF4, DNF5])
def test_both_tables_show_what_arrives_and_what_leaves(output):
    assert table(output) == (
        {
            ("a-name-so-long-that-it-has-a-line-of-its-own", "x86_64", "3:580.95.05-1.el9"),
            ("glibc", "i686", "2.34.1-1.el9"),
        },
        {("nvidia-driver-NVML", "x86_64", "3:550.54.15-1.el9"), ("grubby", "x86_64", "1.0-1.el9")},
    )
