"""Prints the rows whose names or rivals contain any of the given words, or all of them."""

import sys

import gtnpy
from benchmarks import processes
from benchmarks.harness import HEADER, Missing, measure
from benchmarks.rows import all_rows, is_wanted

words = sys.argv[1:]
print(HEADER)
for row in all_rows():
    if is_wanted(f"{row.name} against {row.against}", words):
        gtnpy.set_num_threads(1)
        try:
            print(measure(row), flush=True)
        except Missing as missing:
            print(f"| {row.name} | skipped: {missing} | | | | |")
print()
for name, figure in processes.FIGURES.items():
    if is_wanted(name, words):
        try:
            print(f"- {name}: {figure()}", flush=True)
        except Missing as missing:
            print(f"- {name}: skipped: {missing}")
