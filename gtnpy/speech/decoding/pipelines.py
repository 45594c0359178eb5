"""What `transformers.pipeline(..., decoder=)` expects of a decoder: pyctcdecode's interface."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gtnpy.speech.decoding.transcript import Hypothesis


class OutputBeam(NamedTuple):
    """The pipeline reads the first field and the third."""

    text: str
    last_lm_state: None
    text_frames: list[tuple[str, tuple[int, int]]]
    logit_score: float
    lm_score: float  # The whole score, as in pyctcdecode.


def output_beams(
    nbest: Callable[..., list[Hypothesis]], logits: Any, options: dict[str, Any]
) -> list[OutputBeam]:
    if "beam_width" in options:
        raise TypeError(
            "decode_beams(): beam_width is pyctcdecode's count of hypotheses; "
            "give beam, which is a margin of score, or make the Decoder with max_active"
        )
    bonus = options.pop("hotword_weight", None)
    if bonus is not None and isinstance(options.get("hotwords"), list | tuple | set):
        options["hotwords"] = dict.fromkeys(options["hotwords"], bonus)
    beams = []
    for each in nbest(logits, options.pop("n_best", 1), **options):
        frames = [(word.text, (word.start, word.end)) for word in each.words]
        beams.append(OutputBeam(each.text, None, frames, each.acoustic_score, each.score))
    return beams
