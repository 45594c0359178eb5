"""Compiling kernels. No other package uses Numba or llvmlite."""
