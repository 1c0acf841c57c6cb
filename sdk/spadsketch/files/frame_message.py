"""Version 1 of the MCAP message that holds one frame; `docs/recordings.md` gives the layout."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import lru_cache
from zlib import crc32

from spadsketch_wire import config as wire_config

from ..config import Config
from ..losses import Losses
from ..stream.packed import PackedFrame

TOPIC = "/spadsketch/frames"
ENCODING = "spadsketch.frame"
MAGIC = b"\x89MCAP0\r\n"

# Packets never hold three zeros in a row, so a reader that has lost its place can search for this.
MARKER = b"\0\0\0SPAD"
VERSION = 1

# marker, version, index, sequence, time, arrival, live time, eight losses, sizes of configuration and packets
FIELDS = struct.Struct("<7sBQIQQI8QHI")
_CRC = struct.Struct("<I")
MAX_HEAD_BYTES = FIELDS.size + 1024 + _CRC.size
_LARGEST = (1 << 63) - 1


@dataclass(frozen=True)
class Head:
    """All of a message but its packets, which begin `size` bytes in. `frame.packets` is empty."""

    index: int
    frame: PackedFrame
    size: int
    packet_bytes: int


def encode(frame: PackedFrame, index: int) -> bytes:
    text = _config_text(frame.config)
    counters = [
        min(value, _LARGEST) for value in (frame.time_ns, frame.arrival_ns, frame.live_us, *frame.losses.counts())
    ]
    head = FIELDS.pack(MARKER, VERSION, index, frame.sequence, *counters, len(text), len(frame.packets)) + text
    return head + _CRC.pack(crc32(head)) + frame.packets


def decode_head(data: bytes) -> Head | None:
    """The head at the start of `data`, or None if there is no sound one."""
    try:
        return checked_head(data)
    except ValueError:
        return None


def checked_head(data: bytes) -> Head | None:
    """As `decode_head`, but raises ValueError for an undamaged head whose configuration breaks a rule."""
    if len(data) < FIELDS.size or not data.startswith(MARKER + bytes([VERSION])):
        return None
    _, _, index, sequence, time_ns, arrival_ns, live_us, *losses, text_bytes, packet_bytes = FIELDS.unpack_from(data)
    end = FIELDS.size + text_bytes
    if data[end : end + _CRC.size] != _CRC.pack(crc32(data[:end])):
        return None
    config = _config(data[FIELDS.size : end])
    frame = PackedFrame(config, b"", sequence, time_ns, arrival_ns, live_us, Losses(*losses))
    return Head(index, frame, end + _CRC.size, packet_bytes)


@lru_cache(maxsize=8)
def _config_text(config: Config) -> bytes:
    return wire_config.encode(config.sendable())


@lru_cache(maxsize=8)
def _config(text: bytes) -> Config:
    return Config.from_wire(wire_config.decode(text))
