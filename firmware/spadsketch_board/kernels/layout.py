"""Where a pixel's sums and the table's values lie in memory.

A pixel is a row of 32-bit words: its count, the low parts of its 2m sums, and their high parts. Table values carry a
bias that makes them positive. A photon adds only to the low parts. Every 2^`split` photons a flush moves all but
`split` bits of each into its high part, so a sum is `high << split` + `low` and holds the largest count.

With a table of up to 8 bits, two low parts share a word as 16-bit *lanes*, and one addition serves both.

Where the heap allows, a second table holds a *row* for each bin: all that its photon adds, in the order of the low
parts, so that no phase is worked out and any harmonics cost the same. It covers half the period; the other half has the
same cosines and negated sines. Lanes then pair cosines with cosines and sines with sines.
"""

from spadsketch_wire import sine


class Layout:
    """`span` pixels are exposed at once. The sensor's time `offset` is bin 0.

    A `compact` layout packs in a loop, which is slower but takes a third of the heap to compile.
    """

    def __init__(
        self, config: dict, span: int, offset: int, viper: bool, rows: bool = False, compact: bool = False
    ) -> None:
        self.config = config
        self.span = span
        self.offset = offset
        self.viper = viper
        self.compact = compact
        self.size = size = len(config["harmonics"])
        self.table_size = sine.table_size(config)
        self.rows = min(config["bins"], self.table_size // 2 + 1) if rows else 0
        self.lanes = viper and config["table_bits"] <= 8  # a full word of lanes is no small integer
        self.split = 8 if self.lanes else 14  # the most that keeps a low part within 16 bits, or within 30
        self.bias = 1 << config["table_bits"] - 1
        # The cosine of the j-th harmonic is in slot j * pitch, and its sine `to_sine` slots further.
        self.pitch, self.to_sine = (1, size + size % 2) if rows and self.lanes else (2, 1)
        self.slots = 2 * self.to_sine if self.pitch == 1 else 2 * size
        self.first_high = 1 + (self.slots // 2 if self.lanes else self.slots)
        self.stride = self.first_high + self.slots

    def can_have_rows(self) -> bool:
        """Whether the second half of the period mirrors the first."""
        return self.viper and not self.config["phase_bits"] and self.config["sine"] not in sine.TURNED

    def holds_sines(self, word: int) -> bool:
        """For the words of low parts, counted from 0, in a layout with rows."""
        return 2 * word >= self.to_sine if self.lanes else word % 2 == 1

    def mirror_bias(self) -> int:
        """What a word of biased sines is subtracted from to negate them."""
        return 2 * self.bias * (0x10001 if self.lanes else 1)

    def bytes_needed(self) -> int:
        return 4 * (self.span * self.stride + self.table_size) + 2 * self.slots * self.rows

    def largest_buffer(self) -> int:
        return max(4 * self.span * self.stride, 4 * self.table_size, 2 * self.slots * self.rows)

    def select(self, pixel: str) -> str:
        """The statement after which `word`, `low` and `high` refer to `pixel`."""
        if self.viper:
            return f"sums = ptr32(base + {pixel} * {4 * self.stride})"
        return f"row = {pixel} * {self.stride}"

    def prologue(self) -> str:
        """What `select` needs at the top of a function."""
        return "base = int(sums)" if self.viper else ""

    def word(self, index: int, variable: str = "") -> str:
        at = f"{variable} + {index}" if variable else str(index)
        return f"sums[{at}]" if self.viper else f"sums[row + {at}]"

    def low(self, slot: int, variable: str = "") -> str:
        """The low part in `slot`, counted from the slot that `variable` holds."""
        if self.lanes:
            return f"ptr16(sums)[{variable} + {2 + slot}]" if variable else f"ptr16(sums)[{2 + slot}]"
        return self.word(1 + slot, variable)

    def high(self, slot: int, variable: str = "") -> str:
        return self.word(self.first_high + slot, variable)

    def flush(self) -> list:
        high, low = self.high(0, "k"), self.low(0, "k")
        return [
            f"for k in range({self.slots}):",
            f"    value = {low}",
            f"    {high} = {high} + (value >> {self.split})",
            f"    {low} = value & {(1 << self.split) - 1}",
        ]
