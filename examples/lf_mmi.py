"""Lattice-free MMI, with a lexicon of several pronunciations and learned transitions.

The loss is the log of the sum over all phone sequences, less that over the transcript's.
"""

import torch

import gtnpy as gtn
import gtnpy.torch as gt

CLASSES = 7  # The blank, and six phones.
PRONUNCIATIONS = [[[1, 2], [1, 3]], [[4, 5, 6], [4, 6]], [[2, 5]], [[6, 3, 1]]]  # By word.


def make_lexicon():
    """From phones to any number of words."""
    entries = []
    for word, pronunciations in enumerate(PRONUNCIATIONS):
        for phones in pronunciations:
            outputs = [word] + [gtn.epsilon] * (len(phones) - 1)
            entries.append(gtn.chain_graph(phones, outputs))
    return gtn.closure(gtn.union(entries)).detach()


class Recogniser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Conv1d(CLASSES, CLASSES, 3, padding=1)
        self.topology = gtn.criterion.ctc_topology(CLASSES, 0).detach()
        self.bigram = gtn.criterion.ngram_graph(CLASSES, order=2)
        self.transitions = torch.nn.Parameter(torch.zeros(self.bigram.num_arcs()))
        self.lexicon = make_lexicon()

    def phone_sequences(self, features):
        """For each item, every sequence of phones with its score. Nothing is built."""
        emissions = gt.emissions_graphs(self.network(features.mT).mT)
        bigram = gt.with_weights(self.bigram, self.transitions)
        return gtn.compose(gtn.compose(emissions, [self.topology]), [bigram])

    def forward(self, features, transcripts):
        denominators = self.phone_sequences(features)
        words = gtn.compose(denominators, [self.lexicon])
        numerators = gtn.compose(words, [gtn.chain_graph(each) for each in transcripts])
        losses = gtn.subtract(gtn.forward_score(denominators), gtn.forward_score(numerators))
        return gt.to_tensor(losses).mean()

    def decode(self, features):
        paths = gtn.viterbi_path(gtn.compose(self.phone_sequences(features), [self.lexicon]))
        return [[word for word in path.olabels if word != gtn.epsilon] for path in paths]


def make_data(count, frames=40):
    """Four words each. A phone is three noisy frames, and silence fills the rest."""
    transcripts = torch.randint(len(PRONUNCIATIONS), (count, 4)).tolist()
    labels = torch.zeros(count, frames, dtype=torch.long)
    for row, words in zip(labels, transcripts, strict=True):
        choices = [PRONUNCIATIONS[word] for word in words]
        phones = [phone for each in choices for phone in each[torch.randint(len(each), ())]]
        row[: 3 * len(phones)] = torch.tensor(phones).repeat_interleave(3)
    return torch.eye(CLASSES)[labels] + 0.25 * torch.randn(count, frames, CLASSES), transcripts


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Recogniser()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    features, transcripts = make_data(200)
    for stage, steps in (("before", 0), ("after", 150)):
        for _ in range(steps):
            optimiser.zero_grad()
            model(*make_data(16)).backward()
            optimiser.step()
        right = sum(a == b for a, b in zip(model.decode(features), transcripts, strict=True))
        print(f"{stage} training: {right / len(transcripts):.0%} of sentences right")
