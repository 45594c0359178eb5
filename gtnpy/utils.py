"""GTN's `utils` module: comparing, drawing, saving and loading graphs."""

from gtnpy.formats.dot import draw, write_dot
from gtnpy.formats.gtn_binary import load, save
from gtnpy.formats.gtn_text import loadtxt, savetxt
from gtnpy.ops.equivalence.compare import equal, isomorphic

__all__ = ["draw", "equal", "isomorphic", "load", "loadtxt", "save", "savetxt", "write_dot"]
