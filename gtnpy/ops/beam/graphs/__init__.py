"""The beam search through a graph, for `compose(beam=)`.

It has kernels of its own. On a 20,000-word TLG, the decoder's search, whose states and lattice arcs
are far larger than a graph needs, runs at 0.2 to 0.8 times the speed of kaldi-decoder.

A search over T frames takes T + 1 *steps*: step 0 brings in the start nodes, and step t consumes
frame t - 1. Each step then follows epsilon arcs, and prunes. `search.py` is the way in from Python.

Whether an arc or a node is pruned is hard for the processor to predict. So many loops here write
every entry and count only those that stay, which needs no branch.
"""
