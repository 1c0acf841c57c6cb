"""The hot loops. Each is a template that the board fills with its configuration's constants and compiles.

A template gives two dialects: viper, and plain Python for a port without a native emitter and for CPython.
The loops that run for each photon also exist in Thumb assembly. All give the same sums.
Viper's integers have 32 bits on a chip and 64 on a PC, and a `ptr32` load is signed only on a chip, so the kernels
store nothing negative and rely on no overflow. On a Cortex-M, viper keeps only its first two locals in registers.
"""

import gc
import sys
from binascii import crc32

from .. import MICROPYTHON
from .layout import Layout

# The last kernel of each name, for a test frame to use again: an ESP32 frees machine code only at a reset.
_loaded: dict = {}


def _compiles(emitter: str) -> bool:
    try:
        exec(f"@micropython.{emitter}\ndef probe(): pass", {})
    except (SyntaxError, NameError):
        return False
    return True


VIPER = sys.implementation.version[:2] >= MICROPYTHON and _compiles("viper")
THUMB = VIPER and _compiles("asm_thumb")


def decorator(viper: bool) -> str:
    return "@micropython.viper" if viper else ""


def build(module: str, name: str, layout: Layout):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """The kernel that `module`'s function `name` writes for `layout`, or None if it writes none."""
    source = getattr(_borrow(module), name)(layout)
    gc.collect()  # so that the code lands low in the heap, and leaves one large block for the sums
    return source and load(source, name)


def _borrow(module: str) -> object:
    """A module that stays loaded only while it is in use: the templates would take a seventh of a Pico's heap."""
    path = f"{__name__}.{module}"
    __import__(path)
    del globals()[module]
    return sys.modules.pop(path)


def load(source: str, name: str):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """Compile `source` and return its function `name`. Plain Python evaluates viper's types, so they get values."""
    key = crc32(source.encode()), len(source)
    if name not in _loaded or _loaded[name][0] != key:
        _loaded.pop(name, None)
        namespace = {"ptr8": object, "ptr16": object, "ptr32": object}
        exec(source, namespace)
        _loaded[name] = key, namespace[name]
    return _loaded[name][1]


def indent(lines: list, depth: int) -> str:
    """`lines` as a block whose first line is already `depth` levels in."""
    return ("\n" + "    " * depth).join(lines)


# A module's names stay in the heap for good. Loaded now, they lie below the firmware, and not where the sums will go.
for _module in ("thumb" if THUMB else "stamps", "histogram", "records"):
    _borrow(_module)
