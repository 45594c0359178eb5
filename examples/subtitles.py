"""From a sound file of English speech to subtitles, with wav2vec 2.0.

    pip install torch transformers soundfile
    python examples/subtitles.py talk.wav > talk.srt

With --text the subtitles have a transcript's own words, less any that nobody says. Without it they
are decoded.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from transformers import AutoModelForCTC, AutoProcessor

from gtnpy.speech import Decoder, Tokens, align
from gtnpy.speech.plot import plot_alignment
from gtnpy.speech.subtitles import srt

RATE, HOP, WINDOW = 16_000, 320, 400  # The model's samples a second, between frames and in one.
CHUNK, CONTEXT = 20, 2  # Seconds. Attention's memory grows with the square of the length.


def chunks(path):
    """Mono sound at the model's rate, with context on both sides, and the frames to keep of it."""
    with soundfile.SoundFile(path) as sound:
        rate = sound.samplerate
        for second in range(0, math.ceil(sound.frames / rate), CHUNK):
            before = min(second, CONTEXT)
            sound.seek((second - before) * rate)
            samples = sound.read((before + CHUNK + CONTEXT) * rate, "float32", always_2d=True)
            samples = resample_poly(samples.mean(axis=1), RATE, rate)
            if len(samples) >= WINDOW:
                yield samples, slice(before * RATE // HOP, (before + CHUNK) * RATE // HOP)


@torch.inference_mode()
def listen(path, processor, model):
    parts = [np.zeros((0, model.config.vocab_size), np.float32)]
    for samples, kept in chunks(path):
        logits = model(**processor(samples, sampling_rate=RATE, return_tensors="pt")).logits
        parts.append(logits[0, kept].log_softmax(1).numpy())
    return np.concatenate(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound", help="WAV, FLAC, Ogg or MP3")
    parser.add_argument("--text", type=Path, help="a file that holds the transcript")
    parser.add_argument("--lm", help="an ARPA model to decode with")
    parser.add_argument("--plot", help="a picture of the alignment")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a name or a folder")
    options = parser.parse_args()

    processor = AutoProcessor.from_pretrained(options.model)
    emissions = listen(options.sound, processor, AutoModelForCTC.from_pretrained(options.model))
    tokens = Tokens(processor.tokenizer.get_vocab(), blank=processor.tokenizer.pad_token_id)
    if options.text:
        text = options.text.read_text("utf-8-sig")
    else:
        text = Decoder(tokens, lm=options.lm).decode(emissions).text
    alignment = align(emissions, text, tokens, exact=not options.text)
    sys.stdout.buffer.write(srt(alignment.words, HOP / RATE, len(emissions)).encode())
    if options.plot:
        name = Path(options.sound).name
        plot_alignment(options.plot, emissions, alignment, tokens, HOP / RATE, name)


if __name__ == "__main__":
    main()
