"""Tiny VITS voices with random weights, and what transformers makes of them."""

import io
import json
import string
import wave

import numpy as np
import torch
from transformers import VitsConfig, VitsModel, VitsTokenizer

TINY = {
    "vocab_size": 32,
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "ffn_dim": 40,
    "flow_size": 12,
    "spectrogram_bins": 5,
    "upsample_initial_channel": 40,
    "upsample_rates": [4, 3],
    "upsample_kernel_sizes": [8, 7],
    "resblock_kernel_sizes": [3, 7],
    "resblock_dilation_sizes": [[1, 3, 5], [1, 2]],
    "duration_predictor_filter_channels": 20,
    "prior_encoder_num_flows": 3,
    "prior_encoder_num_wavenet_layers": 2,
    "posterior_encoder_num_wavenet_layers": 1,
}
NOISELESS = {"noise_scale": 0.0, "noise_scale_duration": 0.0}
SPEAKERS = {"num_speakers": 3, "speaker_embedding_size": 10}


def write_voice(folder, **settings):
    torch.manual_seed(0)
    model = VitsModel(VitsConfig(**TINY | settings)).eval()
    # transformers starts some weights at 0, which would hide mistakes.
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith("original0") or ("norm" in name and name.endswith("weight")):
                weight.uniform_(0.6, 1.2)
            else:
                weight.normal_(0, 0.7 / weight[0].numel() ** 0.5 if weight.dim() > 2 else 0.2)
    model.save_pretrained(folder)
    letters = "_ ,." + string.ascii_lowercase
    (folder / "vocab.json").write_text(json.dumps({each: i for i, each in enumerate(letters)}))
    tokenizer = VitsTokenizer(folder / "vocab.json", pad_token="_", phonemize=False)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def said_by(model, tokenizer, text, speaker=None, speed=1):
    model.speaking_rate = speed
    with torch.no_grad():
        sound = model(**tokenizer(text, return_tensors="pt"), speaker_id=speaker)
    return sound.waveform[0].numpy()


def speech(server, text, **fields):
    """The bytes of the reply, a WAV file unless `fields` say otherwise."""
    body = {"input": text, "response_format": "wav", **fields}
    reply = server.http.post("/v1/audio/speech", json=body)
    assert reply.status_code == 200, reply.text
    return reply.content


def samples_of(wav):
    with wave.open(io.BytesIO(wav)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def check_samples(heard, expected, tolerance=2e-3):
    """The same length, and within so much of the reference's peak."""
    assert len(heard) == len(expected)
    peak = np.abs(expected).max()
    assert peak <= 1 and expected.std() > 0.02, "a flat sound would hide a fault"
    error = np.abs(heard - expected).max() / peak
    print(f"largest error {error:.1e} of the peak, in {len(heard)} samples")
    assert error < tolerance
