"""Numbers as spreadsheets write them: 1234, 1.234e3, 1234,0, 1,234, 1.234 and 1 234."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_NUMBER = re.compile(rf"\s*[-+]?(\d+([.,{_SPACERS}]\d{{3}})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_SPACER = re.compile(rf"(?<=\d)[{_SPACERS}](?=\d{{3}}(?!\d))")


def is_number(cell: str) -> bool:
    return len(cell) < 64 and bool(_NUMBER.fullmatch(cell))


def parse(lines: list[str]) -> NDArray[np.float64]:
    """A table from lines of cells between tabs. Raises ValueError where a cell is no number."""
    text = "\n".join(lines)
    if any(spacer in text for spacer in _SPACERS):
        text = _SPACER.sub("", text)
    for mark in [mark for mark in ".," if mark in text and _groups_thousands(text, mark)]:
        text = text.replace(mark, "")
    return np.loadtxt(text.replace(",", ".").split("\n"), delimiter="\t", comments=None, ndmin=2)


def _groups_thousands(text: str, mark: str) -> bool:
    """Whether 1.234 is 1234. Three decimals would show on every cell, and on some before which no group can stand."""
    mark = re.escape(mark)
    if re.search(rf"{mark}(?!\d{{3}}(?![\deE]))", text) or re.search(rf"(?<![\d.,])(0|\d{{4,}})?{mark}", text):
        return False
    return not all(re.search(rf"{mark}000$", cell) for cell in text.split())
