"""The errors that spadsketch raises. Each message is one sentence with the cause and the way out."""


class SpadsketchError(Exception):
    """Something that a user can put right."""


class InputError(SpadsketchError, ValueError):
    """An argument, array or setting that cannot be used."""


class FileError(SpadsketchError, OSError):
    """A file that cannot be read or written as asked."""


class BoardError(SpadsketchError, OSError):
    """A port or a board that is missing, busy or refuses."""


class BoardTimeout(BoardError, TimeoutError):
    """A board that has sent nothing for too long."""


class MissingExtra(SpadsketchError, ImportError):
    """An optional package that is not installed."""
