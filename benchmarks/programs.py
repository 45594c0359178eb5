"""GTN programs as people write them. Each takes the library to run on."""

import numpy as np


def log_probs(frames, classes, seed=0):
    scores = np.random.default_rng(seed).normal(size=(frames, classes))
    return (scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))).astype(np.float32)


def labels(count, classes, seed=0):
    return np.random.default_rng(seed).integers(1, classes, count).tolist()


def build(gtn, nodes, arcs, start=(0,), accept=None, calc_grad=True):
    """From rows of (src, dst, ilabel, olabel), with random weights."""
    graph, accept = gtn.Graph(calc_grad), {nodes - 1} if accept is None else set(accept)
    for node in range(nodes):
        graph.add_node(node in start, node in accept)
    for arc in np.asarray(arcs).tolist():
        graph.add_arc(*arc)
    graph.set_weights(np.random.default_rng(nodes).normal(size=len(arcs)).astype(np.float32))
    return graph


def emissions(gtn, scores):
    graph = gtn.linear_graph(*scores.shape)
    graph.set_weights(scores.ctypes.data)
    return graph


def ctc_graph(gtn, target, blank=0):
    graph, last = gtn.Graph(False), 2 * len(target)
    for node in range(last + 1):
        label = target[node // 2] if node % 2 else blank
        graph.add_node(node == 0, node >= last - 1)
        graph.add_arc(node, node, label)
        if node > 0:
            graph.add_arc(node - 1, node, label)
        if node % 2 and node > 1 and label != target[node // 2 - 1]:
            graph.add_arc(node - 2, node, label)
    graph.arc_sort(True)
    return graph


def bigram_graph(gtn, classes, weights):
    graph = gtn.Graph()
    graph.add_node(True)
    for token in range(classes):
        graph.add_node(False, True)
        graph.add_arc(0, token + 1, token)
    for token in range(classes):
        for before in range(classes):
            graph.add_arc(before + 1, token + 1, token)
    graph.set_weights(weights.ctypes.data)
    graph.arc_sort(True)
    return graph


def asg_loss(gtn, frames, transitions, target):
    forced = gtn.Graph(False)
    forced.add_node(True)
    for node, label in enumerate(target, 1):
        forced.add_node(False, node == len(target))
        forced.add_arc(node - 1, node, label)
        forced.add_arc(node, node, label)
    forced.arc_sort(True)
    wanted = gtn.forward_score(gtn.intersect(gtn.intersect(forced, transitions), frames))
    return gtn.subtract(gtn.forward_score(gtn.intersect(frames, transitions)), wanted)


def irregular_graph(gtn, nodes, arcs, classes):
    rows = np.random.default_rng(1).integers(0, [nodes, nodes, classes], (arcs, 3))
    return build(gtn, nodes, rows[:, [0, 1, 2, 2]], accept=range(0, nodes, 10))


def back_off_graph(gtn, classes, bigrams, trigrams):
    """Node 0 has no history, the next have one token of it, and the rest two."""
    rng = np.random.default_rng(2)
    pairs = {divmod(int(p), classes) for p in rng.choice(classes**2, bigrams, replace=False)}
    node_of = {pair: 1 + classes + i for i, pair in enumerate(sorted(pairs))}
    arcs = [(0, 1 + c, c, c) for c in range(classes)]
    arcs += [(1 + c, 0, -1, -1) for c in range(classes)]
    for (a, b), node in node_of.items():
        arcs += [(1 + a, node, b, b), (node, 1 + b, -1, -1)]
        for c in rng.choice(classes, trigrams // bigrams, replace=False).tolist():
            arcs.append((node, node_of.get((b, c), 1 + c), c, c))
    return build(gtn, 1 + classes + bigrams, arcs, accept=[0])


def word_pieces(count, letters=26):
    rng, pieces = np.random.default_rng(3), {(letter,) for letter in range(letters)}
    while len(pieces) < count:
        pieces.add(tuple(rng.integers(letters, size=rng.integers(2, 5)).tolist()))
    return sorted(pieces)


def piece_graphs(gtn, pieces, repeats):
    """Letters to pieces, and frames to pieces. Without `repeats`, a blank parts equal pieces."""
    spelling, tokens, blank = gtn.Graph(False), gtn.Graph(False), len(pieces)
    spelling.add_node(True, True)
    tokens.add_node(True, True)
    for token, piece in enumerate(pieces):
        node = 0
        for letter in piece[:-1]:
            spelling.add_arc(node, node := spelling.add_node(), letter, gtn.epsilon)
        spelling.add_arc(node, 0, piece[-1], token)
        node = tokens.add_node(False, True)
        tokens.add_arc(0, node, token)
        tokens.add_arc(node, node, token, gtn.epsilon)
    node = tokens.add_node()
    for token in range(blank):
        if repeats:
            tokens.add_arc(token + 1, 0, gtn.epsilon)
            continue
        tokens.add_arc(token + 1, node, blank, gtn.epsilon)
        for other in range(blank):
            if other != token:
                tokens.add_arc(token + 1, other + 1, other)
    tokens.add_arc(0, node, blank, gtn.epsilon)
    tokens.add_arc(node, 0, gtn.epsilon)
    spelling.arc_sort()
    tokens.arc_sort(True)
    return spelling, tokens


def decomposition_loss(gtn, frames, spelling, tokens, letters):
    word = gtn.Graph(False)
    word.add_node(True)
    for node, letter in enumerate(letters, 1):
        word.add_node(False, node == len(letters))
        word.add_arc(node - 1, node, letter)
    word.arc_sort(True)
    spelt = gtn.remove(gtn.project_output(gtn.compose(word, spelling)))
    spelt.arc_sort()
    alignments = gtn.project_input(gtn.remove(gtn.compose(tokens, spelt)))
    alignments.arc_sort()
    return gtn.negate(gtn.forward_score(gtn.intersect(frames, alignments)))


def dag_arcs(nodes, arcs, layers=100):
    """Every node is on a path, as GTN requires, and paths are too short for its sums to drift."""
    rng, width = np.random.default_rng(4), nodes // layers
    src = np.concatenate([np.zeros(width, int), np.arange(1, nodes - 1)])
    dst = np.concatenate([np.arange(1, width + 1), np.arange(1, nodes - 1) + width])
    more = rng.integers(nodes - 1, size=arcs - len(src))
    src, dst = (
        np.append(src, more),
        np.append(dst, more + rng.integers(width, 2 * width, len(more))),
    )
    label = rng.integers(30, size=arcs)
    rows = np.stack([src, np.minimum(dst, nodes - 1), label, label[::-1]], axis=1)
    return rows[np.argsort(src, kind="stable")]


def transducer_arcs(nodes, degree, classes, epsilons, seed):
    rng = np.random.default_rng(seed)
    size = nodes * degree
    rows = rng.integers(0, [nodes, nodes, classes, classes], (size, 4))
    rows[:, 0] = np.arange(size) // degree
    rows[rng.random(size) < epsilons, 3] = -1
    return rows
