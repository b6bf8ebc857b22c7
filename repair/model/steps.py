"""The typed steps of a plan. Each is one task in the playbook, one class in host/actions and one in host/schema.pyi."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from repair.model.package_change import Change


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Step:
    """All kinds share these three methods, since generating them for each takes a twentieth of a plan's time."""

    kind: ClassVar[str]
    title: str
    note: str = ""
    """A consequence that the user should know before saying yes."""
    reversible: bool = True

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FileStep(Step):
    path: str
    before: str | None
    """repair.host.text.fingerprint of the text that the plan saw there.

    None where there was no file, and empty for a file that the plan did not read.
    """


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteFile(FileStep):
    kind = "write-file"
    content: str
    base64: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteFiles(Step):
    """Writes several of stackfix's own files, in this order."""

    kind = "write-files"
    paths: tuple[str, ...]
    contents: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunHooks(Step):
    """Runs stackfix's hooks as the package manager would, or undoes what they did once they are gone."""

    kind = "run-hooks"
    paths: tuple[str, ...]
    """The files that they write or remove."""


class RemoveFile(FileStep):
    kind = "remove-file"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DisableLines(FileStep):
    """Comments lines out, so that the plan never holds the rest of a file that may have credentials in it."""

    kind = "disable-lines"
    lines: tuple[int, ...]
    """Counted from 1, as str.split("\\n") splits."""
    replacements: tuple[str, ...] = ()
    """For each of the lines, any line to put after it: a pin's packages without those of the stack."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExtendLines(FileStep):
    """Adds words to lines, so that the plan never holds a source's address."""

    kind = "extend-lines"
    lines: tuple[int, ...]
    words: tuple[str, ...]
    """For each of the lines, separated by spaces."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SetAside(Step):
    """Removes files and links that no package owns. They are kept in the backup."""

    kind = "set-aside"
    paths: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Download(Step):
    kind = "download"
    packages: tuple[Change, ...]
    refresh: bool = False
    """The plan was made against privately refreshed package lists, with the plan's own changes to the sources."""


class RefreshLists(Step):
    kind = "refresh-lists"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReleaseHolds(Step):
    kind = "release-holds"
    packages: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KeepPackages(Step):
    """Marks packages as wanted for their own sake, so that autoremove leaves them."""

    kind = "keep-packages"
    packages: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunUninstaller(Step):
    """Runs the uninstaller that a .run install of the driver or the toolkit left."""

    kind = "run-uninstaller"
    path: str
    reversible: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChangePackages(Step):
    """One transaction. A package whose `previous` equals its `version` is reinstalled.

    It also finishes whatever an interrupted run of the package manager left, and may then list nothing.
    Of the new packages only `wanted` are marked manual; every other mark stays as it was.
    """

    kind = "change-packages"
    install: tuple[Change, ...]
    remove: tuple[Change, ...]
    wanted: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    """Lines for debconf-set-selections."""
    compiler: str = ""
    """The gcc for module builds, such as "gcc-12", where the default one would fail."""
    unpurged: tuple[str, ...] = ()
    """Of `remove`, the packages outside the stack. They keep their configuration and data."""
    left_alone: tuple[str, ...] = ()
    """Packages outside the stack that are broken for reasons of their own, and stay so."""
    restored_files: tuple[str, ...] = ()
    """Configuration files that someone deleted, and that come back."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReconfigurePackages(Step):
    """Runs the set-up of installed packages again, for the users and units that they have lost."""

    kind = "reconfigure-packages"
    packages: tuple[str, ...]
    reversible: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RemoveStaleDkms(Step):
    """Removes /var/lib/dkms/MODULE/VERSION, whose source is gone."""

    kind = "remove-stale-dkms"
    module: str
    version: str
    reversible: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EnsureModule(Step):
    """Fails unless the kernel ends up with a module of this driver version; has DKMS build it if need be."""

    kind = "ensure-module"
    kernel: str
    version: str
    dkms: bool
    compiler: str = ""
    optional: bool = False
    """For a fallback kernel: a failed build is only reported."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrialBuild(Step):
    """Builds the module in a scratch directory, and ends the run if it does not compile."""

    kind = "trial-build"
    kernel: str
    version: str
    package: str
    """The version of the driver's packages, under which a failure is recorded."""
    packages: tuple[str, ...] = ()
    """Of the transaction's new packages, those that the build needs. They come first, and go again if it fails."""
    sources: tuple[str, ...] = ()
    """Of the transaction's packages, those that hold the module's source."""
    compiler: str = ""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinkToolkit(Step):
    """Points /usr/local/cuda at a toolkit, through the alternatives system where that manages it.

    An empty `target` removes a dangling link. A real directory there is never replaced.
    """

    kind = "link-toolkit"
    target: str


class RefreshLoader(Step):
    kind = "refresh-loader"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RefreshInitramfs(Step):
    kind = "refresh-initramfs"
    kernels: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AddBootArguments(Step):
    """Blacklists modules on every kernel's command line, beside the blacklists that were there before the change."""

    kind = "add-boot-arguments"
    arguments: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RemoveBootArguments(Step):
    """Takes the blacklists of nouveau off the kernel's command line."""

    kind = "remove-boot-arguments"
    paths: tuple[str, ...] = ()
    """The files of GRUB's settings to edit. Without any, grubby changes every boot entry."""


class RefreshBootMenu(Step):
    kind = "refresh-boot-menu"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReloadModules(Step):
    """Unloads what is loaded and loads what is on disk. A GPU that has become busy means a reboot, not a failure."""

    kind = "reload-modules"
    only_uvm: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PrepareKeyEnrolment(Step):
    """Asks the firmware to offer DKMS's signing key at the next boot, where a person must confirm it."""

    kind = "prepare-key-enrolment"
    reversible: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EditSettings(FileStep):
    """Changes single keys of a container engine's JSON or TOML, so that the plan never holds the rest of the file.

    `before` is the fingerprint of the file's settings that concern GPUs. Each line is `dotted.key = value`.
    """

    kind = "edit-settings"
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RefreshCdi(Step):
    """Has stackfix's script generate the CDI spec at `path`, unless the planned driver is not loaded yet."""

    kind = "refresh-cdi"
    path: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestartEngine(Step):
    """Restarts a container engine's daemon, if it is running and its containers are not."""

    kind = "restart-engine"
    engine: str
    reload: bool = False
    """A reload is enough."""
    force: bool = False
    """Running containers do not prevent it."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestoreSettings(Step):
    """Restores an engine's saved file; or only the keys of these lines, if the file has been edited since."""

    kind = "restore-settings"
    path: str
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestoreFiles(Step):
    """Restores the saved copies, and removes the files that were not there."""

    kind = "restore-files"
    paths: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EnableLines(Step):
    """Uncomments the lines that the change commented out, and leaves the rest of each file as it is by now."""

    kind = "enable-lines"
    paths: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestorePackages(ChangePackages):
    """Installs from the saved packages, whatever state the listed ones are in, and restores their configuration."""

    kind = "restore-packages"
    kept: tuple[str, ...] = ()
    """Packages of the change that stay as they are, configuration and all."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestoreMarks(Step):
    kind = "restore-marks"
    automatic: tuple[str, ...]
    manual: tuple[str, ...]
    held: tuple[str, ...]


class RestoreLink(Step):
    """Points /usr/local/cuda where it pointed."""

    kind = "restore-link"


class RestoreBootArguments(Step):
    """Gives every kernel's command line the blacklisting of nouveau that it had, or none."""

    kind = "restore-boot-arguments"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestoreDefaultKernel(Step):
    """Makes `kernel` the boot loader's default again, if one of `kernels`, which came with the change, still is."""

    kind = "restore-default-kernel"
    kernel: str
    kernels: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ForgetKeys(Step):
    """Removes signing keys from the package manager's database, by their fingerprints."""

    kind = "forget-keys"
    keys: tuple[str, ...]
