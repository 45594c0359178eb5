import os
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from reference import EPS, INF, arcs_of, make, random_graph, randoms

import gtnpy as gtn
from gtnpy.formats.printing import format_weight

SAMPLE = make([(0, 1, 3, 4, 0.5), (1, 2, EPS, EPS, 1e-5), (0, 2, 1, 1, -INF)], accept=[1, 2])
TEXT = "0\n1 2\n0 1 3 4 0.5\n1 2 -1 -1 1e-05\n0 2 1 1 -inf\n"
FORMATS = [(gtn.save, gtn.load), (gtn.savetxt, gtn.loadtxt)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph"


def test_layouts(path):
    gtn.savetxt(path, SAMPLE)
    assert path.read_text() == repr(SAMPLE) == str(SAMPLE) == TEXT
    gtn.save(os.fsencode(path), SAMPLE)
    ints = [3, 3, 1, 2, 0, 1, 2, 0, 1, 3, 4, 1, 2, -1, -1, 0, 2, 1, 1]
    assert path.read_bytes() == struct.pack("<19i3f", *ints, 0.5, 1e-5, -INF)
    assert repr(gtn.Graph()) == "\n\n"
    lines = repr(make([(n, n + 1) for n in range(21)], start=range(11))).splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("0 1 2 3 4 5 6 7 8 9 ...", 13, "...")


@pytest.mark.parametrize(("save", "load"), FORMATS)
@given(rng=randoms)
def test_round_trips(path, save, load, rng):
    last = gtn.chain_graph([2**31 - 1])
    for g in (
        gtn.union([random_graph(rng, cyclic=True), last]),
        gtn.Graph(),
        make([(0, 1)], [], []),
    ):
        save(path, g)
        assert (
            arcs_of(load(path)) == arcs_of(g) and gtn.equal(load(path), g) and load(path).calc_grad
        )


def test_weights_are_the_shortest_exact_decimals(path):
    rng = np.random.default_rng(0)
    special = [
        0.123456789,
        1e-40,
        1e-45,
        3.4028235e38,
        1e6,
        1234567,
        1e5,
        1e-4,
        -0.0,
        np.nan,
        9.9999999e9,
    ]
    anything = rng.integers(2**32, size=40_000, dtype=np.uint32).view(np.float32)
    anything = anything[np.isfinite(anything)]
    weights = np.concatenate(
        [special, 10.0 ** np.arange(-44, 38), rng.normal(size=9000), anything]
    ).astype("f")
    gtn.savetxt(path, gtn.emissions_graph(weights[None]))
    written = [line.split()[4] for line in path.read_text().splitlines()[2:]]
    assert written == [format_weight(weight) for weight in weights]
    assert written[:8] == [
        "0.12345679",
        "1e-40",
        "1e-45",
        "3.4028235e+38",
        "1e+06",
        "1234567",
        "100000",
        "0.0001",
    ]
    assert gtn.loadtxt(path).weights_to_numpy().tobytes() == weights.tobytes()


def test_float64_weights_are_spelt_as_float32_ones_are():
    for text in ("0", "-0", "0.5", "-3", "0.0001", "1e-05", "100000", "999999", "1e+06", "1234567"):
        assert format_weight(np.float64(text)) == format_weight(np.float32(text)) == text


def test_float64_is_never_rounded_silently(path):
    g = gtn.emissions_graph(np.array([[0.1, np.pi, -1e-300, 1.2345678901234567e22, 2.0**60]]))
    gtn.savetxt(path, g)
    assert gtn.equal(gtn.loadtxt(path, dtype=np.float64), g)
    with pytest.raises(ValueError, match="would round"):
        gtn.save(path, g)
    gtn.save(path, gtn.scalar_graph(0.5, dtype=np.float64))
    assert gtn.load(path).item() == 0.5


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(" ", "\t").rstrip(),
        TEXT.replace("\n", "  \n\n").replace(" ", "  "),
        "\n\n" + TEXT.upper().replace("INF", "Infinity"),
        TEXT.replace("0.5", "+.50").replace("\n", "\r"),
    ],
)
def test_text_as_people_save_it(path, text):
    path.write_bytes(text.encode())
    assert gtn.equal(gtn.loadtxt(path), SAMPLE)


def test_short_arc_lines(path):
    path.write_text("0\n1\n0 1 2\n0 1 3 4\n")
    assert arcs_of(gtn.loadtxt(path)) == [(0, 1, 2, 2, 0), (0, 1, 3, 4, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "line 1: a line of start nodes"),
        (b"0\n", "line 2: a line of start nodes"),
        (b"0 0\n1\n", "line 1: a start node is listed twice"),
        (b"0\n1\n0 1\n", "line 3: an arc has 3 to 5 fields, not 2"),
        (b"0\n1\n\n0 1 2 0.5\n", "line 4: an output label must be an integer, not '0.5'"),
        (b"0\n1\n-5 1 2\n", "line 3: a node must be from 0"),
        (b"0\n1\n0 1 -2\n", "line 3: a label must be from -1"),
        (b"0\n1\n0 1 99999999999999999999999\n", "line 3: a label must be from -1"),
        (b"0\n1\n0 1 2 2 0,5\n", "line 3: a weight must be a number, not '0,5'"),
        (b"0\n1\n0 1 2 2 1e\n", "line 3: a weight must be a number"),
        (b"0\n1\n0 1 \xff\n", "line 3: this is not UTF-8"),
        (b"0\n2000000000\n", "never mentions"),
    ],
)
def test_damaged_text(path, text, message):
    path.write_bytes(text)
    with pytest.raises(ValueError, match=re.escape(str(path)) + ".*" + re.escape(message)):
        gtn.loadtxt(path)


def test_damaged_binary(path):
    gtn.save(path, SAMPLE)
    whole = path.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0", TEXT.encode()]
    for word in range(19):
        for value in (-2, 2**31 - 1) if word < 7 or (word - 7) % 4 < 2 else (-2,):
            damaged.append(whole[: 4 * word] + struct.pack("<i", value) + whole[4 * word + 4 :])
    for data in damaged:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=re.escape(str(path))):
            gtn.load(path)


@pytest.mark.parametrize(("save", "load"), FORMATS)
def test_missing_files_and_folders(path, save, load):
    with pytest.raises(ValueError) as caught:
        load(path)
    assert isinstance(caught.value, FileNotFoundError)
    with pytest.raises(FileNotFoundError, match="inside"):
        save(path / "inside", SAMPLE)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(*arguments):
        yield b"0 1"
        raise OSError(28, "No space left on device")

    path.write_text(TEXT)
    monkeypatch.setattr("gtnpy.formats.gtn_text.row_chunks", full_disk)
    with pytest.raises(OSError, match="No space"):
        gtn.savetxt(path, gtn.linear_graph(2, 2))
    assert path.read_text() == TEXT and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    gtn.savetxt(link, SAMPLE)
    assert link.is_symlink() and path.read_text() == TEXT and path.stat().st_mode & 0o777 == 0o600
