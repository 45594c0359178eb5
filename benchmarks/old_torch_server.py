"""Runs a step of torchaudio or k2 on request, from another Python. Messages are pickles."""

import importlib
import pickle
import sys

import numpy as np
import torch
import torch_steps

torch.set_num_threads(1)
module = importlib.import_module(sys.argv[1])
step = getattr(torch_steps, sys.argv[2])
total = gradient = inputs = None
while sys.stdin.buffer.peek(1):
    message, reply = pickle.load(sys.stdin.buffer), True
    if message == "run":
        total = gradient = None
        total, gradient = step(module, *inputs)
    elif message == "answer":
        reply = total.item(), gradient[:, 0].tolist()
    else:
        inputs = [torch.tensor(np.frombuffer(*data[:2]).reshape(data[2])) for data in message]
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.flush()
