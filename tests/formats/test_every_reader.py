"""What holds for all the graph formats."""

import functools
import gzip
import io
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from reference import INF, arcs_of, make, string_scores

import gtnpy as gtn

SAMPLE = make([(0, 1, 1, 2, 0.5), (1, 2, 3, 3, -1.5)])
FORMATS = [
    (gtn.save, gtn.load),
    (gtn.savetxt, gtn.loadtxt),
    (gtn.save_openfst, gtn.load_openfst),
    (functools.partial(gtn.save_openfst, text=True), gtn.load_openfst),
    (gtn.save_k2, gtn.load_k2),
]
READERS = [gtn.load, gtn.loadtxt, gtn.load_openfst, gtn.load_k2]
TEXTS = [
    (gtn.loadtxt, "0\n1\n0 1 1 1 {}\n", 1),
    (gtn.load_openfst, "0 1 1 1 {}\n1\n", -1),
    (gtn.load_openfst, "0 {}\n", -1),
    (gtn.load_k2, "0 1 -1 {}\n1\n", 1),
    (gtn.load_k2, "0 1 -1 [ ] {}\n1\n", 1),
]


def saved(save, g=SAMPLE):
    file = io.BytesIO()
    save(file, g)
    return file.getvalue()


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, b"content")
    return file.getvalue()


@pytest.mark.parametrize(("save", "load"), FORMATS)
def test_file_objects_and_gzip(tmp_path, save, load):
    save(tmp_path / "plain", SAMPLE)
    assert saved(save) == (tmp_path / "plain").read_bytes()
    with gzip.open(tmp_path / "packed", "wb") as file:
        save(file, SAMPLE)
    for source in (io.BytesIO(saved(save)), tmp_path / "packed"):
        assert string_scores(load(source)) == {((1, 3), (2, 3)): -1}


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/fd")
@pytest.mark.parametrize(("save", "load"), FORMATS)
def test_pipes(save, load):
    reading, writing = os.pipe()
    save(f"/dev/fd/{writing}", SAMPLE)
    os.close(writing)
    assert string_scores(load(f"/dev/fd/{reading}")) == {((1, 3), (2, 3)): -1}
    os.close(reading)


def test_a_graph_that_begins_like_gzip():
    num_nodes = int.from_bytes(b"\x1f\x8b\x08", "little")
    g = gtn.Graph.from_arrays([0], [1], [2], start=[0], accept=[1], num_nodes=num_nodes)
    assert gtn.load(io.BytesIO(saved(gtn.save, g))).num_nodes() == num_nodes


def test_symbols_from_file_objects():
    table = gzip.compress("<eps> 0\n\ufeffa 1\n\ufeff 2\n".encode())
    assert gtn.load_symbols(io.BytesIO(table)) == {0: "<eps>", 1: "a", 2: "\ufeff"}
    g = gtn.load_openfst(io.BytesIO(b"0 1 a\n1\n"), isymbols=io.BytesIO(table))
    assert arcs_of(g) == [(0, 1, 1, 1, 0)]


def test_pictures_to_file_objects():
    assert b'label = "1:2/0.5"' in saved(lambda file, g: gtn.write_dot(g, file))
    with pytest.raises(ValueError, match="format must be given"):
        gtn.draw(SAMPLE, io.BytesIO())
    if shutil.which("dot"):
        assert b"<svg" in saved(lambda file, g: gtn.draw(g, file, format="svg"))


@pytest.mark.parametrize(("load", "text", "sign"), TEXTS)
def test_decimals_round_but_do_not_overflow(load, text, sign):
    def weight(decimal, **options):
        return sign * load(io.BytesIO(text.format(decimal).encode()), **options).item()

    assert weight("0.1234567890123") == float(np.float32(0.1234567890123))
    assert weight("3.40282347e+38") == float(np.finfo(np.float32).max)
    assert weight("-Infinity") == -INF
    assert weight("1e60", dtype=np.float64) == 1e60
    for decimal in ("1e60", "-3.5e38", "1e999", "9" * 40, "999999999999999999e21"):
        with pytest.raises(ValueError, match=r"line \d: .* too large for float32; pass dtype="):
            weight(decimal)
    with pytest.raises(ValueError, match="'-1e309' is too large for float64"):
        weight("-1e309", dtype=np.float64)


@pytest.mark.parametrize("load", READERS)
@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"0 1 7 1,2,4_4_5\n1\n", "a Kaldi lattice"),
        (b"utt \n0\t1\t7\t7\t1.5,-2\n1\n\n", "a Kaldi lattice"),
        (b"5 \n0\t1\t7\t1,2,\n1\t0,0,\n\n", "a Kaldi lattice"),
        (b"utt \n0\t1\t1\t1\n1\n\n", "a Kaldi archive"),
        (b"0 \n0\t1\t1\t1\n1\n\n", "a Kaldi archive"),
        (b"0\n0 1 1 1\n1\n\n1\n0 1 2 2 0.5\n1\n", "a Kaldi archive"),
        (b"1 \r\n\r\n2 \r\n0 1 2 2\r\n1\r\n\r\n", "a Kaldi archive"),
        (b"17 " + saved(gtn.save_openfst), "a Kaldi archive"),
        (zipped("HLG/data.pkl"), "a PyTorch file"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch file"),
        (zipped("graph.txt"), "a zip archive"),
        ((2125656924).to_bytes(4, "little") + b"\1\0\0\0", "an OpenFst archive"),
        ((2125658996).to_bytes(4, "little") + bytes(20), "an OpenFst symbol table"),
        (pickle.dumps(SAMPLE), "a pickle"),
        (saved(np.save, np.zeros(2)), "a NumPy array"),
        ("0 1 1 1\n1\n".encode("utf-16"), "UTF-16 text"),
        (saved(lambda file, g: gtn.write_dot(g, file)), "Graphviz source"),
        (b"\n\\data\\\nngram 1=1\n", "an ARPA language model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_named(load, data, kind):
    with pytest.raises(ValueError, match="<BytesIO>: this is " + kind):
        load(io.BytesIO(data))


def test_graphs_that_only_resemble_other_kinds():
    by_state = b"0\n0 1 1 1\n\n1\n1 2 2 2\n\n2\n\n"
    assert gtn.load_openfst(io.BytesIO(by_state)).accept_nodes.tolist() == [0, 1, 2]
    g = gtn.load_openfst(io.BytesIO(b"0 1 1 1,000,000\n1\n"), osymbols={"1,000,000": 4})
    assert arcs_of(g) == [(0, 1, 1, 4, 0)]
