"""A driver for tests, which runs on the board."""

from array import array
from time import sleep_ms

from spadsketch_board.sensors import OPEN, Sensor


class FreeRunning(Sensor):
    name = "free-running"

    def defaults(self):
        return {"rows": 4, "cols": 4, "bins": 64, "exposure_unit": "shots", "exposure": 5}

    def configure(self, config):
        self.pixels = config["rows"] * config["cols"]
        self.stamps = array("H", [value for pixel in range(self.pixels) for value in (pixel % 64, pixel)])

    def read(self, sketcher):
        sleep_ms(1)
        self.shots += 1
        sketcher.add_stamps(self.stamps, self.pixels)
        return OPEN
