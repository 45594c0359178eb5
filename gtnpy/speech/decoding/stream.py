"""Decoding frames as they come."""

import numpy as np

from gtnpy.core.arguments import checked
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.beam.search import Search
from gtnpy.speech.decoding.backtrace import last_shared_word_end
from gtnpy.speech.decoding.transcript import Hypothesis, PathEnd, Transcript
from gtnpy.speech.emissions import Emissions, read_frames
from gtnpy.speech.text.tokens import Tokens


def best_hypothesis(search: Search, transcript: Transcript, complete: bool) -> Hypothesis:
    """The sentence of a search's best path. It is `complete` if the final moves have been made."""
    best = search.best_path()
    num_frames = search.count("frame")
    if complete:
        num_frames -= 1  # The search counts its final moves as a frame.
    end = PathEnd(best.back_pointer, NOTHING, num_frames, best.acoustic_score)
    text, words = transcript.ending_with(search.memory.back_pointers, end)
    return Hypothesis(text, words, best.score, best.acoustic_score, best.lm_score, complete)


class Stream:
    """One utterance's search, which takes its frames in chunks. `Decoder.stream` makes one.

    Its memory grows only with its text. Only one thread may use it at a time.
    """

    def __init__(self, tokens: Tokens, search: Search, transcript: Transcript) -> None:
        self._tokens = tokens
        self._search = search
        self._transcript = transcript
        self._result: Hypothesis | None = None
        self._advance_without_frames(finish=False)  # Brings in the start state.

    @checked
    def feed(self, emissions: Emissions) -> None:
        """Takes the next frames x tokens of emissions. After `finish` that is a RuntimeError."""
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
        self._write_shared_words()
        return best_hypothesis(self._search, self._transcript, complete=False)

    def finish(self) -> Hypothesis:
        """What `decode` gives for all the frames."""
        if self._result is None:
            complete = self._advance_without_frames(finish=True)
            self._result = best_hypothesis(self._search, self._transcript, complete)
        return self._result

    def _advance_without_frames(self, finish: bool) -> bool:
        no_scores = np.zeros((0, len(self._tokens)), np.float32)
        return self._search.advance(no_scores, np.zeros(0), finish)

    def _write_shared_words(self) -> None:
        """Writes down the words that all hypotheses share, so that they are traced only once."""
        memory = self._search.memory
        pointers = memory.back_pointers
        shared = last_shared_word_end(pointers, memory.hypotheses, self._search.count("num_active"))
        if shared == NOTHING:
            return
        previous, frame, _, label, acoustic_score = pointers.item(shared)
        self._transcript.write(pointers, PathEnd(previous, label, frame, acoustic_score))
        # Paths now begin here, so the search can collect the back-pointers before this one.
        pointers["previous"][shared] = NOTHING
        pointers["label"][shared] = NOTHING
