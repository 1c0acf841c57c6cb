"""The hot loops. Each is a template that the board fills with its configuration's constants and compiles.

A template gives two dialects: viper, and plain Python for a port without a native emitter and for CPython.
Viper's integers have 32 bits on a chip and 64 on a PC, and a `ptr32` load is signed only on a chip, so the kernels
store nothing negative and rely on no overflow. A viper function keeps its first three locals in registers.
"""


def _has_viper() -> bool:
    try:
        exec("@micropython.viper\ndef probe(): pass", {})
    except (SyntaxError, NameError):
        return False
    return True


VIPER = _has_viper()


def decorator(viper: bool) -> str:
    return "@micropython.viper" if viper else ""


def load(source: str, name: str):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """Compile `source` and return its function `name`. Plain Python evaluates viper's types, so they get values."""
    namespace = {"ptr8": object, "ptr16": object, "ptr32": object}
    exec(source, namespace)
    return namespace[name]


def indent(lines: list, depth: int) -> str:
    """`lines` as a block whose first line is already `depth` levels in."""
    return ("\n" + "    " * depth).join(lines)
