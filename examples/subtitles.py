"""From a sound file of English speech to subtitles. It needs the `audio` extra.

    python examples/subtitles.py talk.wav > talk.srt

With --text the subtitles have a transcript's own words, less any that nobody says. Without it they
are decoded. `gtnpy align` and `gtnpy decode` do the same for whole corpora.
"""

import argparse
import sys
from pathlib import Path

from gtnpy.speech import AcousticModel, Decoder, align, plot_alignment, save_times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound", type=Path, help="WAV, FLAC, Ogg or MP3")
    parser.add_argument("--text", type=Path, help="a file that holds the transcript")
    parser.add_argument("--lm", help="an n-gram model to decode with")
    parser.add_argument("--plot", help="a picture of the alignment")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a name or a folder")
    options = parser.parse_args()

    model = AcousticModel(options.model)
    emissions = model(options.sound)
    if options.text:
        text = options.text.read_text("utf-8-sig")
    else:
        text = Decoder(model.tokens, lm=options.lm).decode(emissions).text
    alignment = align(emissions, text, model.tokens, language="en")
    save_times(sys.stdout.buffer, alignment, model.frame_seconds, "srt")
    if options.plot:
        title = options.sound.name
        plot_alignment(options.plot, emissions, alignment, model.tokens, model.frame_seconds, title)


if __name__ == "__main__":
    main()
