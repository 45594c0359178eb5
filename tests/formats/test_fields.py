"""Every reader splits a line into the same fields."""

import io
import random
import sys

import numpy as np
import pytest

import gtnpy as gtn
from gtnpy.formats.fields import split_fields
from gtnpy.formats.table import Table
from gtnpy.speech import NgramLM

OTHER_SPACES = [
    character
    for character in map(chr, range(sys.maxunicode + 1))
    if character.isspace() and character not in " \t\r\n"
]


def test_only_spaces_tabs_and_line_ends_separate_fields():
    assert split_fields("  a b  c ") == ["a", "b", "c"]
    assert split_fields("\ta\t é\r\n\nc\r") == ["a", "é", "c"]
    assert split_fields("") == split_fields(" \t") == []
    for space in OTHER_SPACES:
        assert split_fields(f"a{space}b {space}") == [f"a{space}b", space]


def test_the_kernel_finds_the_fields_that_python_finds():
    rng = random.Random(0)
    characters = [*map(chr, range(256)), *OTHER_SPACES, *" \t\r\n" * 20]
    text = "".join(rng.choices(characters, k=20_000)) + "\n"
    widths = [len(split_fields(line)) for line in text.split("\n")[:-1]]
    np.testing.assert_array_equal(Table("file", text).widths, widths)


@pytest.mark.parametrize("space", ["\v", "\f", "\x1c", "\x85", "\xa0", "\u3000"])
def test_a_word_with_other_white_space_is_the_same_in_every_file(space):
    word = f"a{space}b"
    model = f"\\data\\\nngram 1=1\n\\1-grams:\n-1\t{word}\n\\end\\\n"
    assert NgramLM.load(io.BytesIO(model.encode())).words[0] == word
    symbols = gtn.load_symbols(io.BytesIO(f"{word} 7\n{space} 8\n".encode()))
    assert symbols == {7: word, 8: space}
    fst = io.BytesIO(f"0 1 {word}\n1 2 {space}\n2\n".encode())
    assert gtn.load_openfst(fst, isymbols=symbols).ilabels.tolist() == [7, 8]
