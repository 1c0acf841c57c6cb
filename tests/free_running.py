"""A driver for tests, which runs on the board."""

from array import array
from time import sleep_ms

from spadsketch_board.sensors import OPEN, Sensor
from spadsketch_board.sketcher import zeros


class FreeRunning(Sensor):
    name = "free-running"
    stamps = array("H")

    def defaults(self):
        return {"rows": 4, "cols": 4, "bins": 64, "exposure_unit": "shots", "exposure": 5}

    def configure(self, config):
        self.pixels = config["rows"] * config["cols"]
        if len(self.stamps) != 2 * self.pixels:
            self.stamps = zeros("H", 2 * self.pixels)
        for pixel in range(self.pixels):
            self.stamps[2 * pixel], self.stamps[2 * pixel + 1] = pixel % 64, pixel

    def read(self, sketcher):
        sleep_ms(1)
        self.shots += 1
        sketcher.add_stamps(self.stamps, self.pixels)
        return OPEN
