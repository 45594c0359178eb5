"""Teaches a small network to read lines of handwritten digits, with CTC, ASG and STC.

The digits are scikit-learn's copy of the UCI set by E. Alpaydin and C. Kaynak. Lines for training
and for testing are made of different images. Usage: python examples/handwriting.py [STEPS]
"""

import itertools
import math
import sys

import numpy as np
import torch
from sklearn.datasets import load_digits

import gtnpy.torch as gt

GAP = 10  # The blank of CTC and STC. ASG has none, and uses it as a token between digits.
DIGITS_A_LINE, WIDTH, BATCH = 6, 64, 32


def make_lines(images, digits, count, rng):
    """Lines of 8 rows, with up to two empty columns after each digit, and their digits."""
    lines, chosen = (
        np.zeros((count, 8, WIDTH), np.float32),
        rng.integers(len(images), size=(count, DIGITS_A_LINE)),
    )
    for line, picks in zip(lines, chosen, strict=True):
        column = 2
        for pick in picks:
            line[:, column : column + 8] = images[pick] / 16
            column += 8 + rng.integers(3)
    return torch.from_numpy(lines), digits[chosen].tolist()


def make_network():
    return torch.nn.Sequential(
        torch.nn.Conv1d(8, 96, 5, stride=2, padding=2),
        torch.nn.ReLU(),
        torch.nn.Conv1d(96, 96, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv1d(96, 11, 3, padding=1),
        torch.nn.LogSoftmax(1),
    )


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        before, row = row, [i]
        for j, b in enumerate(second):
            row.append(min(before[j] + (a != b), before[j + 1] + 1, row[j] + 1))
    return row[-1]


def read(loss, log_probs):
    if isinstance(loss, gt.ASGLoss):
        paths = loss.decode(log_probs)
    else:
        paths = [[x for x, _ in itertools.groupby(path)] for path in log_probs.argmax(2).T.tolist()]
    return [[token for token in path if token != GAP] for path in paths]


def train(loss, lines, targets, steps):
    torch.manual_seed(0)
    network = make_network()
    optimiser = torch.optim.Adam([*network.parameters(), *loss.parameters()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for step in range(steps):
        batch = torch.randint(len(lines), (BATCH,))
        if isinstance(loss, gt.STCLoss):
            loss.penalty = math.log(
                0.2 + 0.5 * step / steps
            )  # Insertions get cheaper as it learns.
        wanted = [targets[item] for item in batch]
        log_probs = network(lines[batch]).permute(2, 0, 1)
        value = loss(log_probs, wanted, [len(log_probs)] * BATCH, [len(each) for each in wanted])
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        schedule.step()
    return network


def main(steps=800):
    torch.set_num_threads(
        1
    )  # The network is too small to gain from more, and the loss uses the cores.
    data, rng = load_digits(), np.random.default_rng(0)
    lines, whole = make_lines(data.images[:1400], data.target[:1400], 6000, rng)
    test_lines, truths = make_lines(data.images[1400:], data.target[1400:], 500, rng)
    halved = [[digit for digit in target if rng.random() < 0.5] for target in whole]
    parted = [[GAP, *itertools.chain(*((digit, GAP) for digit in target))] for target in whole]
    for name, loss, targets in (
        ("CTC", gt.CTCLoss(blank=GAP), whole),
        ("ASG", gt.ASGLoss(11), parted),
        ("CTC, half of the labels dropped", gt.CTCLoss(blank=GAP), halved),
        ("STC, half of the labels dropped", gt.STCLoss(blank=GAP), halved),
    ):
        network = train(loss, lines, targets, steps)
        with torch.no_grad():
            guesses = read(loss, network(test_lines).permute(2, 0, 1))
        errors = sum(map(edit_distance, guesses, truths)) / (len(truths) * DIGITS_A_LINE)
        print(f"{name}: {errors:.1%} of held-out digits wrong", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
