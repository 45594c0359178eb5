"""gtnpy's own format for n-gram models, which is used where it lies and so is shared by processes.

A header is followed by the four arrays of the `Trie`, and then by the vocabulary's text. All numbers
are little-endian. The checksum is the CRC-32 of all that comes after it.
"""

import mmap
import os
import struct
import zlib
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gtnpy.core.constants import INT32_MAX
from gtnpy.formats.files import File, Stream, joined_blocks, naming
from gtnpy.speech.lm.arpa_kernels import HIGHEST_LOG10
from gtnpy.speech.lm.ngram_kernels import EMPTY_HISTORY, FIRST_UNIGRAM, Trie
from gtnpy.speech.lm.trie import HIGHEST_ORDER, level_bounds
from gtnpy.speech.lm.vocabulary import Markers, Vocabulary

MAGIC = b"\x89gtnpyLM"
VERSION = 1

_PREAMBLE = struct.Struct("<8sII")  # The magic, the version and the checksum.
_HEADER = struct.Struct("<6Q")
_DTYPES = ("<i4", "<f4", "<i4", "<f4")
_HIGHEST_SCORE = 10 * HIGHEST_LOG10 * HIGHEST_ORDER


class _Header(NamedTuple):
    num_entries: int
    num_histories: int
    num_text_bytes: int
    begin_label: int
    end_label: int
    unknown_label: int

    def lengths(self) -> tuple[int, ...]:
        """Of the trie's arrays."""
        return self.num_entries, self.num_entries, self.num_histories + 1, self.num_histories


def write_mapped(file: BinaryIO, vocabulary: Vocabulary, trie: Trie) -> None:
    sizes = (len(trie.scores), len(trie.back_off_scores), len(vocabulary.text))
    arrays = [np.asarray(array, dtype).data for array, dtype in zip(trie, _DTYPES, strict=True)]
    parts: list[Any] = [_HEADER.pack(*sizes, *vocabulary.markers), *arrays, vocabulary.text]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    for part in [_PREAMBLE.pack(MAGIC, VERSION, checksum), *parts]:
        file.write(part)


def _has_sound_children(trie: Trie) -> bool:
    """Whether each order's entries are the children of the order before."""
    bounds = trie.first_children
    if len(bounds) < 2 or bounds[0] != FIRST_UNIGRAM or bounds[-1] != len(trie.scores):
        return False
    if (bounds[1:] < bounds[:-1]).any():
        return False
    orders = level_bounds(trie)
    is_whole = orders[-1] == len(trie.scores) and orders[-2] == len(trie.back_off_scores)
    return is_whole and len(orders) - 2 <= HIGHEST_ORDER


def _has_sound_suffixes(trie: Trie) -> bool:
    """Whether each entry leads to a shorter one, and so to a unigram."""
    _, _, first_bigram, *ends = level_bounds(trie)
    if (trie.suffixes[:first_bigram] != EMPTY_HISTORY).any():
        return False
    for begin, end in zip([first_bigram, *ends], ends, strict=False):
        suffixes = trie.suffixes[begin:end]
        if len(suffixes) and not FIRST_UNIGRAM <= suffixes.min() <= suffixes.max() < begin:
            return False
    return True


def _is_sound(vocabulary: Vocabulary, trie: Trie) -> bool:
    """Whether kernels can rely on it. A checksum only shows that it is as it was written."""
    if not (_has_sound_children(trie) and _has_sound_suffixes(trie)):
        return False
    num_words = trie.first_children.item(FIRST_UNIGRAM) - FIRST_UNIGRAM
    text = vocabulary.text
    has_no_empty_word = text.endswith(b"\n") and b"\n\n" not in b"\n" + text
    return (
        has_no_empty_word
        and text.count(b"\n") == num_words
        and max(vocabulary.markers) < num_words
        and trie.scores.max() < _HIGHEST_SCORE
        and trie.back_off_scores.max() < _HIGHEST_SCORE
    )


def _parse(file: File, data: memoryview) -> tuple[Vocabulary, Trie]:
    offset = _PREAMBLE.size + _HEADER.size
    if len(data) < offset:
        raise ValueError(f"{file}: the model is cut off")
    _, version, checksum = _PREAMBLE.unpack_from(data)
    if version != VERSION:
        raise ValueError(
            f"{file}: the model is in format {version}, but this gtnpy reads format {VERSION}; "
            "upgrade gtnpy, or save the model as ARPA where it was made"
        )
    header = _Header(*_HEADER.unpack_from(data, _PREAMBLE.size))
    size = offset + 4 * sum(header.lengths()) + header.num_text_bytes
    if size != len(data) or header.num_entries > INT32_MAX:
        problem = f"it has {len(data):,} bytes, but its header needs {size:,}"
        raise ValueError(f"{file}: the model is cut off or damaged: {problem}")
    if zlib.crc32(data[_PREAMBLE.size :]) != checksum:
        raise ValueError(f"{file}: the model is damaged: its checksum does not match")

    arrays = []
    for length, dtype in zip(header.lengths(), _DTYPES, strict=True):
        stored = np.frombuffer(data, dtype, length, offset)
        arrays.append(np.asarray(stored, stored.dtype.newbyteorder("=")))
        offset += stored.nbytes
    markers = Markers(header.begin_label, header.end_label, header.unknown_label)
    vocabulary = Vocabulary(bytes(data[offset:]), markers)
    trie = Trie(*arrays)
    if not _is_sound(vocabulary, trie):
        raise ValueError(f"{file}: the model is damaged: its n-grams do not fit together")
    return vocabulary, trie


def _mapping(file: File) -> mmap.mmap | None:
    """None for what cannot be mapped: a file object, a pipe or a gzipped file."""
    if isinstance(file, Stream) or not os.path.isfile(file):
        return None
    with naming(file), open(file, "rb") as opened:
        if opened.read(len(MAGIC)) != MAGIC:
            return None
        # Nothing writes to it, but kernels would be compiled again for read-only arrays.
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY)


def read_mapped(file: File, blocks: Iterable[bytes]) -> tuple[Vocabulary, Trie]:
    """The blocks of the file's unpacked bytes are read only if it cannot be mapped."""
    mapping = _mapping(file)
    if mapping is None:
        return _parse(file, joined_blocks(file, blocks).getbuffer())
    return _parse(file, memoryview(mapping))
