"""What `transformers.pipeline(..., decoder=)` expects of a decoder: pyctcdecode's interface."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gtnpy.speech.decoding.transcript import Hypothesis

_OPTIONS_OF_PYCTCDECODE = {
    "beam_width": "give beam, which is a margin of score, or make the Decoder with max_active",
    "beam_prune_logp": "give beam, which is the same margin as a positive number",
    "token_min_logp": "give beam, which also decides which tokens are tried",
}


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
    for name, advice in _OPTIONS_OF_PYCTCDECODE.items():
        if name in options:
            raise TypeError(f"decode_beams(): {name} is an option of pyctcdecode; {advice}")
    bonus = options.pop("hotword_weight", None)
    if bonus is not None and isinstance(options.get("hotwords"), list | tuple | set):
        options["hotwords"] = dict.fromkeys(options["hotwords"], bonus)
    beams = []
    for each in nbest(logits, options.pop("n_best", 1), **options):
        frames = [(word.text, (word.start, word.end)) for word in each.words]
        beams.append(OutputBeam(each.text, None, frames, each.acoustic_score, each.score))
    return beams
