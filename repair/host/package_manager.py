"""What the steps need from a package manager. A plan names one in `manager`; managers.py lists them."""

import abc

from .system.failure import Failure

MYPY = False
if MYPY:
    from . import schema
    from .system.shell import Shell


class Package:
    """`state` is "installed", "unconfigured", "half-installed", or "leftover" where only configuration remains."""

    def __init__(self, version: str, state: str, automatic: bool = False, size: int = 0) -> None:
        self.version = version
        self.state = state
        self.automatic = automatic
        self.size = size

    @property
    def is_unfinished(self) -> bool:
        return self.state in ("unconfigured", "half-installed")


class Transaction:
    """The end state of the listed packages. Whatever is already there is left alone, so it can be run again."""

    def __init__(self, install: "dict[str, str]", remove: "list[str]") -> None:
        self.install = install
        self.remove = remove
        self.sizes = {}  # type: dict[str, tuple[int, int]]  # to download and installed; builds of one version differ
        self.reinstall = set()  # type: set[str]
        self.answers = []  # type: list[str]
        self.saved_in = ""  # a directory that `save` filled, to install from in place of the repositories
        self.private_lists = ""  # where to keep fresh package lists, to use in place of the machine's
        self.list_problems = []  # type: list[str]  # why some of those lists could not be fetched
        self.source_edits = []  # type: list[schema.EditStep]  # the file steps that those lists take as done
        self.attempted = {}  # type: dict[str, str]  # what an earlier transaction, now given up, was installing
        self.as_found = False  # the end state was broken when it was recorded, and is restored all the same
        self.left_alone = set()  # type: set[str]  # broken packages that have nothing to do with it
        self.unpurged = set()  # type: set[str]  # of `remove`, those that keep their configuration
        self.superseded = set()  # type: set[str]  # of `remove`, those whose files a new package takes over
        self.is_rollback = False  # edited configuration then goes too, since a copy of it has been kept
        self.restores_deleted = False  # configuration files that someone deleted come back


class Contents:
    """What the files of a transaction's packages show."""

    def __init__(self) -> None:
        self.superseded = []  # type: list[str]  # outgoing packages whose files a new one takes over
        self.units = {}  # type: dict[str, bool]  # those that come or go, and whether each is there now


class Manager(abc.ABC):
    download_dir = ""

    def __init__(self, shell: "Shell") -> None:
        self.shell = shell
        self.notes = []  # type: list[str]  # for the user, from execute

    @abc.abstractmethod
    def lock_holder(self) -> "int | None":
        """Return the process that holds the package database; 0 or less for one that cannot be seen from here."""

    def require_usual_places(self) -> None:  # noqa: B027 (only apt needs it)
        """Raise Failure if its settings, as root reads them now, move files that stackfix reads or writes."""

    @abc.abstractmethod
    def packages(self) -> "dict[str, Package]":
        """Return the packages as they are now, with ":arch" in a name only for a foreign architecture."""

    def present_packages(self) -> "dict[str, Package]":
        """Return the packages of which more than configuration is there."""
        return {name: package for name, package in self.packages().items() if package.state != "leftover"}

    @abc.abstractmethod
    def holds(self) -> "set[str]": ...

    @abc.abstractmethod
    def is_consistent_for(self, transaction: Transaction) -> bool:
        """Say whether every package that it does not leave alone is fully installed, with its dependencies met."""

    @abc.abstractmethod
    def dry_run(self, transaction: Transaction) -> "list[str]":
        """Simulate it. Return a sentence for each unplanned change and for each obstacle."""

    @abc.abstractmethod
    def has_downloaded(self, name: str, version: str) -> bool: ...

    @abc.abstractmethod
    def download(self, transaction: Transaction) -> None: ...

    def inspect(self, transaction: Transaction) -> Contents:
        """Read the downloaded packages. Raises Failure if one holds a file of a package that stays."""
        return Contents()

    def reconfigure(self, names: "list[str]") -> None:
        """Run the set-up of installed packages again."""
        raise Failure("bad-plan", "This package manager cannot configure an installed package again.")

    @abc.abstractmethod
    def extract(self, transaction: Transaction, names: "list[str]", folder: str) -> None:
        """Unpack the files of these downloaded packages into `folder`, without installing them."""

    @abc.abstractmethod
    def run_hooks(self) -> "list[str]":
        """Run stackfix's hooks, or undo what they did if they are gone. Returns notes for the user."""

    def may_stay_configured(self, name: str) -> bool:
        """Say whether a removed package has edited configuration files, which are never purged."""
        return False

    def refresh_lists(self) -> "list[str]":
        """Update the machine's own package lists, where they don't update themselves. Return what went wrong."""
        return []

    def new_keys(self, steps: "list[schema.EditStep]") -> "list[str]":
        """Return the keys that these steps would bring into the package manager's database, if it has one."""
        return []

    def trusted_keys(self, fingerprints: "list[str]") -> "list[str]":
        return []

    def forget_keys(self, fingerprints: "list[str]") -> None:  # noqa: B027 (apt has no such database)
        """Remove keys from that database."""

    @abc.abstractmethod
    def execute(self, transaction: Transaction) -> None:
        """Run the transaction, and finish what an interrupted run left."""

    @abc.abstractmethod
    def save(self, names: "list[str]", folder: str) -> "list[str]":
        """Save the installed versions of these packages in `folder`. Return those that could not be had."""

    @abc.abstractmethod
    def config_files(self, names: "list[str]") -> "list[str]": ...

    @abc.abstractmethod
    def mark(self, automatic: "dict[str, bool]") -> None: ...

    @abc.abstractmethod
    def hold(self, held: "dict[str, bool]") -> None: ...
