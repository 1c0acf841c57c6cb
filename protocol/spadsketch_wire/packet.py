"""Layouts of the packets that a board sends. Each is COBS-encoded between zero bytes, and ends with a CRC-32."""

from struct import calcsize

MAX_BYTES = 1024  # of a packet before COBS, with its CRC
MAX_ENCODED_BYTES = MAX_BYTES + MAX_BYTES // 254 + 1
CRC = "<I"
CRC_BYTES = calcsize(CRC)

CONFIG = 1  # the configuration's text
RUN = 2  # consecutive pixels of a frame
END = 3  # a frame's live time and losses
REPLY = 4  # the answer to a command, as JSON
FAULT = 5  # the text of an exception in the firmware

# version, type, packet sequence, boot id, packets that the firmware has dropped since boot
HEADER = "<BBIII"
HEADER_BYTES = calcsize(HEADER)

# After the header of RUN and END: configuration id, frame sequence, start in microseconds since boot
FRAME_STAMP = "<IIQ"
FRAME_BODY_AT = HEADER_BYTES + calcsize(FRAME_STAMP)

# first pixel, number of pixels; then their records
RUN_FIELDS = "<IH"
RECORDS_AT = FRAME_BODY_AT + calcsize(RUN_FIELDS)

# live microseconds, photons the sensor lost, photons out of range
END_FIELDS = "<III"
END_BYTES = FRAME_BODY_AT + calcsize(END_FIELDS)

HEARTBEAT_US = 2_000_000  # a board repeats its CONFIG this often

_MAX_COUNT_BYTES = 5


def run_limit(harmonics: int, word_bits: int) -> int:
    """A RUN packet takes another pixel only while it holds fewer whole bytes than this."""
    return MAX_BYTES - CRC_BYTES - _MAX_COUNT_BYTES - 1 - (2 * harmonics * word_bits + 7) // 8
