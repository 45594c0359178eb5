"""The transducers' definitions as plain recursions in torch, which differentiates them itself."""

import torch


def _total(arcs, start, end):
    """`arcs` has (source, destination, weight), with the sources in order."""
    arriving = {start: [torch.zeros((), dtype=torch.float64)]}
    for source, destination, weight in arcs:
        if source in arriving and weight > -torch.inf:
            reached = torch.stack(arriving[source]).logsumexp(0)
            arriving.setdefault(destination, []).append(reached + weight)
    if end not in arriving:
        return torch.tensor(-torch.inf, dtype=torch.float64)
    return torch.stack(arriving[end]).logsumexp(0)


def rnnt(
    log_probs, target, blank, kind="regular", delay=0.0, emphasis=0.0, has_cell=None, start=(0, 0)
):
    """For one item's frames x (labels + 1) x classes, with no padding."""
    has_cell = has_cell or (lambda t, u: True)
    num_frames = len(log_probs)
    arcs = []
    for t in range(num_frames):
        for u in filter(lambda u, t=t: has_cell(t, u), range(len(target) + 1)):
            arcs.append(((t, u), (t + 1, u), log_probs[t, u, blank]))
            if u == len(target) or (kind == "constrained" and not has_cell(t, u + 1)):
                continue
            label = log_probs[t, u, target[u]]
            if emphasis:
                label = label + emphasis * (label - label.detach())
            label = label + delay * ((num_frames - 1) / 2 - t)
            if kind == "constrained":
                label = label + log_probs[t, u + 1, blank]
            arcs.append(((t, u), (t + (kind != "regular"), u + 1), label))
    return -_total(arcs, start, (num_frames, len(target)))


def tdt(token_logits, duration_logits, target, blank, durations, sigma):
    tokens = token_logits.log_softmax(2) - sigma
    skips = duration_logits.log_softmax(2)
    num_frames = len(tokens)
    arcs = []
    for t in range(num_frames):
        for u in range(len(target) + 1):
            for duration, skip in zip(durations, skips[t, u], strict=True):
                if duration:
                    arcs.append(((t, u), (t + duration, u), tokens[t, u, blank] + skip))
                if u < len(target) and t + duration < num_frames:
                    arcs.append(((t, u), (t + duration, u + 1), tokens[t, u, target[u]] + skip))
    return -_total(arcs, (0, 0), (num_frames, len(target)))
