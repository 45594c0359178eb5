"""A CTC model of transformers as a function from sound to emissions."""

from typing import Annotated, Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, FileName, as_float, checked
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.core.extras import require
from gtnpy.core.progress import progress_bar
from gtnpy.formats.files import as_source, is_source
from gtnpy.speech.audio.loading import load_parts, rebuilt_network
from gtnpy.speech.audio.sound import HIGHEST_RATE, LOWEST_RATE, Sound, mono_at, open_sound, sound_of
from gtnpy.speech.audio.windows import Framing, joined_windows
from gtnpy.speech.text.tokens import Language

_SHORTEST_SECONDS = 0.25  # A model's convolutions need some samples to work on.
_PROBE_SECONDS = 1.92  # A whole number of frames of any usual length.
_SILENCE = 1e-4  # Three steps of 16-bit sound. A model would scale this up, and hear words in it.
_IN_SILENCE = -30.0  # The score of every token but the blank there.


def _as_rate(value: Any) -> float:
    rate = as_float(value)
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ArgumentError(
            ValueError, f"must be from {LOWEST_RATE} to {HIGHEST_RATE}, not {rate:g}"
        )
    return rate


class AcousticModel:
    """Any CTC model of transformers, as a function from sound to emissions.

    Its attributes `tokens` and `frame_seconds` come from the model. No code from the model's
    repository is run. It needs the `audio` extra, and threads can share it.

    Args:
        name_or_folder: The model's name on the Hugging Face hub, or its folder.
        device: Any of torch's, such as "cuda".
        language: For a model that has an adapter for each language, as MMS does, the one to use.

    Raises:
        ValueError: If the model cannot be loaded, or has no trained CTC output.
    """

    @checked
    def __init__(
        self, name_or_folder: FileName, *, device: Any = "cpu", language: Language | None = None
    ) -> None:
        network, self._features, self.tokens = load_parts(name_or_folder, language)
        self.name = name_or_folder
        try:
            self._network = network.to(device)
        except (RuntimeError, AssertionError, TypeError) as error:
            problem = f"is {device!r}, which torch cannot use: {str(error).splitlines()[0]}"
            raise ArgumentError(ValueError, problem, "device") from None
        self.device = str(device)
        self.rate: int = self._features.sampling_rate
        self._framing = Framing(self.rate, self._samples_a_frame(), self.tokens.blank or 0)
        self.frame_seconds = self._framing.samples_a_frame / self.rate

    def __repr__(self) -> str:
        return f"AcousticModel({self.name!r}, device={self.device!r})"

    def __getstate__(self) -> dict[str, Any]:
        weights = {name: each.cpu().numpy() for name, each in self._network.state_dict().items()}
        return vars(self) | {"_network": (self._network.config, weights)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _network=rebuilt_network(*state["_network"]).to(state["device"]))

    def _log_probabilities(self, samples: Array) -> Array:
        torch = require("torch", "audio")
        inputs = self._features(samples, sampling_rate=self.rate, return_tensors="pt")
        with torch.inference_mode():
            logits = self._network(**inputs.to(self.device)).logits
            return logits[0].float().log_softmax(1).cpu().numpy()

    def _samples_a_frame(self) -> int:
        """Measured, since each kind of model has its own settings for it."""
        shorter = round(_SHORTEST_SECONDS * self.rate)
        more = round(_PROBE_SECONDS * self.rate)
        noise = np.random.default_rng(0).standard_normal(shorter + more, FLOAT32) / 10
        more_frames = len(self._log_probabilities(noise)) - len(
            self._log_probabilities(noise[:shorter])
        )
        if more_frames <= 0 or more % more_frames:
            raise ValueError(f"{self.name}: the time between its frames cannot be measured")
        return more // more_frames

    def _listen(self, samples: Array) -> Array:
        """The frames of one window."""
        num_frames = -(-len(samples) // self._framing.samples_a_frame)
        if not len(samples) or np.ptp(samples) < 2 * _SILENCE:
            frames = np.full((num_frames, len(self.tokens)), _IN_SILENCE, FLOAT32)
            frames[:, self._framing.blank] = 0
            return frames
        lacking = max(round(_SHORTEST_SECONDS * self.rate) - len(samples), 0)
        return self._log_probabilities(np.pad(samples, (0, lacking)))[:num_frames]

    def _emissions(self, sound: Sound) -> Array:
        content = bytearray()  # It grows in place, where joining arrays would double the memory.
        with progress_bar("listening", round(sound.num_samples / sound.rate), " s") as bar:
            seconds_shown = 0
            for frames in joined_windows(mono_at(sound, self.rate), self._listen, self._framing):
                content += frames.tobytes()
                seconds = int(len(content) / (4 * len(self.tokens)) * self.frame_seconds)
                bar.update(seconds - seconds_shown)
                seconds_shown = seconds
        return np.frombuffer(content, FLOAT32).reshape(-1, len(self.tokens))

    @checked
    def __call__(self, sound: Any, rate: Annotated[float, _as_rate] | None = None) -> Array:
        """The emissions for a recording.

        Channels are averaged, and the sound is resampled to the model's rate. A long one goes
        through in overlapping windows, so only the result grows with its length.

        Args:
            sound: A WAV, FLAC, Ogg or MP3 file, by name or as a binary file object. Or an array of
                samples, or of samples x channels.
            rate: For an array, its samples a second.

        Returns:
            A float32 array of frames x tokens of log-probabilities.

        Raises:
            ValueError: If the file cannot be read to its end.
        """
        if is_source(sound) == (rate is not None):
            problem = "must be given with an array of samples, and not with a file"
            raise ArgumentError(TypeError, problem, "rate")
        try:
            source = as_source(sound) if rate is None else sound_of(sound, rate)
        except ArgumentError as error:
            error.name = "sound"
            raise
        if isinstance(source, Sound):
            return self._emissions(source)
        with open_sound(source) as opened:
            return self._emissions(opened)
