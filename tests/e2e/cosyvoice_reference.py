"""Writes a tiny CosyVoice3 into a folder, and what its modules say. See cosyvoice_parts.py."""

import sys
from itertools import groupby
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from cosyvoice_parts import CODES, COSYVOICE, SILENCES, write_checkpoint
from noise import diffusion_noise, uniform_noise
from omni_package import omni
from talker_parts import warble
from talker_samples import COSYVOICE_CASES, RATE
from torchaudio.compliance import kaldi

NOISE_SAMPLES = 2**17


def hear(parts, seconds):
    """The clip's tokens, its mel rows, and the speaker."""
    features = omni(f"{COSYVOICE}.utils")
    clip = warble(seconds, RATE)
    narrow = features.load_wav((clip, RATE), 16000)
    bins = features.log_mel_spectrogram(narrow, 128)
    tokens, _ = parts.tokenizer(bins, torch.tensor([bins.shape[2]]))
    mel = features.mel_spectrogram(torch.tensor(clip)[None], 1920, 80, RATE, 480, 1920, 0, None).mT
    count = min(tokens.shape[1], mel.shape[1] // 2)
    bank = kaldi.fbank(narrow, num_mel_bins=80, dither=0)
    return tokens[:, :count].long(), mel[:, : 2 * count], parts.speaker((bank - bank.mean(0))[None])


def prompt_of(parts, fields, clip_tokens):
    """The text before the input's, and the clip's tokens that the speech goes on from."""
    role, end = "You are a helpful assistant.", "<|endofprompt|>"
    if "instructions" in fields:
        return parts.words.encode(f"{role} {fields['instructions']}{end}"), []
    before = parts.words.encode(role + end + fields.get("ref_text", ""))
    return before, clip_tokens[0].tolist() if "ref_text" in fields else []


def draw_tokens(parts, fields, clip_tokens):
    before, spoken = prompt_of(parts, fields, clip_tokens)
    words = parts.words.encode(fields["input"])
    decoder, speech = parts.llm.llm.model.model, parts.llm.speech_embedding.weight
    text = decoder.embed_tokens.weight[before + words]
    rows = torch.cat([speech[[CODES]], text, speech[[CODES + 2, *spoken]]])
    tokens, cache = [], None
    while len(tokens) < fields["max_new_tokens"]:
        step = decoder(inputs_embeds=rows[None], past_key_values=cache, use_cache=True)
        logits = parts.llm.llm_decoder(step.last_hidden_state[0, -1])
        token = int(logits[: CODES if len(tokens) < 2 * len(words) else None].argmax())
        if token >= CODES:
            break
        tokens.append(token)
        rows, cache = speech[[token]], step.past_key_values
    return tokens


def with_short_silences(tokens):
    runs = groupby(tokens, SILENCES.__contains__)
    return [token for is_silent, run in runs for token in [*run][: 5 if is_silent else None]]


def make_mel(parts, tokens, heard, seed):
    def noise(shape, **_):
        return torch.tensor(diffusion_noise(seed, shape[2], 80).T[None]).float()

    def with_length(rows):
        return rows, torch.tensor([rows.shape[1]])

    clip_tokens, clip_mel, speaker = heard
    given = (
        *with_length(torch.tensor([tokens])),
        *with_length(clip_tokens),
        *with_length(clip_mel),
    )
    with mock.patch("torch.randn", noise):
        return parts.flow.inference(*given, speaker, streaming=True, finalize=True)[0]


@torch.no_grad()
def main(folder):
    parts = write_checkpoint(folder / "model")
    noise = uniform_noise(0, NOISE_SAMPLES * 9).reshape(1, -1, 9)
    parts.hift.m_source.l_sin_gen.sine_waves = torch.tensor(np.tile(noise, (1, 2, 1))).float()
    for name, fields in COSYVOICE_CASES.items():
        heard = hear(parts, fields["ref_audio"])
        drawn = draw_tokens(parts, fields, heard[0])
        mel = make_mel(parts, with_short_silences(drawn), heard, fields["seed"])
        np.savez(
            folder / name,
            clip_tokens=heard[0],
            clip_mel=heard[1],
            speaker=parts.flow.spk_embed_affine_layer(torch.nn.functional.normalize(heard[2])),
            words=prompt_of(parts, fields, heard[0])[0] + parts.words.encode(fields["input"]),
            drawn=drawn,
            mel=mel[0].T,
            pitches=parts.hift.f0_predictor(mel),
            sound=parts.hift.inference(mel)[0][0],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
