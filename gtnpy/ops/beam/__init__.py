"""Frame-synchronous Viterbi beam search, for the decoder and for `compose(beam=)`.

The decoder's search knows nothing of words. A *model* lists the moves from a state, as
`interface.py` sets out. `search.py` is the way in from Python. It calls a model's kernel, which runs
the loop over frames in `frame_loop.py`.

`pruned.py` makes the result of `compose(beam=)`, with the search in `graphs/`.
"""
