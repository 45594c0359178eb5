import pickle

import pytest

from gtnpy.speech.text.tokens import Tokens


def test_a_sequence_of_symbols():
    tokens = Tokens(["<blk>", "|", "a"])
    assert tokens == Tokens({"a": 2, "|": 1, "<blk>": 0}) == Tokens({2: "a", 1: "|", 0: "<blk>"})
    assert tokens.symbols == tuple(tokens) == ("<blk>", "|", "a")
    assert (len(tokens), tokens[2], tokens.index("a")) == (3, "a", 2)
    assert "a" in tokens and "A" not in tokens
    copy = pickle.loads(pickle.dumps(tokens))
    assert copy == tokens and hash(copy) == hash(tokens) and copy.index("|") == 1
    with pytest.raises(AttributeError):
        tokens.blank = 1
    with pytest.raises(ValueError, match="'b' is not one of"):
        tokens.index("b")


@pytest.mark.parametrize(
    ("symbols", "blank"),
    [
        ("a <BLANK>", 1),
        ("<eps> <pad> <blk> _", 2),
        ("- a [PAD]", 2),
        ("<eps> a", 0),
        ("- | a _ b", 0),
        ("a _", 1),
        ("a - b", None),
        ("_ a -", None),
        ("<blk> <blank> <pad>", None),
        ("a b", None),
    ],
)
def test_the_blank_by_name(symbols, blank):
    assert Tokens(symbols.split()).blank == blank


def test_a_blank_after_the_listed_symbols():
    tokens = Tokens(["a", "<pad>"], blank=2)
    assert (tokens.symbols, tokens.blank, tokens.special) == (("a", "<pad>", "<blank>"), 2, {1, 2})
    assert len(set(Tokens(["<blank>"], blank=1))) == 2


def test_roles():
    tokens = Tokens(["x", "<SPACE>", "|", "[UNK]", "<sos/eos>", "#0", "#", "<", "[]"], blank=0)
    assert (tokens.delimiter, tokens.word_mark, tokens.special) == (1, None, {0, 3, 4, 5})
    assert Tokens(["|", " "]).delimiter == 1 and Tokens(["|"], blank=0).delimiter is None
    pieces = Tokens(["_", "▁he", "llo", "|"])
    assert (pieces.blank, pieces.delimiter, pieces.word_mark) == (0, None, "▁")


@pytest.mark.parametrize(
    ("symbols", "blank", "kind", "message"),
    [
        ("vocab.json", None, TypeError, "Tokens.load reads a file"),
        ([], None, ValueError, "no symbols"),
        (["a", 1], None, TypeError, "str symbols"),
        (["a", "a"], None, ValueError, "'a' twice"),
        ({"a": 0, "b": 0}, None, ValueError, "id 0 twice"),
        ({"a": 0, "b": 2}, None, ValueError, "no symbol with id 1"),
        ({"a": 0.0}, None, TypeError, "id for 'a'"),
        (["a"], 2, ValueError, "blank must be from 0 to 1"),
    ],
)
def test_bad_arguments(symbols, blank, kind, message):
    with pytest.raises(kind, match=message):
        Tokens(symbols, blank=blank)


def test_a_gap_in_a_file(tmp_path):
    (path := tmp_path / "tokens.txt").write_text("a 1\nb 2\n")
    with pytest.raises(ValueError, match=r"tokens\.txt: the table has no symbol with id 0"):
        Tokens.load(path)


@pytest.mark.parametrize(
    ("name", "expected", "index", "symbol"),
    [
        ("speech/vocab.json", (32, 0, 4, None, {0, 1, 2, 3}), 27, "'"),
        ("files/wav2vec2_vocab_pt.json", (45, 0, 1, None, {0, 2, 43, 44}), 29, "ç"),
        ("files/flashlight_letters.lst", (28, None, 0, None, set()), 27, "z"),
        ("files/wenet_bpe_tokens.txt", (5002, 0, None, "▁", {0, 1, 5001}), 7, "▁ABANDON"),
    ],
)
def test_other_peoples_files(shared, name, expected, index, symbol):
    t = Tokens.load(shared / name)
    assert (len(t), t.blank, t.delimiter, t.word_mark, t.special) == expected and t[index] == symbol
