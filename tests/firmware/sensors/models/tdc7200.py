"""The TDC7200's registers, its two measurement modes and its calibration (SNAS647D)."""

from . import bench

_DEFAULTS = b"\x00\x40\x00\x07\xff\xff\xff\xff\x00\x00"


class Tdc7200(bench.Chip):
    """TRIGG fires the laser. `shots` gives each shot's STOP pulses, in picoseconds after START; None is no START.

    `clock` is "running", or missing in one of two ways: "zeros" for calibration registers, or "hangs".
    """

    SPI_MODE, SPI_HZ = 0, 20_000_000

    def __init__(self, shots, clock_hz=8_000_000, tick_fs=57_300, clock="running", cs=17, enable=20):
        super().__init__()
        self.cs, self._enable = cs, enable
        self._shots = iter(shots)
        self._period_fs, self._tick_fs, self._clock = 10**15 // clock_hz, tick_fs, clock
        self._enabled_at = None
        self.fired = 0

    def pin_changed(self, pin):
        if pin == self._enable:
            self._enabled_at = bench.now if bench.levels[pin] else None
            self._bytes, self._words, self._ending = bytearray(_DEFAULTS), [0] * 13, None

    def catch_up(self):
        if self._enabled_at is not None and self._ending and bench.now >= self._ending[0]:
            _, flags, self._words = self._ending
            self._bytes[2] |= flags
            self._bytes[0] &= 0xFE
            self._ending = None

    def exchange(self, data):
        if self._enabled_at is None:
            return bytes(len(data))
        assert bench.now - self._enabled_at >= 100_000, "SPI is ready 100 us after ENABLE"
        increment, write, address = data[0] & 0x80, data[0] & 0x40, data[0] & 0x3F
        answer = b"\0"
        while len(answer) < len(data):
            if address >= 0x10:
                answer += self._words[address - 0x10].to_bytes(3, "big")
            else:
                value, answer = data[len(answer)], answer + self._bytes[address : address + 1]
                if write:
                    self._write(address, value)
            assert increment or len(answer) == len(data), "a second register needs the auto-increment bit"
            address += 1
        return answer

    def _write(self, address, value):
        self._bytes[address] = self._bytes[2] & ~value if address == 2 else value
        if address == 0 and value & 1:
            assert bench.now - self._enabled_at >= 1_500_000, "the regulator settles 1.5 ms after ENABLE"
            assert not self._ending, "a measurement is under way"
            assert self._bytes[1] & 0x3F == 0, "averaging and further stops are not modelled"
            self._bytes[2], self._words = 0, [0] * 13
            stops = next(self._shots, ())
            if stops is not None:
                self.fired += 1
                self._bytes[2] = 0x08
                if self._clock != "hangs":
                    self._ending = self._measure([1000 * ps for ps in stops], value >> 1 & 3)

    def _measure(self, stops_fs, mode):
        """When the measurement ends, its interrupt flags, and its results."""
        period, tick, words = self._period_fs, self._tick_fs, [0] * 13
        coarse_limit, clock_limit, mask = (int.from_bytes(self._bytes[at : at + 2], "big") for at in (4, 6, 8))
        if mode == 0:
            stops_fs, limit, overflow = [fs for fs in stops_fs if fs >= 12_000_000], 63 * tick * coarse_limit, 0x02
        else:
            assert clock_limit > mask, "the overflow must come after the stop mask"
            to_edge = self.fired * 37_123_457 % period  # START is not in step with the clock
            opens = max(to_edge + mask * period, 2 * period)
            stops_fs, limit, overflow = [fs for fs in stops_fs if fs >= opens], to_edge + clock_limit * period, 0x04
        if not stops_fs or stops_fs[0] >= limit:
            return bench.now + limit // 10**6, overflow, words
        stop = stops_fs[0]
        if mode == 0:
            words[0] = (stop + tick // 2) // tick
        else:
            clocks = -((to_edge - stop) // period)
            words[:3] = [(to_edge + tick // 2) // tick, clocks, (to_edge + clocks * period - stop + tick // 2) // tick]
        periods = (2, 10, 20, 40)[self._bytes[1] >> 6]
        if self._clock == "running":
            words[11:] = [3 + (n * period + tick // 2) // tick for n in (1, periods)]  # both carry one offset
        return bench.now + (stop + periods * period) // 10**6, 0x11, words
