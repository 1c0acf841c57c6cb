"""What drivers share: waiting for a chip, and pins and an SPI port that can tell which wire is at fault."""

from time import ticks_diff, ticks_ms  # type: ignore[attr-defined]

from machine import SPI, Pin

from . import SensorError

# How long a driver waits for the first photon after boot. Later, a silent detector is taken to be in the dark.
FIRST_PHOTON_MS = 1000


def within(ms: int, happened) -> bool:  # type: ignore[no-untyped-def]  # noqa: ANN001
    """Call `happened` until it is true, or for `ms` milliseconds."""
    began = ticks_ms()
    while not happened():
        if ticks_diff(ticks_ms(), began) > ms:
            return bool(happened())
    return True


def request(command: int, size: int) -> bytes:
    """What `Spi.read` sends to get `size` bytes."""
    return bytes((command,)) + bytes(size)


def check_pins(**pins: int | None) -> None:
    """Refuse a pin that has two jobs, of which MicroPython would silently keep the last."""
    jobs: dict = {}
    for name, pin in sorted(pins.items()):
        if pin is not None and jobs.setdefault(pin, name) != name:
            raise ValueError(f"{jobs[pin]} and {name} are both pin {pin}; give each a pin of its own")


class Spi:
    """One chip on a hardware SPI port, whose clock idles low. A `port` of None is the RP2's one that has `sck`."""

    def __init__(
        self, chip: str, port: int | None, sck: int, mosi: int, miso: int, cs: int, hz: int, *, phase: int
    ) -> None:
        check_pins(sck=sck, mosi=mosi, miso=miso, cs=cs)
        port = sck >> 3 & 1 if port is None else port
        self._chip = chip
        self._select = Pin(cs, Pin.OUT, value=1)
        try:
            self._spi = SPI(port, baudrate=hz, polarity=0, phase=phase, sck=Pin(sck), mosi=Pin(mosi), miso=Pin(miso))
        except ValueError as error:
            raise ValueError(f"{error} for SPI port {port}; take sck, mosi and miso from one port in the pinout")

    def write(self, data: bytes) -> None:
        self._select(0)
        self._spi.write(data)
        self._select(1)

    def read(self, request: bytes, answer: bytearray) -> None:
        """`request` is a command byte and then zeros, so the chip's data fills `answer` from index 1 on."""
        self._select(0)
        self._spi.write_readinto(request, answer)
        self._select(1)

    def expect(self, command: int, wanted: bytes) -> None:
        """Read registers whose content is known. Raises SensorError if they hold anything else."""
        answer = bytearray(1 + len(wanted))
        self.read(request(command, len(wanted)), answer)
        found = answer[1:]
        if found == wanted:
            return
        if min(found) == max(found) and found[0] in (0x00, 0xFF):
            raise SensorError(f"the {self._chip} reads as all 0x{found[0]:02X}; check its power, MISO, SCK and CS")
        raise SensorError(f"the {self._chip} does not hold its settings; check its power and MOSI, or lower spi_hz")
