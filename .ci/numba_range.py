"""The two ends of the range of Numba that pyproject.toml allows.

`oldest` prints pip's requirements for the lower end. `check-newest` fails unless the installed Numba
is at the upper end, which would otherwise be allowed without ever being tested.
"""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path


def bound(package: str, comparison: str) -> str:
    """The version that follows `comparison` in a package's requirement."""
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    for requirement in settings["project"]["dependencies"]:
        found = re.match(rf"{package}\b.*{comparison}([\d.]+)", requirement)
        if found:
            return found[1]
    sys.exit(f"pyproject.toml has no {package}{comparison}")


def print_oldest() -> None:
    for package in ("numba", "numpy"):
        print(f"{package}=={bound(package, '>=')}")


def check_newest() -> None:
    major, first_refused_minor = bound("numba", "<").split(".")
    newest = f"{major}.{int(first_refused_minor) - 1}"
    installed = metadata.version("numba")
    if not installed.startswith(f"{newest}."):
        sys.exit(f"pyproject.toml allows Numba {newest}, but the tests would run with {installed}")


if __name__ == "__main__":
    commands = {"oldest": print_oldest, "check-newest": check_newest}
    commands[sys.argv[1]]()
