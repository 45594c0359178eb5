"""Decoding frames as they come."""

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.ops.beam import kernels as beam
from gtnpy.ops.beam.kernels import NOTHING
from gtnpy.ops.beam.search import Search
from gtnpy.speech.decoding.records import last_shared_word_end
from gtnpy.speech.decoding.transcript import Hypothesis, PathEnd, Transcript
from gtnpy.speech.emissions import Emissions, read_frames
from gtnpy.speech.text.tokens import Tokens


def best_hypothesis(search: Search, transcript: Transcript, complete: bool) -> Hypothesis:
    totals = search.totals[0].tolist()
    frames = search.counts.item(beam.FRAMES) - complete
    end = PathEnd(search.hyps.item(0, beam.LINK), NOTHING, frames, totals[beam.ACOUSTIC])
    text, words = transcript.ending_with(search.entries, search.node_flags, end)
    scores = totals[beam.SCORE], totals[beam.ACOUSTIC], totals[beam.MODEL]
    return Hypothesis(text, words, *scores, complete)


class Stream:
    """One utterance's search, whose memory grows only with its text. It is for one thread."""

    def __init__(self, tokens: Tokens, search: Search, transcript: Transcript) -> None:
        self._tokens = tokens
        self._search = search
        self._transcript = transcript
        self._result: Hypothesis | None = None
        self._no_frames = np.zeros((0, len(tokens)), np.float32), np.zeros(0)
        search.advance(*self._no_frames, finish=False)

    @checked
    def feed(self, emissions: Emissions) -> None:
        """Takes the next frames."""
        if self._result is not None:
            raise RuntimeError(
                "feed(): this stream has finished; start another with Decoder.stream"
            )
        frames = read_frames(emissions, self._tokens)
        self._search.advance(frames.scores, frames.shifts, finish=False)

    def partial(self) -> Hypothesis:
        """The best guess so far, which later frames may change."""
        if self._result is not None:
            return self._result
        self._settle()
        return best_hypothesis(self._search, self._transcript, complete=False)

    def finish(self) -> Hypothesis:
        """What `decode` gives for all the frames."""
        if self._result is None:
            complete = self._search.advance(*self._no_frames, finish=True)
            self._result = best_hypothesis(self._search, self._transcript, complete)
        return self._result

    def _settle(self) -> None:
        """Writes down the words that all hypotheses share, so that they are traced only once."""
        search = self._search
        records = search.entries
        record = last_shared_word_end(records, search.hyps, search.counts.item(beam.ACTIVE))
        if record == NOTHING:
            return
        earlier, started, _, label = records[record].tolist()
        heard = search.node_flags.item(record, beam.HEARD_BEFORE)
        self._transcript.write(records, search.node_flags, PathEnd(earlier, label, started, heard))
        records[record, beam.EARLIER] = NOTHING
        records[record, beam.RECORDED_LABEL] = NOTHING
