"""The board file: a TOML `[sensor]` table with a driver and its pins, and a `[sketch]` table of settings."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spadsketch_wire import config as wire

from ..config import AUTO, Config
from ..errors import FileError, InputError
from . import drivers
from .design import read_toml, typed_settings

MAX_FILE_BYTES = 1 << 20  # of a driver, or of a file that it needs; a Pico's whole file system has 1.4 MB
OWN = "own_"  # goes before the name of a user's driver, which joins the built-in ones on the board

_WIRE_NAMES = {"bin_width_ps": "bin_width_fs", "period": "period_ubins"}


@dataclass(frozen=True)
class SensorSetup:
    """A driver, with all that it needs on the board.

    Attributes:
        driver: Its module in the firmware's `sensors` package.
        options: The keywords of its `Driver`, other than those that name files.
        files: The content for each keyword that names a file.
        source: The module itself, if it is the user's own.
    """

    driver: str = "pattern"
    options: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    source: bytes | None = None


@dataclass(frozen=True)
class BoardFile:
    """`sensor` is None where the file has no such table. `settings` are some fields of `Config`."""

    sensor: SensorSetup | None
    settings: Mapping[str, Any]


def read_board_file(path: str | os.PathLike[str]) -> BoardFile:
    """Read and check a board file, and the files that it names."""
    path = Path(path)
    if not path.is_file():
        raise FileError(f"There is no board file {path}; check its path.")
    tables = read_toml(path)
    for name, table in tables.items():
        if name not in ("sensor", "sketch") or not isinstance(table, dict):
            raise FileError(f"{path} has {name} at its top level; a board file holds the tables [sensor] and [sketch].")
    if not tables:
        raise FileError(f"{path} is empty; a board file holds the tables [sensor] and [sketch].")
    sensor = _sensor(tables["sensor"], path.parent) if "sensor" in tables else None
    return BoardFile(sensor, typed_settings(tables.get("sketch", {})))


def wire_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Some fields of `Config` as a board stores them, checked as far as can be without its driver's defaults."""
    settings = {name: value for name, value in settings.items() if not (isinstance(value, int) and value == AUTO)}
    if "pattern" in settings:
        raise InputError('The test pattern is not a setting; choose driver = "pattern" in the board file.')
    period = settings.get("period")
    if isinstance(period, int | float) and 3 <= period <= wire.MAX_BINS:
        most_bins = math.ceil(period)
    else:
        most_bins = wire.MAX_EXACT_PERIOD if settings.get("phase_bits") == 0 else wire.MAX_BINS
    complete = Config(rows=1, cols=1, bins=most_bins, harmonics=(1,)).changed(**settings).sendable()
    return {name: complete[name] for name in (_WIRE_NAMES.get(name, name) for name in settings)}


def _sensor(table: dict[str, Any], folder: Path) -> SensorSetup:
    options = {name: _as_whole(value) for name, value in table.items()}
    driver, names = options.pop("driver", None), drivers.driver_names()
    if driver in names:
        module, own = driver, None
    elif isinstance(driver, str) and driver.endswith(".py"):
        module, own = OWN + re.sub(r"\W", "_", Path(driver).stem, flags=re.ASCII), _content(folder, "driver", driver)
    else:
        given = f"not {driver!r}" if "driver" in table else "but is missing"
        raise InputError(f"The [sensor] table's driver must be {', '.join(names)} or a file such as chip.py, {given}.")
    drivers.check_options(drivers.built_in()[module] if own is None else own, driver, options)
    files = {name: _content(folder, name, options.pop(name)) for name in list(options) if name.endswith("_file")}
    for name, value in options.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"The sensor's {name} cannot be {value}; give finite numbers, text or lists.") from None
    return SensorSetup(module, options, files, own)


def _as_whole(value: Any) -> Any:
    """A rate is often written as 8e6, which TOML reads as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _content(folder: Path, key: str, name: object) -> bytes:
    path = folder / os.path.expanduser(str(name))
    if not path.is_file():
        raise FileError(f"There is no file {path}; give the {key} as a path from the board file's folder.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FileError(f"{path} is over {MAX_FILE_BYTES} bytes, too large for a board; check the {key}.")
    return path.read_bytes()
