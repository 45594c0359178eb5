"""Every row that is timed beside something else."""

from benchmarks import (
    against_gtn,
    against_itself,
    against_openfst,
    against_torch,
    compositions,
    denominators,
    transducers,
)


def all_rows():
    modules = (
        against_gtn,
        against_itself,
        against_openfst,
        against_torch,
        transducers,
        compositions,
        denominators,
    )
    return [row for module in modules for row in module.ROWS]


def is_wanted(name, words):
    """With no words, every name is."""
    return not words or any(word.lower() in name.lower() for word in words)
