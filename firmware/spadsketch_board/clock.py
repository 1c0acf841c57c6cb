"""Microseconds since boot, from a tick counter that wraps every 17.9 minutes."""

from time import sleep_ms, ticks_us  # type: ignore[attr-defined]

from spadsketch_wire import COUNTER_MASK

_WRAP_BITS = 30


class Clock:
    """`tick` must be called at least once between wraps; the acquisition loop does so for each batch."""

    def __init__(self) -> None:
        self._last = ticks_us() & COUNTER_MASK
        self._wraps = 0

    def tick(self) -> int:
        """The wrapping counter, which never allocates."""
        now = ticks_us() & COUNTER_MASK
        if now < self._last:
            self._wraps += 1
        self._last = now
        return now

    def since(self, tick: int) -> int:
        return self.tick() - tick & COUNTER_MASK

    def uptime_us(self) -> int:
        return self.tick() | self._wraps << _WRAP_BITS

    def rest(self) -> None:
        sleep_ms(1)
