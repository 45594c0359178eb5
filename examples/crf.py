"""A linear-chain CRF, which learns to tag noisy observations of a sticky Markov chain."""

import torch

import gtnpy as gtn
import gtnpy.torch as gt


class CRF(torch.nn.Module):
    def __init__(self, features, tags):
        super().__init__()
        self.scorer, self.bigrams = (
            torch.nn.Linear(features, tags),
            gtn.criterion.ngram_graph(tags, 2),
        )
        self.transitions = torch.nn.Parameter(torch.zeros(self.bigrams.num_arcs()))

    def graphs(self, features):
        return gt.emissions_graphs(self.scorer(features)), [
            gt.with_weights(self.bigrams, self.transitions)
        ]

    def forward(self, features, tags):
        emissions, transitions = self.graphs(features)
        gold = gtn.intersect([gtn.chain_graph(row) for row in tags], transitions)
        everything = gtn.forward_score(gtn.intersect(emissions, transitions))
        return gt.to_tensor(
            gtn.subtract(everything, gtn.forward_score(gtn.intersect(emissions, gold)))
        ).mean()

    def decode(self, features):
        paths = gtn.viterbi_path(gtn.intersect(*self.graphs(features)))
        return torch.tensor([path.labels_to_list() for path in paths])


def make_data(count):
    tags = ((torch.rand(count, 40) < 0.1).cumsum(1) + torch.randint(4, (count, 1))) % 4
    return torch.eye(4)[tags] + 0.7 * torch.randn(count, 40, 4), tags


if __name__ == "__main__":
    torch.manual_seed(0)
    model = CRF(4, 4)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(100):
        optimiser.zero_grad()
        model(*make_data(16)).backward()
        optimiser.step()
    features, tags = make_data(200)
    print(f"each frame alone: {(features.argmax(2) == tags).float().mean():.0%} right")
    print(f"CRF: {(model.decode(features) == tags).float().mean():.0%} right")
