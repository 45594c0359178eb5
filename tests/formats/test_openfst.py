import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from reference import EPS, INF, arcs_of, make, random_graph, randoms, same_scores, string_scores

import gtnpy as gtn
from gtnpy.core.topology import chain
from gtnpy.formats.openfst import load_openfst, save_openfst
from gtnpy.formats.symbols import load_symbols
from gtnpy.graph import leaf

TEXT = "2 0 1 2 0.5\n2 1 0 3\n0 1 4 0 Infinity\n0\n1 0.25\n"
ARCS = [(2, 0, 1, 2, -0.5), (2, 1, EPS, 3, 0), (0, 1, 4, EPS, -INF), (1, 3, EPS, EPS, -0.25)]
SAMPLE = make(ARCS, start=[2], accept=[0, 3])
COUNTS_AT = 50  # Of states and then arcs, in a vector FST with standard arcs.
needs_tools = pytest.mark.skipif(not shutil.which("fstcompile"), reason="needs OpenFst's tools")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph"


def tool(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def loaded(path, text, **options):
    path.write_bytes(text.encode())
    return load_openfst(path, **options)


def test_text(path):
    g = loaded(path, TEXT)
    assert arcs_of(g) == ARCS and gtn.equal(g, SAMPLE) and g.calc_grad and g.dtype == np.float32
    assert gtn.forward_score(loaded(path, "0 1 4 4 0.5\n1 0.25\n")).item() == -0.75
    assert loaded(path, "0 1 1 1 0.1\n1\n", dtype=np.float64).item() == -0.1
    assert loaded(path, "").num_nodes() == 0
    g = loaded(path, "3 Infinity\n1 2\n1\n2\n2 Infinity\n")
    assert gtn.equal(g, make([], start=[3], accept=[1]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(" ", "\t").rstrip(),
        "\n" + TEXT.replace("\n", " \n\n").lower(),
        TEXT.replace("1 0 3", "1 <eps> 3"),
    ],
)
def test_text_as_people_save_it(path, text):
    assert gtn.equal(loaded(path, text), SAMPLE)


@pytest.mark.parametrize(
    ("text", "options", "first_arc"),
    [
        ("0 1 2 3\n1 2 4", {}, (2, 2, -3)),
        ("0 1 2 3\n1 2 4 4 1", {}, (2, 3, 0)),
        ("0 1 2 3\n1 2 4 0.5", {}, (2, 2, -3)),
        ("0 1 2 -3", {}, (2, 2, 3)),
        ("0 1 2 2\n1 2 4 4", {}, (2, 2, 0)),
        ("0 1 2 3", {"acceptor": True}, (2, 2, -3)),
        ("0 1 2 3", {"acceptor": False}, (2, 3, 0)),
        ("0 1 a 0.5", {"isymbols": {7: "a"}}, (7, 7, -0.5)),
        ("0 1 a 3", {"isymbols": {"a": 7}, "osymbols": {"3": 9}}, (7, 9, 0)),
        ("0 1 a 3", {"isymbols": {"a": 7}, "osymbols": {"a": 7}}, (7, 7, -3)),
        ("0 1 a", {"isymbols": {7: "a", 8: "caf\udce9"}}, (7, 7, 0)),
        ("0 1 3 -0", {}, (3, 3, 0)),
        ("0 1 3 7", {"osymbols": {7: "a"}}, (3, 7, 0)),
        ("0 1 3 7", {"osymbols": {9: "7"}}, (3, 9, 0)),
        ("0 1 3 7", {"isymbols": {3: "a"}, "osymbols": {7: "b"}}, (3, 7, 0)),
        ("0 1 <eps> é 1", {"isymbols": {}, "osymbols": {1: "é"}, "label_offset": 1}, (EPS, 0, -1)),
    ],
)
def test_acceptor_or_transducer(path, text, options, first_arc):
    assert arcs_of(loaded(path, text, **options))[0][2:] == first_arc


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 1 2 3\n1", {}, "line 1: .* pass acceptor=True"),
        ("0 1 2\n0 1 2 3 4", {}, "line 2: an acceptor's arc has 3 or 4 fields, not 5"),
        ("0 1 2", {"acceptor": False}, "line 1: a transducer's arc has 4 or 5 fields"),
        ("0 1 2 3 4 5", {}, "line 1: an arc has 3 to 5 fields, not 6"),
        ("0 1 a b", {}, "line 1: the label 'a' .* isymbols="),
        ("0 1 a 1", {}, "line 1: the label 'a' .* isymbols="),
        ("0 1 a b", {"isymbols": {1: "a"}}, "line 1: the label 'b' .* osymbols="),
        ("0 1 a\n1 2 c", {"isymbols": {1: "a"}}, "line 2: the symbol 'c' is not in isymbols"),
        ("0 1 <eps>", {"isymbols": {0: "a"}}, "line 1: the symbol '<eps>' is not in"),
        ("0 1 3 7", {"osymbols": {1: "a"}}, "line 1: the symbol '7' is not in osymbols"),
        ("0 1 3 7\n0 1 3 8", {"osymbols": {7: "a", 8: "7"}}, "line 2: the symbol '8' is not in"),
        ("0 1 a 7\n0 1 a 8", {"isymbols": {1: "a"}, "osymbols": {1: "7"}}, "pass acceptor=True"),
        ("0 1 -1", {}, "line 1: a label must be from 0"),
        ("0 1 1\n1 x", {}, "line 2: a final cost must be a number"),
        ("0 2000000000 1", {}, "never mentions"),
        ("0 1 1", {"label_offset": 2}, "label_offset=2, the file's label 1"),
    ],
)
def test_bad_text(path, text, options, message):
    with pytest.raises(ValueError, match=re.escape(str(path)) + ".*" + message):
        loaded(path, text, **options)


def test_saved_text(path):
    save_openfst(path, SAMPLE, text=True)
    assert path.read_text() == "2 0 1 2 0.5\n2 1 0 3 0\n0 1 4 0 Infinity\n1 3 0 0 0.25\n0\n3\n"
    save_openfst(path, make([(0, 1, 1)], start=[2], accept=[1], nodes=4), text=True)
    assert path.read_text() == "2 Infinity\n0 1 1 1 0\n1\n3 Infinity\n"


@pytest.mark.parametrize("text", [False, True])
@given(rng=randoms)
def test_round_trips(path, text, rng):
    g = random_graph(rng)
    for each in (g, gtn.Graph(), make([(0, 1)], [], [1]), make([], [0], [0])):
        save_openfst(path, each, text=text, label_offset=1)
        back = load_openfst(path, label_offset=1)
        same_scores(string_scores(back), string_scores(each))
        assert gtn.equal(back, each) or each.num_start() != 1


def test_what_cannot_be_saved(path):
    with pytest.raises(ValueError, match=r"has label 0.*label_offset=1"):
        save_openfst(path, gtn.chain_graph([1, 0]))
    with pytest.raises(ValueError, match="label_offset=1 makes 2147483648"):
        save_openfst(path, gtn.chain_graph([2**31 - 1]), label_offset=1)
    with pytest.raises(ValueError, match="failure arc"):
        save_openfst(path, leaf(chain([-2], [-2]), np.zeros(1, "f"), False))
    with pytest.raises(ValueError, match="arc_type"):
        save_openfst(path, SAMPLE, arc_type="tropical")
    assert not path.exists()


def test_float64_is_never_rounded_silently(path):
    g = make([(0, 1, 1, 0.1), (0, 1, 2, -1e300)], dtype=np.float64)
    with pytest.raises(ValueError, match="would round"):
        save_openfst(path, g)
    save_openfst(path, g, arc_type="log64")
    assert gtn.equal(load_openfst(path), g)
    with pytest.raises(ValueError, match=r"1e\+300 is too large for float32"):
        load_openfst(path, dtype=np.float32)
    save_openfst(path, g, text=True)
    assert gtn.equal(load_openfst(path, dtype=np.float64), g)
    save_openfst(path, make([(0, 1, 1, 0.1)], dtype=np.float64), arc_type="log64")
    assert load_openfst(path, dtype=np.float32).item() == float(np.float32(0.1))


@settings(max_examples=40)
@given(rng=randoms)
def test_pynini_agrees(path, rng):
    pynini = pytest.importorskip("pynini")
    g = random_graph(rng)
    save_openfst(path, g, label_offset=1)
    fst = pynini.Fst.read(str(path))
    assert fst.verify()
    best, walk = {}, fst.connect().paths()  # Otherwise it counts dead ends as paths.
    while not walk.done():
        key = tuple(tuple(n - 1 for n in side if n) for side in (walk.ilabels(), walk.olabels()))
        best[key] = max(best.get(key, -INF), -float(walk.weight()))
        walk.next()
    same_scores(best, string_scores(g, max), 1e-4)
    fst.rmepsilon().write(str(path))  # This makes final weights.
    same_scores(string_scores(load_openfst(path, label_offset=1), max), best, 1e-4)


@needs_tools
@pytest.mark.parametrize("arc_type", ["standard", "log", "log64"])
def test_openfst_tools_agree(tmp_path, path, arc_type):
    text, fst, table = (tmp_path / name for name in ("text", "fst", "table"))
    compiler = ("fstcompile", "--keep_state_numbering", f"--arc_type={arc_type}")
    save_openfst(text, SAMPLE, text=True)
    save_openfst(path, SAMPLE, arc_type=arc_type)
    tool(*compiler, text, fst)
    tool("fstequal", fst, path)

    text.write_text(TEXT)
    table.write_text("".join(f"s{label} {label}\n" for label in range(5)))
    tool(*compiler, text, path)
    tool("fstsymbols", f"--osymbols={table}", path, fst)
    for options in ([], ["--fst_type=const"], ["--fst_type=const", "--fst_align"]):
        tool("fstconvert", "--fst_type=vector", *options, fst, path)
        assert gtn.equal(load_openfst(path), SAMPLE)
        assert load_symbols(path, side="output") == load_symbols(table)
        with pytest.raises(ValueError, match="no input symbol table"):
            load_symbols(path)
        whole = path.read_bytes()
        for size in range(1, len(whole)):
            path.write_bytes(whole[:size])
            with pytest.raises(ValueError, match=re.escape(str(path))):
                load_openfst(path)
    assert gtn.equal(loaded(text, tool("fstprint", fst), osymbols=fst), SAMPLE)


def patched(path, at, layout, *values):
    save_openfst(path, SAMPLE)
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, at, *values)
    path.write_bytes(data)
    return path


def test_headers_that_leave_things_out(path):
    assert gtn.equal(load_openfst(patched(path, COUNTS_AT, "<qq", -1, 0)), SAMPLE)
    assert load_openfst(patched(path, COUNTS_AT - 8, "<q", -1)).num_start() == 0


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ((4, "<i", 2**31 - 1), "byte 8: the file ends inside its header"),
        ((8, "6s", b"ngram_"), "byte 4: the FST type is 'ngram_'"),
        ((18, "8s", b"left_gal"), "byte 14: the arc type is 'left_gal'"),
        ((26, "<i", 9), "byte 26: vector version 9"),
        ((30, "<i", 1), "byte 66: the header promises a symbol table"),
        ((42, "<q", 4), "byte 42: the start state, 4,"),
        ((COUNTS_AT, "<q", 2**62), "byte 178: the file ends inside state 4"),
        ((COUNTS_AT, "<q", 3), "byte 166: the file goes on"),
        ((70, "<q", 2**62), "byte 66: the file ends inside state 0"),
        ((118, "<i", 4), "byte 106: an arc from state 1 to 4"),
        ((78, "<i", -1), "byte 78: an arc from state 0 to 1 with labels -1:0"),
    ],
)
def test_damaged_binary(path, patch, message):
    with pytest.raises(ValueError, match=re.escape(f"{path}, {message}")):
        load_openfst(patched(path, *patch))


def test_a_binary_lattice(path):
    with pytest.raises(ValueError, match="this is a Kaldi lattice"):
        load_openfst(patched(path, 18, "8s", b"lattice4"))


def test_a_missing_file(path):
    with pytest.raises(FileNotFoundError, match="graph"):
        load_openfst(path)


@pytest.mark.parametrize(
    ("name", "start", "nodes", "arcs", "first_arc"),
    [
        ("g_vector.fst", 8, 9 + 1, 23 + 3, (0, 3, 14, 14, pytest.approx(-2.248518))),
        ("hcl_const_aligned.fst", 0, 215 + 1, 942 + 9, None),
    ],
)
def test_other_peoples_binaries(shared, path, name, start, nodes, arcs, first_arc):
    g = load_openfst(shared / "files" / name)
    assert (g.start_nodes.tolist(), g.num_nodes(), g.num_arcs()) == ([start], nodes, arcs)
    assert first_arc in (None, arcs_of(g)[0])
    if shutil.which("fstprint"):
        assert gtn.equal(loaded(path, tool("fstprint", shared / "files" / name)), g)


def test_the_montreal_aligners_text(shared):
    path = shared / "files/mfa_lexicon.text.fst"
    with pytest.raises(ValueError, match="isymbols"):
        load_openfst(path)
    phones = ["<eps>", "sil", "sil_S", "spn_S", "phonea_B", "phoneb_E", "phonec_E"]
    words = ["<eps>", "!SIL", "<unk>", "worda", "wordb"]
    g = load_openfst(path, isymbols=dict(enumerate(phones)), osymbols=dict(enumerate(words)))
    assert (g.num_nodes(), g.num_arcs(), g.accept_nodes.tolist()) == (5, 13, [1])
    assert string_scores(g, longest=3)[(4, 6), (4,)] == pytest.approx(np.log(0.25))
