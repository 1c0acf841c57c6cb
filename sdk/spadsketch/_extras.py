"""Optional packages, imported when they are used."""

from importlib import import_module
from types import ModuleType

from .errors import MissingExtra


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        command = f"pip install '.[{extra}]'"
        raise MissingExtra(f"This needs {error.name}; run {command} in spadsketch's checkout.") from error
