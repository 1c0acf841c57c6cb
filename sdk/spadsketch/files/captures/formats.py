"""Which reader takes which file."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import FileError, SpadsketchError
from .contents import entries
from .options import Options
from .selection import select_histogram, select_image
from .source import Entry, Source, one_line

# A reader has `variables(path)`. It is imported on use, because some need large packages.
_READERS = {
    ".npy": "npy",
    ".npz": "npy",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".mat": "matlab",
    ".ptu": "ptu",
    ".sdt": "sdt",
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
}
SUFFIXES = tuple(_READERS)


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Whether the suffix is that of a capture."""
    return Path(path).suffix.lower() in _READERS


def describe(path: str | os.PathLike[str]) -> list[Entry]:
    """What is inside a capture, and the options that would import each part."""
    path = Path(path)
    with reading(path):
        return entries(_reader(path).variables(path))


def load(path: Path, options: Options) -> Source:
    with reading(path):
        return select_image(path, _reader(path).variables(path), options)


def read_histogram(path: str | os.PathLike[str], **options: Any) -> NDArray[np.float64]:
    """(bins,) the one histogram in a file, such as an instrument response. Its values need not be whole."""
    path = Path(path)
    with reading(path):
        return select_histogram(path, _reader(path).variables(path), Options(**options))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into one sentence."""
    try:
        yield
    except SpadsketchError:
        raise
    except MemoryError:
        raise FileError(f"{path} needs more memory than there is; save it as .npy or HDF5, read in pieces.") from None
    except Exception as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise FileError(f"{path} cannot be read ({error.strerror}); check the path.") from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.ENOMEM):
            raise FileError(f"{path} cannot be unpacked ({error.strerror}); free some, or set TMPDIR.") from error
        cause = one_line(str(error)[:200].rstrip(".")) or type(error).__name__
        raise FileError(f"{path} is damaged or is no {path.suffix} file ({cause}); save it again.") from error


def _reader(path: Path) -> ModuleType:
    if not is_capture(path):
        raise FileError(f"{path} is not a capture; give a file that ends in {', '.join(SUFFIXES)}.")
    if path.stat().st_size == 0:
        raise FileError(f"{path} is empty; save it again.")
    return import_module(f".{_READERS[path.suffix.lower()]}", __package__)
