import pytest
import serial

import spadsketch as ss
from blank_boards import get, put, remote, tree
from spadsketch.board.blank import BlankBoard


def test_it_starts_empty_and_keeps_its_files_and_its_id_over_a_power_cycle():
    with BlankBoard() as board:
        assert tree(board) == []
        put(board, {"all.bin": bytes(range(256))})
        assert get(board, "all.bin") == bytes(range(256))
        with remote(board) as transport:
            assert transport.eval("__import__('machine').unique_id()").hex() == board.chip


def test_resets_run_boot_py_and_main_py_as_a_chips_do():
    with BlankBoard() as board:
        put(board, {"boot.py": "ran = ['boot']", "main.py": "ran.append('main'); print(ran)"})
        with remote(board) as transport:
            assert transport.eval("ran") == ["boot"]
        with serial.Serial(board.port, timeout=10) as port:
            port.write(b"\x04")
            assert port.read_until(b"soft reboot\r\n['boot', 'main']").endswith(b"'main']")
            port.write(b"\x01import machine; machine.reset()\x04")
            assert b"soft reboot" not in (heard := port.read_until(b"['boot', 'main']"))
            assert heard.endswith(b"'main']")


def test_ctrl_c_stops_a_program_that_reads_nothing_and_keeps_its_variables():
    with BlankBoard() as board, serial.Serial(board.port, timeout=10) as port:
        port.write(b"\x01kept = 6 * 7\nprint('busy')\nwhile True: pass\x04")
        port.read_until(b"OKbusy")
        port.write(b"\x03print(kept)\x04")
        assert b"KeyboardInterrupt" in (heard := port.read_until(b"OK42"))
        assert heard.endswith(b"OK42")


def test_it_asks_for_micropython(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ss.BoardError, match="MicroPython on the PATH"):
        BlankBoard()
