"""The compiled printer of rows, against Python's own."""

import json

import numpy as np
import pytest

from fusiond.files.rows import Texts, print_rows


@pytest.mark.parametrize("count", [0, 1, 500])
def test_rows_read_back_exactly(count):
    random = np.random.default_rng(count)
    ids, words = random.integers(0, 2**53, count), ["", "a", "b" * 300]
    matrix = random.normal(size=(count, 3)) * 10.0 ** random.integers(-300, 300, (count, 3))
    texts = Texts([word.encode() for word in words], random.integers(0, 3, count))
    text, offsets = print_rows([b"[", ids, b',"', texts, b'",', matrix, b",", ids / 1, b"]"], count)
    assert (len(offsets), offsets[-1]) == (count + 1, len(text))
    for n in range(count):
        expected = [int(ids[n]), words[texts.chosen[n]], *matrix[n].tolist(), float(ids[n])]
        assert repr(json.loads(bytes(text[offsets[n] : offsets[n + 1]]))) == repr(expected)
