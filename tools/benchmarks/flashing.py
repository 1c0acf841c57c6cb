"""What a flash costs, beside mpremote's copy of the same files. Needs MicroPython's unix port on the PATH.

    python tools/benchmarks/flashing.py [--json]

The boards are blank virtual ones, so the seconds are the host's share. On a chip the round trips and bytes add theirs.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import PurePosixPath
from unittest.mock import patch

from mpremote.transport_serial import SerialTransport

import spadsketch as ss
from spadsketch.board.blank import BlankBoard
from spadsketch.board.flashing.image import slot_files
from spadsketch.files.board_file import SensorSetup

FILES = slot_files(SensorSetup(), {}, as_bytecode=True)


def flash(ports: list[str]) -> None:
    for result in ss.flash(ports):
        if not result:
            sys.exit(result.error)


def flash_command(ports: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "spadsketch", "flash", *ports], check=True, stdout=subprocess.DEVNULL)


def mpremote_copy(ports: list[str]) -> None:
    """The transfers of `mpremote cp --force`, which checks no hash and verifies nothing."""
    with closing(SerialTransport(ports[0])) as transport:
        transport.enter_raw_repl()
        for folder in sorted({str(PurePosixPath(path).parent) for path in FILES} - {"."}):
            transport.fs_mkdir(folder)
        for path, content in FILES.items():
            transport.fs_writefile(path, content)


def measure(action: Callable[[list[str]], None], boards: int = 1, *, again: bool = False) -> dict[str, float]:
    sent, send = [], SerialTransport.exec_raw_no_follow
    with ExitStack() as stack:
        ports = [stack.enter_context(BlankBoard()).port for _ in range(boards)]
        if again:
            flash(ports)
        with patch.object(SerialTransport, send.__name__, lambda port, text: (sent.append(text), send(port, text))):
            start = time.perf_counter()
            action(ports)
            seconds = time.perf_counter() - start
    return {"seconds": round(seconds, 2)} | ({"round_trips": len(sent), "bytes": sum(map(len, sent))} if sent else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    as_json = parser.parse_args().json
    measure(flash)  # imports and compiles what verifying needs
    figures = {
        "slot": {"files": len(FILES), "bytes": sum(map(len, FILES.values()))},
        "mpremote_copy": measure(mpremote_copy),
        "flash": measure(flash),
        "flash_up_to_date": measure(flash, again=True),
        "flash_ten_boards": measure(flash, 10),
        "flash_command": measure(flash_command),
    }
    print(json.dumps(figures, indent=2) if as_json else "\n".join(f"{name:18}{row}" for name, row in figures.items()))


if __name__ == "__main__":
    main()
