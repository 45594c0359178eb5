"""A CTC model small enough to make on the spot, which hears each letter as a tone."""

import json

import numpy as np

SYMBOLS = ["<pad>", "<unk>", "|", "A", "B", "C", "D"]
RATE = 16_000
HOP = 320
LETTER_SECONDS = 0.08
GAP_SECONDS = 0.04


def pitch(symbol):
    return 400 * SYMBOLS.index(symbol)


def tones(text, rate=RATE):
    """Each letter or space is a tone and a gap. A full stop is a second of silence."""
    parts = []
    for letter in text.upper().replace(" ", "|"):
        if letter == ".":
            parts.append(np.zeros(rate))
        else:
            times = np.arange(round(LETTER_SECONDS * rate)) / rate
            parts += [
                0.5 * np.sin(2 * np.pi * pitch(letter) * times),
                np.zeros(round(GAP_SECONDS * rate)),
            ]
    return np.concatenate(parts)


def save_model(folder, **more):
    """Its convolution is a bank of filters, and its transformer passes their strengths through."""
    import torch
    import transformers

    width = 4 * len(SYMBOLS)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(SYMBOLS),
        hidden_size=width,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=2,
        conv_dim=[width, width],
        conv_kernel=[HOP, 1],
        conv_stride=[HOP, 1],
        feat_extract_norm="layer",
        do_stable_layer_norm=True,
        num_conv_pos_embeddings=2,
        num_conv_pos_embedding_groups=1,
        layer_norm_eps=1.0,
        pad_token_id=0,
        **more,
    )
    model = transformers.Wav2Vec2ForCTC(config)
    times = torch.arange(HOP) / RATE
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if "weight.original1" not in name:
                weights.fill_(1 if "layer_norm.weight" in name else 0)
        filters, mixing = (
            layer.conv.weight for layer in model.wav2vec2.feature_extractor.conv_layers
        )
        mixing[:, :, 0] = torch.eye(width)
        model.wav2vec2.feature_projection.projection.weight.copy_(torch.eye(width))
        model.lm_head.bias[0] = 10
        for number, symbol in enumerate(SYMBOLS[2:], 2):
            for quarter in range(4):
                filters[4 * number + quarter, 0] = torch.sin(
                    2 * np.pi * pitch(symbol) * times + quarter * np.pi / 2
                )
            model.lm_head.weight[number, 4 * number : 4 * number + 4] = 8
        filters *= 3e-4  # Or layer normalisation would make a tone of the faintest noise.
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(
        json.dumps({symbol: number for number, symbol in enumerate(SYMBOLS)})
    )
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    return folder
