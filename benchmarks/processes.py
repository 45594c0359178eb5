"""What has to be measured in a process of its own: start-up time and memory."""

import os
import subprocess
import sys
import tempfile
import time

FIRST_GRADIENT = """
import gtnpy as gtn
emissions = gtn.linear_graph(1000, 28)
gtn.backward(gtn.criterion.ctc_loss(emissions, [1, 2, 3] * 33, 0))
emissions.grad()
"""

PEAK = """
def peak():  # In MB, on Linux. getrusage would count the parent process's peak too.
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3
"""

LONG_CTC = """
import time, gtnpy as gtn
from benchmarks import programs
def run(scores):
    emissions = gtn.emissions_graph(scores)
    gtn.backward(gtn.criterion.ctc_loss(emissions, programs.labels(len(scores) // 4, 32), 0))
    return emissions.grad().weights_to_numpy()
run(programs.log_probs(2000, 32))
scores, began = programs.log_probs(60_000, 32), time.perf_counter()
single = run(scores)
print(f"{time.perf_counter() - began:.1f} s and {peak():.0f} MB,", end=" ")
print(f"within {abs(single - run(scores.astype(float))).max():.0e} of float64")
"""

TRAINING = """
import gtnpy as gtn
from benchmarks import programs
transitions = programs.bigram_graph(gtn, 10, programs.log_probs(11, 10))
def step(item):
    emissions = gtn.emissions_graph(programs.log_probs(20 + item % 30, 10))
    gtn.backward(programs.asg_loss(gtn, emissions, transitions, programs.labels(5, 10, item)))
peaks = []
for number in range(10_000):
    gtn.parallel_for(step, [number, number + 1])
    gradient = transitions.grad().weights_to_numpy()
    transitions.set_weights(transitions.weights_to_numpy() - 1e-3 * gradient)
    transitions.zero_grad()
    peaks.append(peak())
print(f"{peaks[100]:.0f} MB after 100, {peaks[-1]:.0f} MB after 10,000")
"""


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def start_up():
    times = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(4):
            began = time.perf_counter()
            run(FIRST_GRADIENT, NUMBA_CACHE_DIR=cache)
            times.append(time.perf_counter() - began)
    return f"{times[0]:.1f} s with nothing compiled, then {sorted(times[1:])[1]:.2f} s"


FIGURES = {
    "Start-up: a new process's first CTC gradient": start_up,
    "Memory: a CTC gradient at 60,000 frames and 15,000 labels": lambda: run(PEAK + LONG_CTC),
    "Memory: training steps": lambda: run(PEAK + TRAINING),
}
