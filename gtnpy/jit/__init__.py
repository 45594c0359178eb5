"""Compiling kernels. No other package uses Numba or llvmlite.

Kernels need `decorators`, and may use `lanes` (vectors), `spans` (parts of arrays) and
`gil.interrupted` (Ctrl-C). Lanes and spans are types made with `numba.extending`. The rest changes
how Numba works through its private parts, each of which `patches` checks for.

| Module | Private part | Why the public way will not do |
|---|---|---|
| `cache` | The dispatcher's cache | `cache=True` misses edits to callees in other files |
| `gil` | The lowering pass | Ctrl-C becomes a SystemError, and `nogil` is all or nothing |
| `callees` | The code library | The first CTC gradient takes 1.6 times as long to compile |
| `decorators` | `_nrt` | Counting references makes decoding 19 times as slow |
| `decorators` | The compiler's lock | A lock of our own, taken on Numba's events, can deadlock |
"""
