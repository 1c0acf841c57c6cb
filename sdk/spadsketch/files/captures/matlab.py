"""MATLAB's .mat."""

from __future__ import annotations

from pathlib import Path

from scipy.io import loadmat, matlab

from .stored import Array, Cells, Other, Variable


def variables(path: Path) -> dict[str, Variable]:
    if matlab.matfile_version(path)[0] == 2:
        from . import hdf5

        return hdf5.variables(path)
    found: dict[str, Variable] = {}
    for name, values in loadmat(path).items():
        if not name.startswith("__"):
            if values.dtype.kind == "O":
                found[name] = Cells(values.shape, values.ravel().__iter__)
            else:
                found[name] = Array.of(values) if values.dtype.kind in "buif" else Other(values.shape, "text")
    return found
