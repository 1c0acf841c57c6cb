"""A driver to start from. Its made-up chip queues 12-bit times: command 0x01 gives the oldest, or 0xFFFF for none."""

from array import array

from spadsketch_board.sensors import OPEN, Sensor
from spadsketch_board.sensors.wiring import Spi, request
from spadsketch_board.sketcher import Sketcher

ASK_TIME = request(0x01, 2)
CLEAR = b"\x02"
READ_NAME = 0x03
BATCH = 32


class Driver(Sensor):
    name = "my chip"
    units = ("us",)

    def __init__(self, *, cs: int, spi_hz: int = 10_000_000) -> None:
        self.cs, self.spi_hz = cs, spi_hz
        self.answer = bytearray(ASK_TIME)
        self.stamps = array("H", [0, 0] * BATCH)  # time and pixel, in turn

    def defaults(self) -> dict:
        return {"rows": 1, "cols": 1, "bins": 4096, "exposure_unit": "us", "exposure": 10_000}

    def configure(self, config: dict) -> None:
        self.spi = Spi(self.name, port=0, sck=18, mosi=19, miso=16, cs=self.cs, hz=self.spi_hz, phase=0)
        self.spi.expect(READ_NAME, b"MY")

    def start(self, first: int) -> None:
        self.spi.write(CLEAR)

    def read(self, sketcher: Sketcher) -> int:
        size = 0
        while size < BATCH:
            self.spi.read(ASK_TIME, self.answer)
            if self.answer[1] == 0xFF:
                break
            self.stamps[2 * size] = self.answer[1] << 8 | self.answer[2]
            size += 1
        sketcher.add_stamps(self.stamps, size)
        return OPEN
