"""The kernels of `stamps.py` in Thumb assembly, for every Cortex-M from the M0 on.

Registers, in the loop:

    r0   the next time stamp       r8   the number of pixels     r11  the table, or its rows
    r1   the pixel's sums          r9   the number of bins       r12  the end of the time stamps
    r2-7 working values            r10  the first pixel's sums   lr   a constant of the kernel's own

The stack holds the count of stamps out of range, and constants that are wanted in a working register.
"""

from spadsketch_wire import sine

from .layout import Layout

_MAX_LOOP = 1000  # instructions; a branch reaches 2,048 bytes
_MAX_SCALED = 8192  # entries; the phase is short by up to 2^16 + 2 x this, and a quarter entry is 2^30 / this
_LR = 14


# Instructions that MicroPython's assembler lacks, encoded as in the ARMv6-M Architecture Reference Manual, A6.7.
def _raw(opcode: int) -> str:
    return f"data(2, {opcode})"


def _ldm(base: int, *registers: int) -> str:
    return _raw(0xC800 | base << 8 | sum([1 << register for register in registers]))


def _stm(base: int, *registers: int) -> str:
    return _raw(0xC000 | base << 8 | sum([1 << register for register in registers]))


def _add_high(target: int, high: int) -> str:
    return _raw(0x4400 | high << 3 | target)


def _cmp_high(low: int, high: int) -> str:
    return _raw(0x4500 | high << 3 | low)


def _ldr_indexed(target: int, base: int, offset: int) -> str:
    return _raw(0x5800 | offset << 6 | base << 3 | target)


def _uxth(target: int, source: int) -> str:
    return _raw(0xB280 | source << 3 | target)


def _stack(register: int, slot: int, store: bool = False) -> str:
    return _raw((0x9000 if store else 0x9800) | register << 8 | slot)


def _move_stack(words: int) -> list:
    """Grow the stack by `words`, or shrink it where that is negative."""
    return [_raw(0xB080 | words if words > 0 else 0xB000 | -words)]


def _constant(register: int, value: int) -> list:
    """Built byte by byte: the M0 has no `movw`, and the assembler no literal pool."""
    data = [value >> shift & 255 for shift in (24, 16, 8, 0) if (value & 0xFFFFFFFF) >> shift] or [0]
    lines = [f"mov(r{register}, {data[0]})"]
    for byte in data[1:]:
        lines += [f"lsl(r{register}, r{register}, 8)", f"add(r{register}, {byte})"]
    return lines


class _Kernel:
    """The loop over time stamps, around a body that finds the pixel in r1 and the bin in r3."""

    def __init__(self, layout: Layout, name: str = "add_stamps") -> None:
        self.layout = layout
        self._name = name
        self._stacked = [0]  # slot 0 counts the stamps out of range

    def load(self, register: int, value: int) -> str:
        """One instruction that puts `value` in a working register."""
        if 0 <= value < 256:
            return f"mov(r{register}, {value})"
        self._stacked.append(value)
        return _stack(register, len(self._stacked) - 1)

    def count_and_flush(self, reader: int) -> list:
        """Point r1 and `reader` at the pixel's low parts, and count the photon. The flush comes before its sums."""
        layout, spare = self.layout, 32 - self.layout.split
        load, store, width = ("ldrh", "strh", 2) if layout.lanes else ("ldr", "str", 4)
        lines = [self.load(4, 4 * layout.stride), "mul(r1, r4)", _add_high(1, 10), "ldr(r4, [r1, 0])", "add(r4, 1)"]
        lines += [_stm(1, 4), f"lsl(r4, r4, {spare})", "bne(COUNTED)"]
        lines += ["mov(r4, r1)", self.load(5, width * layout.slots), "add(r2, r1, r5)", "mov(r5, r2)", "label(FLUSH)"]
        lines += [f"{load}(r6, [r4, 0])", f"lsl(r7, r6, {spare})", f"lsr(r7, r7, {spare})", f"{store}(r7, [r4, 0])"]
        lines += [f"lsr(r6, r6, {layout.split})", "ldr(r7, [r5, 0])", "add(r7, r7, r6)", _stm(5, 7)]
        lines += [f"add(r4, {width})", "cmp(r4, r2)", "bne(FLUSH)", "label(COUNTED)"]
        return lines + ([f"mov(r{reader}, r1)"] if reader != 1 else [])

    def source(self, body: list, constant: int = 0, table_offset: int = 0) -> str | None:
        """None if the loop is too long for its branches."""
        layout = self.layout
        gate = [self.load(4, layout.offset), "sub(r3, r3, r4)"] if layout.offset else []
        loop = ["label(REJECT)", _stack(4, 0), "add(r4, 1)", _stack(4, 0, store=True)]
        loop += ["label(NEXT)", _cmp_high(0, 12), "beq(DONE)", _ldm(0, 1), _uxth(3, 1), "lsr(r1, r1, 16)"] + gate
        loop += [_cmp_high(1, 8), "bcs(REJECT)", _cmp_high(3, 9), "bcs(REJECT)"] + body + ["b(NEXT)"]
        if len([line for line in loop if not line.startswith("label")]) > _MAX_LOOP:
            return None
        saved = [(4 + k, 8 + k) for k in range(4)]  # MicroPython saves r4-r7 and lr
        lines = [f"mov(r{low}, r{high})" for low, high in saved] + ["push({r4, r5, r6, r7})"]
        lines += _move_stack(len(self._stacked))
        for slot, value in enumerate(self._stacked):
            lines += _constant(4, value) + [_stack(4, slot, store=True)]
        for high, value in ((8, layout.span), (9, layout.config["bins"]), (_LR, constant)):
            lines += _constant(4, value) + [f"mov(r{high}, r4)"]
        lines += _constant(4, table_offset) + ["add(r2, r2, r4)", "mov(r11, r2)", "mov(r10, r1)"]
        lines += ["lsl(r0, r0, 2)", "add(r0, r0, r3)", "mov(r12, r0)", "mov(r0, r3)", "b(NEXT)"]
        lines += (
            ["label(DONE)", "b(RETURN)"] + loop + ["label(RETURN)", _stack(0, 0)] + _move_stack(-len(self._stacked))
        )
        lines += ["pop({r4, r5, r6, r7})"] + [f"mov(r{high}, r{low})" for low, high in saved]
        return f"@micropython.asm_thumb\ndef {self._name}(r0, r1, r2, r3):\n    " + "\n    ".join(lines) + "\n"


def add_stamps(layout: Layout) -> str | None:
    """None where only the viper kernel serves: turned waves, and some very long sketches and tables."""
    if layout.config["sine"] in sine.TURNED:
        return None
    return _by_rows(_Kernel(layout)) if layout.rows else _by_entries(_Kernel(layout))


def count_stamps(layout: Layout) -> str | None:
    body = ["mov(r4, r9)", "mul(r1, r4)", "add(r1, r1, r3)", "lsl(r1, r1, 2)", _add_high(1, 10)]
    return _Kernel(layout, "count_stamps").source(body + ["ldr(r4, [r1, 0])", "add(r4, 1)", "str(r4, [r1, 0])"])


def _by_rows(kernel: _Kernel) -> str | None:
    """r3 reads the row, r2 reads the sums and r1 writes them."""
    layout = kernel.layout

    def half(mirrored: bool) -> list:
        lines = [kernel.load(4, 2 * layout.slots), "mul(r3, r4)", _add_high(3, 11)]
        for word in range(0, layout.first_high - 1, 2):
            lines += [_ldm(3, 4, 5)] if layout.lanes else [_ldm(3, 5), _uxth(4, 5), "lsr(r5, r5, 16)"]
            lines.append(_ldm(2, 6, 7))
            for k in range(2):
                negated = mirrored and layout.holds_sines(word + k)
                lines.append(f"{'sub' if negated else 'add'}(r{6 + k}, r{6 + k}, r{4 + k})")
                lines += [_add_high(6 + k, _LR)] if negated else []
            lines.append(_stm(1, 6, 7))
        return lines

    body = kernel.count_and_flush(2) + [kernel.load(4, layout.table_size), "sub(r4, r4, r3)", "cmp(r3, r4)"]
    body += ["bhi(MIRROR)", "b(DIRECT)", "label(MIRROR)", "mov(r3, r4)"] + half(True) + ["b(NEXT)", "label(DIRECT)"]
    return kernel.source(body + half(False), layout.mirror_bias())


def _by_entries(kernel: _Kernel) -> str | None:
    """r2 is the table, r5 each entry's value, and r1 walks over the sums."""
    layout = kernel.layout
    if layout.config["phase_bits"]:
        find = _accumulated
    elif layout.config["harmonics"] == tuple(range(1, layout.size + 1)):
        find = _walked
    elif layout.table_size <= _MAX_SCALED:
        find = _scaled
    else:
        return None
    body = kernel.count_and_flush(1) + ["mov(r2, r11)"]
    reads, constant, table_offset = find(kernel)
    for j, read in enumerate(reads):
        body += read
        if not layout.lanes:
            body += [_uxth(6, 5), "lsr(r7, r5, 16)", "ldr(r5, [r1, 0])", "add(r6, r6, r5)", "ldr(r5, [r1, 4])"]
            body += ["add(r7, r7, r5)", _stm(1, 6, 7)]
        elif j % 2:
            body += ["ldr(r7, [r1, 4])", "add(r7, r7, r5)", _stm(1, 6, 7)]
        else:
            body += ["ldr(r6, [r1, 0])", "add(r6, r6, r5)"] + ([_stm(1, 6)] if j == layout.size - 1 else [])
    return kernel.source(body, constant, table_offset)


# Three ways to read each harmonic's entry into r5. Each also returns the value for lr, and r2's offset in the table.


def _accumulated(kernel: _Kernel) -> tuple:
    """The top bits of a 32-bit phase, to which lr adds half an entry."""
    config = kernel.layout.config
    bits = config["phase_bits"]
    scale = ["mul(r5, r3)", _add_high(5, _LR), f"lsr(r5, r5, {32 - bits})", "lsl(r5, r5, 2)", _ldr_indexed(5, 2, 5)]
    return [[kernel.load(5, sine.phase_step(config, j))] + scale for j in config["harmonics"]], 1 << 31 - bits, 0


def _walked(kernel: _Kernel) -> tuple:
    """For harmonics 1..m, r4 climbs to the table's end in steps of r3, and the carry says when to go round."""
    size, read = kernel.layout.table_size, [_ldr_indexed(5, 2, 4)]
    reads = [["lsl(r3, r3, 2)", "mov(r4, lr)", "add(r4, r4, r3)"] + read]
    for j in range(1, kernel.layout.size):
        reads.append(["add(r4, r4, r3)", f"bcc(H{j})", _add_high(4, _LR), f"label(H{j})"] + read)
    return reads, -4 * size, 4 * size


def _scaled(kernel: _Kernel) -> tuple:
    """For any harmonics, a 32-bit phase is scaled to the table.

    Its step is rounded down and its time is a period late, so it always falls short of the true phase, by less than a
    quarter of an entry. Scaled to bytes it is therefore exactly one short, and entry 0 is read from the table's end.
    """
    size = kernel.layout.table_size
    scale = ["mul(r5, r3)", "lsr(r5, r5, 16)", "mul(r5, r4)", "lsr(r5, r5, 14)", _ldr_indexed(5, 2, 5)]
    reads = [[kernel.load(5, ((j << 32) - 1) // size)] + scale for j in kernel.layout.config["harmonics"]]
    reads[0] = ["mov(r4, lr)", "add(r3, r3, r4)"] + reads[0]
    return reads, size, 1
