"""PyTorch: graph computations as differentiable functions of tensors, and ready-made losses."""

from gtnpy.core.extras import require

require("torch", "torch")

from gtnpy.torch.bridge import GraphTensors, emissions_graphs, pack_graphs, to_tensor, with_weights  # noqa: E402
from gtnpy.torch.ctc import ctc_loss, forced_align  # noqa: E402
from gtnpy.torch.modules import ASGLoss, CTCLoss, MMILoss, OTCLoss, STCLoss, TransducerLoss  # noqa: E402
from gtnpy.torch.mwer import mwer_loss  # noqa: E402
from gtnpy.torch.prior import LabelPrior  # noqa: E402
from gtnpy.torch.pruned import (  # noqa: E402
    do_rnnt_pruning,
    get_rnnt_prune_ranges,
    rnnt_loss_pruned,
    rnnt_loss_simple,
    rnnt_loss_smoothed,
)
from gtnpy.torch.softmax import log_softmax_at  # noqa: E402
from gtnpy.torch.transducers import rnnt_loss, tdt_loss  # noqa: E402

__all__ = [
    "ASGLoss",
    "CTCLoss",
    "GraphTensors",
    "LabelPrior",
    "MMILoss",
    "OTCLoss",
    "STCLoss",
    "TransducerLoss",
    "ctc_loss",
    "do_rnnt_pruning",
    "emissions_graphs",
    "forced_align",
    "get_rnnt_prune_ranges",
    "log_softmax_at",
    "mwer_loss",
    "pack_graphs",
    "rnnt_loss",
    "rnnt_loss_pruned",
    "rnnt_loss_simple",
    "rnnt_loss_smoothed",
    "tdt_loss",
    "to_tensor",
    "with_weights",
]
