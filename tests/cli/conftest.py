import shutil
from pathlib import Path

import pytest

import gtnpy
from gtnpy.cli import main

PACKAGE = Path(gtnpy.__file__).parent


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with the shipped utterances in it."""
    shutil.copytree(PACKAGE / "data", tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE.parent))
    return tmp_path / "work"


@pytest.fixture
def run(capsys):
    """Runs a command line, and returns its status, output and errors."""
    return lambda line, *more: (main([*line.split(), *more]), *capsys.readouterr())


@pytest.fixture
def many(folder):
    """Fills the folder `many` with copies of one utterance, and returns their ids."""

    def fill(count):
        (folder / "many").mkdir()
        names = [f"u{number:04}" for number in range(count)]
        for name in names:
            shutil.copy(folder / "misc-goforward.npy", folder / "many" / f"{name}.npy")
        return names

    return fill
