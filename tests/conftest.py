import os
from pathlib import Path

import pytest
import sounds
from hypothesis import HealthCheck, settings

import gtnpy
from gtnpy.core.threads import pool

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("GTNPY_TEST_EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech and other people's files, which is not part of the project."""
    if not os.environ.get("GTNPY_TEST_DATA"):
        pytest.skip("GTNPY_TEST_DATA is not set")
    return Path(os.environ["GTNPY_TEST_DATA"])


@pytest.fixture(scope="session")
def real_gtn():
    return pytest.importorskip("gtn", reason="GTN is not built")


@pytest.fixture
def threads():
    """Sets the number of threads for one test."""
    pool.size()
    before = pool.chosen_size
    yield gtnpy.set_num_threads
    pool.chosen_size = before


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes the sweep checkpoint and recompute even on a few frames."""
    for limit in ("WHOLE_BYTES", "BLOCK_BYTES"):
        monkeypatch.setattr(f"gtnpy.engine.steps.{limit}", 700)


@pytest.fixture
def no_lattice(monkeypatch):
    """Fails the test if a lazy product is built."""

    def refuse(self):
        raise AssertionError("the lattice was built")

    monkeypatch.setattr("gtnpy.ops.products.lazy.LazyProduct.built", refuse)


@pytest.fixture(scope="session")
def tone_model(tmp_path_factory):
    """The folder of a model that hears `sounds.tones`."""
    for name in ("transformers", "soundfile", "soxr"):
        pytest.importorskip(name)
    return sounds.save_model(tmp_path_factory.mktemp("model"))
