"""One sensor at one configuration: exposes frames and sends them."""

from spadsketch_wire import COUNTER_MASK
from spadsketch_wire import config as wire_config

from .clock import Clock
from .runs import Runs
from .sensors import BUSY, MARKER, Sensor
from .sketcher import Sketcher

# What the loop's owner wants, each time that it is asked between batches.
CARRY_ON = 0
HURRY = 1  # a command waits for this frame to end
CUT = 2  # and has waited long enough: end a live exposure now


class Acquisition:
    """Raises ValueError if the sensor or the heap cannot take `config`. `spare` is the last one's sketcher."""

    def __init__(self, sensor: Sensor, config: dict, runs: Runs, clock: Clock, spare: Sketcher | None = None) -> None:
        self.sensor = sensor
        self.config = config
        self._pixels = config["rows"] * config["cols"]
        self.span = min(sensor.span or self._pixels, self._pixels)
        # Markers end each span of a scan or a replay. An exposure in microseconds then sets the frame's least length.
        self._paced = sensor.waits or self.span < self._pixels
        self._unit = "marker" if self._paced else config["exposure_unit"]
        if self._paced and config["exposure_unit"] == "shots":
            raise ValueError(f"the {sensor.name} sensor ends frames by its markers; give the exposure in us, or none")
        if self._unit not in sensor.units:
            raise ValueError(f"the {sensor.name} sensor needs an exposure_unit of {' or '.join(sensor.units)}")
        try:
            sensor.configure(config)
        except MemoryError:
            if spare:
                spare.release()
            sensor.configure(config)
        window = config, self.span, config["gate_start"] - sensor.origin
        if spare:
            spare.configure(*window)
        self.sketcher = spare or Sketcher(*window)
        self._id = wire_config.identify(config)
        self._runs = runs
        self._clock = clock

    def frame(self, sequence: int, attend) -> None:  # type: ignore[no-untyped-def]  # noqa: ANN001
        """Expose and send one frame. `attend` is called between batches, and returns CARRY_ON, HURRY or CUT."""
        sensor, sketcher, clock = self.sensor, self.sketcher, self._clock
        sensor.lost = sketcher.rejected = live_us = 0
        began = clock.tick()
        self._runs.begin(self._id, sequence, clock.uptime_us())
        for first in range(0, self._pixels, self.span):
            sensor.shots = 0
            try:
                sensor.start(first)
                started = clock.tick()
                whole = self._expose(started, attend)
                sensor.stop(sketcher)
            except BaseException:
                sensor.halt()
                raise
            live_us += min(clock.since(started), COUNTER_MASK - live_us)
            self._runs.add(sketcher, min(self.span, self._pixels - first))
            if not whole:
                break
        self._runs.end(live_us, min(sensor.lost, COUNTER_MASK), sketcher.rejected)
        if self._paced and self.config["exposure_unit"] == "us":
            while clock.since(began) < self.config["exposure"] and attend() == CARRY_ON:
                clock.rest()

    def _expose(self, started: int, attend) -> bool:  # type: ignore[no-untyped-def]  # noqa: ANN001
        """Gather one span's photons. False if it was cut short."""
        sensor, sketcher, unit, exposure = self.sensor, self.sketcher, self._unit, self.config["exposure"]
        while True:
            wish = attend()  # first, so that photons which the host feeds after a marker go to the next span
            state = sensor.read(sketcher)
            if unit == "marker":
                if state == MARKER:
                    return True
            elif state != BUSY and (self._clock.since(started) if unit == "us" else sensor.shots) >= exposure:
                return True
            if not sensor.waits and (wish == CUT or (state != BUSY and sketcher.nearly_full())):
                return False
