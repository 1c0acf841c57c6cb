"""Where the numbers stand in a text table: the delimiter, titles, the header, and columns of labels."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .contents import column_role
from .numerals import is_number, parse

_DELIMITERS = "\t;|, "  # the first wins a tie, because the last two also stand inside numbers
_COMMENT = re.compile(r'"?(#|%|//)(?![A-Za-z][\w/]*[!?]?"?[,;|\t]\s*"?\d)')  # but #Raw,12,... is a logger's tag
_NUMERAL = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_MISSING = re.compile(r"(?i)\s*(|-|-?nan|-?inf|n/?a|null|none|#n/a|#.*[!?#])\s*")
_LEAST_RAMP = 8  # evenly rising values that are taken for an axis, not for counts
_ROUNDING = 0.5  # of a step; a missing value makes one step longer by a whole one


@dataclass(frozen=True)
class TextLayout:
    """The layout of a table, from the lines at its head.

    Attributes:
        first: The index of the first line of numbers.
        width: Cells in such a line.
        header: Empty where there is none.
        values: The columns to read.
        cut: The numbers of earlier lines that look like a part of one.
        named_bins: Whether the header shows that `values` are bins.
    """

    delimiter: str
    first: int
    width: int
    header: list[str]
    values: list[int]
    cut: list[int]
    named_bins: bool

    @classmethod
    def of(cls, lines: list[str]) -> TextLayout | None:
        delimiter = max(
            _DELIMITERS, key=lambda mark: sum(_numbers(line[:4096].replace('"', "").split(mark)) for line in lines)
        )
        rows = [split(line, delimiter) for line in lines]
        numeric = [row for row in rows if row and _numbers(row) >= min(3, len(row) / 2)]
        if not numeric:
            return None
        widths = Counter(map(len, numeric))
        width = max(widths, key=lambda width: (width * widths[width], width))
        first = rows.index(next(row for row in numeric if len(row) == width))
        if _is_axis(rows[first]) and any(map(_numbers, rows[first + 1 :])):
            header, first = rows[first], first + 1
        else:
            above = (split(line.lstrip("#%/"), delimiter) for line in lines[:first][::-1])
            titles = (row for row in above if not _numbers(row) and (len(row) == width or len(_bins(row)) >= width))
            header = max(titles, key=lambda row: len(_bins(row)) + sum(map(bool, map(column_role, row))), default=[])
        body = [row for row in rows[first:] if len(row) == width and _numbers(row)]
        cut = [number for number, row in enumerate(rows[:first], 1) if _numbers(row) >= 3 and row is not header]
        bins = _bins(header)
        return cls(delimiter, first, max(width, len(header)), header, bins or _unlabelled(body, width), cut, bool(bins))

    @property
    def even(self) -> bool:
        """False where the header shows that bins are missing or repeated."""
        return not self.named_bins or _even([_bin_number(self.header[at]) for at in self.values])

    def labelled(self, role: str) -> int | None:
        """The column whose name is a usual one for `role`."""
        return next((at for at, name in enumerate(self.header) if column_role(name) == role), None)


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line, without the empty ones at its end. A comment has none."""
    line = line.strip(" \r\n\0\x1a\N{BYTE ORDER MARK}")
    if _COMMENT.match(line):
        return []
    if '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(None if delimiter == " " else delimiter)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _numbers(row: list[str]) -> int:
    return sum(map(is_number, row[:64]))


def _is_axis(row: list[str]) -> bool:
    """Whether a line of numbers is a header of bin numbers or times, as pandas and spreadsheets write."""
    ramp = [cell for cell in row if is_number(cell)]
    if len(ramp) < 3:
        return False
    values = parse(["\t".join(ramp)])[0]
    return _even(values) if len(ramp) >= _LEAST_RAMP else values.tolist() == list(range(len(ramp)))


def _even(values: ArrayLike) -> bool:
    """Whether values rise in equal steps, but for the rounding of printed times."""
    steps = np.diff(values)
    return bool(steps.min() > 0 and np.ptp(steps) <= _ROUNDING * steps.mean())


def _bins(header: list[str]) -> list[int]:
    """The columns whose names differ only in a number, such as bin_0 or 0.25 ns, in that number's order."""
    patterns = [_NUMERAL.sub("0", name.strip().lower()) for name in header]
    pattern, count = next(iter(Counter(pattern for pattern in patterns if "0" in pattern).most_common(1)), ("", 0))
    columns = [at for at in range(len(header)) if patterns[at] == pattern and count >= 3]
    return sorted(columns, key=lambda at: _bin_number(header[at]))


def _bin_number(name: str) -> float:
    return float(_NUMERAL.findall(name)[-1].replace(",", "."))


def _unlabelled(body: list[list[str]], width: int) -> list[int]:
    """All columns but those at either end that mostly hold text."""

    def is_label(at: int) -> bool:
        cells = [row[at] for row in body]
        words = sum(not (is_number(cell) or _MISSING.fullmatch(cell)) for cell in cells)
        return 2 * words > len(cells) or not "".join(cells).strip()

    half = width // 2
    start = max((at + 1 for at in range(min(half, 16)) if is_label(at)), default=0)
    stop = min((at for at in range(max(half + 1, width - 16), width) if is_label(at)), default=width)
    return list(range(start, stop))
