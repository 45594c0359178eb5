"""An acoustic model's output, as people have it."""

import warnings
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_numbers
from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.criterion.frames import frame_scores
from gtnpy.engine.kernels.rows import log_sum_rows
from gtnpy.formats.files import is_source
from gtnpy.graph import Graph
from gtnpy.speech.frame_kernels import find_silent_columns
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import WILDCARD

_IN_EMPTY_FRAME = -100.0  # The score of every token but the blank, in a frame with no information.
_FEWEST_TO_DOUBT = 100  # Frames that must pass without a blank before a guessed one is doubted.


def as_matrix(value: Any) -> Array:
    if isinstance(value, Graph):
        return frame_scores(value, "emissions")
    if hasattr(value, "requires_grad"):  # A tensor, on any device and in any precision.
        value = value.detach().cpu()
        if value.element_size() != FLOAT64.itemsize:
            value = value.float()
    array = as_numbers(value)
    if array.ndim == 3 and len(array) == 1:  # A batch of one.
        array = array[0]
    if array.ndim != 2:
        raise ArgumentError(ValueError, f"must be frames x tokens, not of shape {array.shape}")
    dtype = FLOAT64 if array.dtype == FLOAT64 else FLOAT32
    is_usable = array.flags.writeable and array.flags.aligned
    return np.array(array, dtype, order="C", copy=None if is_usable else True)


Emissions: TypeAlias = Annotated[Any, as_matrix, "ArrayLike | Graph"]


def _as_tokens(value: Any) -> Tokens:
    if isinstance(value, Tokens):
        tokens = value
    elif is_source(value):
        tokens = Tokens.load(value)
    else:
        tokens = Tokens(value)
    if tokens.blank is None:
        problem = (
            "has no token that is named like a blank; give its index with Tokens(..., blank=INDEX)"
        )
        raise ArgumentError(ValueError, problem)
    blank_symbol = tokens[tokens.blank]
    if len(blank_symbol) == 1 and blank_symbol.isalpha():
        named = Tokens(tokens.symbols).blank
        if named is not None and len(tokens[named]) > 1:
            problem = f"the blank is given as {blank_symbol!r}, but {tokens[named]!r}"
            warnings.warn(f"{problem}, at index {named}, looks like it", stacklevel=5)
    return tokens


TokensWithBlank: TypeAlias = Annotated[Any, _as_tokens, "Tokens | Sequence[str] | PathLike"]


class Frames(NamedTuple):
    """Emissions with a column for each token, of which the blank's stands for all that write nothing.

    `scores` may be the caller's own array, and must not be written to.
    """

    scores: Array
    shifts: Array  # What to take from each frame's scores to make them log-probabilities.
    silent: Array  # The emissions' own column that the blank's score comes from, in each frame.
    is_empty: Array  # The frames that hold no information.


def _log_totals(scores: Array) -> tuple[Array, Array]:
    """Each frame's highest score (inf for NaN), and the log of its total."""
    num_frames, width = scores.shape
    best_scores, totals = np.empty((2, num_frames))
    starts = np.arange(num_frames) * width
    if -np.inf < log_sum_rows(scores.ravel(), starts, width, best_scores, totals) < np.inf:
        return best_scores, best_scores + np.log(totals)
    return best_scores, best_scores + np.log(np.fmax(totals, 1))


def _is_empty(scores: Array) -> Array:
    """The frames whose scores are all equal, and so hold no information."""
    return (scores == scores[:, :1]).all(axis=1)


def _is_star(scores: Array, column: int) -> Array:
    """The frames in which a column is the zero that some aligners append for their wildcard."""
    is_zero = scores[:, column] == 0
    if is_zero.any():
        others = np.delete(scores[is_zero], column, axis=1)
        # A real token that is certain has a score of 0 too, but leaves nothing for the others.
        is_padding = others.max(axis=1, initial=-np.inf) == _IN_EMPTY_FRAME
        _, log_totals = _log_totals(others)
        is_zero[is_zero] = (log_totals > -1) | is_padding
    return is_zero


def _ends_in_star(scores: Array) -> bool:
    """A stream's chunk may have no frames to tell by, or only padding. Nothing is lost then."""
    is_empty = _is_empty(scores[:, :-1])
    is_zero = scores[:, -1] == 0
    is_padding = is_empty & (is_zero | (scores[:, -1] == scores[:, 0]))
    if is_padding.all():
        return True
    return bool((is_zero | is_padding).all() and _is_star(scores[~is_padding], -1).any())


def _with_a_column_each(scores: Array, tokens: Tokens) -> Array:
    """Token lists often end in symbols that the model has no columns for, such as #0 or </s>."""
    width = scores.shape[1]
    if width == len(tokens) + 1 and _ends_in_star(scores):
        return np.ascontiguousarray(scores[:, :-1])
    unused = set(range(width, len(tokens)))
    if unused and tokens.blank not in unused:
        needed = [i for i in unused if i not in tokens.special and tokens[i] != WILDCARD]
        if not needed:
            return _widened(scores, len(unused))
    problem = f"has {width} columns, but there are {len(tokens)} tokens"
    if width == len(tokens) + 1:
        problem += f"; if the last is the blank, give blank={len(tokens)} with the tokens"
    elif len(scores) == len(tokens):
        problem += "; it looks transposed"
    raise ArgumentError(ValueError, problem, "emissions")


def _widened(scores: Array, count: int) -> Array:
    """With more columns, of probability 0. A frame with no information stays one."""
    is_empty = _is_empty(scores)[:, None]
    extra = np.where(is_empty, scores[:, :1], -np.inf).astype(scores.dtype)
    return np.hstack((scores, extra.repeat(count, axis=1)))


def _without_star(scores: Array, column: int) -> Array:
    is_star = _is_star(scores, column)
    if not is_star.any():
        return scores
    scores = scores.copy()
    others = np.delete(scores[is_star], column, axis=1)
    scores[is_star, column] = np.where(_is_empty(others), others[:, 0], -np.inf)
    return scores


def _check_values(scores: Array, best_scores: Array, is_empty: Array) -> None:
    if not len(scores):
        return
    if best_scores.max() == np.inf:
        raise ArgumentError(
            ValueError, f"has NaN or +inf in frame {best_scores.argmax()}", "emissions"
        )
    # The first frame with information spares most inputs a pass over all the others.
    first = int(is_empty.argmin())
    if best_scores[first] > 0 and not is_empty[first] and scores[first].min() >= 0:
        real = scores[~is_empty]
        if real.min() >= 0 and abs(real.sum(axis=1) - 1).max() < 0.02:
            problem = "holds probabilities; pass their logarithms, or logits"
            raise ArgumentError(ValueError, problem, "emissions")


def _check_blank(scores: Array, best_scores: Array, is_empty: Array, tokens: Tokens) -> None:
    """Most frames of a CTC model are blank, and it is first or last if it has no name."""
    if len(scores) < _FEWEST_TO_DOUBT:
        return
    is_real = ~is_empty
    if (
        (scores[:, tokens.blank] >= best_scores) & is_real
    ).any() or is_real.sum() < _FEWEST_TO_DOUBT:
        return
    for column in (0, len(tokens) - 1):
        wins = (scores[:, column] >= best_scores)[is_real]
        # A blank comes and goes between the tokens, unlike a token that fills a long silence.
        if wins.mean() > 0.5 and np.count_nonzero(np.diff(wins)) > 10:
            problem = (
                f"never has the blank, {tokens[tokens.blank or 0]!r}, but has {tokens[column]!r} in "
                f"most frames; if that is the blank, give blank={column} with the tokens"
            )
            raise ArgumentError(ValueError, problem, "emissions")


def read_frames(scores: Array, tokens: Tokens) -> Frames:
    """Checks log-probabilities or logits against the tokens, and tidies what models leave in them.

    A special token, such as <noise> or a blank under another name, counts as the blank. So does a
    frame with no information, such as padding.
    """
    if scores.shape[1] != len(tokens):
        scores = _with_a_column_each(scores, tokens)
    blank = tokens.blank or 0
    if WILDCARD in tokens and tokens[blank] != WILDCARD:
        scores = _without_star(scores, tokens.index(WILDCARD))
    best_scores, shifts = _log_totals(scores)
    silent = np.empty(len(scores), np.int32)
    num_to_tidy = find_silent_columns(scores, blank, tokens.special_indexes, silent)
    is_empty = silent < 0
    _check_values(scores, best_scores, is_empty)
    if num_to_tidy:
        silent[is_empty] = blank
        scores = scores.copy()
        scores[:, blank] = scores[np.arange(len(scores)), silent]
        scores[is_empty] = _IN_EMPTY_FRAME
        scores[is_empty, blank] = 0
        shifts[is_empty] = 0
    if tokens.blank_is_guessed:
        _check_blank(scores, best_scores, is_empty, tokens)
    return Frames(scores, shifts, silent, is_empty)
