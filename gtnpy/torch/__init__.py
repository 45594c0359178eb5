"""PyTorch: graph computations as differentiable functions of tensors, and ready-made losses."""

from gtnpy.core.extras import require

require("torch", "torch")

from gtnpy.torch.bridge import emissions_graphs, to_tensor, with_weights  # noqa: E402
from gtnpy.torch.functional import ctc_loss, forced_align, rnnt_loss  # noqa: E402
from gtnpy.torch.modules import ASGLoss, CTCLoss, MMILoss, STCLoss, TransducerLoss  # noqa: E402
from gtnpy.torch.prior import LabelPrior  # noqa: E402

__all__ = [
    "ASGLoss",
    "CTCLoss",
    "LabelPrior",
    "MMILoss",
    "STCLoss",
    "TransducerLoss",
    "ctc_loss",
    "emissions_graphs",
    "forced_align",
    "rnnt_loss",
    "to_tensor",
    "with_weights",
]
