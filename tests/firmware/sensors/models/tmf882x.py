"""The TMF8820, TMF8821 and TMF8828 on I2C: the bootloader, the application's commands, and histogram packets."""

from . import bench

_MULTIPLEXED = (4, 5, 7, 10, 13)
# The zone, from 1 and row by row, that channels 1 to 8 see in each of the eight sub-captures of 8 x 8 mode.
_ZONES_8X8 = (
    (57, 61, 41, 45, 25, 29, 9, 13),
    (58, 62, 42, 46, 26, 30, 10, 14),
    (59, 63, 43, 47, 27, 31, 11, 15),
    (60, 64, 44, 48, 28, 32, 12, 16),
    (49, 53, 33, 37, 17, 21, 1, 5),
    (50, 54, 34, 38, 18, 22, 2, 6),
    (51, 55, 35, 39, 19, 23, 3, 7),
    (52, 56, 36, 40, 20, 24, 4, 8),
)
_ITERATION_NS = 55  # 537 x 1024 of them take 30 ms


def stand_in_patch(size=2636):
    """The vendor's patch may not be passed on. The model starts only when its RAM holds exactly these bytes."""
    return bytes([at * 37 + at // 251 & 0xFF for at in range(size)])


class Tmf882x(bench.Chip):
    """`images` gives each measurement's histograms, zone by zone; the chip falls silent after the last.

    `enable` is the pin on EN, or None where EN is tied high. `skip` is the number of a packet that goes missing.
    """

    I2C_HZ = 1_000_000
    packet_ns = 50_000  # from the reading of one packet to the next

    def __init__(self, images, part=8820, enable=None, has_ranges=True, first_result=0, skip=-1):
        super().__init__()
        self._images, self._part, self._enable, self._has_ranges = iter(images), part, enable, has_ranges
        self._results, self._skip, self._packets = first_result, skip, 0
        self.downloads = self._now = 0
        self._power(enable is None)

    def pin_changed(self, pin):
        if pin == self._enable:
            self._power(bench.levels[pin])

    def acknowledges(self, address):
        return address == 0x41 and self._powered_at is not None and bench.now - self._powered_at >= 1_000_000

    def catch_up(self):
        while self._due and bench.now >= self._due[0]:
            (self._now, action), self._due = self._due, None
            action()
        self._now = bench.now

    def read(self, register, size):
        assert register >= 0xE0 or self.registers[0xE0] & 0x40, "the CPU is not ready"
        data = bytes(self.registers[register : register + size])
        if self._holding and register == 0x20 and size >= 135:
            self._holding = False
            self._after(self.packet_ns, self._publish)
        return data

    def write(self, register, data):
        registers = self.registers
        if register == 0xE0:
            if data[0] & 1 and not registers[0xE0] & 0x40:
                self._after(500_000, lambda: self._set(0xE0, 0x41))
        elif register == 0xE1:
            registers[0xE1] &= ~data[0]
        else:
            assert register >= 0xE0 or registers[0xE0] & 0x40, "the CPU is not ready"
            assert register != 0x08 or registers[0x08] < 0x10, "a command is under way"
            registers[register : register + len(data)] = data
            if register == 0x08:
                self._after(200_000, lambda: (self._boot_command if registers[0] == 0x80 else self._command)(data))

    def _power(self, on):
        self._powered_at = bench.now if on else None
        self.registers = bytearray(256)
        self.registers[0], self.registers[0xE3] = 0x80, 0x48
        self.settings = bytearray(0xE0)  # the common page, at its addresses
        self.settings[0x24:0x28], self.settings[0x34] = b"\x21\x00\x19\x02", 1
        self._ram, self._pointer = bytearray(0x2000), 0
        self._due = self._pages = None
        self._holding = False

    def _after(self, ns, action):
        self._due = (self._now + ns, action)

    def _set(self, register, value):
        self.registers[register] = value

    def _boot_command(self, message):
        command, data, status = message[0], message[2:-1], 0
        if message[1] != len(data) or len(data) > 128:
            status = 1
        elif sum(message) & 0xFF != 0xFF:
            status = 2
        elif command == 0x43:
            self._pointer = int.from_bytes(data, "little")
        elif command == 0x41:
            self._ram[self._pointer : self._pointer + len(data)] = data
            self._pointer += len(data)
        elif command == 0x11:
            patch = stand_in_patch()
            if self._ram == patch + bytes(len(self._ram) - len(patch)):
                self._after(2_000_000, self._start_application)
            return
        else:
            status = 3
        self.registers[0x08:0x0B] = bytes((status, 0, status ^ 0xFF))

    def _start_application(self):
        self.downloads += 1
        self.registers[0], self.registers[0x08] = 0x03, 0
        self.registers[0x10] = 0x08 if self._part == 8828 else 0
        self.registers[0x19] = 0x6F if self._has_ranges else 0

    def _command(self, message):
        command, registers, status = message[0], self.registers, 0
        assert command == 0xFF or not self._pages, "only STOP may come while the chip measures"
        if command == 0xFF:
            self._pages, self._holding = None, False
        elif command == 0x16:
            registers[0x20:0xE0] = b"\x16\x01\xbc\x00" + self.settings[0x24:]
        elif command == 0x15 and registers[0x20] == 0x16:
            if registers[0x34] in self._maps():
                self.settings[0x24:] = registers[0x24:0xE0]
            else:
                status = 2
        elif command in (0x65, 0x6C) and self._part == 8828:
            self._after(5_000_000, lambda: self._set(0x10, 0x08 if command == 0x6C else 0))
        elif command in (0x6E, 0x6F) and self._has_ranges:
            registers[0x19] = command
        elif command == 0x10:
            self._pages, status = self._measurements(), 1
            self._after(0, self._publish)
        else:
            status = 6
        registers[0x08] = status

    def _maps(self):
        if self.registers[0x10]:
            return (15,)
        return (1, 2, 3, 6, 11, 12) + (() if self._part == 8820 else _MULTIPLEXED)

    def _measurements(self):
        """Pages, and between them the nanoseconds that the laser runs."""
        spad_map, iterations = self.settings[0x34], 1024 * int.from_bytes(self.settings[0x26:0x28], "little")
        if spad_map == 15:
            captures = [_ZONES_8X8[at : at + 2] for at in (0, 2, 4, 6)]
        elif spad_map in _MULTIPLEXED:
            captures = [(range(1, 10), range(10, 19)) if spad_map == 10 else (range(1, 9), range(9, 17))]
        else:
            captures = [(range(1, 10),)]
        for image in self._images:
            for capture in captures[self._results % len(captures) :]:
                for index, zones in enumerate(capture):
                    yield iterations * _ITERATION_NS
                    if self.settings[0x39] & 1:
                        yield from self._dump(index, [image[zone - 1] for zone in zones])
                yield b"\x10\x00\x80\x00" + bytes([self._results & 0xFF]) + bytes(127)
                self._results += 1

    def _dump(self, index, histograms):
        reference, unused = [50_000] * 128, [7] * 128
        channels = ([reference] + histograms + [unused])[:10]  # noqa: RUF005
        for number in range(30):
            self._packets += 1
            if self._packets - 1 != self._skip:
                head = b"\x81\x00" + (128 * (30 - number)).to_bytes(2, "little") + bytes((number, 128, index))
                yield head + bytes([count >> 8 * (number // 10) & 0xFF for count in channels[number % 10]])

    def _publish(self):
        """A packet stays until it has been read. A result stays only until the next page is ready."""
        page = next(self._pages, None)
        if isinstance(page, int):
            self._after(page, self._publish)
        elif page:
            transaction = self.registers[0x21] + 1 & 0xFF
            self.registers[0x20 : 0x20 + len(page)] = page
            self.registers[0x21] = transaction
            self._holding = page[0] == 0x81
            self.registers[0xE1] |= (0x08 if self._holding else 0x02) & self.registers[0xE2]
            if not self._holding:
                self._after(0, self._publish)
