"""Drawing paths from a graph: the best few, or at random."""
