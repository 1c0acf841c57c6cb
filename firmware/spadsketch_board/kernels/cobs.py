"""Consistent overhead byte stuffing (Cheshire and Baker, 1999), with a zero byte on each side."""

from . import decorator

# `at` arrives as the packet's size, and its buffer has one byte more. Returns the size of the result.
# A zero planted where a block must end leaves the inner loop a single test.
_TEMPLATE = """
{decorator}
def encode(at: int, packet: ptr8, out: ptr8) -> int:
    size = at
    at = 0
    lead = 2
    out[0] = 0
    while True:
        start = at
        stop = at + 254 if at + 254 < size else size
        kept = packet[stop]
        packet[stop] = 0
        {aim}
        while packet[at]:
            {target} = packet[at]
            at += 1
        packet[stop] = kept
        out[start + lead - 1] = at - start + 1
        if at == size:
            out[at + lead] = 0
            return at + lead + 1
        if at == stop:
            lead += 1
        else:
            at += 1
"""


def source(viper: bool) -> str:
    aim, target = ("moved = ptr8(int(out) + lead)", "moved[at]") if viper else ("", "out[at + lead]")
    return _TEMPLATE.format(decorator=decorator(viper), aim=aim, target=target)
