"""What tokens write, for each way of marking words."""

import string

import pytest

from gtnpy.speech import Tokens

# GPT-2's letters for the 256 bytes.
BYTE_LETTERS = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]


def written(tokens, pieces):
    text = "".join(tokens.texts[tokens.index(piece)] for piece in pieces)
    return " ".join(text.encode(errors="surrogateescape").decode().split())


@pytest.mark.parametrize(
    ("pieces", "mark", "text"),
    [
        ("▁re run ▁it", "▁", "rerun it"),
        ("re run▁ it▁", "▁", "rerun it"),
        ("▁ma <0xC3> <0xB1> ana <0x20> y", "▁", "mañana y"),
        ("▁see ▁[1] ▁#2 #1 [...] ▁<noise> ▁⁇▁", "▁", "see [1] #2#1[...]"),
        ("▁a #0 #1 madeupword0000", "▁", "a"),
        ("Ġre run Ġit", "Ġ", "rerun it"),
        ("Ġma Ã ± ana Ċ ä½ł <|0.00|>", "Ġ", "mañana 你"),
        ("re ##run it", "##", "rerun it"),
        ("re ##run , it ## ?", "##", "rerun, it ##?"),
        ("re@@ run it @@", "@@", "rerun it @@"),
        ("re run</w> it </w> <</w> b</w>", "</w>", "rerun it < b"),
        ("_re run _it a_b", "_", "rerun ita_b"),
    ],
)
def test_conventions(pieces, mark, text):
    tokens = Tokens(["<blk>", *pieces.split()])
    assert tokens.word_mark == mark
    assert written(tokens, pieces.split()) == text


def test_spaces_in_the_pieces():
    assert written(Tokens([" re", "run", " it"]), [" re", "run", " it"]) == "rerun it"


def test_single_bytes():
    tokens = Tokens(BYTE_LETTERS)
    assert written(tokens, "Ã±Ġ|a") == "ñ |a"


def test_bytes_with_a_mark_at_the_end():
    tokens = Tokens([*BYTE_LETTERS, "©</w>", "a</w>"])
    assert written(tokens, ["Ã", "©</w>", "a</w>"]) == "é a"


@pytest.mark.parametrize("odd", ["_sil", "Ġorġ"])
def test_one_odd_symbol_does_not_make_letters_into_pieces(odd):
    tokens = Tokens(["<pad>", "|", odd, *string.ascii_lowercase])
    assert tokens.word_mark is None
    assert written(tokens, ["a", "|", odd]) == f"a {odd}"


@pytest.mark.parametrize(
    ("symbols", "are_phones"),
    [
        ("t ʃ a tʃ", True),
        ("| t ʃ s ts", True),
        ("| t h tʰ", True),
        ("| ɔ i ɔi", True),
        ("| AA1 IY0 B", True),
        ("| c h ch", False),
        ("| ɛ ɔ g b gb", False),
        ("a b c", False),
        ("你 今 天 ok", False),
        ("▁a bc", False),
    ],
)
def test_phones(symbols, are_phones):
    assert Tokens(["<blk>", *symbols.split()]).are_phones == are_phones
