"""The criteria as modules. All take their batches as `torch.nn.CTCLoss` does."""

from typing import Any

import numpy as np
import torch

from gtnpy import criterion
from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import ArgumentError, Count, Flag, Number, checked
from gtnpy.core.constants import INT32_MAX
from gtnpy.criterion.checks import LossInputError, check_classes
from gtnpy.criterion.pieces import Blank, Pieces
from gtnpy.criterion.stc import DEFAULT_PENALTY
from gtnpy.graph import Graph
from gtnpy.torch.batches import Lengths, Reduction, Targets, Texts, reduced, separate, unpadded
from gtnpy.torch.bridge import to_tensor, with_weights
from gtnpy.torch.functional import ctc_loss, input_frame_counts
from gtnpy.torch.modes import eager
from gtnpy.torch.origins import followed_weights, leaf_versions, sources_behind
from gtnpy.torch.sources import Scores, Source


class CTCLoss(torch.nn.CTCLoss):
    """`torch.nn.CTCLoss`, computed by `gtnpy.torch.ctc_loss`."""

    def forward(
        self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any
    ) -> torch.Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)  # type: ignore[arg-type]


class _Loss(torch.nn.Module):
    """`transitions` is the parameter for the weights of `structure`, if the loss learns any."""

    def __init__(
        self, reduction: str, zero_infinity: bool, batch_first: bool, structure: Graph | None
    ) -> None:
        super().__init__()
        self.reduction = reduction
        self.zero_infinity = zero_infinity
        self.batch_first = batch_first
        self.structure = None
        self.transitions: torch.Tensor | None = None
        if structure is not None:
            self.structure = structure.detach()
            self.transitions = torch.nn.Parameter(torch.tensor(structure.weights_to_numpy()))

    def _emissions(
        self, log_probs: torch.Tensor, lengths: Any, classes: int | None = None
    ) -> list[Graph]:
        num_frames = input_frame_counts(log_probs, lengths, self.batch_first)
        check_classes(log_probs.shape[2], classes, "log_probs")
        scores = log_probs if self.batch_first else log_probs.transpose(0, 1)
        return Source(scores, num_frames).graphs()

    def _learned(self) -> Any:
        if self.structure is None or self.transitions is None:
            return None
        return with_weights(self.structure, self.transitions)

    def _result(self, losses: list[Graph], log_probs: torch.Tensor, lengths: Any) -> torch.Tensor:
        return reduced(
            to_tensor(losses).to(log_probs.device), self.reduction, self.zero_infinity, lengths
        )


class ASGLoss(_Loss):
    """`criterion.asg_loss`, with `transitions` as the weights of `ngram_graph(num_tokens, order)`."""

    @checked
    def __init__(
        self,
        num_tokens: Count,
        order: Count = 2,
        *,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        super().__init__(
            reduction, zero_infinity, batch_first, criterion.ngram_graph(num_tokens, order)
        )
        self.num_tokens = num_tokens

    @eager
    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Targets,
        input_lengths: Lengths | None = None,
        target_lengths: Lengths | None = None,
    ) -> torch.Tensor:
        emissions = self._emissions(log_probs, input_lengths, self.num_tokens)
        tokens, lengths = unpadded(targets, target_lengths, len(emissions), self.num_tokens, None)
        losses = criterion.asg_loss(emissions, [self._learned()], separate(tokens, lengths))
        return self._result(losses, log_probs, lengths)

    @eager
    @checked
    def decode(self, log_probs: Scores, input_lengths: Lengths | None = None) -> list[list[int]]:
        """Each item's best tokens."""
        with torch.no_grad():
            emissions = self._emissions(log_probs, input_lengths, self.num_tokens)
            return criterion.asg_decode(emissions, [self._learned()])


class STCLoss(_Loss):
    """`criterion.stc_loss`. `penalty` is an attribute, so that training can move it towards 0."""

    @checked
    def __init__(
        self,
        blank: Count = 0,
        penalty: Number = DEFAULT_PENALTY,
        *,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        super().__init__(reduction, zero_infinity, batch_first, None)
        self.blank = blank
        self.penalty = penalty

    @eager
    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Targets,
        input_lengths: Lengths | None = None,
        target_lengths: Lengths | None = None,
    ) -> torch.Tensor:
        emissions = self._emissions(log_probs, input_lengths)
        classes = log_probs.shape[2]
        if self.blank >= classes:
            raise ArgumentError(
                LossInputError, f"has {classes} classes, but the blank is {self.blank}", "log_probs"
            )
        tokens, lengths = unpadded(targets, target_lengths, len(emissions), classes, self.blank)
        losses = criterion.stc_loss(emissions, separate(tokens, lengths), self.blank, self.penalty)
        return self._result(losses, log_probs, lengths)


class TransducerLoss(_Loss):
    """`criterion.transducer_loss`. An `order` above 0 learns n-gram transitions between classes.

    Targets are strings, or letters as integers if the pieces are.
    """

    @checked
    def __init__(
        self,
        pieces: Pieces,
        blank: Blank = "optional",
        order: Count = 0,
        *,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        classes = pieces.num_classes(blank)
        structure = criterion.ngram_graph(classes, order) if order else None
        super().__init__(reduction, zero_infinity, batch_first, structure)
        self.pieces = pieces
        self.blank = blank
        self.num_classes = classes

    def _options(self) -> dict[str, Any]:
        return {"pieces": self.pieces, "blank": self.blank, "transitions": self._learned()}

    @eager
    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Texts,
        input_lengths: Lengths | None = None,
        target_lengths: Lengths | None = None,
    ) -> torch.Tensor:
        emissions = self._emissions(log_probs, input_lengths, self.num_classes)
        if not (isinstance(targets, list) and isinstance(targets[0], str)):
            targets = separate(*unpadded(targets, target_lengths, len(emissions), INT32_MAX, None))
        elif len(targets) != len(emissions):
            raise ArgumentError(
                LossInputError,
                f"has {len(targets)} entries for a batch of {len(emissions)}",
                "targets",
            )
        losses = criterion.transducer_loss(emissions, targets, **self._options())
        return self._result(losses, log_probs, np.array([len(target) for target in targets]))

    @eager
    @checked
    def decode(self, log_probs: Scores, input_lengths: Lengths | None = None) -> list[list[int]]:
        """Each item's best pieces, as indexes."""
        with torch.no_grad():
            emissions = self._emissions(log_probs, input_lengths, self.num_classes)
            return criterion.transducer_decode(emissions, **self._options())


class MMILoss(_Loss):
    """`criterion.mmi_loss` against one denominator graph. The mean is over items.

    With `learn=True`, the denominator's weights become the parameter `transitions`. If it is
    `with_weights(graph, tensor)` of a leaf tensor, that is `transitions`, and is read at each call.
    Make the numerators from the attribute `denominator`, so that they have the same weights.
    """

    @checked
    def __init__(
        self,
        denominator: Graph,
        *,
        learn: Flag = False,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        sources = sources_behind(denominator)
        followed = followed_weights(denominator)
        if learn and sources and not isinstance(followed, torch.nn.Parameter):
            problem = "would cut the denominator off from the tensors behind it; detach() it first"
            raise ArgumentError(ValueError, problem, "learn")
        super().__init__(reduction, zero_infinity, batch_first, denominator if learn else None)
        self._fixed = denominator.detach()
        self._versions: list[int] | None = None  # Of the tensors that it was computed from.
        if followed is not None:
            self.structure = self._fixed
            del self.transitions
            self.transitions = followed
        elif sources:
            self._fixed = denominator
            self._versions = leaf_versions(sources)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "denominator" in state:  # As 0.1.0 pickled it.
            state["_fixed"] = state.pop("denominator")
            state["_versions"] = None
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def _is_stale(self) -> bool:
        if self._versions is None:
            return False
        sources = sources_behind(self._fixed)
        has_changed = any(source.has_changed() for source in sources)
        return has_changed or leaf_versions(sources) != self._versions

    @property
    def denominator(self) -> Graph:
        """The denominator with its present weights, through which gradients reach their tensors."""
        if self._is_stale():
            raise RuntimeError(
                "MMILoss: the denominator was computed from tensors that have changed or been "
                "copied since; make it and the loss again at each step, or detach() it"
            )
        return self._learned() or self._fixed

    @eager
    @checked
    def forward(
        self, log_probs: Scores, numerators: OneOrMoreGraphs, input_lengths: Lengths | None = None
    ) -> torch.Tensor:
        emissions = self._emissions(log_probs, input_lengths)
        if len(numerators) != len(emissions):
            raise ArgumentError(
                LossInputError,
                f"has {len(numerators)} graphs for a batch of {len(emissions)}",
                "numerators",
            )
        return self._result(
            criterion.mmi_loss(emissions, numerators, [self.denominator]), log_probs, None
        )
