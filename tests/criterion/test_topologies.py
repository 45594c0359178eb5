"""The graphs that are written out for one target, against a topology composed with that target."""

import collections

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reference import described

import gtnpy as gtn
from gtnpy.criterion import ctc_graph, ctc_topology
from gtnpy.criterion.topologies import alignments_without_blank, collapse, compact_topology

NUM_CLASSES = 4
classes = st.integers(0, NUM_CLASSES - 1)


def composed(topology, target):
    return gtn.project_input(gtn.compose(topology, gtn.chain_graph(target)))


def path_counts(acceptor, num_frames):
    """How many paths read each sequence of this many labels."""
    paths = gtn.intersect(gtn.linear_graph(num_frames, NUM_CLASSES), acceptor)
    return collections.Counter(labels for labels, *_ in described(paths))


@given(classes, st.lists(classes, max_size=4))
def test_ctc_graph_is_the_standard_topology_composed_with_the_target(blank, labels):
    target = [label for label in labels if label != blank]
    expected = composed(ctc_topology(NUM_CLASSES, blank), target)
    for num_frames in range(2 * len(target) + 2):
        found = path_counts(ctc_graph(target, blank), num_frames)
        assert found == path_counts(expected, num_frames)
    assert found


@given(st.lists(classes, max_size=4))
def test_asg_alignments_are_the_compact_topology_composed_with_the_target(target):
    expected = composed(compact_topology(np.arange(NUM_CLASSES), blank=None), target)
    alignments = alignments_without_blank(np.array(target, np.int32))
    assert path_counts(alignments, len(target)) == {tuple(target): 1}
    for num_frames in range(len(target) + 4):
        assert path_counts(alignments, num_frames) == path_counts(expected, num_frames)


@given(classes, st.lists(st.integers(gtn.epsilon, NUM_CLASSES - 1), max_size=8))
def test_collapse_reads_a_path_as_the_standard_topology_does(blank, labels):
    path = gtn.compose(gtn.chain_graph(labels), ctc_topology(NUM_CLASSES, blank))
    assert [tokens for _, tokens, *_ in described(path)] == [tuple(collapse(labels, blank))]
