"""The record of how weights were computed, and the gradients that flow back along it.

It works on arrays. `gtnpy.autograd` is its interface for graphs.
"""
