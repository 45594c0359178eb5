"""The criteria as modules. All take their batches as `torch.nn.CTCLoss` does."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from torch import Tensor

from gtnpy import criterion
from gtnpy.core.arguments import (
    ArgumentError,
    Count,
    Flag,
    Number,
    Penalty,
    as_float,
    as_penalty,
    checked,
    convert_argument,
    instance_of,
    list_of,
)
from gtnpy.criterion import otc, stc
from gtnpy.criterion.checks import LossInputError, check_classes
from gtnpy.criterion.pieces import Blank, Pieces
from gtnpy.graph import Graph, snapshot
from gtnpy.recursions.base import Recursion
from gtnpy.recursions.transcripts import OTC, STC, Options
from gtnpy.recursions.with_graphs import Asg, Mmi, PieceOptions, PieceTransducer
from gtnpy.torch.batches import (
    Reduction,
    Targets,
    Texts,
    batch_major,
    or_the_most,
    reduced,
    transcripts,
)
from gtnpy.torch.bridge import GraphTensors, frame_counts, pack_graphs, with_weights
from gtnpy.torch.columns import Gathered, gather_if_distant, gather_targets
from gtnpy.torch.ctc import ctc_loss
from gtnpy.torch.evaluation import evaluate
from gtnpy.torch.histories import Outputs
from gtnpy.torch.library import with_torchs_threads
from gtnpy.torch.modes import eager
from gtnpy.torch.origins import Witness, followed_weights, sources_behind
from gtnpy.torch.softmax import log_sum_exp
from gtnpy.torch.sources import TensorSource
from gtnpy.torch.tensors import Integers, Scores, all_on_cpu, as_options, on_cpu


class CTCLoss(torch.nn.CTCLoss):
    """`torch.nn.CTCLoss`, computed by `gtnpy.torch.ctc_loss`, whose arguments it takes."""

    delay_penalty = 0.0

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        delay_penalty: float = 0.0,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        self.delay_penalty = delay_penalty

    def forward(
        self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any
    ) -> Tensor:
        """The loss of a batch. The arguments are the first four of `ctc_loss`."""
        batch = (log_probs, targets, input_lengths, target_lengths)
        reduction: Any = self.reduction
        return ctc_loss(
            *batch, self.blank, reduction, self.zero_infinity, delay_penalty=self.delay_penalty
        )


class _Loss(torch.nn.Module):
    """`transitions` is the parameter for the weights of `structure`, if the loss learns any."""

    _recursion: Recursion

    def __init__(
        self, reduction: str, zero_infinity: bool, batch_first: bool, structure: Graph | None
    ) -> None:
        super().__init__()
        self.reduction = reduction
        self.zero_infinity = zero_infinity
        self.batch_first = batch_first
        self.structure = None
        self.transitions: Tensor | None = None
        if structure is not None:
            self.structure = structure.detach()
            self.transitions = torch.nn.Parameter(torch.tensor(structure.weights_to_numpy()))

    def _prepare(self) -> None:
        """Sets `_recursion`, which belongs to this process and so is not pickled."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_recursion"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._prepare()

    def _scores(self, log_probs: Tensor, num_classes: int | None = None) -> Tensor:
        scores = batch_major(log_probs, self.batch_first)
        check_classes(scores.shape[2], num_classes, "log_probs")
        return scores

    def _emissions(
        self, log_probs: Tensor, lengths: Tensor | None, num_classes: int
    ) -> list[Graph]:
        scores = self._scores(log_probs, num_classes)
        return TensorSource(scores, frame_counts(scores, lengths, "input_lengths")).graphs()

    def _learned(self) -> Any:
        if self.structure is None or self.transitions is None:
            return None
        return with_weights(self.structure, self.transitions)

    def _shared_weights(self) -> list[Tensor]:
        return [] if self.transitions is None else [on_cpu(self.transitions).reshape(1, -1)]

    def _losses(
        self, floats: Sequence[Tensor], integers: Sequence[Tensor], options: Tensor
    ) -> Tensor:
        if any(tensor.dtype == torch.float64 for tensor in floats):
            floats = [tensor.double() for tensor in floats]
        return evaluate(self._recursion.key, list(floats), list(integers), options)

    def _result(self, losses: Tensor, log_probs: Tensor, lengths: Tensor | None) -> Tensor:
        return reduced(losses, self.reduction, self.zero_infinity, lengths).to(log_probs.device)


class ASGLoss(_Loss):
    """The ASG loss, which has no blank and learns the transitions between tokens.

    The parameter `transitions` holds the weights of `criterion.ngram_graph(num_tokens, order)`, and
    the loss is `criterion.asg_loss`.

    Args:
        num_tokens: The number of classes.
        order: That of the transitions, so 2 for bigrams.
        reduction: "none" for a loss for each item, "sum", or "mean", which divides each loss by its
            target's length first.
        zero_infinity: Whether an infinite loss becomes 0.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
    """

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
        self._prepare()

    def _prepare(self) -> None:
        assert self.structure is not None
        self._recursion = Asg(self.structure)

    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Targets,
        input_lengths: Integers | None = None,
        target_lengths: Integers | None = None,
    ) -> Tensor:
        """The loss of a batch.

        Args:
            log_probs: Frames x batch x classes, or batch x frames x classes if the module is
                `batch_first`.
            targets: Batch x labels with any padding, all targets end to end, or a list of lists.
            input_lengths: Each item's number of frames. By default it has them all.
            target_lengths: Each item's number of labels. Lists of lists need none.

        Returns:
            The loss, on the input's device. An item that cannot be aligned gives inf and a zero
            gradient.
        """
        scores = self._scores(log_probs, self.num_tokens)
        given = transcripts(scores, targets, input_lengths, target_lengths)
        floats = [on_cpu(scores), *self._shared_weights()]
        losses = self._losses(floats, given, as_options([self.num_tokens]))
        return self._result(losses, log_probs, given.target_lengths)

    @eager
    @checked
    def decode(self, log_probs: Scores, input_lengths: Integers | None = None) -> list[list[int]]:
        """A list of each item's best tokens, with repeats merged. The arguments are as for the loss."""
        with torch.no_grad():
            emissions = self._emissions(log_probs, input_lengths, self.num_tokens)
            return with_torchs_threads(lambda: criterion.asg_decode(emissions, [self._learned()]))


def _log_sum_except(scores: Tensor, is_left_out: Tensor) -> Tensor:
    """A column for all other classes together, on the CPU. The mask is items x classes."""
    return log_sum_exp(scores.masked_fill(is_left_out[:, None], -torch.inf)).cpu()


def _with_other_tokens(scores: Tensor, gathered: Gathered) -> Tensor:
    """The gathered scores, each class once, and a last column for the classes that were left behind."""
    if gathered.columns is None:
        return gathered.scores
    batch, _, num_classes = scores.shape
    places = gathered.columns.remainder(num_classes + 1)  # The last is for no class.
    is_gathered = places.new_zeros((batch, num_classes + 1), dtype=torch.bool).scatter(
        1, places, True
    )
    others = _log_sum_except(scores, is_gathered[:, :-1])
    is_padding = gathered.integers[-1][:, None] < 0
    return torch.cat([gathered.scores.masked_fill(is_padding, -torch.inf), others], 2)


class STCLoss(_Loss):
    """The STC loss, for transcripts that have tokens missing. It is `criterion.stc_loss`.

    Args:
        blank: The blank's class.
        penalty: What each token that the target lacks adds to a path's score. It is an attribute,
            so that training can move it towards 0.
        reduction: "none" for a loss for each item, "sum", or "mean", which divides each loss by its
            target's length first.
        zero_infinity: Whether an infinite loss becomes 0.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
    """

    @checked
    def __init__(
        self,
        blank: Count = 0,
        penalty: Number = stc.DEFAULT_PENALTY,
        *,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        super().__init__(reduction, zero_infinity, batch_first, None)
        self.blank = blank
        self.penalty = penalty
        self._prepare()

    def _prepare(self) -> None:
        self._recursion = STC

    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Targets,
        input_lengths: Integers | None = None,
        target_lengths: Integers | None = None,
    ) -> Tensor:
        """The loss of a batch. The arguments are those of `ASGLoss.forward`."""
        scores = self._scores(log_probs)
        _check_blank(self.blank, scores)
        given = transcripts(scores, targets, input_lengths, target_lengths)
        penalty = convert_argument("STCLoss", 2, "penalty", as_float, self.penalty)
        options = as_options(Options(scores.shape[0], scores.shape[2], self.blank, penalty))
        gathered = gather_targets(STC.key, scores, given, options)
        losses = self._losses([_with_other_tokens(scores, gathered)], gathered.integers, options)
        return self._result(losses, log_probs, given.target_lengths)


def _check_blank(blank: int, scores: Tensor) -> None:
    if blank >= scores.shape[2]:
        problem = f"has {scores.shape[2]} classes, but the blank is {blank}"
        raise ArgumentError(LossInputError, problem, "log_probs")


class OTCLoss(_Loss):
    """The OTC loss, which is CTC for transcripts with tokens missing, added or wrong.

    A star, which stands for any token, may be inserted anywhere or take any token's place. Its
    probability is the mean of all but the blank's, so the model needs no class for it. The
    penalties are attributes, so that training can move them towards 0.

    Args:
        blank: The blank's class.
        insertion_penalty: What a star adds to a path's score between two tokens. -inf forbids that.
        bypass_penalty: The same for a star in place of a token.
        reduction: "none" for a loss for each item, "sum", or "mean", which divides each loss by its
            target's length first.
        zero_infinity: Whether an infinite loss becomes 0.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
    """

    @checked
    def __init__(
        self,
        blank: Count = 0,
        insertion_penalty: Penalty = otc.DEFAULT_PENALTY,
        bypass_penalty: Penalty = otc.DEFAULT_PENALTY,
        *,
        reduction: Reduction = "mean",
        zero_infinity: Flag = False,
        batch_first: Flag = False,
    ) -> None:
        super().__init__(reduction, zero_infinity, batch_first, None)
        self.blank = blank
        self.insertion_penalty = insertion_penalty
        self.bypass_penalty = bypass_penalty
        self._prepare()

    def _prepare(self) -> None:
        self._recursion = OTC

    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Targets,
        input_lengths: Integers | None = None,
        target_lengths: Integers | None = None,
    ) -> Tensor:
        """The loss of a batch. The arguments are those of `ASGLoss.forward`."""
        scores = self._scores(log_probs)
        _check_blank(self.blank, scores)
        batch, _, num_classes = scores.shape
        given = transcripts(scores, targets, input_lengths, target_lengths)
        insertion = convert_argument(
            "OTCLoss", 2, "insertion_penalty", as_penalty, self.insertion_penalty
        )
        bypass = convert_argument("OTCLoss", 3, "bypass_penalty", as_penalty, self.bypass_penalty)
        options = as_options(Options(batch, num_classes, self.blank, insertion, bypass))
        gathered = gather_targets(OTC.key, scores, given, options)

        is_blank = torch.arange(num_classes, device=scores.device) == self.blank
        sums = _log_sum_except(scores, is_blank[None])
        # As a tensor, since older compilers of torch cannot take the log of a symbolic size.
        stars = sums - sums.new_ones(num_classes - 1).sum().clamp(min=1).log()
        losses = self._losses([torch.cat([gathered.scores, stars], 2)], gathered.integers, options)
        return self._result(losses, log_probs, given.target_lengths)


class TransducerLoss(_Loss):
    """A loss that sums over every split of a target into word pieces. It is not RNN-T.

    It is `criterion.transducer_loss`.

    Args:
        pieces: Class i is `pieces[i]`, which is a string or a list of integers. The blank comes
            after them.
        blank: An "optional" blank is CTC's. A "forced" one comes before, between and after the
            pieces. With "none" there is no blank class.
        order: If above 0, the order of n-gram transitions between classes, which are then learned.
        reduction: "none" for a loss for each item, "sum", or "mean", which divides each loss by its
            target's length first.
        zero_infinity: Whether an infinite loss becomes 0.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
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
        self._prepare()

    def _prepare(self) -> None:
        self._recursion = PieceTransducer(self.pieces, self.blank, self.structure)

    @checked
    def forward(
        self,
        log_probs: Scores,
        targets: Texts,
        input_lengths: Integers | None = None,
        target_lengths: Integers | None = None,
    ) -> Tensor:
        """The loss of a batch. The arguments are those of `ASGLoss.forward`.

        If the pieces are strings, the targets are a list of strings.
        """
        scores = self._scores(log_probs, self.num_classes)
        given = transcripts(scores, targets, input_lengths, target_lengths)
        options = as_options(PieceOptions(scores.shape[0], int(targets.are_texts)))
        if self.transitions is None:
            gathered = gather_if_distant(self._recursion.key, scores, given, options)
        else:  # The sum over all sequences reads every class.
            gathered = Gathered(on_cpu(scores), list(given))
        losses = self._losses(
            [gathered.scores, *self._shared_weights()], gathered.integers, options
        )
        return self._result(losses, log_probs, given.target_lengths)

    @eager
    @checked
    def decode(self, log_probs: Scores, input_lengths: Integers | None = None) -> list[list[int]]:
        """A list of each item's best pieces, as indexes. The arguments are as for the loss."""
        with torch.no_grad():
            emissions = self._emissions(log_probs, input_lengths, self.num_classes)
            options = {"pieces": self.pieces, "blank": self.blank, "transitions": self._learned()}
            return with_torchs_threads(lambda: criterion.transducer_decode(emissions, **options))


def _as_numerators(value: Any) -> GraphTensors:
    if isinstance(value, GraphTensors):
        return value
    return pack_graphs([value] if isinstance(value, Graph) else list_of(instance_of(Graph))(value))


class MMILoss(_Loss):
    """The lattice-free MMI loss against one denominator graph. It is `criterion.mmi_loss`.

    Make the numerators from the attribute `denominator`, so that they have the same weights.

    Args:
        denominator: A graph over the classes that accepts every transcript. It may have epsilon
            arcs, but no cycle of them. If it is `with_weights(graph, tensor)` of a leaf tensor,
            that tensor is trained, and is read at each call.
        learn: Whether the denominator's weights become a new parameter, `transitions`.
        reduction: "none" for a loss for each item, "sum", or "mean" over the items.
        zero_infinity: Whether an infinite loss becomes 0.
        batch_first: Whether the input is batch x frames x classes, and not frames x batch x
            classes.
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
        self._witness: Witness | None = None  # If it was computed from tensors.
        if followed is not None:
            self.structure = self._fixed
            del self.transitions
            self.transitions = followed
        elif sources:
            self._fixed = denominator
            self._witness = Witness(sources)
        self._prepare()

    def _prepare(self) -> None:
        self._recursion = Mmi(self._fixed)
        self._fixed_weights = torch.from_numpy(snapshot(self._fixed).weights)[None]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "denominator" in state:  # As 0.1.0 pickled it.
            state["_fixed"] = state.pop("denominator")
        if "_witness" not in state:
            state["_witness"] = None if state.pop("_versions", None) is None else Witness(None)
        super().__setstate__(state)

    @property
    def denominator(self) -> Graph:
        """The denominator with its present weights, through which gradients reach their tensors."""
        if self._witness is not None and self._witness.has_seen_a_change():
            raise RuntimeError(
                "MMILoss: the denominator was computed from tensors that have changed or been "
                "copied since; make it and the loss again at each step, or detach() it"
            )
        return self._learned() or self._fixed

    @eager
    def _computed_weights(self) -> list[Tensor]:
        return [Outputs([snapshot(self.denominator)]).tensor()[None]]

    def _shared_weights(self) -> list[Tensor]:
        if self._witness is not None:
            return self._computed_weights()
        return super()._shared_weights() or [self._fixed_weights]

    @checked
    def forward(
        self,
        log_probs: Scores,
        numerators: Annotated[Any, _as_numerators, "Sequence[Graph] | GraphTensors"],
        input_lengths: Integers | None = None,
    ) -> Tensor:
        """The loss of a batch.

        Args:
            log_probs: Frames x batch x classes, or batch x frames x classes if the module is
                `batch_first`.
            numerators: A graph of each item's transcript, or `pack_graphs` of that list, which a
                compiled model takes without a break.
            input_lengths: Each item's number of frames. By default it has them all.

        Returns:
            The loss, on the input's device. An item that cannot be aligned gives inf and a zero
            gradient.
        """
        scores = self._scores(log_probs)
        batch, num_frames, num_classes = scores.shape
        if len(numerators.weights) != batch:
            problem = f"has {len(numerators.weights)} graphs for a batch of {batch}"
            problem += "; for scores of batch x frames x classes, pass batch_first=True"
            raise ArgumentError(LossInputError, problem, "numerators")
        structure = (numerators.arcs, numerators.node_flags, numerators.bounds)
        integers = all_on_cpu([or_the_most(input_lengths, batch, num_frames), *structure])
        options = as_options([num_classes])
        gathered = gather_if_distant(self._recursion.key, scores, integers, options)
        floats = [gathered.scores, on_cpu(numerators.weights), *self._shared_weights()]
        return self._result(self._losses(floats, gathered.integers, options), log_probs, None)
