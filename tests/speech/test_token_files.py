"""Token files as toolkits write them."""

import io
import json
import pickle
import re
import struct

import numpy as np
import pytest

from gtnpy.cli import main
from gtnpy.speech import Decoder, Tokens

FAIRSEQ = ("<s>", "<pad>", "</s>", "<unk>")
LETTERS = {"<pad>": 0, "|": 1, "a": 2, "b": 3}
LANGUAGES = {"eng": LETTERS, "fra": {"<pad>": 0, "|": 1, "é": 2, "t": 3}}


def saved(folder, name, content):
    if isinstance(content, dict):
        content = json.dumps(content)
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def frames(columns, width):
    return np.eye(width, dtype=np.float32)[columns] * 20 - 20


def decoded(tokens, columns, width):
    return Decoder(tokens).decode(frames(columns, width)).text


def added(number, content, special=True):
    return {"id": number, "content": content, "special": special}


def sentencepiece_model(pieces):
    def field(content):
        size = len(content)
        length = [size] if size < 128 else [128 + size % 128, size // 128]
        return bytes([10, *length]) + content

    records = [field(field(piece.encode()) + b"\x15" + struct.pack("<f", -1)) for piece in pieces]
    return b"".join(records) + b"\x12\x02\x18\x01"


@pytest.mark.parametrize(
    ("name", "content", "symbols", "blank"),
    [
        ("tokens.txt", "<blank>\n<unk>\n▁a\n<sos/eos>\n", "<blank> <unk> ▁a <sos/eos>", 0),
        ("units.txt", "<unk> 1\n<space> 2\na 3\n", "<blank> <unk> <space> a <eos>", 0),
        ("units.txt", "<blank> 0\n<eos> 1\na 2\n<eos> 3\n", "<blank> <eos> a <eos#3>", 0),
        ("m.vocab", "<unk>\t0\n▁a\t-2.5\n7\t-1.2e+01\n", "<unk> ▁a 7", None),
        ("bpe", "<blk>\t0\n▁a\t-0\nb\t-1\n", "<blk> ▁a b", 0),
        ("m.model", sentencepiece_model(["<unk>", "▁é", "b" * 200]), "<unk> ▁é " + "b" * 200, None),
        ("list", "\n|\na\nb\nc\n", "| a b c", None),
        ("dict.txt", "b 1\na 0\n", "a b", None),
        ("dict.ltr.txt", "a 9\n<ctc_blank> 1\n", "<s> <pad> </s> <unk> a <ctc_blank>", 5),
        ("tokens.txt", "<eps> 0\n<blk> 1\na 2\n", "<eps> <blk> a", 1),
        ("tokens.txt", "<eps> 0\na 1\n#0 2\n", "<eps> a #0", 0),
        ("dict.char.txt", "<blank> 0\na 1\n", "<blank> a", 0),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_lists(tmp_path, name, content, symbols, blank):
    tokens = Tokens.load(saved(tmp_path, name, content))
    assert tokens.symbols == tuple(symbols.split())
    assert tokens.blank == blank


def test_icefall_lists_symbols_without_columns(tmp_path):
    path = saved(tmp_path, "tokens.txt", "<blk> 0\n<unk> 1\n▁a 2\nb 3\n#0 4\n#1 5\n")
    assert decoded(path, [2, 3, 0, 2], 4) == "ab a"


@pytest.mark.parametrize("blank", ["<blank>", "<blk>"])
def test_a_decoding_graphs_epsilon_has_no_column(tmp_path, blank):
    units = [blank, "<unk>", "▁a", "b", "<sos/eos>"]
    lines = [f"{symbol} {label}\n" for label, symbol in enumerate(["<eps>", *units, "#0", "#1"])]
    path = saved(tmp_path, "tokens.txt", "".join(lines))
    assert decoded(path, [2, 3, 0, 2], len(units)) == "ab a"


def test_a_control_character_is_a_piece(tmp_path):
    path = saved(tmp_path, "m.vocab", "<unk>\t0\n\f\t-1.5\n▁\t-2\n")
    assert Tokens.load(path).symbols == ("<unk>", "\f", "▁")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("dict.ltr.txt", (900, 80, 7)),
        ("dict.ltr.txt", (2, 1, 0)),
        ("dict.ltr.txt", (0, 1, 2)),
        ("dict.phn.txt", (0, 5, 2)),
        ("renamed", (900, 80, 7)),
        ("renamed", (3, 2, 1)),
        ("renamed", (1, 1, 1)),
        ("renamed", (0, 336, 54)),
    ],
)
def test_fairseq_counts_are_never_ids(tmp_path, name, counts):
    tokens = Tokens.load(saved(tmp_path, name, "| {}\nE {}\nT {}\n".format(*counts)))
    assert tokens.symbols == (*FAIRSEQ, "|", "E", "T")
    assert tokens.blank == 0
    assert decoded(tokens, [6, 5, 0, 5, 4, 6], 7) == "TEE T"


def test_odd_fairseq_lines_keep_their_columns():
    text = b"<unk> 9 #fairseq:overwrite\na 8\n 7\nb 6\nmadeupword0000 0\n"
    tokens = Tokens.load(io.BytesIO(text))
    assert tokens.texts == ("", "", "", "", "", "a", "", "b", "")


def test_speechbrain(tmp_path):
    lines = ["'a' => 3", "' ' => 1", '"\'" => 2', "'nil' => 0", "=" * 16, "'starting_index' => 0"]
    saved(tmp_path, "label_encoder.txt", "\n".join([*lines, "'blank_label' => 'nil'\n"]))
    tokens = Tokens.load(tmp_path)
    assert (tokens.symbols, tokens.blank, tokens.delimiter) == (("nil", " ", "'", "a"), 0, 1)


def test_pyctcdecode(tmp_path):
    path = saved(tmp_path, "alphabet.json", {"labels": [" ", "a", "⁇", ""], "is_bpe": False})
    tokens = Tokens.load(path)
    assert (tokens.texts, tokens.blank) == ((" ", "a", "", ""), 3)


def test_a_bar_among_sentencepiece_letters_is_a_bar():
    tokens = Tokens.load(io.BytesIO(sentencepiece_model(["<unk>", "▁", "a", "|"])))
    assert tokens.texts == ("", " ", "a", "|")


@pytest.mark.parametrize(
    ("model", "decoder", "texts"),
    [
        ({"vocab": {"b": 1, "▁a": 0}}, {"type": "Metaspace", "replacement": "▁"}, (" a", "b")),
        ({"vocab": [["~a", -1.5], ["b", -2]]}, {"decoders": [{"replacement": "~"}]}, (" a", "b")),
        ({"vocab": {"a": 0, "++b": 1}, "continuing_subword_prefix": "++"}, None, (" a", "b")),
        ({"vocab": {"a": 0, "b": 1}, "continuing_subword_prefix": "##"}, None, ("a", "b")),
        ({"vocab": {"a$": 0, "b": 1}, "end_of_word_suffix": "$"}, None, ("a ", "b")),
        ({"vocab": {"Ġ": 0, "Ã©": 1}}, {"type": "ByteLevel"}, (" ", "é")),
        ({"type": "WordLevel", "vocab": {"yes": 0, "no": 1}}, None, ("yes", "no")),
    ],
)
def test_tokenizer_json(tmp_path, model, decoder, texts):
    extra = [added(2, "END"), added(3, "<pad>")]
    content = {"added_tokens": extra, "decoder": decoder, "model": model}
    tokens = Tokens.load(saved(tmp_path, "tokenizer.json", content))
    assert (tokens.texts, tokens.blank) == ((*texts, "", ""), 3)
    assert Tokens(pickle.loads(pickle.dumps(tokens))).texts == tokens.texts


def test_a_tokenizers_added_tokens_may_be_in_its_vocabulary(tmp_path):
    content = {
        "added_tokens": [added(0, "<pad>"), added(4, "c", False)],
        "model": {"vocab": LETTERS},
    }
    assert Tokens.load(saved(tmp_path, "any.json", content)).texts == ("", " ", "a", "b", "c")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("added_tokens.json", {"</s>": 5, "<s>": 4, "<pad>": 0}),
        (
            "tokenizer_config.json",
            {"added_tokens_decoder": {"4": {"content": "<s>"}, "5": {"content": "</s>"}}},
        ),
    ],
)
@pytest.mark.parametrize("width", [4, 6])
def test_added_tokens_beside_a_vocabulary(tmp_path, name, content, width):
    saved(tmp_path, name, content)
    tokens = Tokens.load(saved(tmp_path, "vocab.json", LETTERS))
    assert tokens.symbols == (*LETTERS, "<s>", "</s>")
    assert decoded(tokens, [2, 1, 3], width) == "a b"
    assert len(Tokens.load(saved(tmp_path, "other.json", LETTERS))) == 4


def test_added_tokens_of_another_vocabulary(tmp_path):
    saved(tmp_path, "vocab.json", LETTERS)
    saved(tmp_path, "added_tokens.json", {"<s>": 3})
    with pytest.raises(ValueError, match=r"with added_tokens\.json: the table has the id 3 twice"):
        Tokens.load(tmp_path)


def test_the_settings_name_the_padding_and_the_delimiter(tmp_path):
    saved(tmp_path, "vocab.json", {"a": 0, "PAD": 1, "/": 2, "UNK": 3})
    settings = {"pad_token": {"content": "PAD"}, "unk_token": "UNK", "word_delimiter_token": "/"}
    saved(tmp_path, "tokenizer_config.json", settings)
    tokens = Tokens.load(tmp_path)
    assert (tokens.texts, tokens.blank) == (("a", "", " ", ""), 1)


def test_a_gap_before_added_tokens_names_their_file(tmp_path):
    saved(tmp_path, "vocab.json", LETTERS)
    saved(tmp_path, "added_tokens.json", {"<s>": 30})
    with pytest.raises(ValueError, match=r"no symbol with id 4.*added_tokens\.json beside it"):
        Tokens.load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "special_tokens", "blank"),
    [
        ({"pad_token": "<s>", "tokenizer_class": "Wav2Vec2CTCTokenizer"}, {}, 0),
        ({"pad_token": "<s>", "word_delimiter_token": "|"}, {}, 0),
        ({"pad_token": "<pad>", "word_delimiter_token": "|"}, {"pad_token": "<s>"}, 0),
        ({"word_delimiter_token": "|", "added_tokens_decoder": {}}, {"pad_token": "<s>"}, 1),
        ({"pad_token": "<s>", "tokenizer_class": "LlamaTokenizer"}, {}, 1),
    ],
)
def test_a_ctc_tokenizers_padding_is_the_blank(tmp_path, settings, special_tokens, blank):
    saved(tmp_path, "vocab.json", {"<s>": 0, "<pad>": 1, "|": 2, "a": 3})
    saved(tmp_path, "tokenizer_config.json", settings)
    saved(tmp_path, "special_tokens_map.json", special_tokens)
    assert Tokens.load(tmp_path).blank == blank


def test_an_added_padding_token_does_not_hide_the_blank(tmp_path):
    saved(tmp_path, "vocab.json", {"|": 0, "a": 1, "[PAD]": 2})
    saved(tmp_path, "added_tokens.json", {"<s>": 3, "<pad>": 4})
    saved(tmp_path, "tokenizer_config.json", {"pad_token": "[PAD]", "word_delimiter_token": "|"})
    assert Tokens.load(tmp_path).blank == 2


def test_languages(tmp_path):
    path = saved(tmp_path, "vocab.json", LANGUAGES)
    settings = {"target_lang": "eng", "added_tokens_decoder": {"4": {"content": "<s>"}}}
    saved(tmp_path, "tokenizer_config.json", settings)
    assert Tokens.load(path, language="fra").symbols == tuple(LANGUAGES["fra"])
    assert Tokens.load(path, language="eng").symbols == (*LETTERS, "<s>")
    with pytest.raises(ValueError, match="has tokens for eng, fra; choose one with language="):
        Tokens.load(path)
    with pytest.raises(ValueError, match="but not for 'de'"):
        Tokens.load(path, language="de")
    assert Tokens.load(saved(tmp_path, "one.json", {"eng": LETTERS})) == Tokens(LETTERS)


def test_a_long_list_of_languages_is_cut(tmp_path):
    codes = [f"l{number}" for number in range(30)] + ["srp-script_latin"]
    path = saved(tmp_path, "vocab.json", dict.fromkeys(codes, LETTERS))
    with pytest.raises(ValueError, match=r"l9 and 21 more, .*nearest: srp-script_latin"):
        Tokens.load(path, language="srp")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train_bpe3_units.txt", "<unk> 1\nb 2\n▁a 3\n"),
        ("vocab.txt", "<blank>\n<unk>\nb\n▁a\n<eos>\n"),
    ],
)
def test_a_folder_gives_the_models_order_and_not_sentencepieces(tmp_path, name, content):
    saved(tmp_path, "train_bpe3.vocab", "<unk>\t0\n<s>\t0\n</s>\t0\n▁a\t-1\nb\t-2\n")
    with pytest.raises(ValueError, match="name the token file itself"):
        Tokens.load(tmp_path)
    saved(tmp_path, name, content)
    assert Tokens.load(tmp_path).symbols == ("<blank>", "<unk>", "b", "▁a", "<eos>")


def test_hidden_files_in_a_folder_are_ignored(tmp_path):
    saved(tmp_path, "0f3_tokenizer.model", sentencepiece_model(["<unk>", "▁a"]))
    saved(tmp_path, "._0f3_tokenizer.model", b"\0\5\x16\7")
    assert Tokens.load(tmp_path).symbols == ("<unk>", "▁a")


def test_folders(tmp_path):
    with pytest.raises(ValueError, match=r"the folder holds none of tokenizer\.json"):
        Tokens.load(tmp_path)
    saved(tmp_path, "dict.ltr.txt", "a 5\n")
    assert Tokens.load(tmp_path).symbols == (*FAIRSEQ, "a")
    saved(tmp_path, "dict.wrd.txt", "ab 5\n")
    with pytest.raises(ValueError, match=r"dict\.ltr\.txt and dict\.wrd\.txt; name one"):
        Tokens.load(tmp_path)
    saved(tmp_path, "vocab.json", LETTERS)
    assert Tokens.load(tmp_path) == Tokens(LETTERS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", "##s\n▁\nthe\n", "this is NeMo's vocab.txt"),
        ("config.yaml", "token_list:\n- a\n", "this is a model's settings"),
        ("asr.nemo", "", "unpack it with tar"),
        ("m.model", sentencepiece_model(["<unk>", "abc"])[:-6], "byte 14: this SentencePiece"),
        ("tokens.txt", b"<blk>\n\xe9\n", "line 2: this is not UTF-8 text"),
        ("tokens.txt", "<blk> 0\na 1\nb 1\n", "line 3: the table has the id 1 twice"),
        ("tokens.txt", "<blk> 0\na 100\nb 2\n", "no symbol with id 1"),
        ("dict.ltr.txt", "a 9\na 8\n", "line 2: the table has the symbol 'a' twice"),
        ("labels.txt", "'a' => 0\nb => 1\n", "line 2: 'b => 1' is not of the form"),
        ("t.json", {"model": {"vocab": LETTERS}, "added_tokens": [added(2, "<s>")]}, "id 2 twice"),
        ("t.json", {"model": {"vocab": LETTERS}, "added_tokens": [7]}, "added token 1: a symbol"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_errors_name_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=f"{re.escape(name)}.*{re.escape(message)}"):
        Tokens.load(saved(tmp_path, name, content))


def test_the_commands_take_a_folder_and_a_language(tmp_path, capsys):
    saved(tmp_path, "vocab.json", LANGUAGES)
    np.save(tmp_path / "vocab.npy", frames([2, 3, 2], 4))
    inputs = [str(tmp_path / "vocab.npy"), "--tokens", str(tmp_path)]
    assert main(["decode", *inputs]) == 1
    assert "choose one with --language\n" in capsys.readouterr().err
    assert main(["decode", *inputs, "--language", "fra"]) == 0
    assert capsys.readouterr().out == "vocab été\n"

    text = saved(tmp_path, "text", "aba\n")
    options = ["--language", "eng", "--text", str(text), "--format", "json"]
    assert main(["align", *inputs, *options, "--output", str(tmp_path)]) == 1
    assert "would destroy an input" in capsys.readouterr().err
