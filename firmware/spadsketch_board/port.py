"""The serial port, which is also MicroPython's console."""

import select
import sys


class Port:
    """Raw bytes over standard input and output. Their `.buffer` streams translate no line ends."""

    def __init__(self) -> None:
        self._poller = select.poll()
        self._poller.register(sys.stdin, select.POLLIN)
        self._byte = bytearray(1)

    def read_byte(self) -> int:
        """The next byte, or -1 if none is waiting. Ends the program when the input has closed."""
        for _ in self._poller.ipoll(0):  # type: ignore[attr-defined]
            if not sys.stdin.buffer.readinto(self._byte):  # type: ignore[union-attr]
                raise SystemExit
            return self._byte[0]
        return -1

    def write(self, data: memoryview) -> int:
        """The number of bytes taken. USB returns short after 500 ms when the host has stopped reading."""
        return sys.stdout.buffer.write(data) or 0
