"""A picture of the emissions, with an alignment's path and words."""

import math
import os
import warnings
from typing import Any

import numpy as np

from gtnpy.extras import require
from gtnpy.formats.files import File, Stream, writing
from gtnpy.kernels.jit import Array
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.emissions import as_matrix, read_frames
from gtnpy.speech.text.tokens import Tokens

_STRIP_FRAMES, _MOST_STRIPS, _MOST_TOKENS = 500, 6, 40
_FLOOR = -12.0  # The log-probability that is drawn white.
_PATH_COLOUR = "#d95f02"
# Words and tokens are never formulas, whatever the user's settings.
_STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 8, "svg.fonttype": "none"}


def plot_format(path: File) -> str:
    """The picture format that a file's extension names. A file object gets PNG."""
    known = require("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
    if isinstance(path, Stream):
        return "png"
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in known:
        raise ValueError(f"{path}: a plot's name must end in a format, such as .png, .svg or .pdf")
    return kind


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text[:60])


def _strip_starts(alignment: Alignment) -> list[int]:
    """Every strip, or if those are too many, the ones with the least certain words."""
    count = max(math.ceil(len(alignment.path) / _STRIP_FRAMES), 1)
    worst = np.ones(count)
    for word in alignment.words:
        strip = (word.start + word.end) // 2 // _STRIP_FRAMES
        worst[strip] = min(worst[strip], word.confidence)
    return sorted((worst.argsort(kind="stable")[:_MOST_STRIPS] * _STRIP_FRAMES).tolist())


def _draw_strip(
    axes: Any,
    scores: Array,
    alignment: Alignment,
    tokens: Tokens,
    start: int,
    width: int,
    step: float,
) -> Any:
    scores, end = scores[start : start + width], start + width
    frames = read_frames(scores, tokens)
    scores = frames.scores - frames.shifts[:, None]
    path = np.array(alignment.path[start:end], int)
    # Of thousands of word pieces, show those on the path and their strongest rivals.
    strength = scores.max(axis=0)
    strength[path] = np.inf
    shown = np.sort((-strength).argsort()[: max(_MOST_TOKENS, len(set(path.tolist())))])
    box = start * step, (start + len(scores)) * step, len(shown) - 0.5, -0.5
    picture = axes.imshow(
        np.maximum(scores[:, shown].T, _FLOOR),
        cmap="Blues",
        vmin=_FLOOR,
        vmax=0,
        extent=box,
        aspect="auto",
        interpolation="nearest",
    )
    times = (start + np.arange(len(path)) + 0.5) * step
    axes.plot(times, shown.searchsorted(path), ".", color=_PATH_COLOUR, markersize=3.5)
    axes.set_yticks(range(len(shown)), [_printable(tokens[row]) for row in shown], fontsize=6)
    axes.set_xlim(start * step, end * step)
    words = [word for word in alignment.words if word.end > start and word.start < end]
    for number, word in enumerate(words):
        left, right = max(word.start, start) * step, min(word.end, end) * step
        axes.axvspan(
            left,
            right,
            facecolor="none",
            edgecolor="0.4",
            linewidth=0.5,
            linestyle="--" if word.wildcard else "-",
        )
        height = 1.015 + 0.055 * (number % 2)  # On two levels, so that neighbours do not collide.
        axes.text(
            (left + right) / 2,
            height,
            _printable(word.text),
            ha="center",
            va="bottom",
            transform=axes.get_xaxis_transform(),
        )
    return picture


def _draw_overview(axes: Any, alignment: Alignment, starts: list[int], step: float) -> None:
    times = [(word.start + word.end) / 2 * step for word in alignment.words]
    axes.plot(times, [word.confidence for word in alignment.words], ".", markersize=2)
    for start in starts:
        axes.axvspan(start * step, (start + _STRIP_FRAMES) * step, color=_PATH_COLOUR, alpha=0.3)
    axes.set(xlim=(0, len(alignment.path) * step), ylim=(-0.05, 1.05), ylabel="word confidence")
    axes.set_title("The whole recording. The least certain stretches, shaded, are drawn below.")


def plot_alignment(
    path: File,
    emissions: Any,
    alignment: Alignment,
    tokens: Tokens,
    frame_seconds: float,
    title: str = "",
) -> None:
    """Draws strips of 500 frames. A long recording gets an overview and its six worst strips."""
    kind, scores, starts = plot_format(path), as_matrix(emissions), _strip_starts(alignment)
    if not len(scores):
        raise ValueError("there are no frames to plot")
    width = min(len(scores), _STRIP_FRAMES)
    heights = [1.5] * (len(scores) > _MOST_STRIPS * _STRIP_FRAMES) + [3.6] * len(starts)
    with require("matplotlib", "plot").rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = max(8, 16 * width / _STRIP_FRAMES), sum(heights) + 0.4
        figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
        panels = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
        if len(panels) > len(starts):
            _draw_overview(panels.pop(0), alignment, starts, frame_seconds)
        for axes, start in zip(panels, starts, strict=True):
            picture = _draw_strip(axes, scores, alignment, tokens, start, width, frame_seconds)
        panels[-1].set_xlabel("seconds (dots: the aligned path)")
        figure.colorbar(picture, ax=panels[-1], label="log-probability", pad=0.01, fraction=0.03)
        figure.suptitle(_printable(title))
        with writing(path) as file:
            figure.savefig(file, format=kind, dpi=100)
