"""Prints the rows whose names contain any of the given words, or all of them."""

import sys

import gtnpy
from benchmarks import against_gtn, against_itself, against_openfst, against_torch, processes
from benchmarks.harness import HEADER, Missing, measure


def wanted(name):
    return not sys.argv[1:] or any(word.lower() in name.lower() for word in sys.argv[1:])


print(HEADER)
for module in (against_gtn, against_itself, against_openfst, against_torch):
    for row in module.ROWS:
        if wanted(f"{module.__name__} {row.name}"):
            gtnpy.set_num_threads(1)
            try:
                print(measure(row), flush=True)
            except Missing as missing:
                print(f"| {row.name} | skipped: {missing} | | | | |")
print()
for name, figure in processes.FIGURES.items():
    if wanted(name):
        try:
            print(f"- {name}: {figure()}", flush=True)
        except Missing as missing:
            print(f"- {name}: skipped: {missing}")
