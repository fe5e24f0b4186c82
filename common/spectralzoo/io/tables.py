"""Tables as people and spreadsheets save them, and CSV that is safe to open in one."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from textwrap import shorten
from typing import Any

from spectralzoo.io.errors import InputError, reading
from spectralzoo.io.folders import absolute

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")

#: A sheet's rows that are not empty, each with its number as a spreadsheet shows it.
_Lines = list[tuple[int, list[str]]]


class MissingColumnsError(InputError):
    """No row of a table names all the required columns."""


@dataclass(frozen=True)
class Table:
    """A table's text. `columns` are case-folded; `headings` are the same names as written."""

    path: Path
    columns: tuple[str, ...]
    headings: tuple[str, ...]
    rows: list[Row] = field(default_factory=list, repr=False)
    _marks: dict[str, set[str]] = field(default_factory=dict, repr=False)

    def decimal_marks(self, column: str) -> set[str]:
        """The marks that stand in a column where they can only be decimal ones."""
        if column not in self._marks:
            cells = (_plain_number(row[column], column) for row in self.rows)
            certain = (cell for cell in cells if not _could_be_thousands(cell))
            self._marks[column] = {m for c in certain for m in re.findall(r"([.,])\d+$", c)}
        return self._marks[column]


class Row(dict[str, str]):
    """One row's text by column. `line` is the row's number in an editor or a spreadsheet."""

    def __init__(self, table: Table, line: int, cells: Iterable[tuple[str, str]]) -> None:
        super().__init__(cells)
        self.table = table
        self.line = line

    def stated(self, column: str) -> str | None:
        """An optional cell, unless it says in the manner of R or pandas that it has no value."""
        text = self.get(column, "")
        return None if text.casefold() in ("", "na", "n/a", "nan", "#n/a") else text

    def number(self, column: str) -> float:
        """A finite number with a decimal point or comma, and perhaps its column's unit.

        `1,234` is read as a decimal, unless its column has decimal points elsewhere: then it is
        ambiguous, and refused. The same goes for `1.234` among decimal commas.
        """
        text = _plain_number(self[column], column)
        grouped = _GROUPED.fullmatch(text)
        if grouped and not _could_be_thousands(text):
            text = text.replace(grouped[1], "")
        elif grouped and self.table.decimal_marks(column) == {".", ","} - {grouped[1]}:
            raise self.error(column, "is ambiguous; write it without a thousands separator")
        text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise self.error(column, "is not a number; write one such as 12.5")
        return float(text)

    def path(self, column: str) -> Path:
        """An absolute path from one that is relative to the table, also if typed on Windows."""
        if not self[column]:
            raise self.error(column, "is empty; give a path, or delete the row")
        return absolute(self.table.path.parent / self[column].replace("\\", "/"))

    def error(self, column: str, complaint: str) -> InputError:
        """An error that names the file, this row, the column and the value."""
        value = f" {self[column]!r}" if self[column] else ""
        return InputError(f"{self.table.path}, row {self.line}: {column}{value} {complaint}.")


def is_table(path: Path) -> bool:
    """Whether a path is named like a table, and is no folder."""
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def read_table(path: Path, required: Sequence[str] = ()) -> Table:
    """Read a CSV, TSV or xlsx table. Every cell stays text, so `007`, `7` and `NA` differ.

    The header is the first row that holds the `required` columns (lower case), under whichever
    separator or on whichever sheet; with none required, it is the first row that is no title.
    """
    with reading(path, "a table"):
        sheets = _workbook(path) if path.suffix.lower() == ".xlsx" else _splittings(path)
    candidates = [lines for sheet in sheets if (lines := _from_header(sheet, required))]
    if not candidates:
        raise _no_header(path, sheets, required)
    if path.suffix.lower() != ".xlsx":
        candidates.sort(key=_regularity, reverse=True)
    return _table(path, candidates[0])


def write_table(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Write UTF-8 CSV with every key of any row as a column. `None` is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if _NUMBER.fullmatch(value.replace(",", ".")) else f"'{value}"
    return value


def _splittings(path: Path) -> list[_Lines]:
    """The file's rows under each separator."""
    from bs4.dammit import UnicodeDammit

    # A byte-order mark decides; without one, UTF-8 and then what Excel calls "CSV" are tried.
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f'{path}: is not plain text; save it as "CSV UTF-8" or as .xlsx.')
    splittings = [
        _lines(csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True))
        for mark in _SEPARATORS
    ]
    if text.count('"') % 2:  # A quote that is never closed would swallow the rows below it.
        for number, cells in chain.from_iterable(splittings):
            if any("\n" in cell for cell in cells):
                raise InputError(f"{path}, row {number}: close or delete its lone quotation mark.")
    return splittings


def _workbook(path: Path) -> list[_Lines]:
    import openpyxl

    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return [_lines(map(_as_shown, row) for row in sheet.iter_rows()) for sheet in sheets]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):  # 7, shown as 007.
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _lines(rows: Iterable[Iterable[str]]) -> _Lines:
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [(number, cells) for number, cells in enumerate(stripped, start=1) if any(cells)]


def column_name(heading: str) -> str:
    """The name under which a row holds the column with this heading."""
    return re.sub(r"[\s-]+", "_", heading.casefold())


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _from_header(lines: _Lines, required: Sequence[str]) -> _Lines:
    """The header and what follows it; nothing if no row can be the header."""
    top = [cells for _, cells in lines[:_HEADER_SEARCH_ROWS]]
    widths = {
        n: _width(row) for n, row in enumerate(top) if set(required) <= set(map(column_name, row))
    }
    # A title fills a cell or two. The header may have gaps, so it need not be the widest row.
    return next((lines[n:] for n, width in widths.items() if width > max(widths.values()) / 2), [])


def _regularity(lines: _Lines) -> tuple[int, bool]:
    """How well a separator fits: under the right one, rows are as long as their header."""
    length = len(lines[0][1])
    return sum(len(cells) == length > 1 for _, cells in lines), _overlong(lines) is None


def _overlong(lines: _Lines) -> int | None:
    """The number of the first row with text beyond the header's last cell."""
    return next((number for number, cells in lines if any(cells[len(lines[0][1]) :])), None)


def _table(path: Path, lines: _Lines) -> Table:
    (_, header), *body = lines
    kept = [index for index, heading in enumerate(header) if heading]
    table = Table(path, tuple(column_name(header[i]) for i in kept), tuple(header[i] for i in kept))
    if repeated := [column for column, count in Counter(table.columns).items() if count > 1]:
        raise InputError(f"{path}: has two columns named {repeated[0]!r}; rename or delete one.")
    if line := _overlong(lines):
        raise InputError(
            f"{path}, row {line}: has more cells than the header; "
            "put quotes around a value that holds the separator."
        )
    if body and _is_footer(body[-1][1]):
        body.pop()
    for line, cells in body:
        if cells != header:  # Tables that were joined end to end repeat it.
            cells += [""] * (len(header) - len(cells))
            table.rows.append(
                Row(table, line, zip(table.columns, (cells[i] for i in kept), strict=True))
            )
    if not table.rows:
        raise InputError(f"{path}: has a header but no rows; add one row for each item.")
    return table


def _is_footer(cells: list[str]) -> bool:
    """A spreadsheet's row of totals, or the end of a Markdown block."""
    label, *rest = filter(None, cells)
    is_label = label.casefold().rstrip(":") in ("total", "totals", "grand total", "sum", "```")
    return is_label and all(re.fullmatch(r"[-+\d.,e ]+", cell) for cell in rest)


def _no_header(path: Path, sheets: list[_Lines], required: Sequence[str]) -> InputError:
    rows = [cells for lines in sheets for _, cells in lines[:_HEADER_SEARCH_ROWS]]
    if not rows:
        return InputError(f"{path}: the table is empty; add a header and one row for each item.")
    nearest = max(
        rows, key=lambda row: (len(set(required) & set(map(column_name, row))), _width(row))
    )
    missing = [column for column in required if column not in map(column_name, nearest)]
    return MissingColumnsError(
        f"{path}: has no column {', '.join(missing)} (found: {shorten(', '.join(nearest), 200)}); "
        f"the header needs {', '.join(required)}."
    )


def _plain_number(text: str, column: str) -> str:
    """Without typography, spaces or apostrophes between thousands, and the `mm` of `x_mm`."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").casefold()
    text = text.removesuffix(column.rpartition("_")[2]).rstrip()
    return re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(\D|$))", "", text)


def _could_be_thousands(text: str) -> bool:
    """Whether `text` is like `1,234`: either a decimal or a whole number."""
    return re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text) is not None
