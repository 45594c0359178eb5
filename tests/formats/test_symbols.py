import re
import struct

import pytest

from gtnpy.formats.symbols import load_symbols


def loaded(folder, text, name="symbols"):
    (folder / name).write_bytes(text.encode())
    return load_symbols(folder / name)


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("b 2\n<eps> 0\na 1\n", ["<eps>", "a", "b"]),
        ("\ufeffa\t0\r\n\r\n  b   1 \r\n", ["a", "b"]),
        ("a 0\n  1\n7 2\n# 3", ["a", " ", "7", "#"]),
        ("a 0\n \t1\n\u3000 2\n\x85 3", ["a", " ", "\u3000", "\x85"]),
        ("3\n1\n2\n\n\n", ["3", "1", "2"]),
        ("a \r\n \r\nb\r\n", ["a", " ", "b"]),
        ("|\n\na\n", ["|", "a"]),
        ("a\n\nb\n\nc\n", ["a", "b", "c"]),
        ('{\n"\n[\n', ["{", '"', "["]),
        ("[PAD]\na\n", ["[PAD]", "a"]),
        ('\ufeff{\r\n "1": 0,\r\n " ": 1}', ["1", " "]),
        ('{"1": "a", "0": "5"}', ["5", "a"]),
        ('["", "a"]', ["", "a"]),
    ],
)
def test_forms(tmp_path, text, symbols):
    assert list(loaded(tmp_path, text).items()) == list(enumerate(symbols))


def test_ids_may_have_gaps(tmp_path):
    assert loaded(tmp_path, "a 5\nb 9\n") == {5: "a", 9: "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "holds no symbols"),
        ("a 0\na 1", "line 2: the table has the symbol 'a' twice, with ids 0 and 1"),
        ("a\nb\na", "line 3: the table has the symbol 'a' twice"),
        ("a 0\nb 0", "line 2: the table has the id 0 twice, for 'a' and 'b'"),
        ("a 0\nb", "line 2: 'b' is not a symbol and then an id"),
        ("a -1", "line 1: 'a -1' is not"),
        ("a 3000000000", "line 1: the id of 'a' must be"),
        ("a\n\nb", "line 2: this empty line may stand for the space"),
        ('{"a": 0, "a": 1}', "entry 2: the table has the symbol 'a' twice"),
        ('{"a": true}', "entry 1: the id of 'a' must be an integer"),
        ('{"eng": {"a": 0}}', "entry 1: the id of 'eng' must be an integer"),
        ('["a", 1]', "entry 2: a symbol must be text"),
        ('{"a": 0,\n"b"', "line 2, column 4: this is not JSON"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(ValueError, match=re.escape(str(tmp_path)) + ".*" + re.escape(message)):
        loaded(tmp_path, text)


def test_a_json_file_is_never_read_as_lines(tmp_path):
    for text in ("{a:0}", "7", "[" * 100_000):
        with pytest.raises(ValueError, match="JSON"):
            loaded(tmp_path, text, "vocab.json")


def test_a_word_in_another_encoding(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes(b"<eps> 0\ncaf\xe9 1\n" + "thé 2\n".encode())
    with pytest.warns(
        UserWarning, match="1 word has bytes that are not UTF-8.*encoding="
    ) as caught:
        assert load_symbols(path) == {0: "<eps>", 1: "caf\udce9", 2: "thé"}
    assert caught[0].filename == __file__
    assert load_symbols(path, encoding="latin-1")[1] == "café"


def test_utf16_needs_its_name(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("a\nb", encoding="utf-16")
    with pytest.raises(ValueError, match=r"line 1: this is not UTF-8 text.*encoding="):
        load_symbols(path)
    assert load_symbols(path, encoding="utf-16") == {0: "a", 1: "b"}


def test_nul_can_be_a_symbol(tmp_path):
    assert loaded(tmp_path, "\0 0\na 1\n") == {0: "\0", 1: "a"}


def test_a_binary_table_is_named(tmp_path):
    path = tmp_path / "words.syms"
    path.write_bytes(struct.pack("<ii1sqqi1sq", 2125658996, 1, b"t", 1, 1, 1, b"a", 0))
    with pytest.raises(ValueError, match=r"words\.syms: this is a binary OpenFst symbol table"):
        load_symbols(path)
