"""Minimum word error rate training, written with public operations as a pattern for one's own."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from gtnpy.core.arguments import (
    ArgumentError,
    Items,
    as_float,
    as_int,
    as_ints,
    as_items,
    as_numbers,
    checked,
    convert_argument,
    wrong_type,
)
from gtnpy.criterion.checks import LossInputError
from gtnpy.graph import Graph
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.listing.nbest import nbest
from gtnpy.ops.scores import forward_score
from gtnpy.speech.text.error_rates import edit_distance, word_errors
from gtnpy.torch.batches import Reduction, reduced
from gtnpy.torch.bridge import to_tensor
from gtnpy.torch.modes import eager
from gtnpy.torch.tensors import full_precision


def _expected_errors(scores: Tensor, errors: Tensor) -> Tensor:
    """Along the last axis. A hypothesis of -inf is absent, and an item with none gives inf."""
    is_present = scores != -torch.inf
    has_any = is_present.any(-1)
    probabilities = scores.where(has_any[..., None], 0).softmax(-1)
    expected = (probabilities * errors.where(is_present, 0)).sum(-1)
    return expected.where(has_any, torch.inf)


def _count_errors(hypothesis: Graph, reference: Any, words: Sequence[str] | None) -> int:
    labels = viterbi_path(hypothesis).olabels
    labels = labels[labels >= 0]
    if not isinstance(reference, str):
        return edit_distance(as_ints(reference).tolist(), labels.tolist())
    if words is None:
        raise ArgumentError(TypeError, "is a text, which needs words= to name the labels")
    if labels.max(initial=-1) >= len(words):
        raise ArgumentError(
            ValueError, f"meets the label {labels.max()}, which words= does not name"
        )
    return word_errors(reference, [words[label] for label in labels])


def _as_hypotheses(value: Any, n: int) -> list[Graph]:
    if isinstance(value, Graph):
        return nbest(value, n, unique=True)
    if not (isinstance(value, (list, tuple)) and all(isinstance(each, Graph) for each in value)):
        raise wrong_type("a lattice, or a list of graphs", value)
    return list(value)


def _padded(rows: Sequence[Any]) -> np.ndarray[Any, Any]:
    matrix = np.zeros((len(rows), max(map(len, rows), default=0)))
    for own, row in zip(matrix, rows, strict=True):
        own[: len(row)] = row
    return matrix


def _each(function: Any, name: str, *lists: Sequence[Any]) -> list[Any]:
    """Errors name the argument and the item."""
    if len(lists[-1]) != len(lists[0]):
        problem = f"has {len(lists[-1])} entries for a batch of {len(lists[0])}"
        raise ArgumentError(LossInputError, problem, name)
    results: list[Any] = []
    try:
        for arguments in zip(*lists, strict=True):
            results.append(function(*arguments))
    except ArgumentError as error:
        error.name = name
        raise error.at(len(results)) from None
    return results


def _as_errors(value: Any) -> Any:
    return value if isinstance(value, Tensor) else as_items(value)


def _own_errors(hypotheses: list[Graph], errors: Any) -> Any:
    counts = list(map(as_float, as_items(errors)))
    if len(counts) != len(hypotheses):
        problem = f"has {len(counts)} counts for {len(hypotheses)} hypotheses"
        raise ArgumentError(LossInputError, problem)
    return counts


@eager
def _scores_and_errors(
    batch: list[Any], references: list[Any] | None, errors: Any, words: Any, n: int
) -> tuple[Tensor, Tensor]:
    """Of graphs, as batch x hypotheses."""
    lists = _each(lambda item: _as_hypotheses(item, n), "hypotheses", batch)
    if references is None:
        counts = _each(_own_errors, "errors", lists, errors)
    else:
        counts = _each(
            lambda own, reference: [_count_errors(each, reference, words) for each in own],
            "references",
            lists,
            references,
        )
    scores = to_tensor(forward_score([hypothesis for own in lists for hypothesis in own]))
    matrix = torch.from_numpy(_padded(counts)).to(scores)
    is_present = torch.from_numpy(_padded([[1] * len(own) for own in lists]) > 0).to(scores.device)
    return torch.full_like(matrix, -torch.inf).masked_scatter(is_present, scores), matrix


@checked
def mwer_loss(
    hypotheses: Any,
    references: Items | None = None,
    *,
    errors: Annotated[Any, _as_errors, "Tensor | Sequence[Sequence[float]]"] | None = None,
    words: Any = None,
    n: Annotated[int, lambda count: as_int(count, 1)] = 8,
    reduction: Reduction = "mean",
) -> Tensor:
    """The expected number of errors of each item's hypotheses, drawn in proportion to exp(score).

    Args:
        hypotheses: A tensor of batch x n scores, in which -inf marks a missing one. Or an entry for
            each item: a list of graphs, each scored by the sum over its paths, or a lattice.
            Gradients reach the tensors that the graphs were made from.
        references: For graphs, each item's true labels or text, which is compared with each
            hypothesis's outputs without their epsilons.
        errors: In place of `references`, a count for each hypothesis.
        words: A dict from label to word, which texts need.
        n: A lattice stands for this many of its best output strings.
        reduction: "none" for a loss for each item, "sum", or "mean" over the items.

    Returns:
        The loss. An item with no hypothesis gives inf and a zero gradient.
    """
    if (references is None) == (errors is None):
        raise ArgumentError(TypeError, "or errors must be given, but not both", "references")
    if isinstance(hypotheses, (list, tuple)):
        scores, counts = _scores_and_errors(list(hypotheses), references, errors, words, n)
        return reduced(_expected_errors(scores, counts), reduction)
    if not (isinstance(hypotheses, Tensor) and hypotheses.ndim == 2):
        problem = "must be a tensor of batch x n scores, or a list with an entry for each item"
        raise ArgumentError(TypeError, problem, "hypotheses")
    if errors is None:
        raise ArgumentError(TypeError, "must be given for a tensor of scores", "errors")
    scores = hypotheses.to(full_precision(hypotheses))
    if not (isinstance(errors, Tensor) or torch.compiler.is_compiling()):
        errors = convert_argument("mwer_loss", 3, "errors", as_numbers, errors)
    counts = torch.as_tensor(errors, device=scores.device).to(scores.dtype)
    if counts.shape != scores.shape:
        problem = f"must have the scores' shape, {tuple(scores.shape)}, not {tuple(counts.shape)}"
        raise ArgumentError(LossInputError, problem, "errors")
    return reduced(_expected_errors(scores, counts), reduction)
