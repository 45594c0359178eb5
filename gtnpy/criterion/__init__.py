"""Sequence losses, each written with graph ops: graphs in, a scalar graph out."""

from gtnpy.criterion.asg import asg_decode, asg_loss, ngram_graph
from gtnpy.criterion.ctc import ctc_graph, ctc_loss
from gtnpy.criterion.mmi import mmi_loss
from gtnpy.criterion.otc import otc_graph, otc_loss
from gtnpy.criterion.pieces import transducer_decode, transducer_loss
from gtnpy.criterion.prior import LabelPrior
from gtnpy.criterion.rnnt import rnnt_loss
from gtnpy.criterion.stc import stc_loss
from gtnpy.criterion.topologies import ctc_topology

__all__ = [
    "LabelPrior",
    "asg_decode",
    "asg_loss",
    "ctc_graph",
    "ctc_loss",
    "ctc_topology",
    "mmi_loss",
    "ngram_graph",
    "otc_graph",
    "otc_loss",
    "rnnt_loss",
    "stc_loss",
    "transducer_decode",
    "transducer_loss",
]
