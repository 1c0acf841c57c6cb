"""Reads the host's commands, a byte at a time, without ever waiting for one."""

from spadsketch_wire import command

from .port import Port

_CTRL_C = 3
_NEWLINE = 10


class Commands:
    def __init__(self, port: Port) -> None:
        self._port = port
        self._line = bytearray(command.MAX_BYTES)
        self._size = 0

    def poll(self) -> tuple | None:
        """(request id, verb, argument) if a sound line has ended. The host repeats a damaged one."""
        for _ in range(command.MAX_BYTES):  # endless noise must not starve the sensor
            byte = self._port.read_byte()
            if byte < 0:
                break
            if byte == _CTRL_C:  # a chip's console raises this itself; a pipe does not
                raise KeyboardInterrupt
            if byte != _NEWLINE:
                if self._size < command.MAX_BYTES:
                    self._line[self._size] = byte
                    self._size += 1
            elif self._size:
                line, self._size = bytes(self._line[: self._size]), 0
                try:
                    return command.decode(line)
                except ValueError:
                    pass
        return None
