"""Reads the TMF882x's RAM patch a line at a time, in the two forms in which ams OSRAM ships it."""

from binascii import unhexlify

CHUNK = 128  # the most that the bootloader takes in one command

_LONGEST_LINE = 600  # an Intel HEX record has at most 521 characters
_DATA, _END = 0, 1  # its other records give an entry point and upper address bits, which the bootloader does not use


def chunks(path: str):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """Yield (address in RAM, bytes). Raises ValueError before the last one if the file is damaged or cut short."""
    start, chunk = 0, b""
    try:
        with open(path, "rb") as file:
            pieces = _intel_hex if file.read(1) == b":" else _c_array
            file.seek(0)
            for address, data in pieces(_lines(file)):
                if address != start + len(chunk):
                    if chunk:
                        yield start, chunk
                    start, chunk = address, b""
                chunk += data
                while len(chunk) > CHUNK:
                    yield start, chunk[:CHUNK]
                    start, chunk = start + CHUNK, chunk[CHUNK:]
    except OSError:
        raise ValueError(f"the patch_file {path} cannot be read; flash the board again")
    except ValueError:
        chunk = b""
    if not chunk:
        raise ValueError(f"the patch_file {path} is not a whole patch; give the .hex or _image.c file from ams OSRAM")
    yield start, chunk


def _lines(file):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    """Each format has a mark for its end, so reaching the end of the file is an error."""
    while line := file.readline(_LONGEST_LINE):
        yield line.strip()
    raise ValueError


def _intel_hex(lines):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    for line in lines:
        record = unhexlify(line[1:])  # length, address, type, data, checksum
        if len(record) < 5 or len(record) != 5 + record[0] or sum(record) & 0xFF:
            raise ValueError
        if record[3] == _END:
            return
        if record[3] == _DATA:
            yield record[1] << 8 | record[2], record[4:-1]


def _c_array(lines):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    """As srec_cat writes it: lines of `0x00, 0x80, ...` up to a closing brace. The image starts at address 0."""
    address = 0
    for line in lines:
        if line.startswith(b"0x"):
            data = unhexlify(b"".join([item.strip()[2:] for item in line.split(b",")]))
            yield address, data
            address += len(data)
        elif address and line:
            if not line.startswith(b"}"):
                raise ValueError
            return
