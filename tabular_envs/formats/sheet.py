"""The columns of a table as people type it and spreadsheets save it. Every fault is reported with its row."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tabular_envs import checks
from tabular_envs.formats import headings
from tabular_envs.formats.headings import REQUIRED, clean

TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "x": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}

BYTES_PER_CHARACTER = 32
"""What reading takes at the peak, for each byte of the file."""

_DISCOUNT = re.compile(r"\b(discount([ _]?(factor|rate))?|gamma|γ)\W*(is |of )?[.,]?\d", re.IGNORECASE)
_PLAIN = re.compile(r"-?(0\.\d+|\d{1,15}(\.\d{4,})?)")
_EITHER_MARK = re.compile(r"[-+(]?[1-9]\d{0,2}[.,]\d{3}\)?")  # 1,234 may be a little over 1 or over 1000
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")


class Sheet:
    """The known columns below the header row. Titles, empty rows, notes and totals are passed over."""

    def __init__(self, path: Path) -> None:
        import ftfy  # slow to import, and most programs read no table

        checks.fits("reading it", BYTES_PER_CHARACTER * path.stat().st_size)
        text, _ = ftfy.guess_bytes(path.read_bytes())
        self.separator, header, rows = _find_header(text.removeprefix("\ufeff"))
        positions, unread = headings.positions(header), headings.unread(header)
        self.lines: list[int] = []
        self.columns: dict[str, list[str]] = {name: [] for name in positions}
        for line, cells in rows:
            cells += [""] * (len(header) - len(cells))
            for position, meaning in unread.items():
                if cells[position].strip() and cells != header:
                    raise ValueError(
                        f"the column {header[position]!r} seems to give {meaning}, which a table cannot hold under "
                        f"that heading. {headings.ADVICE[meaning]}; if it is only a note, begin its heading with 'note'"
                    )
            if cells == header or _is_remark(cells, positions):
                _refuse_a_discount(line, cells)
                continue
            if any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"row {line} has more cells than the header: quote any that holds {self.separator!r}")
            self.lines.append(line)
            for name, position in positions.items():
                self.columns[name].append(cells[position])
        if not self.lines:
            raise ValueError("there are no transitions below the header")

    def refuse(self, entry: Any, cause: str) -> NoReturn:
        raise ValueError(f"row {self.lines[entry]}: {cause}")

    def require(self, name: str, valid: NDArray[np.bool_], expected: str) -> None:
        if not valid.all():
            entry = np.argmin(valid)
            self.refuse(entry, f"{name} is {self.columns[name][entry]!r}, but must be {expected}")

    def parse(self, name: str, parser: Callable[[str], Any]) -> list[Any]:
        """Apply `parser` once to each different cell of a column, cleaned. A column that is absent is empty."""
        cells = self.columns.get(name, [""] * len(self.lines))
        parsed = {}
        for cell in dict.fromkeys(cells):
            try:
                if not (text := clean(cell)) and name in (*REQUIRED, "step"):
                    raise ValueError("is empty")
                parsed[cell] = parser(text)
            except ValueError as error:
                self.refuse(cells.index(cell), f"{name} {error}")
        return [parsed[cell] for cell in cells]

    def numbers(self, name: str, words: dict[str, float] | None = None) -> NDArray[np.float64]:
        """A column of numbers, with NaN for empty cells."""
        known = {"": math.nan} | (words or {})
        mark = "any" if name in ("probability", "start") else self._decimal_mark

        def read(text: str) -> float:
            return known[text.casefold()] if text.casefold() in known else _number(text, mark)

        return np.array(self.parse(name, read))

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers use, if they agree."""
        cells = {clean(cell) for cell in {*self.columns["probability"], *self.columns["reward"]}}
        decimals = (re.fullmatch(r"[^.,]*([.,])[^.,]*", cell) for cell in cells if not _EITHER_MARK.fullmatch(cell))
        marks = {match[1] for match in decimals if match} or ({"."} if self.separator == "," else set())
        return marks.pop() if len(marks) == 1 else None


def _find_header(text: str) -> tuple[str, list[str], Iterator[tuple[int, list[str]]]]:
    """The separator with which one of the first rows names the columns, that row, and the rows below it."""
    closest: set[str | None] = set()
    for separator in ",;\t| ":
        rows, titles = _rows(text, separator), list[list[str]]()
        for line, cells in rows:
            found = set(map(headings.column, cells)) & set(REQUIRED)
            if len(found) == len(REQUIRED):
                for above, title in enumerate(titles, 1):
                    _refuse_a_discount(above, title)
                return separator, cells, rows
            titles.append(cells)
            closest = max(closest, found, key=len)
            if line >= 100:
                break
    missing = ", ".join(name for name in REQUIRED if name not in closest)
    costs = f". {headings.ADVICE['costs']}" if missing == "reward" and "cost" in text.casefold() else ""
    raise ValueError(f"the header must name the columns {', '.join(REQUIRED)}; found no {missing}{costs}")


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for line, cells in enumerate(reader, 1):
            yield line, cells
    except csv.Error as error:
        raise ValueError(f"row {line + 1}: {error}; is a quote left open?") from None


def _is_remark(cells: list[str], positions: dict[str, int]) -> bool:
    """Whether a row is empty, a note or a total. One that may be a transition with cells missing is not."""
    if cells[positions["action"]].strip() and cells[positions["next_state"]].strip():
        return False
    first = next((cell.strip().casefold() for cell in cells if cell.strip()), "")
    numbers = cells[positions["probability"]] + cells[positions["reward"]]
    return first.startswith(("#", "total", "sum")) or not re.search(r"\d", numbers)


def _refuse_a_discount(line: int, cells: list[str]) -> None:
    if _DISCOUNT.search(" ".join(cells)):
        raise ValueError(f"row {line} gives a discount, which would be ignored. {headings.ADVICE['a discount']}")


def _number(text: str, mark: str | None) -> float:
    """Read 0.25, 0,25, 25%, 1/4, (3) or 1,234.5. `mark` settles 1,234 and 1.234; "any" takes both for decimals."""
    if _PLAIN.fullmatch(text):
        return float(text)
    if text.endswith("%"):
        return _number(text[:-1].strip(), "any") / 100
    if re.fullmatch(r"[-+]?[\d.,]+ ?/ ?[\d.,]+", text):
        numerator, denominator = (_number(part.strip(), mark) for part in text.split("/"))
        if denominator == 0:
            raise ValueError(f"{text!r} divides by zero")
        return numerator / denominator
    digits = re.sub(r"^\((.*)\)$", r"-\1", text).replace("\u2212", "-").replace("\u2013", "-")
    either = _EITHER_MARK.fullmatch(digits)
    if either and mark is None:
        raise ValueError(f"{text!r} is ambiguous: write it with no thousands separator, or with a fourth decimal")
    if (grouped := _GROUPED.fullmatch(digits)) and not (either and mark in (grouped[1], "any")):
        digits = digits.replace(grouped[1], "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is not a finite number")
    return value
