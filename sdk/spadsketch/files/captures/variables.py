"""Files of named arrays: which of them are photons, and how each is to be read."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...errors import FileError, InputError
from .cubes import cube_source, layouts
from .options import Options, names
from .source import MAX_TICKS, Entry, Source, choose, printable
from .stamps import LISTS, cells_source, list_source
from .stored import Array, Cells, Other, Variable

Variables = Mapping[str, Variable]

# What people call the columns of a list of photons.
_COLUMN_NAMES = {
    "time": r"t|(d|nano|micro|photon_?)?times?|(time_?)?stamps?",
    "pixel": r"pixels?(_?(index|indices|ids?))?",
    "row": r"y|rows?",
    "col": r"x|col(umn)?s?",
}


def column_role(name: str) -> str | None:
    """Which column of a list of photons `name` stands for."""
    last = name.rsplit("/", 1)[-1].strip().lower()
    return next((role for role, pattern in _COLUMN_NAMES.items() if re.fullmatch(pattern, last)), None)


def entries(variables: Variables) -> list[Entry]:
    candidates = _candidates(variables)
    found = []
    for name in [*variables, *(name for name in candidates if name not in variables)]:
        pick = "" if candidates == [name] or len(variables) == 1 else _option(name)
        if name in variables:
            shape, holds, ways = variables[name].shape, _holds(variables[name]), _ways(variables[name])
        else:
            shape, holds = (_length(variables[names(name)[0]]),), "list of time stamps"
            ways = ["--shape ROWSxCOLS" if len(names(name)) == 2 else ""]
        found.append(Entry(printable(name), shape, holds, tuple(f"{pick} {way}".strip() for way in ways)))
    return found


def load(path: Path, variables: Variables, options: Options) -> Source:
    name = options.variable or _only(path, _candidates(variables), "photons")
    if name not in variables and len(names(name)) > 1:
        return _lists(path, [_get(path, variables, part) for part in names(name)], options)
    variable = _get(path, variables, name)
    if isinstance(variable, Cells):
        return cells_source(path, variable, options)
    if isinstance(variable, Other) or not (ways := _ways(variable)):
        raise FileError(f"{path} has no photons in {printable(name) or 'it'}: {_holds(variable)} of {variable.shape}.")
    if options.columns:
        return _table(path, variable, options)
    if options.axes is None and ways != [""]:
        raise choose(path, f"holds an array of shape {variable.shape}, which can be read in several ways", ways)
    return cube_source(path, variable, names(options.axes or _layouts(variable)[0]), options.image)


def histogram(path: Path, variables: Variables, options: Options) -> NDArray:
    """The one vector of numbers."""
    vectors = [name for name, variable in variables.items() if _length(variable) >= 3]
    array = _get(path, variables, options.variable or _only(path, vectors, "single histogram"))
    if not (isinstance(array, Array) and 3 <= _length(array) <= MAX_TICKS):
        raise FileError(f"{path} holds no single histogram of 3 to {MAX_TICKS:,} bins there; save one as a vector.")
    return _vector(array)(slice(None))


def _candidates(variables: Variables) -> list[str]:
    """The images; failing those, anything that might hold photons."""
    images = [name for name, it in variables.items() if _ways(it) and (isinstance(it, Cells) or len(it.shape) > 2)]
    roles = {column_role(name): name for name, variable in variables.items() if _length(variable) > 0}
    for wanted in LISTS[1:]:
        listed = [roles[role] for role in wanted if role in roles]
        if len(listed) == len(wanted) and len({_length(variables[name]) for name in listed}) == 1:
            # Beside a cube, vectors called x, y and t are its coordinates.
            images += [",".join(listed)] * (not images or "pixel" in wanted)
    return images or [name for name, variable in variables.items() if _ways(variable)]


def _layouts(array: Array) -> list[str]:
    return [array.axes] if array.axes else layouts(array.shape)


def _ways(variable: Variable) -> list[str]:
    """The options that each reading of a variable needs."""
    if not isinstance(variable, Array):
        return [""] * isinstance(variable, Cells)
    ways = [f"--axes {axes}" for axes in _layouts(variable)]
    if ways and len(variable.shape) <= 2 and (width := min((*variable.shape, math.prod(variable.shape)))) >= 1:
        width = 1 if len(variable.shape) == 1 else width
        ways += [f"--columns {','.join(LISTS[width - 1])}" + " --shape ROWSxCOLS" * (width == 2)] if width <= 3 else []
    return [""] if len(ways) == 1 else ways


def _holds(variable: Variable) -> str:
    if isinstance(variable, Array):
        return variable.dtype.name
    return "cells of time stamps" if isinstance(variable, Cells) else printable(variable.holds)


def _length(variable: Variable) -> int:
    """Of a vector, which MATLAB keeps as a row or a column; 0 for anything else."""
    vector = isinstance(variable, Array) and variable.shape and max(variable.shape) == math.prod(variable.shape)
    return max(variable.shape) if vector else 0


def _option(name: str) -> str:
    return f"--variable {shlex.quote(printable(name))}"


def _only(path: Path, candidates: list[str], wanted: str) -> str:
    if not candidates:
        raise FileError(f"{path} holds no {wanted}; `spadsketch info` lists what is inside.")
    if len(candidates) > 1:
        raise choose(path, "holds several arrays", [_option(name) for name in candidates])
    return candidates[0]


def _get(path: Path, variables: Variables, name: str) -> Variable:
    for known in (name, name.strip("/")):
        if known in variables:
            return variables[known]
    others = [_option(known) for known in variables if known] or ["no --variable"]
    raise choose(path, f"holds no variable {printable(name)}", others)


def _vector(array: Array) -> Callable[[slice], NDArray]:
    along = int(np.argmax(array.shape))
    return lambda run: array.read(tuple(run if axis == along else slice(1) for axis in range(len(array.shape)))).ravel()


def _lists(path: Path, variables: list[Variable], options: Options) -> Source:
    arrays = [variable for variable in variables if isinstance(variable, Array) and _length(variable)]
    if not len(arrays) == len(variables) <= len(LISTS) or len({_length(array) for array in arrays}) > 1:
        raise InputError("--variable must name vectors of one length, in the order pixel,time or row,col,time.")
    columns = dict(zip(LISTS[len(arrays) - 1], map(_vector, arrays), strict=True))
    return list_source(path, columns, _length(arrays[0]), options)


def _table(path: Path, array: Array, options: Options) -> Source:
    roles = names(options.columns or ())
    if len(roles) == 1 and _length(array):
        return list_source(path, {roles[0]: _vector(array)}, _length(array), options)
    if len(array.shape) != 2 or len(roles) not in array.shape:
        raise InputError(f"--columns names {len(roles)} columns, but the table has the shape {array.shape}.")
    order = 1 if array.shape[1] == len(roles) else -1

    def column(index: int) -> Callable[[slice], NDArray]:
        return lambda run: array.read((run, slice(index, index + 1))[::order]).ravel()

    columns = {role: column(index) for index, role in enumerate(roles) if role != "-"}
    return list_source(path, columns, array.shape[::order][0], options)
