"""The kernel guard under the real apt, dpkg, DKMS and update-grub, on machines from which stackfix is gone."""

from dataclasses import replace

import pytest

from repair.host import locations
from tests import paper
from tests.bed.base import BOOKWORM, TRIXIE
from tests.bed.debian import with_debians
from tests.bed.guarded import (
    DKMS,
    FIRST,
    OLD,
    PREBUILT,
    SAME_SERIES,
    TOO_NEW,
    UNKNOWN_SERIES,
    archive,
    booted,
    drop_module,
    install_debs,
    offer,
    with_driver,
)
from tests.bed.machine import Machine
from tests.bed.promises import codes, plan
from tests.bed.repairing import message
from tests.standins.package import Package
from tests.standins.system import Kernel, kernel_packages

slow = pytest.mark.slow
HOLDS = f"stackfix: {FIRST.release} stays the default at boot"
ONLY_TELLS = f"stackfix: booted into it, this machine has no GPU. Boot {FIRST.release}."
ON_FIRST = (FIRST.release, OLD)
MENU, SETTINGS = locations.GRUB_MENU, "/etc/default/grub"
LOADER_INFO = "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
OLDER_ENTRY = f"GNU/Linux, with Linux {FIRST.release}"
STACKFIX = "/opt/stackfix-venv/bin/stackfix"
# Stands in for Ubuntu's patch, which puts the flavours of GRUB_FLAVOUR_ORDER before any comparison of versions.
FLAVOUR_ORDER = """
version_sort() { sort -V "$@" | awk '/-oem( |$)/ { print; next } { rest = rest $0 "\\n" } END { printf "%s", rest }'; }
version_find_latest() { printf '%s\\n' "$@" | version_sort -r | head -n 1; }
"""


class NamedKernel(Kernel):
    @property
    def release(self):
        return self.abi


def add_own_module(machine, kernel):
    """Give a stand-in kernel a module of its own, as every real one has. DKMS 3.2 deletes an index that is empty."""
    modules = f"/lib/modules/{kernel.release}"
    machine.run(f"install -D {modules}/updates/dkms/nvidia-drm.ko {modules}/kernel/own.ko && depmod {kernel.release}")


def pin(machine):
    machine.stackfix("apply", "--yes", "--driver", "550", check=True)
    return machine


@pytest.fixture(scope="module", params=[BOOKWORM, pytest.param(TRIXIE, marks=slow)], ids=["2.06", "2.12"])
def pinned(request):
    with Machine(with_driver(root=request.param)) as machine:
        yield pin(machine)


@pytest.fixture
def machine(pinned):
    """Its hooks cannot reach stackfix. `with_stackfix` brings that back."""
    with pinned.copy() as copy:
        copy.run("rm /usr/local/bin/stackfix")
        yield copy


def with_stackfix(machine):
    machine.run("ln", "-sf", STACKFIX, "/usr/local/bin/stackfix")
    return machine


def lacks(kernel):
    return f"stackfix: kernel {kernel.release} has no module of the NVIDIA driver {OLD}."


def run_dpkg(machine):
    """Install something that has nothing to do with kernels, and return what was said."""
    machine.write("/run/editor.deb", Package("editor", "1").deb())
    return machine.run("dpkg -i /run/editor.deb").output


def set_grub(machine, *settings):
    machine.write("/etc/default/grub.d/site.cfg", "".join(f"{line}\n" for line in settings))
    machine.run("update-grub")


def build_by_hand(machine, kernel):
    machine.run("cp", "-aL", f"/lib/modules/{FIRST.release}/build", f"/lib/modules/{kernel.release}/build")
    machine.run("dkms", "install", f"nvidia/{OLD}", "-k", kernel.release)


def assert_lifted(machine, kernel):
    assert booted(machine) == (kernel.release, OLD)
    assert "--id stackfix" not in machine.read(MENU)
    assert not any(map(machine.exists, (locations.HELD_KERNEL_FILE, locations.KEPT_KERNEL_FILE)))


def test_a_kernel_without_headers_is_passed_over_until_they_come(machine):
    offer(machine, archive(SAME_SERIES, OLD))
    said = machine.apt("install", f"linux-image-{SAME_SERIES.release}").output
    assert (said.count(lacks(SAME_SERIES)), said.count(HOLDS)) == (1, 1)
    assert booted(machine) == ON_FIRST
    shown = plan(with_stackfix(machine))
    assert f"boots {FIRST.release} and not the newer {SAME_SERIES.release}" in message(shown, "kernel-held")
    assert codes(shown) == set()

    assert "stackfix" not in machine.apt("install", f"linux-headers-{SAME_SERIES.release}").output
    assert_lifted(machine, SAME_SERIES)


@slow
def test_a_kernel_whose_build_fails_does_not_become_the_default_at_the_next_update_grub(machine):
    result = install_debs(machine, TOO_NEW, headers=True)
    assert (result.returncode, lacks(TOO_NEW) in result.output, HOLDS in result.output) == (1, True, True)
    assert TOO_NEW.release not in machine.read(MENU)
    again = machine.apt("install", "--fix-broken", check=False)
    assert (again.returncode, HOLDS in again.output) == (100, True)

    assert HOLDS in machine.run("update-grub").output
    assert TOO_NEW.release in machine.read(MENU)
    assert booted(machine) == ON_FIRST


@slow
def test_an_upgrade_that_brings_the_module_too_says_nothing(machine):
    offer(machine, archive(SAME_SERIES, OLD))
    assert "stackfix" not in machine.apt("dist-upgrade").output
    assert_lifted(machine, SAME_SERIES)


@slow
@pytest.mark.parametrize("command", ["apt-get update", "update-grub"])
def test_a_module_that_is_built_by_hand_lifts_it(machine, command):
    assert HOLDS in install_debs(machine, SAME_SERIES).output
    build_by_hand(machine, SAME_SERIES)
    machine.run(command)
    assert_lifted(machine, SAME_SERIES)


@slow
def test_a_kernel_with_a_module_and_no_initramfs_in_the_menu_is_not_made_the_default(machine):
    install_debs(machine, SAME_SERIES)
    machine.run(f"rm /boot/initrd.img-{SAME_SERIES.release}; update-grub")
    build_by_hand(machine, SAME_SERIES)
    machine.run(f"update-initramfs -c -k {SAME_SERIES.release}; apt-get update")
    assert booted(machine) == ON_FIRST
    machine.run("update-grub")
    assert_lifted(machine, SAME_SERIES)


@slow
def test_the_fallback_survives_autoremove_while_another_kernel_runs(machine):
    for kernel in (SAME_SERIES, UNKNOWN_SERIES, TOO_NEW):
        install_debs(machine, kernel)
    machine.reboot(SAME_SERIES.release)
    machine.run("dpkg --purge linux-generic linux-image-generic linux-headers-generic")
    assert FIRST.release not in machine.apt("--simulate", "autoremove").output
    machine.run("rm", locations.KEPT_KERNEL_FILE)
    assert f"Remv linux-image-{FIRST.release}" in machine.apt("--simulate", "autoremove").output


@slow
def test_the_model_on_paper_decides_as_the_script_does(machine):
    model = paper.ubuntu(repositories=[archive(FIRST, OLD)]).install(DKMS).rebooted()
    model = model.execute(model.plan(driver="550"))
    for kernel, headers in ((SAME_SERIES, False), (UNKNOWN_SERIES, False), (SAME_SERIES, True), (TOO_NEW, True)):
        install_debs(machine, kernel, headers)
        model = model.force(*kernel_packages(kernel)[: 1 + headers])
        assert machine.read(locations.HELD_KERNEL_FILE) == model.disk.text(locations.HELD_KERNEL_FILE)
        assert booted(machine)[0] == model.rebooted().running


@slow
def test_apt_upgrade_keeps_a_prebuilt_module_back_while_its_kernel_goes_ahead(boot):
    machine = pin(boot(with_driver(PREBUILT), secure_boot=True))
    offer(machine, archive(SAME_SERIES, "550.163.01"))
    machine.run("apt-mark hold nvidia-kernel-common-550")
    said = machine.run("apt upgrade -y").output
    assert (f"linux-image-{SAME_SERIES.release}" in machine.packages(), HOLDS in said) == (True, True), said
    assert booted(machine) == ON_FIRST

    machine.run("apt-mark unhold nvidia-kernel-common-550")
    machine.apt("dist-upgrade")
    assert booted(machine) == (SAME_SERIES.release, "550.163.01")


@slow
def test_unattended_upgrades_runs_it_and_logs_what_it_says(boot):
    machine = pin(boot(with_debians(with_driver(), "unattended-upgrades")))
    machine.write("/etc/apt/apt.conf.d/52site", 'Unattended-Upgrade::Origins-Pattern { "o=Ubuntu"; };\n')
    machine.run("apt-mark manual linux-image-generic; dpkg --purge linux-generic linux-headers-generic")
    offer(machine, archive(SAME_SERIES, OLD))
    machine.run("unattended-upgrade")
    assert HOLDS in machine.read("/var/log/unattended-upgrades/unattended-upgrades-dpkg.log")
    assert booted(machine) == ON_FIRST


@slow
@pytest.mark.parametrize(
    "removal",
    [
        f"rm /boot/vmlinuz-{FIRST.release}",
        f"dpkg --force-depends --remove linux-image-{FIRST.release}",
    ],
)
def test_the_machine_still_boots_when_the_held_kernel_is_removed(machine, removal):
    install_debs(machine, SAME_SERIES)
    machine.reboot(SAME_SERIES.release)
    machine.run(removal)
    assert booted(machine) == (SAME_SERIES.release, None)
    assert "this machine has no GPU. See" in run_dpkg(machine)
    assert "--id stackfix" not in machine.read(MENU)


@slow
@pytest.mark.parametrize("place", ["/boot", "/var/lib/stackfix", "/etc/apt/apt.conf.d"])
@pytest.mark.parametrize("spoil", ["mount -o remount,ro {}", "cat /dev/zero > {}/.filler || true"], ids=["ro", "full"])
def test_a_disk_that_cannot_be_written_fails_no_upgrade_and_leaves_a_whole_menu(machine, place, spoil):
    install_debs(machine, SAME_SERIES, headers=True)
    drop_module(machine, SAME_SERIES)
    menu = machine.read(MENU)
    machine.run(f"cp -a {place} /run/copy; mount -t tmpfs -o size=2m small {place}; cp -a /run/copy/. {place}")
    machine.run(spoil.format(place))
    offer(machine, archive(FIRST, OLD).adding(Package("editor", "2")))
    said = machine.apt("install", "editor").output
    assert lacks(SAME_SERIES) in said
    if place == "/boot":
        assert (ONLY_TELLS in said, machine.read(MENU)) == (True, menu)
    else:
        assert (HOLDS in said, booted(machine)) == (True, ON_FIRST)


@slow
def test_it_holds_and_lifts_while_update_grub_fails(machine):
    install_debs(machine, SAME_SERIES, headers=True)
    machine.write("/etc/grub.d/20_broken", "#!/bin/sh\nexit 1\n", 0o755)
    machine.run("chmod", "600", MENU)
    drop_module(machine, SAME_SERIES)
    assert HOLDS in run_dpkg(machine)
    assert (booted(machine), machine.run("stat", "-c%a", MENU).stdout) == (ON_FIRST, "600\n")
    machine.run(f"dkms install nvidia/{OLD} -k {SAME_SERIES.release}")
    run_dpkg(machine)
    assert_lifted(machine, SAME_SERIES)


@slow
@pytest.mark.parametrize(
    "settings",
    [
        ("GRUB_DEFAULT=saved", "GRUB_SAVEDEFAULT=true"),
        ("GRUB_DISABLE_SUBMENU=yes",),
        ("GRUB_DISABLE_UUID=true", "GRUB_DISABLE_RECOVERY=true"),
        ("GRUB_TOP_LEVEL=/boot/vmlinuz-5.4.0-1-generic",),
    ],
    ids=" ".join,
)
def test_it_holds_and_lifts_under_settings_that_follow_the_newest_kernel(machine, settings):
    set_grub(machine, *settings)
    machine.reboot()
    assert HOLDS in install_debs(machine, SAME_SERIES).output
    assert booted(machine) == ON_FIRST
    assert "kernel-held" in codes(plan(with_stackfix(machine)), "warning")
    install_debs(machine, SAME_SERIES, headers=True)
    assert_lifted(machine, SAME_SERIES)


@slow
def test_a_menu_with_a_password_still_boots_unattended(machine):
    machine.run("""sed -i '/^CLASS=/s/"$/ --unrestricted"/' /etc/grub.d/10_linux""")
    machine.run("printf 'set superusers=root\\npassword root secret\\n' >> /etc/grub.d/40_custom")
    install_debs(machine, SAME_SERIES)
    assert booted(machine) == ON_FIRST


@slow
def test_grub_reboot_and_grub_set_default_outrank_it(machine):
    set_grub(machine, "GRUB_DEFAULT=saved")
    install_debs(machine, SAME_SERIES)
    machine.run("grub-reboot 0")
    assert [booted(machine)[0] for _ in range(2)] == [SAME_SERIES.release, FIRST.release]
    machine.run("grub-set-default", f"1>GNU/Linux, with Linux {SAME_SERIES.release}")
    assert booted(machine)[0] == SAME_SERIES.release
    assert ONLY_TELLS in run_dpkg(machine)


@slow
@pytest.mark.parametrize(
    "change",
    [
        f"mkdir -p $(dirname {LOADER_INFO}); echo 'systemd-boot 257' | iconv -t utf-16le > {LOADER_INFO}",
        "echo 1234-ABCD > /etc/kernel/proxmox-boot-uuids",
        f"rm {MENU}",
        f"touch {MENU}.sig",
        f"echo \"GRUB_DEFAULT='1>GNU/Linux, with Linux {SAME_SERIES.release}'\" >> {SETTINGS}",
        f"echo GRUB_TOP_LEVEL=/boot/vmlinuz-{SAME_SERIES.release} >> {SETTINGS}",
    ],
    ids=["systemd-boot", "proxmox-boot-tool", "no GRUB", "signed menu", "chosen default", "chosen top level"],
)
def test_under_another_boot_loader_or_a_chosen_default_it_only_tells(machine, change):
    machine.run(change)
    assert ONLY_TELLS in install_debs(machine, SAME_SERIES).output
    assert "--id stackfix" not in machine.run("cat", MENU, check=False).stdout
    assert not machine.exists(locations.HELD_KERNEL_FILE)
    assert "module-not-built" in codes(plan(with_stackfix(machine), expect=1))


@slow
@pytest.mark.parametrize("default", ["1>2", f"Advanced options for GNU/Linux>{OLDER_ENTRY}"], ids=["number", "title"])
def test_a_chosen_older_kernel_gets_the_module_of_a_later_release(machine, default):
    add_own_module(machine, FIRST)
    offer(machine, archive(SAME_SERIES, OLD))
    machine.apt("dist-upgrade")
    machine.reboot()
    machine.run(f"echo 'GRUB_DEFAULT=\"{default}\"' >> {SETTINGS}; update-grub")
    offer(machine, archive(SAME_SERIES, "550.163.01"))
    with machine.copy() as twin:
        twin.run(f"rm -r /lib/modules/{FIRST.release}/build")
        assert f"stackfix: kernel {FIRST.release} has no module" in twin.apt("dist-upgrade").output
    machine.apt("dist-upgrade")
    assert booted(machine) == (FIRST.release, "550.163.01")


@slow
def test_a_later_release_is_built_for_the_fallback_while_a_kernel_without_headers_runs(machine):
    add_own_module(machine, FIRST)
    install_debs(machine, SAME_SERIES)
    machine.reboot(SAME_SERIES.release)
    offer(machine, archive(FIRST, "550.163.01"))
    assert HOLDS in machine.apt("dist-upgrade").output
    assert booted(machine) == (FIRST.release, "550.163.01")


@slow
def test_a_menu_that_begins_with_another_system_is_left_alone(machine):
    machine.write("/etc/grub.d/09_other", "#!/bin/sh\nprintf 'menuentry Other {\\n\\tchainloader +1\\n}\\n'\n", 0o755)
    assert ONLY_TELLS in install_debs(machine, SAME_SERIES).output
    assert "--id stackfix" not in machine.read(MENU)


@slow
def test_the_order_is_the_menus_where_grub_favours_a_flavour(machine):
    machine.run("cat >> /usr/share/grub/grub-mkconfig_lib", input=FLAVOUR_ORDER)
    set_grub(machine, "GRUB_FLAVOUR_ORDER=oem")
    oem = NamedKernel("6.5.0-1027-oem", 28, "13")
    assert HOLDS in install_debs(machine, oem).output
    assert booted(machine) == ON_FIRST
    assert oem.release in message(plan(with_stackfix(machine)), "kernel-held")

    install_debs(machine, oem, headers=True)
    assert "stackfix" not in install_debs(machine, SAME_SERIES).output
    assert_lifted(machine, oem)
    assert plan(machine)["steps"] == []


@slow
@pytest.mark.parametrize(
    "names",
    [
        ("6.9.0-rc7-amd64", "6.9.0-1-amd64"),
        ("6.9.0-060900rc7-generic", "6.9.0-060900-generic"),
        ("6.8.0-60-generic", "6.8.0-60-generic-64k"),
        ("6.12.9+bpo-amd64", "6.12.9+bpo-rt-amd64"),
    ],
    ids=" ".join,
)
def test_whichever_of_two_like_names_has_the_module_is_the_one_that_boots(machine, names):
    kernels = [NamedKernel(name, 1, "13") for name in names]
    for kernel in kernels:
        install_debs(machine, kernel)
    for kernel in kernels:
        build_by_hand(machine, kernel)
        run_dpkg(machine)
        assert booted(machine) == (kernel.release, OLD)
        drop_module(machine, kernel)


@slow
def test_proxmoxs_kernel_is_kept_from_autoremove_under_its_own_package_name(machine):
    image, headers = kernel_packages(NamedKernel("6.8.12-4-pve", 1, "13"))[:2]
    machine.install_deb(replace(headers, name="proxmox-headers-6.8.12-4-pve"))
    machine.install_deb(replace(image, name="proxmox-kernel-6.8.12-4-pve-signed"))
    machine.run("apt-mark auto proxmox-headers-6.8.12-4-pve proxmox-kernel-6.8.12-4-pve-signed")
    assert "Remv proxmox-kernel" in machine.apt("--simulate", "autoremove").output
    install_debs(machine, NamedKernel("6.14.8-2-pve", 1, "13"))
    assert "proxmox" not in machine.apt("--simulate", "autoremove").output
    assert booted(machine) == ("6.8.12-4-pve", OLD)


@slow
@pytest.mark.parametrize("command", ["unpin", "rollback"])
def test_it_goes_with_the_pins_and_leaves_the_menu_that_update_grub_would_write(machine, command):
    install_debs(machine, SAME_SERIES)
    with_stackfix(machine).stackfix(command, "--yes")
    assert machine.run("find /etc /boot -name '*stackfix*'").stdout == ""
    assert not machine.exists(locations.HELD_KERNEL_FILE)
    assert machine.read(MENU) == machine.run("grub-mkconfig").stdout
    assert booted(machine) == (SAME_SERIES.release, None)
