"""The quantiser: a pixel's signed sums become words that share one exponent.

It needs no division, and no value passes 30 bits. The exponent moves in eighths of an octave, so the largest word is
always near full scale. The host compiles these same functions, so they use nothing but integer arithmetic.
"""

from .config import ROUNDINGS

NEAREST = ROUNDINGS.index("nearest")
TRUNCATE = ROUNDINGS.index("truncate")
DITHER = ROUNDINGS.index("dither")

MAX_COUNT = (1 << 30) - 1
MAX_EXPONENT = 207  # takes the largest reduced sum to a 2-bit word


def reduction(count: int, table_bits: int) -> int:
    """Low bits dropped from a bright pixel's sums, so that each is below 2^25."""
    bits = 0
    while count >> 26 - table_bits + bits:
        bits += 1
    return bits


def gain(exponent: int) -> tuple:
    """(multiplier, shift): a word is its reduced sum x multiplier / 2^shift."""
    return 16 - (exponent & 7), 4 + (exponent >> 3)


def choose_exponent(peak: int, word_bits: int, rounding: int) -> int:
    """The smallest exponent at which no word can overflow, given the largest magnitude of the reduced sums."""
    exponent = 0
    while peak * 9 >> 4 + (exponent >> 3) + word_bits - 1:  # whole octaves in which even the least gain overflows
        exponent += 8
    while True:
        multiplier, shift = gain(exponent)
        headroom = 1 << shift - 1 if rounding == NEAREST else (1 << shift) - 1
        if peak * multiplier + headroom >> shift < 1 << word_bits - 1:
            return exponent
        exponent += 1


def first_dither(sequence: int, pixel: int) -> int:
    """The 15-bit dither state of a pixel in frame `sequence`, before its first word."""
    return (sequence & 0x7FFF) * 5923 + (pixel & 0x7FFF) & 0x7FFF


def next_dither(state: int) -> int:
    """A full-period linear congruential step, taken before each word."""
    return state * 20077 + 12345 & 0x7FFF


def word(reduced: int, exponent: int, rounding: int, dither: int) -> int:
    """One signed word. Ties go to the even word, so `NEAREST` has no bias."""
    multiplier, shift = gain(exponent)
    scaled = reduced * multiplier
    if rounding == NEAREST:
        scaled += (1 << shift - 1) - 1 + (scaled >> shift & 1)
    elif rounding == DITHER:
        scaled += dither << shift - 15 if shift > 15 else dither >> 15 - shift
    return scaled >> shift
