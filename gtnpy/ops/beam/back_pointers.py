"""Adding the back-pointers of a search for the best path, and collecting those that have died."""

from gtnpy.core.index import filled_ints
from gtnpy.jit.decorators import inline, routine, u32
from gtnpy.ops.beam.interface import FINAL, NOTHING, Record
from gtnpy.ops.beam.memory import Memory


@inline
def back_pointer_for(memory: Memory, candidate: Record, frame_kind: int) -> int:
    """A surviving candidate's latest back-pointer: its parent's, unless its move changed something."""
    parent = u32(candidate.parent)
    previous = memory.hypotheses[parent].history
    repeats_token = candidate.token == memory.hypotheses[parent].token
    if repeats_token and candidate.label == NOTHING and frame_kind != FINAL:
        return previous

    counts = memory.counts[0]
    number = counts.num_back_pointers
    pointer = memory.back_pointers[number]
    pointer.previous = previous
    pointer.frame = counts.frame
    pointer.token = candidate.token
    pointer.label = candidate.label
    pointer.acoustic_score = memory.totals[parent].acoustic_score
    counts.num_back_pointers = number + 1
    return number


@routine
def collect_garbage(memory: Memory) -> None:
    """Mark and compact: drops the back-pointers that no active hypothesis leads to."""
    hypotheses = memory.hypotheses
    pointers = memory.back_pointers
    counts = memory.counts[0]
    count = counts.num_back_pointers

    # Both arrays have a spare last entry, which is where NOTHING, being -1, indexes.
    is_live = filled_ints(count + 1, 0)
    for row in range(counts.num_active):
        is_live[hypotheses[row].history] = 1
    for old in range(count - 1, -1, -1):
        is_live[pointers[old].previous] |= is_live[old]

    new_numbers = filled_ints(count + 1, NOTHING)
    kept = 0
    for old in range(count):
        if is_live[old]:
            source = pointers[old]
            target = pointers[kept]
            target.previous = new_numbers[source.previous]
            target.frame = source.frame
            target.token = source.token
            target.label = source.label
            target.acoustic_score = source.acoustic_score
            new_numbers[old] = kept
            kept += 1

    for row in range(counts.num_active):
        hypotheses[row].history = new_numbers[hypotheses[row].history]
    counts.num_back_pointers = kept
