"""One process's share of a training step. Arguments: a folder, the rank, the number of processes."""

import os
import sys
from pathlib import Path

import torch

import gtnpy.torch as gt


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.prior, self.loss = torch.nn.Linear(4, 3), gt.LabelPrior(3), gt.ASGLoss(3)

    def forward(self, features, targets, lengths):
        return self.loss(self.prior(self.layer(features).log_softmax(2), lengths), targets, lengths)


folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
torch.manual_seed(0)
model = runner = Model().double()
features, targets, lengths = (
    torch.randn(9, 4, 4).double(),
    torch.randint(3, (4, 2)),
    torch.tensor([9, 4, 7, 5]),
)
if size > 1:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.distributed.init_process_group(
        "gloo", (folder / "meeting").as_uri(), rank=rank, world_size=size
    )
    runner = torch.nn.parallel.DistributedDataParallel(model)
runner(features[:, rank::size], targets[rank::size], lengths[rank::size]).backward()
results = {name: parameter.grad for name, parameter in model.named_parameters()}
torch.save(results | {"prior": model.prior.running_prior}, folder / f"{rank} of {size}.pt")
if size > 1:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
