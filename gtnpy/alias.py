"""Standing in for GTN in code that cannot be edited."""

import sys


def install_as_gtn() -> None:
    """Makes `import gtn`, and `import gtn.criterion` and the like, give gtnpy in this process."""
    present = sys.modules.get("gtn")
    if present is not None and present is not sys.modules["gtnpy"]:
        raise RuntimeError("install_as_gtn(): GTN itself is already imported; call this before")
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "gtnpy":
            sys.modules["gtn" + name.removeprefix("gtnpy")] = module
