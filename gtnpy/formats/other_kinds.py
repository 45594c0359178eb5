"""Files that people take for graphs, told apart so that an error can say what they are."""

import contextlib
import re
from collections.abc import Iterator

from gtnpy.formats.files import File

# The first bytes of OpenFst's binary files.
FST_MAGIC = b"\xd6\xfd\xb2\x7e"
SYMBOLS_MAGIC = b"\x74\xfb\xb2\x7e"

_NUMBER = rb"-?(?:[\d.]+(?:e[-+]?\d+)?|Infinity|inf)"
# A graph cost and an acoustic cost, then perhaps transition ids. "0,5" may be a decimal comma.
_LATTICE_WEIGHT = re.compile(rb"(?!-?\d+,\d+$)%s,%s(?:,[\d_]*)?" % (_NUMBER, _NUMBER))
_SAMPLE_BYTES = 4096

_KEY_LINE = re.compile(rb"\s*(\S+)[ \t]*(?:[\r\n]|\Z)")
_ARC_LINE = re.compile(rb"\s*(\d+)[ \t]+\d+[ \t]+\S")
_FINAL_LINE = re.compile(rb"^[ \t]*\d+(?:[ \t]+\S+)?[ \t\r]*$", re.MULTILINE)
_EMPTY_LINE = re.compile(rb"\n[ \t\r]*\n")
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
    rows = [line.split() for line in sample.splitlines()]
    if len(sample) == _SAMPLE_BYTES:
        rows.pop()  # It may be cut short.
    # An arc whose costs are 0 ends in a label.
    endings = [row[-1] for row in rows if len(row) > 1 and not row[-1].isdigit()]
    return all(b"," in ending for ending in endings) and any(
        _LATTICE_WEIGHT.fullmatch(ending) for ending in endings
    )


def _has_a_key(block: bytes) -> bool:
    """Whether this is an FST after a line that does not name its start state."""
    key = _KEY_LINE.match(block)
    arc = key and _ARC_LINE.match(block, key.end())
    if not key or not arc:
        return False
    return key[1] != arc[1] and _FINAL_LINE.search(block, arc.end()) is not None


def _is_text_archive(data: bytes) -> bool:
    """Each FST has a key on the line before it, and an empty line after it."""
    first = _KEY_LINE.match(data)
    if first is None:
        return False
    if _AS_KALDI_SPACES_IT.match(data) and data.endswith(b"\n\n"):
        return True
    blocks = _EMPTY_LINE.split(data[first.start(1) :])
    if len(blocks) == 1 and first[1].isdigit():
        return False
    filled = [block for block in blocks if block.strip()]
    return all(map(_KEY_LINE.match, filled)) and any(map(_has_a_key, filled))


def refuse_text_archive(file: File, data: bytes) -> None:
    """Numeric keys would pass for final states, and all the FSTs for one."""
    if _is_text_archive(data):
        raise ValueError(f"{file}: this is {_ARCHIVE}")


def _kind(data: bytes) -> str | None:
    sample = data[:_SAMPLE_BYTES]
    for pattern, kind in _BY_FIRST_BYTES.items():
        if re.match(pattern, sample, re.DOTALL):
            return kind
    if _is_text_lattice(sample):
        return LATTICE
    return _ARCHIVE if _is_text_archive(data) else None


def refuse_other_kinds(file: File, data: bytes) -> None:
    """Only for data that could not be read, as a real graph may begin with any bytes."""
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
