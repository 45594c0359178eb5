"""Compile every kernel now, so that later runs start at once."""

import argparse
import importlib
import importlib.util

import numpy as np

from gtnpy.cli.warmup_cases import EXERCISES


def run(options: argparse.Namespace) -> int:
    exercises = dict(EXERCISES)
    if importlib.util.find_spec("torch"):
        exercises["torch"] = importlib.import_module("gtnpy.torch.warmup_cases").batch
    for name, exercise in exercises.items():
        for dtype in (np.float32, np.float64):
            exercise(dtype)
        print(f"ready: {name}", flush=True)
    return 0
