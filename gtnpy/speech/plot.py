"""A picture of the emissions, with an alignment's path and words."""

import math
import os
import warnings
from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, checked
from gtnpy.core.constants import Array
from gtnpy.core.extras import require
from gtnpy.formats.files import File, Stream, Target, writing
from gtnpy.speech.alignment.result import Alignment, unspoken_runs
from gtnpy.speech.emissions import Emissions, TokensWithBlank, read_frames
from gtnpy.speech.spans import FrameSeconds, Span
from gtnpy.speech.text.tokens import Tokens

_STRIP_FRAMES = 500
_MOST_STRIPS = 6
_MOST_TOKENS = 40
_LONGEST_LABEL = 60
_STRIP_INCHES = 3.6
_OVERVIEW_INCHES = 1.5
_FLOOR = -12.0  # The log-probability that is drawn white.
_PATH_COLOUR = "#d95f02"
_UNMATCHED_COLOUR = "#7570b3"
_UNSPOKEN_COLOUR = "#c51b2d"
# Words and tokens are never formulas, whatever the user's settings.
_STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 8, "svg.fonttype": "none"}


def plot_format(path: File) -> str:
    """The picture format that a file's extension names. A file object gets PNG."""
    canvas = require("matplotlib.backend_bases", "plot").FigureCanvasBase
    if isinstance(path, Stream):
        return "png"
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in canvas.get_supported_filetypes():
        raise ValueError(f"{path}: a plot's name must end in a format, such as .png, .svg or .pdf")
    return kind


def _printable(text: str) -> str:
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "\u2026"
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)


def _strip_starts(alignment: Alignment) -> list[int]:
    """Every strip, or if those are too many, the ones with mismatches or the least certain words."""
    count = max(math.ceil(len(alignment.path) / _STRIP_FRAMES), 1)
    worst = np.ones(count)
    mismatches = np.zeros(count)  # In words.
    for word in alignment.words:
        strip = min((word.start + word.end) // 2 // _STRIP_FRAMES, count - 1)
        worst[strip] = min(worst[strip], word.confidence)
        mismatches[strip] += not word.spoken
    for span in alignment.unmatched:
        mismatches[span.start // _STRIP_FRAMES] += max(len(span.text.split()), 1)
    chosen = np.lexsort([worst, -mismatches])[:_MOST_STRIPS]
    return sorted((chosen * _STRIP_FRAMES).tolist())


def _draw_frames(axes: Any, scores: Array, path: Array, tokens: Tokens, times: Array) -> Any:
    """`scores` are log-probabilities, and `times` are those of the frames' edges."""
    # Of thousands of word pieces, show those on the path and their strongest rivals.
    strength = scores.max(axis=0)
    strength[path] = np.inf
    num_shown = max(_MOST_TOKENS, len(set(path.tolist())))
    shown = np.sort((-strength).argsort()[:num_shown])
    picture = axes.imshow(
        np.maximum(scores[:, shown].T, _FLOOR),
        cmap="Blues",
        vmin=_FLOOR,
        vmax=0,
        extent=(times[0], times[-1], len(shown) - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    middles = (times[:-1] + times[1:]) / 2
    axes.plot(middles, shown.searchsorted(path), ".", color=_PATH_COLOUR, markersize=3.5)
    axes.set_yticks(range(len(shown)), [_printable(tokens[row]) for row in shown], fontsize=6)
    return picture


def _label(axes: Any, time: float, level: int, text: str, **style: Any) -> None:
    """Above the strip, on one of several levels so that neighbours do not collide."""
    style = {"ha": "center", "va": "bottom", "transform": axes.get_xaxis_transform()} | style
    axes.text(time, 1.015 + 0.055 * level, _printable(text), **style)


def _cut_to(strip: range, spans: list[Span]) -> list[Span]:
    return [
        span._replace(start=max(span.start, strip.start), end=min(span.end, strip.stop))
        for span in spans
        if span.spoken and span.end > strip.start and span.start < strip.stop
    ]


def _draw_words(axes: Any, alignment: Alignment, strip: range, frame_seconds: float) -> None:
    for number, word in enumerate(_cut_to(strip, alignment.words)):
        axes.axvspan(
            word.start * frame_seconds,
            word.end * frame_seconds,
            facecolor="none",
            edgecolor="0.4",
            linewidth=0.5,
            linestyle="--" if word.wildcard else "-",
        )
        _label(axes, (word.start + word.end) / 2 * frame_seconds, number % 2, word.text)


def _draw_mismatches(axes: Any, alignment: Alignment, strip: range, frame_seconds: float) -> None:
    for span in _cut_to(strip, alignment.unmatched):
        start = span.start * frame_seconds
        end = span.end * frame_seconds
        axes.axvspan(start, end, color=_UNMATCHED_COLOUR, alpha=0.2)
        middle = (span.start + span.end) / 2 * frame_seconds
        _label(axes, middle, 2, "not in the text", color=_UNMATCHED_COLOUR)
    unspoken = [
        run for run in unspoken_runs(alignment.words) if strip.start <= run.start <= strip.stop
    ]
    for number, run in enumerate(unspoken):
        time = run.start * frame_seconds
        axes.axvline(time, color=_UNSPOKEN_COLOUR, linewidth=1.5, clip_on=False)
        side = "left" if run.start < (strip.start + strip.stop) / 2 else "right"
        text = f"not spoken: {run.text}"
        _label(axes, time, 3 + number % 2, text, color=_UNSPOKEN_COLOUR, ha=side)


def _draw_overview(
    axes: Any, alignment: Alignment, starts: list[int], frame_seconds: float
) -> None:
    spoken = [word for word in alignment.words if word.spoken]
    times = [(word.start + word.end) / 2 * frame_seconds for word in spoken]
    axes.plot(times, [word.confidence for word in spoken], ".", markersize=2)
    for start in starts:
        end = start + _STRIP_FRAMES
        axes.axvspan(start * frame_seconds, end * frame_seconds, color=_PATH_COLOUR, alpha=0.3)
    if alignment.unmatched:
        edges = np.array([(span.start, span.end) for span in alignment.unmatched]).T * frame_seconds
        heights = np.zeros(len(alignment.unmatched))
        axes.hlines(heights, *edges, color=_UNMATCHED_COLOUR, linewidth=5, label="not in the text")
    unspoken = [run.start * frame_seconds for run in unspoken_runs(alignment.words)]
    if unspoken:
        axes.plot(unspoken, [0] * len(unspoken), "x", color=_UNSPOKEN_COLOUR, label="not spoken")
    if unspoken or alignment.unmatched:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    axes.set(
        xlim=(0, len(alignment.path) * frame_seconds), ylim=(-0.05, 1.05), ylabel="word confidence"
    )
    axes.set_title("The whole recording. The least certain stretches, shaded, are drawn below.")


@checked
def plot_alignment(
    path: Target,
    emissions: Emissions,
    alignment: Alignment,
    tokens: TokensWithBlank,
    frame_seconds: FrameSeconds,
    title: str = "",
) -> None:
    """Draws the emissions with the aligned path, the words and any mismatches.

    It needs the `plot` extra. Each strip has 500 frames. A recording of more than six strips gets an
    overview and its six worst strips.

    Args:
        path: Its extension names the format. A binary file object gets PNG.
        emissions: Those that were aligned.
        alignment: What `align` gave for them.
        tokens: The model's tokens, with a blank.
        frame_seconds: The time between frames.
        title: The text above the picture.
    """
    kind = plot_format(path)
    if len(emissions) != len(alignment.path):
        problem = f"has {len(emissions)} frames, but the alignment has {len(alignment.path)}"
        raise ArgumentError(ValueError, problem, "emissions")
    frames = read_frames(emissions, tokens)
    scores = frames.scores
    if not len(scores):
        raise ValueError("there are no frames to plot")
    starts = _strip_starts(alignment)
    width = min(len(scores), _STRIP_FRAMES)
    heights = [_STRIP_INCHES] * len(starts)
    has_overview = len(scores) > _MOST_STRIPS * _STRIP_FRAMES
    if has_overview:
        heights.insert(0, _OVERVIEW_INCHES)
    with require("matplotlib", "plot").rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = max(8, 16 * width / _STRIP_FRAMES), sum(heights) + 0.4
        figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
        panels = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
        if has_overview:
            _draw_overview(panels.pop(0), alignment, starts, frame_seconds)
        for axes, start in zip(panels, starts, strict=True):
            strip = range(start, start + width)
            columns = np.array(alignment.path[start : strip.stop])
            times = (start + np.arange(len(columns) + 1)) * frame_seconds
            shown = scores[start : strip.stop] - frames.shifts[start : strip.stop, None]
            picture = _draw_frames(axes, shown, columns, tokens, times)
            _draw_words(axes, alignment, strip, frame_seconds)
            _draw_mismatches(axes, alignment, strip, frame_seconds)
            axes.set_xlim(start * frame_seconds, strip.stop * frame_seconds)
        panels[-1].set_xlabel("seconds (dots: the aligned path)")
        figure.colorbar(picture, ax=panels[-1], label="log-probability", pad=0.01, fraction=0.03)
        figure.suptitle(_printable(title))
        with writing(path) as file:
            figure.savefig(file, format=kind, dpi=100)
