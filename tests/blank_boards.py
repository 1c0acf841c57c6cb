"""Reads and writes a blank board's files as a user would, with mpremote."""

from contextlib import closing, contextmanager

from mpremote.transport_serial import SerialTransport

import spadsketch as ss


@contextmanager
def remote(board):
    """mpremote's transport at the raw REPL. The board is power-cycled afterwards."""
    with closing(SerialTransport(board.port, timeout=10)) as transport:
        transport.enter_raw_repl()
        yield transport
    board.power_cycle()


def put(board, files):
    with remote(board) as transport:
        for name, content in files.items():
            transport.fs_writefile(name, content.encode() if isinstance(content, str) else content)


def get(board, name):
    with remote(board) as transport:
        return bytes(transport.fs_readfile(name, chunk_size=4096))


def tree(board):
    """The path of every file."""

    def walk(folder):
        for entry in transport.fs_listdir(folder):
            path = f"{folder}/{entry.name}"
            yield from walk(path) if entry.st_mode & 0x4000 else [path[1:]]

    with remote(board) as transport:
        return sorted(walk(""))


def flashed(board, /, **options):
    """The result of a flash that must succeed."""
    (result,) = ss.flash(board.port, **options)
    assert result, result.error
    return result


def running_config(board):
    with ss.open(board.port) as source:
        return source.read().config
