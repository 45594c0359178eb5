"""Sequence losses, each written with graph ops: graphs in, a scalar graph out."""

from gtnpy.criterion.ctc import ctc_graph, ctc_loss

__all__ = ["ctc_graph", "ctc_loss"]
