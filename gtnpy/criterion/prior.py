"""Dividing emissions graphs by how often each label occurs."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import (
    ArgumentError,
    Count,
    Flag,
    Number,
    as_numbers,
    checked,
    convert_argument,
)
from gtnpy.core.constants import Array
from gtnpy.criterion import prior_rule
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.criterion.prior_rule import Fraction
from gtnpy.custom.function import Function
from gtnpy.graph import Graph
from gtnpy.ops.creations import emissions_graph


class _Batch(NamedTuple):
    """What a prior in training is the mean of."""

    probabilities: list[Array]  # Frames x classes, for each item.
    num_frames: float  # Those that count.


class _DivideByPrior(Function):
    """Takes the scale, the prior, the `_Batch` that it depends on or None, and then the graphs."""

    def forward(self, *inputs: Any) -> list[Graph]:
        self.scale, self.prior, self.batch, *graphs = inputs
        results = []
        for graph in graphs:
            scores = frame_scores(graph, "emissions")
            divided = prior_rule.divide_by_prior(scores, self.prior, self.scale, np)
            results.append(emissions_graph(divided.astype(graph.dtype)))
        return results

    def backward(self, *deltas: Any) -> list[Array | None]:
        gradients = [frame_scores(delta, "delta") for delta in deltas]
        if self.batch is not None:
            gradients = self._add_share_through_prior(gradients)
        return [None, None, None, *gradients]

    def _add_share_through_prior(self, deltas: list[Array]) -> list[Array]:
        """The chain rule through the logarithm, the mean and each frame's softmax."""
        class_deltas = sum(delta.sum(axis=0) for delta in deltas)
        prior_delta = -self.scale * class_deltas / (self.prior + prior_rule.FLOOR)
        probability_delta = prior_delta / max(self.batch.num_frames, 1)
        gradients = []
        for delta, probabilities in zip(deltas, self.batch.probabilities, strict=True):
            frame_means = probabilities @ probability_delta
            gradients.append(delta + probabilities * (probability_delta - frame_means[:, None]))
        return gradients


class LabelPrior:
    """Subtracts `scale` times the log of each class's mean probability from emissions.

    As in batch normalisation, training uses the batch's own mean, differentiates through it, and
    moves `running_prior` towards it by `momentum`. Evaluation uses `running_prior`.

    Args:
        num_classes: The size of the last axis.
        scale: The factor on the log of the prior. 0 changes nothing.
        momentum: How far each training batch moves the running prior, from 0 to 1.
        track_running_stats: Whether to keep the running prior, which evaluation needs.
    """

    @checked
    def __init__(
        self,
        num_classes: Count,
        scale: Number = 0.3,
        momentum: Fraction = 0.1,
        track_running_stats: Flag = True,
    ) -> None:
        self.num_classes = num_classes
        self.scale = scale
        self.momentum = momentum
        self.training = True
        self.running_prior: Array | None = None
        if track_running_stats:
            self.running_prior = prior_rule.uniform_prior(num_classes, np)

    def train(self, mode: bool = True) -> Self:
        """Switches to training, or with False to evaluation."""
        self.training = mode
        return self

    def eval(self) -> Self:
        """Switches to evaluation, which uses the running prior."""
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """The running prior, in a dict that `load_state_dict` takes."""
        if self.running_prior is None:
            return {}
        return {"running_prior": self.running_prior.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restores the running prior from what `state_dict` gave."""
        expected = self.state_dict()
        if state.keys() != expected.keys():
            raise ValueError(f"load_state_dict(): expected {list(expected)}, not {list(state)}")
        if self.running_prior is None:
            return
        prior = convert_argument("load_state_dict", 1, "state", as_numbers, state["running_prior"])
        if prior.shape != (self.num_classes,) or not (prior >= 0).all():
            problem = f"the prior must be {self.num_classes} probabilities"
            raise ValueError(f"load_state_dict(): {problem}")
        self.running_prior = prior.astype(np.float64)

    def __call__(self, emissions: Graph | Sequence[Graph]) -> Any:
        """The emissions less the prior. A list gives a list, and counts as one batch."""
        results = self._LabelPrior(emissions)
        return results[0] if isinstance(emissions, Graph) else results

    # `checked` takes the name for its errors, "LabelPrior()", from this method's.
    @checked
    def _LabelPrior(self, emissions: OneOrMoreGraphs) -> list[Graph]:
        scores = self._checked_scores(emissions)
        if self.training:
            prior, batch = self._observe(scores)
        else:
            prior = prior_rule.evaluation_prior(self.running_prior)
            batch = None
        if not emissions:
            return []
        return _DivideByPrior.apply(self.scale, prior, batch, *emissions)

    def _checked_scores(self, emissions: list[Graph]) -> list[Array]:
        matrices = [frame_scores(graph, "emissions") for graph in emissions]
        for item, scores in enumerate(matrices):
            if scores.shape[1] != self.num_classes:
                problem = f"has {scores.shape[1]} classes, not {self.num_classes}"
                raise ArgumentError(ValueError, problem, "emissions").at(item)
        return matrices

    def _observe(self, matrices: list[Array]) -> tuple[Array, _Batch]:
        """The prior of a training batch. The running prior moves towards it."""
        # A frame that does not count has probabilities of zero.
        probabilities = [softmax(scores).probabilities for scores in matrices]
        totals = np.zeros(self.num_classes)
        for item in probabilities:
            totals += item.sum(axis=0)
        prior = prior_rule.batch_prior(totals)
        if self.running_prior is not None:
            self.running_prior = prior_rule.updated_prior(
                self.running_prior, prior, self.momentum, np
            )
        return prior, _Batch(probabilities, totals.sum())
