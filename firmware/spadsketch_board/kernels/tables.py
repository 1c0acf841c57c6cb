"""Fills the tables that `layout.py` describes, from the wire package's sines."""

from array import array

from spadsketch_wire import sine

from .layout import Layout


class _Zeros:
    """Lets `array` allocate once, at its final size; building it from `bytes` would need the room twice."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __iter__(self):  # type: ignore[no-untyped-def]  # noqa: ANN204
        return (0 for _ in range(self._size))


def zeros(code: str, size: int) -> array:
    return array(code, _Zeros(size))


def fill_entries(table: array, layout: Layout, beat) -> None:  # type: ignore[no-untyped-def]  # noqa: ANN001
    """The biased cosine and sine of each entry, and of entry 0 once more."""
    config, size, bias = layout.config, layout.table_size, layout.bias
    for entry in range(size // 2 + 1):
        beat()
        real, imaginary = sine.table_entry(config["sine"], config["degree"], config["table_bits"], entry, size)
        for at, sign in ((2 * entry, 1), (2 * (size - entry), -1)):
            table[at], table[at + 1] = bias + real, bias + sign * imaginary


def fill_rows(rows: array, layout: Layout, table: array, beat) -> None:  # type: ignore[no-untyped-def]  # noqa: ANN001
    end, to_sine = 2 * layout.table_size, layout.to_sine
    for j, harmonic in enumerate(layout.config["harmonics"]):
        beat()
        entry = 0
        for at in range(j * layout.pitch, len(rows), layout.slots):
            rows[at], rows[at + to_sine] = table[entry], table[entry + 1]
            entry = (entry + 2 * harmonic) % end
