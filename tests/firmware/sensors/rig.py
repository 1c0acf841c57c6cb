"""Puts a driver and a model of its chip together on MicroPython."""

import json
from pathlib import Path

import numpy as np

import spadsketch as ss
from boards import on_micropython
from spadsketch.board import virtual

FOLDER = Path(__file__).parent

_PREAMBLE = """
sys.path.append({folder!r})
from models import bench
{model}
from spadsketch_board.sensors.{driver} import Driver
sensor = Driver(**{options!r})
"""


def wired(driver, model, options):
    """Statements that run `model`, and set `sensor`."""
    return _PREAMBLE.format(folder=str(FOLDER), model=model, driver=driver, options=options)


def recorded(sensor, settings=None, *, report="{}", **how):
    """What models/notebook.py notes down. `report` is an expression for a dict that joins it at the end."""
    call = f"record(sensor, {settings or {}!r}, report=lambda: {report}, **{how!r})"
    return json.loads(on_micropython(f"{sensor}\nfrom models.notebook import record\n{call}", heap_bytes=32 << 20))


def fault_of(sensor, settings=None, frames=1):
    return recorded(sensor, settings, frames=frames, heapless=())["fault"]


def linked_frames(sensor, settings, count):
    """The first frames that reach the host through the whole firmware and the link."""
    program = sensor + virtual.boot("", settings)  # the model comes first, so that the firmware gets its clock
    with ss.Board(virtual.ProcessTransport(virtual.command(program)), timeout=30) as board:
        return [board.read() for _ in range(count)]


def sketch_of(times, config):
    """The sketch of a pixel whose photons all come at one time, for each of `times`."""
    return np.exp(2j * np.pi * np.multiply.outer(times, config.harmonics) / config.period)


def intel_hex(image):
    """`image` as ams OSRAM's linker writes it: at 0x200000, with an entry point and CRLF."""
    records = [(0, 4, b"\x00\x20"), *((at, 0, image[at : at + 16]) for at in range(0, len(image), 16))]
    records += [(0, 5, b"\x00\x20\x00\x89"), (0, 1, b"")]
    bodies = [bytes([len(data), at >> 8, at & 0xFF, kind]) + data for at, kind, data in records]
    return "".join(f":{body.hex().upper()}{-sum(body) & 0xFF:02X}\r\n" for body in bodies).encode()


def stand_in_patch():
    """The one image that the TMF882x's model will start."""
    program = f"sys.path.append({str(FOLDER)!r})\nfrom models.tmf882x import stand_in_patch"
    return bytes.fromhex(on_micropython(program + "\nprint(stand_in_patch().hex())"))
