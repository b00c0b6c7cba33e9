"""Whisper and BART against transformers on tiny random weights, through tests/models/driver."""

import re

import numpy as np
import pytest
import torch
from parity import Mismatch, Observation, check_float32, check_served
from seq2seq_models import (
    BART,
    WHISPER,
    held_exactly,
    load_reference,
    random_weights,
    run_driver,
    write_checkpoint,
)
from text_driver import spell
from tiny_models import SERVED, random_prompt

TEXT = random_prompt(61)
CHUNKS = [40, 1, 7]  # of the prompt; then come steps of decodes, some with several rows
DECODES = [1, 1, 4, 1, 5]
ODD = {
    "vocab_size": 301,
    "d_model": 72,
    "encoder_attention_heads": 3,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 100,
    "activation_function": "gelu_new",
}
FAMILIES = {"whisper": WHISPER, "bart": BART}
CONFIGS = FAMILIES | {
    # Short enough for several windows in one pass.
    "whisper-odd": WHISPER | ODD | {"num_mel_bins": 9, "max_source_positions": 37},
    "whisper-turbo": WHISPER | {"num_mel_bins": 128, "decoder_layers": 1},
    "whisper-untied": WHISPER | {"tie_word_embeddings": False},
    "bart-odd": BART | ODD,
}


def random_sources(config):
    """The decoder attends to the last. The others share its pass, or have one before it."""
    random = np.random.default_rng(2)
    if config["model_type"] == "bart":
        return [random.integers(0, 256, size, np.int32) for size in (290, 1, 18, 270)]
    shape = 2 * config["max_source_positions"], config["num_mel_bins"]
    return [random.standard_normal(shape, np.float32) for _ in range(5)]


class Conditioned:
    """transformers' model with one source, as the checks of language models take it."""

    def __init__(self, folder, source, dtype=torch.float32):
        self.model = load_reference(folder, dtype)
        source = torch.tensor(source)
        self.source = source.T[None].to(dtype) if source.ndim == 2 else source[None].long()

    def __call__(self, tokens, **options):
        return self.model(self.source, decoder_input_ids=tokens, **options)


def loader_for(source):
    return lambda folder, dtype=torch.float32: Conditioned(folder, source, dtype)


@pytest.fixture
def drive(pytestconfig, device, tmp_path):
    def run(folder, mode, sources, lines):
        """What the driver prints, as a matrix, and its log."""
        encode = "encode"
        for index, source in enumerate(sources):
            source.tofile(tmp_path / f"source{index}")
            encode += f" {len(source) // source.ndim} {tmp_path}/source{index}"
        done = run_driver(pytestconfig, [folder, device, mode], [encode, *lines])
        return np.loadtxt(done.stdout.splitlines(), np.float32), done.stderr

    return run


@pytest.fixture
def observe(drive):
    def run(folder, mode, sources):
        """Every logprob of every row, with the likeliest first, as a server would list them."""
        lines, at = [], 0
        for command, sizes in [("prompt {}", CHUNKS), ("verify {} 0", DECODES)]:
            for size in sizes:
                lines += [f"{command.format(at)} {spell(TEXT[at : at + size])}", "logits"]
                at += size
        logits, log = drive(folder, mode, sources, lines)
        logprobs = torch.tensor(logits).log_softmax(-1).numpy()
        ids = np.column_stack([TEXT[1:], np.argsort(-logprobs)[:, :5]])
        return Observation(TEXT, sum(CHUNKS), ids, np.take_along_axis(logprobs, ids, 1)), log

    return run


@pytest.mark.parametrize("name", CONFIGS)
def test_float32(observe, tmp_path, name):
    folder = write_checkpoint(tmp_path, CONFIGS[name])
    sources = random_sources(CONFIGS[name])
    seen, log = observe(folder, "float32", sources)
    check_float32(seen, folder, loader_for(sources[-1]))
    assert set(re.findall(r"kernel for attention (\w+)", log)) == {"full", "causal", "cross"}
    alone, _ = observe(folder, "float32", sources[-1:])
    assert np.array_equal(alone.logprobs, seen.logprobs)


@pytest.mark.parametrize("mode", SERVED)
@pytest.mark.parametrize("name", FAMILIES)
def test_as_served(observe, tmp_path, name, mode):
    weights = held_exactly(random_weights(CONFIGS[name]), mode)
    folder = write_checkpoint(tmp_path, CONFIGS[name], weights)
    sources = random_sources(CONFIGS[name])[-2:]
    seen, log = observe(folder, mode, sources)
    check_served(seen, folder, loader_for(sources[-1]))
    assert f"kernel for linear 256x128 {mode}" in log
    assert f"kernel for linear 515x128 {mode.replace('int4', 'int8')}" in log
    assert "multiples of 64" not in log


@pytest.mark.parametrize("name", FAMILIES)
def test_planted_faults_fail_the_check(observe, tmp_path, name):
    folder = write_checkpoint(tmp_path, CONFIGS[name])
    source = random_sources(CONFIGS[name])[-1]
    seen, _ = observe(folder, "float32", [source])
    for place in (0, -1):
        faulty = source.copy()
        faulty[place] = source[5]
        with pytest.raises(Mismatch):
            check_float32(seen, folder, loader_for(faulty))


def test_bart_saved_as_the_bare_model(observe, tmp_path):
    """As bart-base is: no prefix, no bias, and the embedding under all of its names."""
    weights = random_weights(BART)
    del weights["final_logits_bias"]
    weights = {name.removeprefix("model."): weight for name, weight in weights.items()}
    for side in ("encoder", "decoder"):
        weights[f"{side}.embed_tokens.weight"] = weights["shared.weight"].clone()
    folder = write_checkpoint(tmp_path, BART | {"architectures": ["BartModel"]}, weights)
    source = random_sources(BART)[-1]
    check_float32(observe(folder, "float32", [source])[0], folder, loader_for(source))


def test_alignment(drive, tmp_path):
    heads = [[2, 1], [0, 0], [2, 0]]
    weights = held_exactly(random_weights(WHISPER), "bfloat16")
    folder = write_checkpoint(tmp_path, WHISPER, weights, alignment_heads=heads)
    source = random_sources(WHISPER)[0]

    @torch.no_grad()
    def reference(dtype):
        output = Conditioned(folder, source, dtype)(torch.tensor([TEXT]), output_attentions=True)
        chosen = [output.cross_attentions[layer][0, head, 23:] for layer, head in heads]
        return torch.cat(chosen, 1).float().numpy()

    exact = reference(torch.float32)
    assert exact.max(1).mean() > 0.03, "flat weights would hide a fault"
    lines = [f"prompt 0 {spell(TEXT[:20])}", "align 3", f"prompt 20 {spell(TEXT[20:])}"]
    np.testing.assert_allclose(drive(folder, "float32", [source], lines)[0], exact, rtol=2e-3)
    ours = drive(folder, "bfloat16", [source], lines)[0] - exact
    assert np.abs(ours).max() <= 2 * np.abs(reference(torch.bfloat16) - exact).max()
