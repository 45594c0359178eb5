"""What the losses on tensors move between a model's device and the CPU, on a simulated device.

Run `python -m benchmarks.traffic`.
"""

import runpy

import torch

import gtnpy.torch as gt
from benchmarks.harness import test_data

BATCH, FRAMES, LABELS, CLASSES = 8, 150, 20, 500
DURATIONS = [0, 1, 2, 3, 4]


def ctc(scores, *batch):
    return gt.ctc_loss(scores.transpose(0, 1), *batch)


def rnnt(scores, *batch):
    return gt.rnnt_loss(scores, *batch, blank=0)


def tdt(scores, *batch):
    return gt.tdt_loss(scores[..., :CLASSES], scores[..., CLASSES:], *batch, 0, DURATIONS)


LOSSES = {
    "`ctc_loss`": (ctc, (BATCH, FRAMES, CLASSES)),
    "`rnnt_loss`": (rnnt, (BATCH, FRAMES, LABELS + 1, CLASSES)),
    "`tdt_loss`": (tdt, (BATCH, FRAMES, LABELS + 1, CLASSES + len(DURATIONS))),
}


def main():
    pretend = runpy.run_path(str(test_data("tools", "pretend_device.py")))["PretendDevice"]
    torch.manual_seed(0)
    targets = torch.randint(1, CLASSES, (BATCH, LABELS))
    integers = [targets, torch.full((BATCH,), FRAMES), torch.full((BATCH,), LABELS)]
    print("| Loss | Bytes moved, as a share of the logits | Transfers |\n|---|--:|--:|")
    for name, (loss, shape) in LOSSES.items():
        logits = torch.randn(shape)
        with pretend() as device:
            moved = [each.to(device.name) for each in (logits, *integers)]
            moved[0].requires_grad_()
            device.bytes_moved = 0
            device.transfers = 0
            loss(*moved).backward()
            print(f"| {name} | {device.bytes_moved / logits.nbytes:.1%} | {device.transfers} |")


if __name__ == "__main__":
    main()
