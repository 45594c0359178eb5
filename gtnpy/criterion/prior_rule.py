"""The rule for label priors, which `LabelPrior` follows on graphs and on tensors.

A class's prior is its mean probability over a batch's frames. A frame that is all -inf has no
probabilities, and does not count. Every function takes NumPy arrays or torch tensors, and leaves a
tensor on its device. `library` is the module `numpy` or `torch`.
"""

from types import ModuleType
from typing import Annotated, Any, TypeAlias

from gtnpy.core.arguments import ArgumentError, as_float

FLOOR = 1e-12  # Added to a prior, so that a class which never occurs keeps a finite score.
ArrayOrTensor: TypeAlias = Any


def _as_fraction(value: Any) -> float:
    number = as_float(value)
    if not 0 <= number <= 1:
        raise ArgumentError(ValueError, f"must be from 0 to 1, not {number}")
    return number


Fraction: TypeAlias = Annotated[float, _as_fraction]


def uniform_prior(num_classes: int, library: ModuleType) -> ArrayOrTensor:
    """Where the running prior starts."""
    return library.ones(num_classes) / max(num_classes, 1)


def batch_prior(totals: ArrayOrTensor) -> ArrayOrTensor:
    """The mean, from each class's probabilities summed over the frames. Zeros if there are none."""
    num_frames = totals.sum()  # Each frame's probabilities add up to 1.
    return totals / num_frames.clip(min=0.5)


def updated_prior(
    running_prior: ArrayOrTensor, prior: ArrayOrTensor, momentum: float, library: ModuleType
) -> ArrayOrTensor:
    """The running prior after a batch. One that has NaN, or no frames, leaves it as it was."""
    is_distribution = prior.sum() > 0.5  # The sum is 1, 0 or NaN.
    moved = running_prior + momentum * (prior - running_prior)
    return library.where(is_distribution, moved, running_prior)


def evaluation_prior(running_prior: ArrayOrTensor | None) -> ArrayOrTensor:
    if running_prior is None:
        raise RuntimeError(
            "LabelPrior has no running statistics, which evaluation needs: "
            "make it with track_running_stats=True, or keep it in training mode"
        )
    return running_prior


def divide_by_prior(
    scores: ArrayOrTensor, prior: ArrayOrTensor, scale: float, library: ModuleType
) -> ArrayOrTensor:
    """Log scores, with classes on the last axis, divided by the prior to the power of `scale`."""
    return scores - scale * library.log(prior + FLOOR)
