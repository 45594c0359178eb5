"""Draws the rows against GTN from a printed table: `python -m benchmarks.chart TABLE.md CHART.svg`."""

import sys
from pathlib import Path

from matplotlib import pyplot

cells = [line.split("|")[1:-1] for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
rows = [(row[0].replace("`", "").strip(), float(row[4])) for row in cells if row[2:3] == [" GTN "]]
names, ratios = zip(*sorted(rows, key=lambda row: row[1]), strict=True)

pyplot.rcParams["svg.fonttype"] = "none"
figure, axes = pyplot.subplots(figsize=(9, 0.6 + 0.2 * len(rows)), layout="constrained")
colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=2, fontsize=8)
axes.set_yticks(range(len(rows)), names, fontsize=8)
axes.set(xscale="log", xlim=(0.05, 700), ylim=(-0.7, len(rows) - 0.3), xlabel="times GTN's speed")
figure.savefig(sys.argv[2], metadata={"Date": None})
