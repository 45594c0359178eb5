"""An acoustic model's output, as people have it."""

import math
import warnings
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.arguments import FLOAT32, FLOAT64, Unfit, as_numbers
from gtnpy.criterion.frames import frame_scores
from gtnpy.formats.files import is_path
from gtnpy.graph import Graph
from gtnpy.kernels.jit import Array
from gtnpy.kernels.rows import log_sum_rows
from gtnpy.speech.text.tokens import Tokens


class Span(NamedTuple):
    """A word or a token over frames [start, end).

    `confidence` is the geometric mean of the probabilities of its tokens' frames. A `wildcard` stands
    for whatever was said there.
    """

    text: str
    start: int
    end: int
    confidence: float
    wildcard: bool = False


def as_matrix(value: Any) -> Array:
    if isinstance(value, Graph):
        return frame_scores(value, "emissions")
    if hasattr(value, "requires_grad"):  # A tensor, on any device and in any precision.
        value = value.detach().cpu()
        value = value if value.element_size() == 8 else value.float()
    array = as_numbers(value)
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim != 2:
        raise Unfit(ValueError, f"must be frames x tokens, not of shape {array.shape}")
    dtype = FLOAT64 if array.dtype == FLOAT64 else FLOAT32
    return np.array(
        array,
        dtype,
        order="C",
        copy=None if array.flags.writeable and array.flags.aligned else True,
    )


Emissions: TypeAlias = Annotated[Any, as_matrix]


def _as_tokens(value: Any) -> Tokens:
    tokens = (
        value
        if isinstance(value, Tokens)
        else Tokens.load(value)
        if is_path(value)
        else Tokens(value)
    )
    if tokens.blank is None:
        raise Unfit(
            ValueError,
            "has no token that is plainly the blank; give it with Tokens(..., blank=INDEX)",
        )
    if tokens[tokens.blank].isalpha() and len(tokens[tokens.blank]) == 1:
        named = Tokens(tokens.symbols).blank
        if named is not None and len(tokens[named]) > 1:
            problem = f"the blank is given as {tokens[tokens.blank]!r}, but {tokens[named]!r}"
            warnings.warn(f"{problem}, at index {named}, looks like it", stacklevel=5)
    return tokens


TokensWithBlank: TypeAlias = Annotated[Any, _as_tokens]


def normalisers(scores: Array, tokens: Tokens) -> Array:
    """What to take from each frame to make log-probabilities, so that logits serve as well."""
    if scores.shape[1] != len(tokens):
        hint = "; it looks transposed" if len(scores) == len(tokens) else ""
        if scores.shape[1] == len(tokens) + 1:
            hint = f"; if the last is the blank, give blank={len(tokens)} with the tokens"
        raise Unfit(
            ValueError,
            f"has {scores.shape[1]} columns, but there are {len(tokens)} tokens{hint}",
            "emissions",
        )
    tops, totals = np.empty(len(scores)), np.empty(len(scores))
    total = log_sum_rows(scores, np.arange(len(scores)), tops, totals)
    if not -np.inf < total < np.inf:
        frame = int(np.isinf(tops).argmax())
        problem = "NaN or +inf" if tops[frame] > 0 else "only -inf"
        raise Unfit(ValueError, f"has {problem} in frame {frame}", "emissions")
    if (
        len(scores)
        and tops[0] > 0
        and scores.min() >= 0
        and abs(scores.sum(axis=1) - 1).max() < 0.02
    ):
        raise Unfit(
            ValueError, "holds probabilities; pass their logarithms, or logits", "emissions"
        )
    return tops + np.log(totals)


def word_span(text: str, runs: list[tuple[int, int, float]], wildcard: bool = False) -> Span:
    """From each token's start, end and total log-probability."""
    frames, total = 0, 0.0
    for start, end, score in runs:
        frames, total = frames + end - start, total + score
    return Span(text, runs[0][0], runs[-1][1], min(math.exp(total / frames), 1.0), wildcard)
