"""Files that people take for graphs, told apart so that an error can say what they are."""

import contextlib
import re
from collections.abc import Iterator

from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File
from gtnpy.formats.openfst_layout import FST_MAGIC, SYMBOLS_MAGIC

_SAMPLE_BYTES = 4096

_NUMBER = r"-?(?:[\d.]+(?:e[-+]?\d+)?|Infinity|inf)"
# A graph cost and an acoustic cost, then perhaps transition ids. "0,5" may be a decimal comma.
_LATTICE_WEIGHT = re.compile(rf"(?!-?\d+,\d+$){_NUMBER},{_NUMBER}(?:,[\d_]*)?")

# The lines of a Kaldi text archive.
_KEY_LINE = re.compile(rb"\s*(?P<key>\S+)[ \t]*(?:[\r\n]|\Z)")
_ARC_LINE = re.compile(rb"\s*(?P<src>\d+)[ \t]+\d+[ \t]+\S")
_FINAL_LINE = re.compile(rb"^[ \t]*\d+(?:[ \t]+\S+)?[ \t\r]*$", re.MULTILINE)
_EMPTY_LINE = re.compile(rb"\n[ \t\r]*\n")
# Kaldi itself writes a space after the key, and tabs in the arcs.
_AS_KALDI_SPACES_IT = re.compile(rb"\d+ \n\d+\t\S+(?:\t\S+)+\n")

LATTICE = (
    "a Kaldi lattice, whose weights are pairs of costs; Kaldi's lattice-to-fst makes FSTs of it"
)
_ARCHIVE = (
    "a Kaldi archive, which holds a key before each FST; "
    "Kaldi's fstcopy with an scp: output writes each to a file of its own"
)
_PYTORCH = (
    "a PyTorch file; if it holds a k2 graph, write "
    "k2.to_str(k2.Fsa.from_dict(torch.load(path))) to a text file"
)
_KEYED_FST = rb"\S+ (?:\0B)?" + FST_MAGIC
# What a file is, by the first of these patterns that matches its beginning.
_BY_FIRST_BYTES = {
    FST_MAGIC: "a binary FST, which load_openfst reads",
    _KEYED_FST + rb".{10}.{4}(?:compact)?lattice": LATTICE,
    _KEYED_FST: _ARCHIVE,
    rb"\S+ \0B": "a Kaldi archive of matrices or vectors, not a graph",
    rb"PK\x03\x04.{26}[^\0]*data\.pkl": _PYTORCH,
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": _PYTORCH,  # Before PyTorch 1.6.
    rb"PK\x03\x04": "a zip archive; unpack it first",
    rb"\x80[\x02-\x05][\x95c].*gtnpy": "a pickle, which pickle.load reads",
    SYMBOLS_MAGIC: "an OpenFst symbol table, not a graph",
    rb"\x93NUMPY": "a NumPy array, not a graph",
    rb"\x5c\xf3\xb2\x7e|\x5c\x51\x56\x00": "an OpenFst archive; farextract unpacks it",
    rb"BZh\d1AY": "compressed with bzip2; unpack it first, or use gzip",
    rb"\xfd7zXZ": "compressed with xz; unpack it first, or use gzip",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first, or use gzip",
    rb"(?:\xff\xfe|\xfe\xff\0)[\d\s]\0": "UTF-16 text; save it as UTF-8",
    rb"\s*digraph\b": "Graphviz source, which can be drawn but not read",
    rb"(?:.*\n)?\\data\\\s": "an ARPA language model, which NgramLM.load reads",
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file itself",
}


def _is_text_lattice(sample: bytes) -> bool:
    """Whether every weight has a comma, and some weight is surely a lattice's."""
    lines = sample.splitlines()
    if len(sample) == _SAMPLE_BYTES:
        lines.pop()  # It may be cut short.
    weights = []
    for line in lines:
        fields = split_fields(line.decode("ascii", "replace"))
        # An arc whose costs are 0 ends in a label.
        if len(fields) > 1 and not fields[-1].isdigit():
            weights.append(fields[-1])
    if not all("," in weight for weight in weights):
        return False
    return any(map(_LATTICE_WEIGHT.fullmatch, weights))


def _has_a_key(block: bytes) -> bool:
    """Whether this is an FST after a line that does not name its start state."""
    key_line = _KEY_LINE.match(block)
    if key_line is None:
        return False
    first_arc = _ARC_LINE.match(block, key_line.end())
    if first_arc is None or first_arc["src"] == key_line["key"]:
        return False
    return _FINAL_LINE.search(block, first_arc.end()) is not None


def _is_text_archive(data: bytes) -> bool:
    """In an archive, each FST has a key on the line before it and an empty line after it."""
    first_line = _KEY_LINE.match(data)
    if first_line is None:
        return False
    if _AS_KALDI_SPACES_IT.match(data) and data.endswith(b"\n\n"):
        return True
    blocks = _EMPTY_LINE.split(data[first_line.start("key") :])
    if len(blocks) == 1 and first_line["key"].isdigit():  # One FST that begins with a final state.
        return False
    filled = [block for block in blocks if block.strip()]
    return all(map(_KEY_LINE.match, filled)) and any(map(_has_a_key, filled))


def refuse_text_archive(file: File, data: bytes) -> None:
    """Check this first: numeric keys would be read as final states, and all the FSTs as one."""
    if _is_text_archive(data):
        raise ValueError(f"{file}: this is {_ARCHIVE}")


def _kind(data: bytes) -> str | None:
    sample = data[:_SAMPLE_BYTES]
    for pattern, kind in _BY_FIRST_BYTES.items():
        if re.match(pattern, sample, re.DOTALL):
            return kind
    if _is_text_lattice(sample):
        return LATTICE
    if _is_text_archive(data):
        return _ARCHIVE
    return None


def refuse_other_kinds(file: File, data: bytes) -> None:
    """Call this only for data that could not be read, as a real graph may begin with any bytes."""
    kind = _kind(data)
    if kind is not None:
        raise ValueError(f"{file}: this is {kind}") from None


@contextlib.contextmanager
def naming_other_kinds(file: File, data: bytes) -> Iterator[None]:
    """Replaces a reader's complaint about one line or byte, if the whole file is of another kind."""
    try:
        yield
    except ValueError:
        refuse_other_kinds(file, data)
        raise
