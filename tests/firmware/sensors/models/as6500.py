"""The AS6500's and the TDC-GPX2's SPI opcodes, configuration registers and result FIFOs."""

from . import bench

# The bits that each datasheet fixes, as (register, mask, value).
_BOTH = [(5, 0xF0, 0), (8, 0xFF, 0xA1), (9, 0xFF, 0x13), (10, 0xFF, 0), (11, 0xFF, 0x0A), (12, 0xFF, 0xCC)]
_BOTH += [(14, 0xFF, 0xF1), (15, 0xFF, 0x7D)]
_FIXED = {
    "AS6500": [(0, 0x20, 0), (2, 0x3F, 0), (6, 0xFF, 0xC0), (7, 0x7F, 0x23), (13, 0xFF, 0x05), (16, 0xFF, 0x04)],
    "TDC-GPX2": [(6, 0xEF, 0xC0), (7, 0x4F, 0x43), (13, 0xFF, 0xCC), (16, 0xFB, 0)],
}


class As6500(bench.Chip):
    """`photons` are (laser shot, STOP pin from 1, picoseconds after the shot), in order. REFCLK is the laser's sync."""

    SPI_MODE, SPI_HZ = 1, 50_000_000

    def __init__(self, photons, laser_hz=5_000_000, cs=17, part="AS6500", lvds=False):
        super().__init__()
        self.cs, self._part, self._lvds = cs, part, lvds
        self._period_ps = 10**12 // laser_hz
        self._photons = iter(photons)
        self._next = next(self._photons, None)
        self._opcode_due = False
        self.dropped = 0
        self.power_on()

    def power_on(self):
        self._config = bytearray(17)
        self._fifos = [[], [], [], []]
        self._started_at = None

    def pin_changed(self, pin):
        if pin == self.cs:
            self._opcode_due = True

    def catch_up(self):
        while self._next and self._next[0] * self._period_ps + self._next[2] <= 1000 * bench.now:
            self._stop(*self._next)
            self._next = next(self._photons, None)

    def exchange(self, data):
        assert self._opcode_due, "SSN must rise between opcodes"
        self._opcode_due = False
        opcode, address, size = data[0] & 0xE0, data[0] & 0x1F, len(data) - 1
        if data[0] == 0x30:
            self.power_on()
        elif data[0] == 0x18:
            for register, mask, value in _BOTH + _FIXED[self._part]:
                assert self._config[register] & mask == value, f"register {register} has a fixed value"
            assert self._config[1] >> 4 == self._config[2] >> 6 == 0, "combined channels and FIFOs are not modelled"
            self._fifos = [[], [], [], []]
            self._started_at = 1000 * bench.now // self._period_ps
        elif opcode == 0x80:
            assert address + size <= 17
            self._config[address : address + size] = data[1:]
        elif opcode == 0x40:
            return b"\0" + self._config[address : address + size]
        elif opcode == 0x60:
            assert address >= 8
            assert address + size <= 32
            return b"\0" + bytes([self._result_byte(at - 8) for at in range(address, address + size)])
        return bytes(len(data))

    def _stop(self, shot, pin, ps):
        config, bit = self._config, 1 << pin - 1
        clocked = config[0] & 0x10 and not config[7] & 0x80
        heard = config[0] & config[1] & bit and bool(config[16] & 0x04) != self._lvds
        if self._started_at is None or not clocked or not heard:
            return
        if len(self._fifos[pin - 1]) == 16:
            self.dropped += 1
            return
        divisions = int.from_bytes(config[3:6], "little")
        index, stop = shot - self._started_at & 0xFFFFFF, ps * divisions // self._period_ps
        self._fifos[pin - 1].append(index.to_bytes(3, "big") + stop.to_bytes(3, "big"))

    def _result_byte(self, at):
        fifo = self._fifos[at // 6]
        if not fifo:
            return 0xFF
        return fifo.pop(0)[5] if at % 6 == 5 else fifo[0][at % 6]
