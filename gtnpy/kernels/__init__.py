"""Numba kernels: arrays in, arrays out. They check no bounds, so their callers check everything."""
