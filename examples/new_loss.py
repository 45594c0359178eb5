"""A new loss in ten lines: CTC for a transcript that may be any one of several."""

import torch

import gtnpy as gtn
import gtnpy.torch as gt


def any_of_loss(log_probs, alternatives, blank=0):
    """`log_probs` is batch x frames x classes, and each item has a list of different transcripts."""
    allowed = [
        gtn.union([gtn.criterion.ctc_graph(target, blank) for target in targets])
        for targets in alternatives
    ]
    lattices = gtn.intersect(gt.emissions_graphs(log_probs), allowed)
    return -gt.to_tensor(gtn.forward_score(lattices)).mean()


if __name__ == "__main__":
    torch.manual_seed(0)
    logits = torch.randn(2, 20, 5, requires_grad=True)
    optimiser = torch.optim.Adam([logits], lr=0.3)
    for step in range(61):
        loss = any_of_loss(logits.log_softmax(2), [[[1, 2, 3], [1, 3]], [[4], [4, 4], [2, 4]]])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
