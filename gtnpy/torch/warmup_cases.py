"""A small call that reaches the kernels which only a batch of tensors uses."""

from typing import Any

import numpy as np
import torch

from gtnpy.torch.functional import ctc_loss


def batch(dtype: Any) -> None:
    scores = torch.from_numpy(np.zeros((8, 2, 4), dtype)).requires_grad_()
    loss = ctc_loss(scores.log_softmax(2), [[1, 2], [3, 3]], [8, 7], [2, 2])
    torch.autograd.backward(loss)
