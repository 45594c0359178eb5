"""Each node's sum or maximum over the paths that reach it, with cycles or without."""
