"""Dividing emissions by how often each label occurs."""

from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import (
    ArgumentError,
    Count,
    Flag,
    Number,
    as_float,
    as_numbers,
    checked,
    convert_argument,
)
from gtnpy.core.constants import Array
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.custom import Function
from gtnpy.graph import Graph
from gtnpy.ops.creations import emissions_graph

FLOOR = 1e-12  # Added to a prior, so that a label which never occurs stays finite.
NO_STATISTICS = (
    "LabelPrior has no running statistics, which evaluation needs: "
    "make it with track_running_stats=True, or keep it in training mode"
)


def _as_fraction(value: Any) -> float:
    if not 0 <= (number := as_float(value)) <= 1:
        raise ArgumentError(ValueError, f"must be from 0 to 1, not {number}")
    return number


Fraction: TypeAlias = Annotated[float, _as_fraction]


class _Divided(Function):
    """Subtracts scale * log(prior). `probabilities` are the frames' probabilities if it is their mean."""

    def forward(self, *inputs: Any) -> Any:
        self.scale, prior, self.probabilities, *graphs = inputs
        self.prior = prior + FLOOR
        shift = self.scale * np.log(self.prior)
        return [
            emissions_graph((frame_scores(g, "emissions") - shift).astype(g.dtype)) for g in graphs
        ]

    def backward(self, *deltas: Any) -> Any:
        parts = [frame_scores(delta, "delta") for delta in deltas]
        if self.probabilities:
            frames = sum(map(len, parts))
            pull = -self.scale * sum(part.sum(axis=0) for part in parts) / (self.prior * frames)
            pairs = zip(parts, self.probabilities, strict=True)
            parts = [part + p * (pull - (p @ pull)[:, None]) for part, p in pairs]
        return None, None, None, *parts


class LabelPrior:
    """Subtracts `scale` times the log of each class's mean probability from emissions.

    As in batch normalisation, training uses the batch's own mean, differentiates through it, and
    moves `running_prior` towards it by `momentum`. Evaluation uses `running_prior`.
    """

    @checked
    def __init__(
        self,
        num_classes: Count,
        scale: Number = 0.3,
        momentum: Fraction = 0.1,
        track_running_stats: Flag = True,
    ) -> None:
        self.num_classes, self.scale, self.momentum, self.training = (
            num_classes,
            scale,
            momentum,
            True,
        )
        self.running_prior = (
            np.ones(num_classes) / max(num_classes, 1) if track_running_stats else None
        )

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        return {} if self.running_prior is None else {"running_prior": self.running_prior.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.keys() != self.state_dict().keys():
            raise ValueError(f"load_state_dict(): expected {[*self.state_dict()]}, not {[*state]}")
        for value in state.values():
            prior = convert_argument("load_state_dict", 1, "state", as_numbers, value)
            if prior.shape != (self.num_classes,) or not (prior >= 0).all():
                raise ValueError(
                    f"load_state_dict(): the prior must be {self.num_classes} probabilities"
                )
            self.running_prior = prior.astype(np.float64)

    def __call__(self, emissions: Graph | Sequence[Graph]) -> Any:
        """A linear graph for each one given. A list is one batch."""
        results = self._LabelPrior(emissions)
        return results[0] if isinstance(emissions, Graph) else results

    @checked
    def _LabelPrior(self, emissions: OneOrMoreGraphs) -> list[Graph]:
        scores = [frame_scores(graph, "emissions") for graph in emissions]
        for item, each in enumerate(scores):
            if each.shape[1] != self.num_classes:
                problem = f"has {each.shape[1]} classes, not {self.num_classes}"
                raise ArgumentError(ValueError, problem, "emissions").at(item)
        prior: Any = self.running_prior
        probabilities = []
        if self.training and any(map(len, scores)):
            probabilities = [softmax(each)[0] for each in scores]
            prior = sum(each.sum(axis=0) for each in probabilities) / sum(map(len, scores))
            if self.running_prior is not None and np.isfinite(prior).all():
                self.running_prior = self.running_prior + self.momentum * (
                    prior - self.running_prior
                )
        elif self.training:
            return list(emissions)
        elif prior is None:
            raise RuntimeError(NO_STATISTICS)
        return _Divided.apply(self.scale, prior, probabilities, *emissions) if emissions else []
