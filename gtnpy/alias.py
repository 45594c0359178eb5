"""Standing in for GTN in code that cannot be edited."""

import sys


def install_as_gtn() -> None:
    """Makes `import gtn`, and `import gtn.criterion` and the like, give gtnpy in this process."""
    imported = sys.modules.get("gtn")
    if imported is not None and imported is not sys.modules["gtnpy"]:
        raise RuntimeError("install_as_gtn(): GTN itself is already imported; call this before")
    for name, module in list(sys.modules.items()):
        package, dot, submodule = name.partition(".")
        if package == "gtnpy":
            sys.modules[f"gtn{dot}{submodule}"] = module
