"""Frame-synchronous Viterbi beam search, for `compose(beam=)` and for the decoder.

The search knows nothing of graphs or words. A *model* lists the moves from a state, as
`interface.py` sets out, and `graph_kernels.py` is the simplest one. `search.py` is the way in from
Python. It calls a model's kernel, which runs the loop over frames in `frame_loop.py`.
"""
