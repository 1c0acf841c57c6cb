"""The fuzzer's targets, which hold the assertions, on seeded mutations of sound input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzing import TARGETS

EDITS = st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4) | st.from_regex(rb"\A[0-9 ,=]{1,12}\Z"))


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_survives_mutations_of_sound_input(name):
    target, make_seed = TARGETS[name]
    seed = make_seed()

    @settings(max_examples=200)
    @given(st.lists(EDITS, max_size=4))
    def mutated(edits):
        data = bytearray(seed)
        for place, removed, inserted in edits:
            at = int(place * len(data))
            data[at : at + removed] = inserted
        target(bytes(data))

    mutated()
