"""Quantities as people type them: `20ms`, `8 ps`, `40MHz`, `1.5m`."""

from __future__ import annotations

import re

from .errors import InputError

_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "µ": -6, "m": -3, "c": -2, "": 0, "k": 3, "M": 6, "G": 9}
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")


def split(text: str) -> tuple[float, str]:
    """The number and the unit, which may be empty."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise InputError(f"{text!r} is not a number with a unit, such as 20ms.")
    return float(match[1]), match[2]


def quantity(text: str, unit: str) -> float:
    """`text` in `unit`, which has no prefix: `quantity("8ps", "s")` is 8e-12."""
    number, given = split(text)
    prefix = given.removesuffix(unit).replace("\N{GREEK SMALL LETTER MU}", "u")
    if not given.endswith(unit) or prefix not in _PREFIXES:
        raise InputError(f"{text!r} needs a unit such as {unit} or m{unit}.")
    return number * 10.0 ** _PREFIXES[prefix]
