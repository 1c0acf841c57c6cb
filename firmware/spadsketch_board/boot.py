"""Starts a flashed board: reads the settings stored in its slot, and builds its sensor."""

import io
import json
import sys
from binascii import hexlify

import machine

from .board import Board
from .port import Port
from .sensors import Sensor, SensorError


class _Broken(Sensor):
    """Stands in for a driver that could not be built, so that the board goes on telling the host why."""

    name = "broken"

    def __init__(self, error: Exception) -> None:
        text = io.StringIO()
        sys.print_exception(error, text)  # type: ignore[attr-defined]
        self._traceback = text.getvalue()

    def defaults(self) -> dict:
        raise SensorError(self._traceback)


def run(slot: str) -> None:
    """Never returns. Ctrl-C leaves for the REPL."""
    try:
        sensor, settings = _stored(slot)
    except Exception as error:
        sensor, settings = _Broken(error), {}
    chip = hexlify(machine.unique_id()).decode() if hasattr(machine, "unique_id") else None
    Board(sensor, settings, {"chip": chip}, Port()).run()


def _stored(slot: str) -> tuple:
    with open(slot + "/settings.json") as file:
        stored = json.load(file)
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in stored["sketch"].items()}
    options = stored["options"]
    for name in stored["files"]:
        options[name] = slot + "/" + name
    module = "spadsketch_board.sensors." + stored["driver"]
    __import__(module)
    sensor = sys.modules[module].Driver(**options)
    if not isinstance(sensor, Sensor):
        raise SensorError("the class Driver must derive from spadsketch_board.sensors.Sensor")
    return sensor, settings
