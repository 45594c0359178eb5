"""Finding a model's token file, and telling which toolkit's it is."""

import fnmatch
import os

from gtnpy.formats import openfst_binary, sentencepiece
from gtnpy.formats.files import File, naming, read_bytes
from gtnpy.formats.symbols import fst_entries, is_json, table_text
from gtnpy.speech.text.token_json import companions, read_json, with_companions
from gtnpy.speech.text.token_lines import read_lines
from gtnpy.speech.text.token_list import TokenList, sentencepiece_list, symbols_of

# A model's own list of columns comes before SentencePiece's, which the model may have renumbered.
# Only NeMo's and SpeechBrain's names for the latter are here, since they keep its order.
_NAMES_IN_A_FOLDER = (
    "tokenizer.json",
    "vocab.json",
    "alphabet.json",
    "tokens.txt",
    "units.txt",
    "*_units.txt",
    "label_encoder.txt",
    "dict.*.txt",
    "*tokenizer.model",
    "tokenizer.ckpt",
    "*tokenizer.vocab",
    "vocab.txt",
)
_IN_SETTINGS = (
    "a model's settings; give its token file, or pass the list in it to Tokens "
    "(ESPnet's token_list, or NeMo's labels or vocabulary)"
)
_NOT_TOKEN_FILES = {
    ".yaml": _IN_SETTINGS,
    ".yml": _IN_SETTINGS,
    ".nemo": "a NeMo model; unpack it with tar, and give the folder",
}


def _token_file(path: File) -> File:
    if not isinstance(path, str) or not os.path.isdir(path):
        return path
    with naming(path):
        # macOS leaves a hidden ._tokenizer.model beside each tokenizer.model that it archives.
        names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    for pattern in _NAMES_IN_A_FOLDER:
        found = fnmatch.filter(names, pattern)
        if len(found) > 1:
            raise ValueError(f"{path}: the folder holds {' and '.join(found)}; name one of them")
        if found:
            return os.path.join(path, found[0])
    expected = ", ".join(_NAMES_IN_A_FOLDER)
    raise ValueError(f"{path}: the folder holds none of {expected}; name the token file itself")


def files_read(path: str) -> list[str]:
    """Every file that `read_tokens` takes something from."""
    file = _token_file(path)
    return [str(file), *companions(file).values()]


def read_tokens(path: File, language: str | None) -> TokenList:
    path = _token_file(path)
    extension = os.path.splitext(str(path))[1].lower()
    if extension in _NOT_TOKEN_FILES:
        raise ValueError(f"{path}: this is {_NOT_TOKEN_FILES[extension]}")
    data = read_bytes(path)
    if openfst_binary.is_fst(data):
        return TokenList(symbols_of(path, fst_entries(path, data, "input")))
    if sentencepiece.is_model(data):
        return sentencepiece_list(path, sentencepiece.piece_entries(path, data))
    # A stray byte is an error here, since its token would pass for a byte piece.
    text = table_text(path, data)
    if is_json(path, text):
        return read_json(path, text, language)
    return with_companions(path, read_lines(path, text))
