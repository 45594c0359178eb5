"""Runs torchaudio's RNN-T loss on request, from another Python. Messages are pickles."""

import pickle
import sys

import numpy as np
import torch
import torchaudio

torch.set_num_threads(1)
total = gradient = logits = rest = None
while sys.stdin.buffer.peek(1):
    message, reply = pickle.load(sys.stdin.buffer), True
    if message == "run":
        total = gradient = None
        total = torchaudio.functional.rnnt_loss(logits, *rest, reduction="sum")
        (gradient,) = torch.autograd.grad(total, logits)
    elif message == "answer":
        reply = total.item(), gradient[:, 0].tolist()
    else:
        logits, *rest = (
            torch.tensor(np.frombuffer(*data[:2]).reshape(data[2])) for data in message
        )
        logits.requires_grad_()
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.flush()
