"""Texas Instruments TDC7200: a stopwatch from START to the first STOP, armed over SPI for each shot (SNAS647D)."""

from time import sleep_ms, ticks_diff, ticks_ms  # type: ignore[attr-defined]

from machine import Pin
from micropython import const

from ..sketcher import Sketcher, zeros
from . import NO_PIXEL, OPEN, Sensor, SensorError, kernel
from .wiring import FIRST_PHOTON_MS, Spi, check_pins, request, within

_WRITE = const(0x40)
_INCREMENT = const(0x80)

_CONFIG1 = const(0x00)
_CONFIG2 = const(0x01)
_INT_STATUS = const(0x02)
_INT_MASK = const(0x03)  # then three 16-bit registers: coarse overflow, clock overflow and stop mask
_TIME1 = const(0x10)  # the first of 13 results of 24 bits

_ASK_STATUS = request(_INT_STATUS, 1)
_ASK_RESULTS = request(_INCREMENT | _TIME1, 3 * 13)

_START_MEAS = const(0x01)  # also clears INT_STATUS and the results
_MODE_2 = const(0x02)
_ONE_STOP_TEN_PERIODS = const(0x40)  # so CALIBRATION2 - CALIBRATION1 is the ticks in nine clock periods

_NEW_MEAS = const(0x01)
_OVERFLOWS = const(0x06)
_MEAS_STARTED = const(0x08)
_RESERVED = const(0xE0)

_MODE_1_FS = (12_000_000, 500_000_000)  # mode 2 starts at two clock periods
_TICK_FS = (35_000, 80_000)  # of the ring oscillator: 55 ps, with room for drift but not for a clock of twice the rate
_TICKS_A_TURN = const(63)  # what the coarse counter counts
_DEFAULT_BIN_FS = const(55_000)

_POLLS = const(32)  # in a batch
_PATIENCE_MS = const(500)  # for one shot
_UNCALIBRATED = const(-1)
_OUTSIDE = const(0x10000)

# A shot's bin in the gate. Times are in 1/4096 bin, and ticks x `nine` / `calibration` is taken as quotient and
# remainder, so that nothing passes 2^30 within the limits that `configure` checks.
_CONVERT = """
def convert(results: ptr8) -> int:
    calibration = {calibration2} - {calibration1}
    if calibration < {least} or calibration > {most}:
        return {uncalibrated}
    ticks = {ticks}
    clocks = {clocks}
    if ticks < -{most_ticks} or ticks > {most_ticks} or clocks < 0 or clocks > {last_clock}:
        return {outside}
    time = ticks * ({nine} // calibration) + ticks * ({nine} % calibration) // calibration
    time = (clocks * {clock} + {rounding} + time) >> 12
    return time if time >= 0 else {outside}
"""


def _result(register: int) -> str:
    at = 1 + 3 * (register - _TIME1)
    return f"(results[{at}] << 16 | results[{at + 1}] << 8 | results[{at + 2}])"


def conversion(clock_hz: int, bin_fs: int, gate_start: int, first_clock: int, last_clock: int) -> str:
    """The source of `convert`, for stops within these counts of the clock; both are 0 in mode 1."""

    def scaled(clocks: int) -> int:
        return (2 * 4096 * clocks * 10**15 // (clock_hz * bin_fs) + 1) // 2

    time1, clock_count1, time2 = _result(0x10), _result(0x11), _result(0x12)
    return _CONVERT.format(
        calibration1=_result(0x1B),
        calibration2=_result(0x1C),
        least=9 * 10**15 // (clock_hz * _TICK_FS[1]),
        most=9 * 10**15 // (clock_hz * _TICK_FS[0]),
        ticks=f"{time1} - {time2}" if last_clock else time1,
        clocks=f"{clock_count1} - {first_clock}" if last_clock else 0,
        most_ticks=0x1FFF if last_clock else 0x3FFF,  # the shortest ticks in the longest clock period, or in 500 ns
        last_clock=last_clock - first_clock,
        nine=scaled(9),
        clock=scaled(1),
        rounding=scaled(first_clock) - 4096 * gate_start + 2048,
        uncalibrated=_UNCALIBRATED,
        outside=_OUTSIDE,
    )


class Driver(Sensor):
    """The gate picks the chip's mode: 1 if it ends within 500 ns, else 2."""

    name = "TDC7200"
    units = ("us", "shots")

    def __init__(
        self,
        *,
        sck: int,
        mosi: int,
        miso: int,
        cs: int,
        enable: int,
        spi: int | None = None,
        spi_hz: int = 16_000_000,
        clock_hz: int = 8_000_000,
    ) -> None:
        self._wires = (spi, sck, mosi, miso, cs, spi_hz)
        self._enable = enable
        self._clock_hz = clock_hz
        self._status = bytearray(_ASK_STATUS)
        self._results = bytearray(_ASK_RESULTS)
        self._stamps = zeros("H", 2 * _POLLS)
        self._seen_light = False

    def defaults(self) -> dict:
        return {
            "rows": 1,
            "cols": 1,
            "bins": 4096,
            "bin_width_fs": _DEFAULT_BIN_FS,
            "gate_start": _MODE_1_FS[0] // _DEFAULT_BIN_FS + 1,
            "exposure_unit": "us",
            "exposure": 100_000,
        }

    def configure(self, config: dict) -> None:
        first_clock, last_clock, turns = self._counters(config)
        self.origin = config["gate_start"]
        source = conversion(self._clock_hz, config["bin_width_fs"], self.origin, first_clock, last_clock)
        self._convert = kernel(source, "convert")
        self._arm = bytes((_WRITE | _CONFIG1, _START_MEAS | (_MODE_2 if last_clock else 0)))
        self._armed = False
        self._last_shot = config["exposure"] if config["exposure_unit"] == "shots" else -1
        self._registers = bytes((_NEW_MEAS | _OVERFLOWS,))
        for value in (turns, last_clock or 0xFFFF, first_clock):
            self._registers += value.to_bytes(2, "big")

        _, sck, mosi, miso, cs, _ = self._wires
        check_pins(sck=sck, mosi=mosi, miso=miso, cs=cs, enable=self._enable)
        self._spi = Spi(self.name, *self._wires, phase=0)
        enable = Pin(self._enable, Pin.OUT, value=0)  # only its rising edge resets the chip
        sleep_ms(1)
        enable(1)
        sleep_ms(2)  # the regulator settles in 1.5 ms
        self._spi.write(bytes((_WRITE | _CONFIG2, _ONE_STOP_TEN_PERIODS)))
        self._spi.write(bytes((_WRITE | _INCREMENT | _INT_MASK,)) + self._registers)
        self._check_wires()
        self._seen_light = self._seen_light or within(FIRST_PHOTON_MS, lambda: self._shoot(-1))
        if not self._seen_light:
            raise SensorError("the TDC7200 gets no stop pulse; check STOP and the detector, and that the gate is lit")

    def read(self, sketcher: Sketcher) -> int:
        sketcher.add_stamps(self._stamps, self._shoot(self._last_shot))
        return OPEN

    def stop(self, sketcher: Sketcher) -> None:
        self._check_wires()

    def _shoot(self, last_shot: int) -> int:
        """Time one batch of shots, or until `shots` is `last_shot`. Returns the number of time stamps."""
        spi, status, stamps = self._spi, self._status, self._stamps
        size = 0
        for _ in range(_POLLS):
            if not self._armed:
                spi.write(self._arm)
                self._armed, self._armed_at = True, ticks_ms()
            spi.read(_ASK_STATUS, status)
            flags = status[1]
            if flags & _RESERVED:
                self._check_wires()
                raise SensorError("the TDC7200 gives a status that it cannot have; check MISO, or lower spi_hz")
            if not flags & (_NEW_MEAS | _OVERFLOWS):
                if ticks_diff(ticks_ms(), self._armed_at) > _PATIENCE_MS:
                    raise self._stall(flags)
                continue
            if not flags & _OVERFLOWS:
                spi.read(_ASK_RESULTS, self._results)
                time = self._convert(self._results)
                if time == _UNCALIBRATED:
                    raise self._miscalibration()
                stamps[2 * size], stamps[2 * size + 1] = time & 0xFFFF, 0 if time < _OUTSIDE else NO_PIXEL
                size += 1
            self._armed = False
            self.shots += 1
            if self.shots == last_shot:
                break
        return size

    def _counters(self, config: dict) -> tuple:
        """The clock counts between which mode 2 takes a stop, and the coarse count at which mode 1 gives up."""
        bin_fs = config["bin_width_fs"]
        if config["rows"] * config["cols"] != 1:
            raise ValueError("the TDC7200 has one pixel; rows and cols must be 1")
        if not 4_000_000 <= self._clock_hz <= 16_000_000:
            raise ValueError(f"clock_hz must be 4 to 16 million, not {self._clock_hz}")
        if not 10_000 <= bin_fs <= 1_000_000:
            raise ValueError("bin_width_ps must be 10 to 1000 for the TDC7200")
        clock_fs = 10**15 // self._clock_hz
        opens, closes = config["gate_start"] * bin_fs, (config["gate_start"] + config["bins"]) * bin_fs
        short = closes <= _MODE_1_FS[1]
        blind = _MODE_1_FS[0] if short else 2 * clock_fs
        if opens + config["live_start"] * bin_fs < blind:
            way = f"set gate_start to {-(-blind // bin_fs)} or more" + ("" if short else ", or end the gate by 500 ns")
            raise ValueError(f"the TDC7200 is blind for the first {blind // 1_000_000} ns of this gate's mode; {way}")
        if short:
            return 0, 0, closes // (_TICKS_A_TURN * _TICK_FS[0]) + 1
        if closes // clock_fs + 3 > 0xFFFF:
            raise ValueError(f"the TDC7200's gate must end within {0xFFFC * clock_fs // 10**9} us; lower gate_start")
        return max(opens // clock_fs - 2, 0), closes // clock_fs + 3, 0xFFFF

    def _check_wires(self) -> None:
        self._spi.expect(_INCREMENT | _INT_MASK, self._registers)

    def _stall(self, flags: int) -> SensorError:
        self._check_wires()
        if flags & _MEAS_STARTED:
            return SensorError("the TDC7200 starts a measurement and never ends it; check its CLOCK")
        return SensorError("the TDC7200 gets no start pulse; check START, the laser and its trigger from TRIGG")

    def _miscalibration(self) -> SensorError:
        self._check_wires()
        if self._results[-6:-3] == self._results[-3:]:
            return SensorError("the TDC7200's calibration registers are equal; check its CLOCK")
        return SensorError(f"the TDC7200's CLOCK does not run at clock_hz = {self._clock_hz}; correct one of them")
