"""Commands to a board: printable lines, `#ID VERB ARGUMENT*CRC`, so that no byte of one is ever Ctrl-C."""

from binascii import crc32

MAX_BYTES = 1024  # of a line, with its newline


def encode(request: int, verb: str, argument: bytes = b"") -> bytes:
    """One command. It opens with a newline, which ends whatever a killed client left half sent."""
    body = f"{request} {verb} ".encode() + argument
    return b"\n#" + body + f"*{crc32(body):08x}\n".encode()


def decode(line: bytes) -> tuple:
    """(request id, verb, argument) of a line without its newline. Raises ValueError if it is damaged."""
    line = line.rstrip(b"\r")
    body = line[1:-9]
    if line[:1] != b"#" or line[-9:] != f"*{crc32(body):08x}".encode():
        raise ValueError("damaged command")
    request, verb, argument = body.split(b" ", 2)
    return int(request), verb.decode(), argument
