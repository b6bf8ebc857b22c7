"""Reads a bundled table, with a site's own rows laid over it."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from repair.model.errors import StackfixError
from repair.versions import Version

BUNDLED = Path(__file__).with_name("tables")
SITE = Path("/etc/stackfix/tables")
SITE_VARIABLE = "STACKFIX_TABLES"

T = TypeVar("T")


class Row(NamedTuple):
    """One line of a table. Every accessor's error names the file, the line and the column."""

    path: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> StackfixError:
        return StackfixError("bad-table", f"{self.path}, line {self.line}: {problem}. Correct the row or remove it.")

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def text(self, column: str) -> str:
        if not self.get(column):
            raise self.error(f"the {column} column is empty or missing")
        return self.cells[column]

    def convert(self, column: str, convert: Callable[[str], T], expected: str) -> T:
        try:
            return convert(self.text(column))
        except ValueError:
            raise self.error(f"{column} is {self.get(column)!r}, which is not {expected}") from None

    def number(self, column: str) -> int:
        return self.convert(column, int, "a whole number")

    def version(self, column: str) -> Version:
        return self.convert(column, _version, "a version such as 12.4")

    def series(self, column: str) -> Version:
        """Return the cell as X.Y. A spreadsheet saves 12.0 as 12."""
        version = self.version(column)
        return version.series if len(version.parts) > 1 else Version.parse(f"{version}.0")

    def versions(self, column: str) -> tuple[Version, ...]:
        return self.convert(column, lambda cell: tuple(map(_version, cell.split())), "versions separated by spaces")

    def optional(self, read: Callable[[str], T], column: str) -> T | None:
        return read(column) if self.get(column) else None

    def choice(self, column: str, choices: Sequence[T]) -> T:
        for choice in choices:
            if choice == self.get(column).lower():
                return choice
        allowed = ", ".join(str(choice) or "nothing" for choice in choices)
        raise self.error(f"{column} is {self.get(column)!r}; it may be {allowed}")

    def flag(self, column: str) -> bool:
        return self.choice(column, ("yes", "no", "")) == "yes"


def _version(cell: str) -> Version:
    # Spreadsheets that separate with semicolons write a decimal comma.
    return Version.parse(cell.replace(",", "."))


def read_table(name: str) -> Iterator[Row]:
    """Yield the bundled rows, then the site's, so that a later row with the same key wins."""
    bundled = list(_read(BUNDLED / f"{name}.csv", None))
    yield from bundled
    for path in site_files(f"{name}.csv"):
        yield from _read(path, list(bundled[0].cells))


def site_files(name: str) -> list[Path]:
    """Return the site's files of that name, the one with the last word last."""
    return [directory / name for directory in site_directories() if os.path.lexists(directory / name)]


def site_directories() -> list[Path]:
    named = [Path(directory) for directory in os.environ.get(SITE_VARIABLE, "").split(os.pathsep) if directory]
    for directory in named:
        if not os.path.isdir(directory):
            raise StackfixError(
                "bad-table", f"{SITE_VARIABLE} names {directory}, which is not a directory. Correct or unset it."
            )
    return [SITE, *named]


def read_text(path: Path) -> str:
    """Return the text of a table in UTF-8 or UTF-16."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise StackfixError("bad-table", f"Cannot read the table {path}: {error.strerror}.") from None
    return data.decode(json.detect_encoding(data), "replace")


def _read(path: Path, known_columns: list[str] | None) -> Iterator[Row]:
    """Yield the rows of one file. With `known_columns`, refuse any other column."""
    numbered = _content_lines(read_text(path))
    if not numbered:
        return
    numbers, lines = zip(*numbered, strict=True)
    reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), strict=True)
    try:
        header = [column.strip().lower() for column in next(reader)]
        for column in header:
            if known_columns and column and column not in known_columns:
                problem = f"there is no column {column!r}; the first row names some of {', '.join(known_columns)}"
                raise Row(path, numbers[0], {}).error(problem)
        for raw_cells in reader:
            cells = [" ".join(cell.split()) for cell in raw_cells]  # a cell may hold line breaks or no-break spaces
            row = Row(path, numbers[reader.line_num - 1], dict(zip(header, cells, strict=False)))
            if any(cells[len(header) :]):
                raise row.error(f"it has {len(cells)} cells, and the first row names {len(header)} columns")
            yield row
    except csv.Error as error:
        raise Row(path, numbers[reader.line_num - 1], {}).error(f"it is not valid CSV ({error})") from None


def _content_lines(text: str) -> list[tuple[int, str]]:
    """Return each line with its number, but not comments, empty rows or a spreadsheet's opening `sep=`."""
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(text.splitlines(), 1):
        content = line.strip(' \t,;"')
        names_the_separator = not lines and line.lower().startswith("sep=")
        if content and not content.startswith("#") and not names_the_separator:
            lines.append((number, line + "\n"))
    return lines
