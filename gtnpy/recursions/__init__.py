"""What the losses on tensors compute on the CPU, as functions of NumPy arrays.

A framework normalises and gathers on its own device, and hands a small array to a `Recursion`. That
checks the lengths and targets, which a compiled or vectorised program cannot look at sooner, and gives
each item's value and gradient. `gtnpy.torch` and `gtnpy.jax` only adapt it.
"""
