import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from reference import EPS, make

import gtnpy as gtn

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
GRAPH = make([(0, 1, 0, 1, 0.5), (0, 1, EPS, EPS, 0.0), (0, 1, 1, 1, 1e-5)])


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_labels(tmp_path):
    gtn.write_dot(GRAPH, tmp_path / "g.dot")
    written = (tmp_path / "g.dot").read_text("utf-8")
    assert all(f'label = "{label}"' in written for label in ("0:1/0.5", "ε/0", "1/1e-05"))
    with pytest.raises(IndexError, match=r"argument 4 \(osymbols\) has no symbol for label 1"):
        gtn.write_dot(GRAPH, tmp_path / "g.dot", {}, {0: "a"})
    for table in (None, {0: 1}, {"a": "a"}):
        with pytest.raises(TypeError):
            gtn.write_dot(GRAPH, tmp_path / "g.dot", table)
    with pytest.raises(RuntimeError):
        gtn.write_dot(GRAPH, tmp_path / "missing" / "g.dot")


@needs_dot
def test_symbols_stay_text(tmp_path):
    symbols = {0: '"]; x [label="', 1: "\\N&amp;<b>\\"}
    gtn.draw(GRAPH, tmp_path / "g.svg", symbols, symbols)
    assert f"{symbols[0]}:{symbols[1]}/0.5" in texts((tmp_path / "g.svg").read_bytes())


@needs_dot
@pytest.mark.parametrize("name", ["picture", "picture.nonsense"])
def test_an_unknown_format(tmp_path, name):
    with pytest.raises(subprocess.CalledProcessError):
        gtn.draw(graph=GRAPH, file_name=tmp_path / name)
    assert not list(tmp_path.iterdir())


@needs_dot
def test_notebook_pictures():
    assert "0:1/0.5" in texts(GRAPH._repr_svg_())
    assert "Showing 4 of 1,001 nodes and 120 of 40,000 arcs" in texts(
        gtn.linear_graph(1000, 40)._repr_svg_()
    )


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert GRAPH._repr_svg_() is None
    with pytest.raises(RuntimeError, match="install graphviz"):
        gtn.draw(GRAPH, tmp_path / "g.png")
