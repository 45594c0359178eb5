import gzip
import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from reference import EPS, arcs_of, make

import gtnpy as gtn

FORMATS = ["gtn", "gtn-text", "openfst", "openfst-text", "k2"]
GTNPY = f"'{sys.executable}' -m gtnpy"
posix = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell and links")
needs_tools = pytest.mark.skipif(not shutil.which("fstcompile"), reason="needs OpenFst's tools")


def shell(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout


@pytest.fixture(autouse=True)
def graph(folder):
    gtn.save("g", make([(0, 1, 1, 2, 0.5), (1, 2, 3, 3, -1.5), (1, 1, 2, 1, -1.0)]))


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_recognised(run, form):
    assert run(f"convert g other --to {form}") == (0, "", "")
    out = run("info other")[1]
    assert f"format          {form}\n" in out
    assert "useful cycles   yes" in out
    assert run("convert other back --to gtn")[0] == 0
    assert arcs_of(gtn.load("back"))[0] == (0, 1, 1, 2, 0.5)


@pytest.mark.parametrize("data", [b"0 1 2\n1\n", b"", b"\0\1\2", b"some words\n"])
def test_an_unclear_file_names_the_option(run, folder, data):
    (folder / "x").write_bytes(data)
    status, out, err = run("info x g")
    assert (status, "--from" in err, "arcs            3" in out) == (1, True, True)


def test_acceptor_and_label_offset(run, folder):
    (folder / "x").write_text("0 1 1 2\n1 2 2 3\n2\n")
    assert "pass --acceptor for a cost, or --no-acceptor" in run("info x")[2]
    run("convert x y --to gtn-text --acceptor --label-offset 1")
    assert arcs_of(gtn.loadtxt("y")) == [(0, 1, 0, 0, -2.0), (1, 2, 1, 1, -3.0)]
    assert "--label-offset=1" in run("convert y z --to openfst")[2]


@pytest.mark.parametrize("text", ["0 1 a b 0.5\n1\n", "0 1 1 2 0.5\n1\n"])
def test_draw_with_symbols(run, folder, text):
    (folder / "x").write_text(text)
    (folder / "s").write_text("<eps> 0\na 1\nb 2\n")
    assert run("draw x x.dot --isymbols s --osymbols s --label-offset 1") == (0, "", "")
    assert '"a:b/-0.5"' in (folder / "x.dot").read_text()
    if shutil.which("dot"):
        assert run("draw g g.svg") == (0, "", "")
        assert run("draw g g.nonsense")[2].count("\n") == 1


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(run, folder, monkeypatch, form, pack):
    run(f"convert g other --to {form}")
    piped = io.BytesIO(pack((folder / "other").read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert run("info -")[1] == run("info other")[1].replace("other", "-")
    assert "only once" in run("info - -")[2]


def test_standard_output(run, folder):
    assert run("convert g - --to gtn-text") == (0, str(gtn.load("g")), "")
    assert run("draw g -")[1].startswith("digraph")
    if shutil.which("dot"):
        assert "<svg" in run("draw g - --format svg")[1]
    assert not (folder / "-").exists()


@posix
def test_a_log_is_appended_to(folder):
    shell(
        f"echo before > log; {GTNPY} convert g /dev/stdout --to gtn-text >> log; echo after >> log"
    )
    assert (folder / "log").read_text() == f"before\n{gtn.load('g')}after\n"


@posix
@pytest.mark.parametrize(
    "line",
    [
        "draw g.dot g.dot",
        "convert g.dot symbolic --to k2",
        "convert symbolic hard --to k2",
        "convert g table.dot --to k2 --osymbols table.dot",
        "draw g table.dot --isymbols ./table.dot",
        "convert - g.dot --to k2",
    ],
)
def test_an_input_is_never_an_output(run, folder, monkeypatch, line):
    shutil.copy("g", "g.dot")
    os.symlink("g.dot", "symbolic")
    os.link("g.dot", "hard")
    (folder / "table.dot").write_text("a 1\nb 2\nc 3\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with open("g.dot") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        status, _, err = run(line)
    assert status == 1 and "would destroy an input" in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@needs_tools
def test_an_openfst_pipeline(folder):
    (folder / "x").write_text("0\t1\t1\t2\t0.100000001\n1\t2.5\n")
    line = f"fstcompile x | {GTNPY} convert - - --to openfst-text | fstcompile | fstprint"
    assert shell(line) == shell("fstcompile x | fstprint")
    shell(f"{GTNPY} convert - - --to openfst < x > x.fst; fstcompile x | fstequal - x.fst")


@needs_tools
@pytest.mark.parametrize("arc_type", ["standard", "log", "log64"])
def test_a_binary_fst_is_kept_whole(run, folder, arc_type):
    (folder / "x").write_text("1 0 a b 0.1234567890123\n0 1 b a\n0 2.5\n")
    (folder / "s").write_text("<eps> 0\na 1\nb 2\nunused 9\n")
    tables = "--isymbols=s --osymbols=s --keep_isymbols --keep_osymbols"
    shell(f"fstcompile --arc_type={arc_type} {tables} x | fstconvert --fst_type=const > x.fst")
    assert run("convert x.fst y.fst --to openfst") == (0, "", "")
    shell("fstequal --delta=0 x.fst y.fst")
    assert shell("fstprint --save_osymbols=t y.fst") == shell("fstprint x.fst")
    assert (folder / "t").read_text().split() == (folder / "s").read_text().split()

    assert "--drop-symbols" in run("convert x.fst y --to gtn-text")[2]
    assert not (folder / "y").exists()
    assert run("convert x.fst y --to gtn-text --drop-symbols") == (0, "", "")


@pytest.mark.parametrize("form", ["gtn-text", "openfst --arc-type log64", "openfst-text", "k2"])
@pytest.mark.parametrize("weight", ["0.1234567890123", "0.30000000000000004", "1e-60", "16777217"])
def test_every_digit_is_kept(run, folder, form, weight):
    (folder / "x").write_text(f"0\n1\n0 1 1 1 {weight}\n")
    assert run(f"convert x y --to {form}") == (0, "", "")
    assert f"0 1 1 1 {weight}\n" in run("convert y - --to gtn-text")[1]


@pytest.mark.parametrize("target", ["gtn", "openfst", "openfst --arc-type log"])
@pytest.mark.parametrize("text", ["0\n1\n0 1 1 1 {}\n", "0 1 1 1 {}\n1\n", "0 1 1 1 0\n1 {}\n"])
def test_rounding_must_be_asked_for(run, folder, target, text):
    (folder / "x").write_text(text.format("0.1234567890123"))
    assert "0.1234567890123; give --round" in run(f"convert x y --to {target}")[2]
    assert not (folder / "y").exists()
    assert run(f"convert x y --to {target} --round") == (0, "", "")
    assert "0.12345679\n" in run("convert y - --to gtn-text")[1]
    (folder / "x").write_text(text.format("1e60"))
    assert "too large for float32" in run(f"convert x y --to {target} --round")[2]
    assert "1e+60" in run("info x")[1]


@pytest.mark.parametrize("spelling", ["{!s}", "{:.9g}", "{:.6g}", "{:.12g}", "{:.17g}"])
def test_decimals_of_float32_weights_stay_float32(run, folder, spelling):
    bits = np.random.default_rng(0).integers(1 << 23, 0x7F000000, 3000, np.uint32)
    weights = np.concatenate((bits.view("f"), 2.0 ** np.arange(-126, 127)), dtype="f")
    decimals = [spelling.format(weight) for weight in weights]
    (folder / "x").write_text("".join(f"0 1 1 1 {decimal}\n" for decimal in decimals))
    assert run("convert x y --to openfst") == (0, "", "")
    assert b"standard" in (folder / "y").read_bytes()
    assert np.array_equal(gtn.load_openfst("y").weights_to_numpy(), -np.array(decimals, "f"))


@needs_tools
def test_long_decimals_do_not_change_the_semiring(run, folder):
    (folder / "x").write_text("0 1 1 1 0.6931471805599453\n" * 2 + "1\n")
    status, _, err = run("convert x y --to openfst")
    assert status == 1 and "--round" in err and "--arc-type log64" in err
    assert run("convert x y --to openfst --round") == (0, "", "")
    assert shell("fstshortestdistance y") == shell("fstcompile x | fstshortestdistance")


def test_log_arcs_convert_to_formats_without_a_semiring(run, folder):
    gtn.save_openfst("x", gtn.load("g"), arc_type="log")
    assert run("convert x y --to gtn") == (0, "", "")
    assert run("convert y z --to openfst --arc-type log") == (0, "", "")
    assert (folder / "z").read_bytes() == (folder / "x").read_bytes()


def test_last_nodes_are_not_lost_silently(run, folder):
    (folder / "x").write_text("0 2 1 1 0.5\n2\n3 Infinity\n")
    status, _, err = run("convert x y --to gtn-text")
    assert status == 1 and "from 3 on" in err and "--drop-nodes" in err
    assert not (folder / "y").exists()
    assert run("convert x - --to gtn-text --drop-nodes") == (0, "0\n2\n0 2 1 1 -0.5\n", "")
    assert run("convert x y --to gtn") == (0, "", "")
    assert gtn.load("y").num_nodes() == 4


def test_either_of_openfsts_names_reads_both_formats(run, folder):
    (folder / "text").write_text("0 1 1 1 0.1\n1\n")
    assert run("convert text y --from openfst --to gtn") == (0, "", "")
    gtn.save_openfst("binary", gtn.load_openfst("text", dtype=np.float64), arc_type="log64")
    assert run("convert binary y --from openfst-text --to openfst") == (0, "", "")
    assert gtn.load_openfst("y").item() == -0.1


def test_nothing_is_not_a_binary_fst(run, folder):
    (folder / "x").write_bytes(b"")
    assert run("convert x g --from openfst --to gtn")[0] == 1
    assert gtn.load("g").num_arcs() == 3
    assert run("convert x g --from openfst-text --to gtn") == (0, "", "")
    assert gtn.load("g").num_nodes() == 0


@pytest.mark.parametrize("arc", [(0, 1, 1, 2, -np.inf), (0, 1, 1, 2, 0.5)])
def test_a_k2_graph_without_paths_is_not_taken_for_openfsts(run, arc):
    gtn.save_k2("x", make([arc], accept=[]))
    assert "could be openfst-text or k2" in run("info x")[2]
    assert "useful nodes    0" in run("info x --from k2")[1]


@needs_tools
def test_draw_uses_the_tables_inside_an_fst(run, folder):
    (folder / "x").write_text("0 1 1 2\n1 2 2 7\n2\n")
    (folder / "inputs").write_text("<eps> 0\na 1\nb 2\n")
    (folder / "outputs").write_bytes(b"<eps> 0\ncaf\xe9 2\n")
    (folder / "others").write_text("p 1\nq 2\n")
    shell("fstcompile x | fstsymbols --isymbols=inputs --osymbols=outputs - x.fst")
    picture = run("draw x.fst -")[1]
    assert '"a:caf\ufffd/0"' in picture and '"b:7/0"' in picture
    assert '"a:caf\ufffd/0"' in run("draw x.fst - --label-offset 1")[1]
    assert '"q:7/0"' in run("draw x.fst - --isymbols others")[1]


def test_zero(run, folder):
    (folder / "x").write_text("0 1 0 0 0.5\n1 2 -1 -1 0\n2\n")
    for line in ("info x", "draw x x.dot", "convert x y --to gtn"):
        assert "--zero epsilon" in run(line)[2]
        assert run(line + " --zero blank")[0] == 0
    assert arcs_of(gtn.load("y"))[0] == (0, 1, 0, EPS, 0.5)
    assert "--zero blank" in run("convert y - --to k2")[2]
    assert run("convert y - --to k2 --zero blank")[1] == (folder / "x").read_text()


@pytest.mark.parametrize("olabel", [EPS, gtn.failure])
def test_info_on_failure_arcs(run, olabel):
    gtn.save("x", make([(0, 1, gtn.failure, olabel, 0), (1, 0, 2), (0, 2, 2)], accept=[1]))
    status, out, _ = run("info x")
    facts = {line[:18].strip(): line[18:] for line in out.splitlines()}
    assert status == 0 and facts["kind"] == "acceptor" and facts["failure arcs"] == "1"
    assert (facts["useful nodes"], facts["useful cycles"]) == ("2", "yes")


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"0 1 7 1,2,4_4_5\n1\n", "a Kaldi lattice"),
        (b"1 \n0\t1\t1\t1\n1\n\n2 \n0\t1\t2\t2\n1\n\n", "a Kaldi archive"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9 ", "a PyTorch file"),
    ],
)
def test_other_kinds_of_file_are_named(run, folder, data, kind):
    (folder / "x").write_bytes(data)
    status, _, err = run("info x")
    assert status == 1 and kind in err and "--from" not in err
