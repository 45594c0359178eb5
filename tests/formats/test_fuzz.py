"""A damaged file either loads or raises a ValueError that names it."""

import io
import random
import struct

import numpy as np
import pytest

from gtnpy.formats.k2 import load_k2
from gtnpy.formats.npy import parse_npy
from gtnpy.formats.openfst import load_openfst
from gtnpy.formats.symbols import load_symbols
from gtnpy.formats.transcripts import read_transcripts
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens


def binary(form, version, flags):
    def string(text):
        return struct.pack("<i", len(text)) + text

    data = struct.pack("<i", 2125659606) + string(form) + string(b"log")
    data += struct.pack("<iiQqqqi", version, flags, 0, 0, 2, 1, 2125658996) + string(b"")
    data += struct.pack("<qq", 2, 1) + string(b"a") + struct.pack("<q", 1)
    arc = struct.pack("<iifi", 1, 1, 0.5, 1)
    if form == b"vector":
        return data + struct.pack("<fq", 1, 1) + arc + struct.pack("<fq", 0, 0)
    states = struct.pack("<f4If4I", 1, 0, 1, 0, 0, 0, 1, 0, 0, 0)
    return data + bytes(-len(data) % 16) + states + bytes(8) + arc


SAMPLES = [
    (load_openfst, binary(b"vector", 2, 1)),
    (load_openfst, binary(b"const", 1, 5)),
    (load_symbols, binary(b"vector", 2, 1)),
    (load_openfst, b"1 0 1 2 0.5\n0 2 0 3\n2 Infinity\n0 0.25\n"),
    (load_openfst, b"0 1 2 0.5\n1\n"),
    (lambda path: load_openfst(path, isymbols={1: "a"}, osymbols={2: "b"}), b"0 1 a b\n1\n"),
    (lambda path: load_k2(path, zero="label"), b"0 1 4 0.5\n1 1 0 1\n1 2 -1 0.25\n2\n"),
    (Tokens.load, b"<blk> 0\n  1\na 2\n"),
    (Tokens.load, b"_\n \na\n"),
    (Tokens.load, b'{"<pad>": 0, "|": 1, "a": 2}'),
    (Lexicon.load, b";;; a\na(2) EY # old name\n# SH\n1 1 |\n"),
    (Lexicon.load, b"a 0.5 0.1 1.0 2.5 EY\nb 1 B IY\n"),
    (lambda path: read_transcripts(str(path), ["u1", "u 2"]), b"u1 go on\nu 2 stop\n"),
]
PIECES = [
    *(bytes([byte]) for byte in b'\0\x01\x7f\x80\xff\n\t #-.,019e"{}[]'),
    *(b"", b"nan", b"-inf", b"1e999", b"9" * 30, b"\xff" * 8, b"\x01\0\x80\x7f", "²".encode()),
]


def damaged(whole, rng):
    yield from (whole[:size] for size in range(len(whole)))
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            at, piece = rng.randrange(len(data)), rng.choice(PIECES)
            data[at : at + rng.choice([0, 1, len(piece), len(piece)])] = piece
        yield bytes(data)


@pytest.mark.filterwarnings("ignore:.*bytes that are not UTF-8")
@pytest.mark.parametrize("sample", range(len(SAMPLES)))
def test_mutations(tmp_path, sample):
    (load, whole), path = SAMPLES[sample], tmp_path / "file"
    path.write_bytes(whole)
    load(path)
    for data in damaged(whole, random.Random(sample)):
        path.write_bytes(data)
        try:
            load(path)
        except ValueError as error:
            assert str(path) in str(error), data


def test_arrays():
    np.save(file := io.BytesIO(), np.ones((2, 3), np.float32))
    assert parse_npy(file.getvalue()).tolist() == [[1, 1, 1]] * 2
    for data in damaged(file.getvalue(), random.Random(0)):
        try:
            assert parse_npy(data).nbytes < len(data)
        except ValueError as error:
            assert ".npy" in str(error) or "header" in str(error) or "holds" in str(error), data
