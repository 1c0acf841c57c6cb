"""Consistent overhead byte stuffing (Cheshire and Baker, 1999), with a zero byte on each side."""

from . import decorator

# `at` arrives as the packet's size. Returns the size of the result.
_TEMPLATE = """
{decorator}
def encode(at: int, packet: ptr8, out: ptr8) -> int:
    size = at
    out[0] = 0
    code = 1
    at = 2
    for index in range(size):
        if at - code == 255:
            out[code] = 255
            code = at
            at += 1
        byte = packet[index]
        if byte:
            out[at] = byte
        else:
            out[code] = at - code
            code = at
        at += 1
    out[code] = at - code
    out[at] = 0
    return at + 1
"""


def source(viper: bool) -> str:
    return _TEMPLATE.format(decorator=decorator(viper))
