"""CTC decoding: finding the words that are spoken.

`decoder.py` is the way in. It builds the arrays in `model.py` from the tokens, the vocabulary and
the hotwords. `moves.py` lists the moves through them for the beam search of `gtnpy.ops.beam`.
`transcript.py` and `lattices.py` turn what the search leaves into sentences and graphs.
"""
