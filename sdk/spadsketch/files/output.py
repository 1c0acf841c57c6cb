"""Files that are written whole or not at all, and never over another unasked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import FileError


def check_free(path: str | os.PathLike[str], *, overwrite: bool) -> Path:
    """Refuse early, before work is spent, a path that could not be written."""
    path = Path(path)
    if path.is_dir():
        raise FileError(f"{path} is a folder; name a file.")
    if path.exists() and not overwrite:
        raise FileError(f"{path} exists; choose another name, or replace it with --overwrite.")
    if not path.parent.is_dir():
        raise FileError(f"The folder {path.parent} does not exist; create it first.")
    return path


@contextmanager
def new_file(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path = check_free(path, overwrite=overwrite)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield scratch
        scratch.replace(check_free(path, overwrite=overwrite))  # another program may have taken the name meanwhile
    finally:
        scratch.unlink(missing_ok=True)
