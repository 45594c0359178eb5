import io
import json
import os
import pickle
import shutil
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sounds import GAP_SECONDS, LETTER_SECONDS, RATE, save_model, tones

from gtnpy.core.progress import stop_on
from gtnpy.formats.files import as_source
from gtnpy.speech import AcousticModel, Decoder, NgramLM, align
from gtnpy.speech.audio.sound import open_sound

soundfile = pytest.importorskip("soundfile")
TEXT = "ABC DAB BAD"
STEP = LETTER_SECONDS + GAP_SECONDS


@pytest.fixture(scope="module")
def model(tone_model):
    return AcousticModel(tone_model)


def heard(model, *sound):
    return Decoder(model.tokens).decode(model(*sound))


def test_its_tokens_and_frame_time_come_from_the_model(model):
    assert (model.frame_seconds, model.tokens.blank, len(model.tokens)) == (0.02, 0, 7)
    np.testing.assert_allclose(np.exp(model(tones(TEXT), RATE)).sum(axis=1), 1, 1e-5)
    assert heard(pickle.loads(pickle.dumps(model)), tones(TEXT), RATE) == heard(
        model, tones(TEXT), RATE
    )


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 8000, 1),
        ("a.flac", 44_100, 2),
        ("a.mp3", 48_000, 2),
        ("\xe9 b.WAV", RATE, 6),
    ],
)
def test_files_of_any_kind(model, tmp_path, name, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tones(TEXT, rate)[:, None], channels), rate)
    for source in (tmp_path / name, io.BytesIO((tmp_path / name).read_bytes())):
        found = heard(model, source)
        assert found.text == TEXT
        np.testing.assert_allclose(
            [word.start * 0.02 for word in found.words], [0, 4 * STEP, 8 * STEP], atol=0.021
        )


def test_an_ogg_file_is_heard_as_its_samples_are(model, tmp_path):
    """Not as its text, since this model takes the echo that Vorbis leaves for letters."""
    soundfile.write(tmp_path / "a.ogg", np.tile(tones(TEXT, 22_050)[:, None], 2), 22_050)
    expected = model(*soundfile.read(tmp_path / "a.ogg", dtype="float32"))
    np.testing.assert_array_equal(model(tmp_path / "a.ogg"), expected)


def test_samples_of_any_kind(model):
    torch = pytest.importorskip("torch")
    samples = tones(TEXT)
    stereo = np.stack([samples, samples])
    as_bytes = (128 * samples + 128).astype(np.uint8)
    for each in (
        stereo,
        stereo.T,
        torch.tensor(stereo),
        (samples * 32767).astype(np.int16),
        as_bytes,
    ):
        assert heard(model, each, RATE).text == TEXT
    assert [model(samples[:count], RATE).shape for count in (0, 10)] == [(0, 7), (1, 7)]


def test_no_drift_and_no_token_lost_at_the_seams(model):
    rng = np.random.default_rng(0)
    text = " ".join("".join(rng.choice(list("ABCD"), 4)) for _ in range(300))
    silence = 60
    found = heard(model, tones("." * silence + text, 44_100), 44_100)
    assert found.text == text
    expected = silence + 5 * STEP * np.arange(300)
    np.testing.assert_allclose([word.start * 0.02 for word in found.words], expected, atol=0.021)


def test_refusals(model, tmp_path):
    (tmp_path / "a.wav").write_text("not a sound")
    for arguments, message in [
        ([tmp_path / "a.wav"], r"a\.wav: this cannot be read as WAV"),
        ([tmp_path / "absent.wav"], "No such file"),
        ([tones("A")], r"\(rate\) must be given"),
        ([tones("A"), 0], r"\(rate\) must be from"),
        ([np.zeros((2, 3, 4)), RATE], r"\(sound\) must be samples"),
        ([np.full(999, np.nan), RATE], "NaN"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model(*arguments)
    with pytest.raises(ValueError, match="no such folder"):
        AcousticModel(tmp_path / "absent")
    with pytest.raises(ValueError, match="argument device is 'abacus'"):
        AcousticModel(model.name, device="abacus")


def test_no_code_of_the_models_is_run(tone_model, tmp_path):
    folder = shutil.copytree(tone_model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCTC": "own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="code from its own repository"):
        AcousticModel(folder)
    assert not (tmp_path / "ran").exists()


def test_a_model_without_a_ctc_head_is_refused(tone_model, tmp_path):
    transformers = pytest.importorskip("transformers")
    folder = shutil.copytree(tone_model, tmp_path / "model")
    transformers.Wav2Vec2Model.from_pretrained(folder).save_pretrained(folder)
    with pytest.raises(ValueError, match="not trained with CTC"):
        AcousticModel(folder)


def test_a_language_chooses_its_adapter(tone_model, tmp_path):
    transformers = pytest.importorskip("transformers")
    from safetensors.torch import save_file

    folder = save_model(tmp_path, adapter_attn_dim=2)
    weights = transformers.Wav2Vec2ForCTC.from_pretrained(folder).state_dict()
    own = {name: each for name, each in weights.items() if "adapter" in name or "lm_head" in name}
    save_file(
        own | {name: own[name][:5] for name in own if "lm_head" in name},
        folder / "adapter.fra.safetensors",
    )
    english = json.loads((folder / "vocab.json").read_text())
    french = {"<pad>": 0, "<unk>": 1, "|": 2, "x": 3, "y": 4}
    (folder / "vocab.json").write_text(json.dumps({"eng": english, "fra": french}))
    transformers.Wav2Vec2CTCTokenizer(
        str(folder / "vocab.json"), target_lang="eng"
    ).save_pretrained(folder)
    for language, text in (("fra", "xy x"), ("fr", "xy x"), ("en", "AB A")):
        assert heard(AcousticModel(folder, language=language), tones("AB A"), RATE).text == text
    with pytest.raises(ValueError, match="no language 'de'; its codes include eng, fra"):
        AcousticModel(folder, language="de")


def test_as_the_decoder_of_a_pipeline(tone_model, model):
    transformers = pytest.importorskip("transformers")
    decoder = Decoder(model.tokens, lm=NgramLM.estimate(["abc dab bad"]))
    pipeline = transformers.pipeline(
        "automatic-speech-recognition", str(tone_model), decoder=decoder
    )
    options = {"hotwords": ["dab"], "hotword_weight": 2.0}
    found = pipeline(
        tones(TEXT).astype(np.float32), return_timestamps="word", decoder_kwargs=options
    )
    assert found["text"] == TEXT
    assert found["chunks"][1] == {"text": "DAB", "timestamp": (0.48, 0.8)}


@pytest.mark.skipif(not os.environ.get("GTNPY_TEST_MODELS"), reason="GTNPY_TEST_MODELS is not set")
@pytest.mark.parametrize("name", os.environ.get("GTNPY_TEST_MODELS", "").split())
def test_a_real_model_on_real_speech(shared, name):
    model = AcousticModel(name)
    lines = (shared / "speech/books/transcripts.txt").read_text().splitlines()
    texts = dict(line.split(" ", 1) for line in lines)
    files = sorted((shared / "speech/books/audio").iterdir())[:6]
    parts = [soundfile.read(file, dtype="float32")[0] for file in files]
    text = " ".join(texts[file.stem] for file in files)
    together = align(model(np.concatenate(parts), RATE), text, model.tokens).words
    alone = []
    for file, offset in zip(files, np.cumsum([0, *map(len, parts)]) / RATE, strict=False):
        words = align(model(file), texts[file.stem], model.tokens).words
        alone += [offset + word.start * model.frame_seconds for word in words]
    errors = np.abs([word.start * model.frame_seconds for word in together] - np.array(alone))
    assert sum(map(len, parts)) > 30 * RATE and np.mean(errors < 0.11) > 0.95


def noise_as(format, **options):
    soundfile = pytest.importorskip("soundfile")
    if format not in soundfile.available_formats():
        pytest.skip(f"this libsndfile has no {format}")
    file = io.BytesIO()
    samples = np.random.default_rng(0).normal(0, 0.1, 400_000) * np.sin(np.arange(400_000) / 3000)
    soundfile.write(file, samples, 44_100, format=format, **options)
    return file.getvalue()


def test_an_mp3_in_blocks_is_the_same_as_whole(tmp_path):
    (tmp_path / "a.mp3").write_bytes(
        noise_as("MP3", bitrate_mode="VARIABLE", compression_level=0.9)
    )
    whole, _ = pytest.importorskip("soundfile").read(tmp_path / "a.mp3", dtype="float32")
    with open_sound(str(tmp_path / "a.mp3")) as sound:
        assert np.array_equal(np.concatenate(list(sound.blocks))[:, 0], whole)


@pytest.mark.parametrize("format", ["MP3", "OGG"])
def test_joined_files_are_not_cut_short_in_silence(model, tmp_path, format):
    (tmp_path / "joined").write_bytes(noise_as(format) + noise_as(format))
    for file in (tmp_path / "joined", io.BytesIO((tmp_path / "joined").read_bytes())):
        with pytest.raises(ValueError, match=r"only the first 9\.1 s can be read"):
            model(file)


def test_channels_in_opposite_phase(model):
    assert heard(model, np.c_[tones(TEXT), -tones(TEXT)], RATE) == heard(model, tones(TEXT), RATE)


def test_another_thread_can_stop_the_listening(model):
    stop = threading.Event()
    stop.set()
    with ThreadPoolExecutor(1, initializer=stop_on, initargs=[stop]) as pool:
        assert isinstance(pool.submit(model, tones(TEXT), RATE).exception(), KeyboardInterrupt)


APE_FOOTER = b"APETAGEX" + struct.pack("<III", 2000, 20_032, 1) + bytes(12)
TRAILERS = {
    "ID3v1": b"TAG" + b"x" * 125,
    "zeros": bytes(16_000),
    "ID3v2": b"ID3\x04\0\x10\0\x01\0\0" + b"x" * (1 << 14) + b"3DI\x04\0\x10\0\x01\0\0",
    "Lyrics3": b"LYRICSBEGIN" + b"x" * 2989 + b"003000LYRICS200" + b"TAG" + b"x" * 125,
    "erased": b"\xff" * 4096,
    "APE": b"x" * 20_000 + APE_FOOTER,
}


@pytest.mark.parametrize("trailer", TRAILERS)
def test_a_tag_at_the_end_is_no_sound_and_hides_none(trailer):
    def count(data):
        with open_sound(as_source(io.BytesIO(data))) as sound:
            return sum(map(len, sound.blocks))

    tagged = noise_as("MP3") + TRAILERS[trailer]
    assert count(tagged) == count(noise_as("FLAC") + TRAILERS["ID3v1"]) == 400_000
    for joined in (tagged + tagged, 2 * noise_as("FLAC")):
        with pytest.raises(ValueError, match="only the first"):
            count(joined)


def test_a_blank_that_is_not_the_padding(tmp_path, tone_model):
    assert AcousticModel(save_model(tmp_path, blank_token_id=1)).tokens.blank == 1


def test_a_damaged_model_is_a_value_error(tone_model, tmp_path):
    folder = shutil.copytree(tone_model, tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(ValueError, match="cannot be loaded"):
        AcousticModel(folder)
