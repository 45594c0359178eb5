"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports a module, or says how to install it, alone or as gtnpy's `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        missing_package = (error.name or "").partition(".")[0]
        if missing_package != package:  # It is installed, but something that it needs is not.
            raise
        raise ModuleNotFoundError(
            f"this needs {package}: run `pip install {package}`, "
            f"or `pip install '.[{extra}]'` in gtnpy's folder",
            name=package,
        ) from None
