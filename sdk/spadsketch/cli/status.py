"""The line on a terminal that shows how far a command has come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def status(text: str) -> Iterator[Callable[[str], None]]:
    """Yields the function that replaces the text. The line vanishes at the end, and never reaches a file or a pipe."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)) as line:
        yield lambda text: line.update(Text(text))
