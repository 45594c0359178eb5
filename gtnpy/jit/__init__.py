"""Compiling kernels. No other package uses Numba or llvmlite.

Kernels need `decorators`, and may use `lanes` (vectors), `spans` (parts of arrays) and
`gil.interrupted` (Ctrl-C). Lanes and spans are types made with `numba.extending`. The rest changes
how Numba works through its private parts, each of which `patches` checks for.

| Module | Private part | Why the public way will not do |
|---|---|---|
| `cache` | The dispatcher's cache | `cache=True` misses edits to callees in other files |
| `gil` | The lowering pass | `nogil` is all or nothing, and Numba never looks for Ctrl-C |
| `callees` | The code library | Every callee would be optimised twice |
| `decorators` | `_nrt` | Callees would count references in hot loops |
| `decorators` | `no_cfunc_wrapper` | Every kernel would get an entry point that nothing calls |
| `decorators` | The compiler's lock | A lock of our own, taken on Numba's events, can deadlock |
"""
