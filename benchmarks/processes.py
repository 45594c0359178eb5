"""What has to be measured in a process of its own: start-up time and memory."""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.compositions import memory_of_orders
from benchmarks.harness import peer, speech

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

LEXICON_AND_MODEL = """
import os, time, gtnpy as gtn
from gtnpy.speech import Lexicon, NgramLM, Tokens
os.chdir(os.environ["SPEECH"])
lm, folder = NgramLM.load("lm_20k.arpa.gz"), os.environ["FOLDER"]
options = {"words": lm.words, "disambiguate": True, "backoff": len(lm.words)}
lexicon = Lexicon.load("lexicon_20k.txt").graph(Tokens.load("vocab.json"), **options)
for name, graph in (("L", lexicon), ("G", lm.graph(len(lm.words)))):
    gtn.save(f"{folder}/{name}.gtn", graph)
    gtn.save_openfst(f"{folder}/{name}.fst", graph, label_offset=1)
tiny = gtn.chain_graph([1], [2])
gtn.minimize(gtn.determinize(gtn.compose(tiny, gtn.invert(tiny))))
"""

OUR_PIPELINE = """
import os, time, gtnpy as gtn
graphs, began = [gtn.load(f"{os.environ['FOLDER']}/{name}.gtn").detach() for name in "LG"], time.time()
result = gtn.compose(*graphs)
del graphs
result = gtn.determinize(result, semiring="tropical")
result = gtn.minimize(result, semiring="tropical")
print(f"{time.time() - began:.1f} s, {peak():.0f} MB, {result.num_nodes():,} nodes")
"""

THEIR_PIPELINE = """
import os, time, pywrapfst as fst
(lexicon, model), began = [fst.Fst.read(f"{os.environ['FOLDER']}/{n}.fst") for n in "LG"], time.time()
result = fst.compose(lexicon.copy().arcsort("olabel"), model.copy().arcsort("ilabel"))
del lexicon, model
result = fst.determinize(result)
result.minimize()
print(f"{time.time() - began:.1f} s, {peak():.0f} MB, {result.num_states():,} nodes")
"""

REAL_SPEECH = """
import os, time
began = time.time()
import numpy as np
from gtnpy.speech import Decoder
os.chdir(os.environ["SPEECH"])
lines = [line.split() for line in open("transcripts.txt")]
once = np.concatenate([np.load(f"{os.environ['KIND']}/{line[0]}.npy") for line in lines])
words, hour = [word for line in lines for word in line[1:]], 82
"""

DECODE_AN_HOUR = """
decoder = Decoder("vocab.json", lm="lm_72k.arpa.gz")
decoder.decode(once[:100])
print(f"ready in {time.time() - began:.1f} s and {peak():.0f} MB", end="")
for name, times in (("6 minutes", hour // 10), ("an hour", hour)):
    scores, began = np.tile(once, (times, 1)), time.time()
    decoder.decode(scores)
    print(f"; {name} in {time.time() - began:.2f} s and {peak():.0f} MB", end="")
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


def decoding_graph():
    peer("pywrapfst")
    with tempfile.TemporaryDirectory() as folder:
        run(LEXICON_AND_MODEL, SPEECH=str(speech("")), FOLDER=folder)
        ours, theirs = (run(PEAK + code, FOLDER=folder) for code in (OUR_PIPELINE, THEIR_PIPELINE))
    return f"gtnpy {ours}; OpenFst {theirs}"


def ten_times_larger(folder):
    """Writes a gzipped ARPA model that is ten copies of the real one, each with words of its own."""
    text = gzip.decompress(speech("lm_72k.arpa.gz").read_bytes()).decode()
    _, *sections = re.split(r"\\\d-grams:\n", text.split("\\end")[0])
    larger = Path(folder, "larger.arpa.gz")
    with gzip.open(larger, "wt", compresslevel=1) as file:
        file.write("\\data\\\n")
        for order, section in enumerate(sections, 1):
            file.write(f"ngram {order}={10 * len(section.strip().splitlines())}\n")
        for order, section in enumerate(sections, 1):
            file.write(f"\\{order}-grams:\n")
            marked = re.sub(r"(?<=[ \t])(?=[^-\d\s])", "@", section)
            file.writelines(marked.replace("@", letter) for letter in "ABCDEFGHIJ")
        file.write("\\end\\\n")
    return larger


def on_speech(code, kind):
    return run(PEAK + REAL_SPEECH + code, SPEECH=str(speech("")), KIND=kind)


FIGURES = {
    "Decoding, from a new process": lambda: [on_speech(DECODE_AN_HOUR, "noisy") for _ in "12"][1],
    "Lexicon and trigram model: compose, determinise, minimise": decoding_graph,
    "Start-up: a new process's first CTC gradient": start_up,
    "Memory: a CTC gradient at 60,000 frames and 15,000 labels": lambda: run(PEAK + LONG_CTC),
    "Memory: training steps": lambda: run(PEAK + TRAINING),
    "Memory: losses composed from the left": memory_of_orders,
}
