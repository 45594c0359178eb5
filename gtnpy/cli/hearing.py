"""Getting an utterance's emissions: from its file, or from its sound through a model."""

import io
from dataclasses import dataclass

from numpy.lib.format import MAGIC_PREFIX

from gtnpy.cli.utterances import Utterance
from gtnpy.core.constants import Array
from gtnpy.formats.files import File, Stream, unpacked
from gtnpy.formats.npy import is_npy_name, parse_npy
from gtnpy.speech import AcousticModel, Tokens


def sound_file(utterance: Utterance) -> File:
    if utterance.data is None:
        return str(utterance.path)
    return Stream(io.BytesIO(utterance.data), str(utterance.path))


@dataclass(frozen=True)
class Hearing:
    tokens: Tokens
    frame_seconds: float
    model: AcousticModel | None = None

    def is_sound(self, utterance: Utterance) -> bool:
        if self.model is None or utterance.place is not None or is_npy_name(utterance.path):
            return False
        return utterance.problem is None and not (utterance.data or b"").startswith(MAGIC_PREFIX)

    def emissions(self, utterance: Utterance) -> Array:
        if self.model is None or not self.is_sound(utterance):
            return parse_npy(unpacked("emissions", utterance.read()))
        file = sound_file(utterance)
        try:
            emissions = self.model(file)
        except ValueError as error:  # The command names the file.
            problem = getattr(error, "strerror", None) or str(error).removeprefix(f"{file}: ")
            raise ValueError(problem) from None
        if (emissions.argmax(axis=1) == self.tokens.blank).all():
            raise ValueError("the recording is silent, or the model hears no speech in it")
        return emissions
