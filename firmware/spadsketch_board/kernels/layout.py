"""Where a pixel's sums lie in memory.

A pixel is a row of 32-bit words: its count, the low parts of its 2m sums, and their high parts. Table values carry a
bias that makes them positive. A photon adds only to the low parts. Every 2^`split` photons a flush moves all but
`split` bits of each into its high part, so a sum is `high << split` + `low` and holds the largest count.

With a table of up to 8 bits, a cosine and a sine share a word as two 16-bit *lanes*, and one addition serves both.
"""

from spadsketch_wire import sine


class Layout:
    """`span` pixels are exposed at once. The sensor's time `offset` is bin 0."""

    def __init__(self, config: dict, span: int, offset: int, viper: bool) -> None:
        self.config = config
        self.span = span
        self.offset = offset
        self.viper = viper
        self.words = 2 * len(config["harmonics"])
        self.lanes = viper and config["table_bits"] <= 8  # a full word of lanes is no small integer
        self.split = 8 if self.lanes else 14  # the most that keeps a low part within 16 bits, or within 30
        self.bias = 1 << config["table_bits"] - 1
        self.high = 1 + (self.words // 2 if self.lanes else self.words)  # the index of the first high part
        self.stride = self.high + self.words
        self.table_size = sine.table_size(config)

    def bytes_needed(self) -> int:
        return 4 * (self.span * self.stride + self.table_size)

    def select(self, pixel: str) -> str:
        """The statement after which `word` and `low` refer to `pixel`."""
        if self.viper:
            return f"sums = ptr32(base + {pixel} * {4 * self.stride})"
        return f"row = {pixel} * {self.stride}"

    def prologue(self) -> str:
        """What `select` needs at the top of a function."""
        return "base = int(sums)" if self.viper else ""

    def word(self, index: int | str) -> str:
        return f"sums[{index}]" if self.viper else f"sums[row + {index}]"

    def low(self, k: str) -> str:
        """The low part of sum `k`."""
        return f"ptr16(sums)[2 + {k}]" if self.lanes else self.word(f"1 + {k}")

    def flush(self) -> list:
        high, low = self.word(f"{self.high} + k"), self.low("k")
        return [
            f"for k in range({self.words}):",
            f"    value = {low}",
            f"    {high} = {high} + (value >> {self.split})",
            f"    {low} = value & {(1 << self.split) - 1}",
        ]
