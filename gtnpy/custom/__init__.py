"""Ops that users write: `Function`, with its own gradient, and `checkpoint`, which recomputes."""
