import pytest

from spadsketch.board.blank import BlankBoard


@pytest.fixture
def board():
    with BlankBoard() as blank:
        yield blank
