"""A checkpoint that cannot be served gets one line that names the cause, and a non-zero exit."""

import json
import os

import gguf
import pytest
import seq2seq_models
import torch
from gguf_files import write_gguf
from qwen_models import HYBRID, HYBRID_MOE, one_by_one, random_head
from seq2seq_models import BART, WHISPER
from tiny_models import FAMILIES, random_weights, write_folder

LLAMA = FAMILIES["llama"]
SHARD = "model-00002-of-00002.safetensors"
DOWN = "model.layers.1.mlp.down_proj.weight"


@pytest.fixture(scope="module")
def weights():
    return random_weights(LLAMA)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"architectures": ["MambaForCausalLM"]}, ["MambaForCausalLM", "LlamaForCausalLM"]),
        ({"num_hidden_layers": 1}, ["model.layers.1.", "only 1 layers"]),
        ({"num_hidden_layers": 3}, ["no tensor model.layers.2."]),
        ({"intermediate_size": 512}, ["gate_proj.weight", "[384, 256]", "[512, 256]"]),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, ["config.json", "dynamic"]),
        ({"quantization_config": {"quant_method": "hqq"}}, ["quantization_config", "hqq"]),
    ],
)
def test_inconsistent_config(refusal, tmp_path, weights, change, words):
    line = refusal(write_folder(tmp_path, LLAMA | change, weights))
    assert all(word in line for word in words), line


def only_bin_weights(folder):
    for file in folder.glob("model*"):
        file.unlink()
    torch.save({}, folder / "pytorch_model.bin")


DAMAGE = {
    f"{SHARD} is truncated": lambda folder: os.truncate(folder / SHARD, 100_000),
    f"{SHARD}: No such file": lambda folder: (folder / SHARD).unlink(),
    "config.json is not valid JSON": lambda folder: os.truncate(folder / "config.json", 50),
    "only PyTorch .bin weights": only_bin_weights,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damaged_folder(refusal, tmp_path, weights, message):
    DAMAGE[message](write_folder(tmp_path, LLAMA, weights, shards=2))
    assert message in refusal(tmp_path)


def test_truncated_gguf(refusal, tmp_path, weights):
    file = write_gguf(write_folder(tmp_path, LLAMA, weights), tmp_path / "model.gguf")
    os.truncate(file, file.stat().st_size - 100)
    assert "model.gguf is truncated" in refusal(file)


def test_gguf_type_is_refused_by_name(refusal, tmp_path, weights):
    folder = write_folder(tmp_path, LLAMA, weights)
    file = write_gguf(
        folder, tmp_path / "model.gguf", lambda name: "TQ1_0" if "1.mlp.up_proj" in name else "F16"
    )
    assert "blk.1.ffn_up.weight has type TQ1_0" in refusal(file)


def test_weight_that_overflows_float16(refusal, tmp_path, weights):
    folder = write_folder(tmp_path, LLAMA, weights | {DOWN: weights[DOWN] * 1e6})
    assert f"{DOWN} has a value that float16 cannot hold" in refusal(folder, "--dtype", "float16")


def test_model_too_large_for_memory(refusal, tmp_path):
    huge = {"hidden_size": 16384, "intermediate_size": 65536, "num_hidden_layers": 2000}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | huge | {"head_dim": 128}))
    line = refusal(tmp_path, "--load-format", "dummy")
    assert "weights need" in line and "of memory available" in line


MTP = ("--speculative-config", '{"method": "mtp", "num_speculative_tokens": 2}')


@pytest.mark.parametrize("config", [LLAMA, HYBRID], ids=["llama", "hybrid"])
def test_mtp_without_a_head(refusal, tmp_path, config):
    assert "has no MTP head" in refusal(write_folder(tmp_path, config), *MTP)


@pytest.mark.parametrize(
    "name", ["model.layers.1.mlp.experts.7.up_proj.weight", "mtp.pre_fc_norm_hidden.weight"]
)
def test_hybrid_that_lacks_a_tensor(refusal, tmp_path, name):
    weights = one_by_one(random_weights(HYBRID_MOE) | random_head(HYBRID_MOE))
    del weights[name]
    assert f"has no tensor {name}" in refusal(write_folder(tmp_path, HYBRID_MOE, weights), *MTP)


def test_experts_stacked_the_other_way(refusal, tmp_path):
    weights = random_weights(HYBRID_MOE)
    name = "model.layers.0.mlp.experts.down_proj"
    weights[name] = weights[name].mT.contiguous()
    line = refusal(write_folder(tmp_path, HYBRID_MOE, weights))
    assert f"{name} has shape [8, 128, 256], but the configuration implies [8, 256, 128]" in line


@pytest.mark.parametrize("architecture", ["qwen3next", "qwen2moe", "gemma3"])
def test_gguf_of_another_family_is_refused_by_name(refusal, tmp_path, architecture):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", architecture)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert f'general.architecture is "{architecture}"' in refusal(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("config", "change", "words"),
    [
        (WHISPER, {"encoder_layers": 1}, ["encoder_layers is 1", "has more"]),
        (WHISPER, {"decoder_layers": 4}, ["no tensor model.decoder.layers.3."]),
        (WHISPER, {"num_mel_bins": 128}, ["conv1.weight", "[128, 80, 3]", "[128, 128, 3]"]),
        (WHISPER, {"max_source_positions": 1500}, ["encoder.embed_positions.weight", "1500"]),
        (WHISPER, {"decoder_attention_heads": 3}, ["decoder_attention_heads is 3", "d_model"]),
        (BART, {"decoder_layers": 2}, ["decoder_layers is 2", "has more"]),
        (BART, {"activation_function": "relu"}, ["activation_function", "relu"]),
        (BART, {"scale_embedding": True}, ["scale_embedding", "not supported"]),
        (BART, {"normalize_before": True}, ["normalize_before", "not supported"]),
    ],
)
def test_inconsistent_encoder_decoder(refusal, tmp_path, config, change, words):
    line = refusal(write_folder(tmp_path, config | change, seq2seq_models.random_weights(config)))
    assert all(word in line for word in words), line


def test_malformed_alignment_heads(refusal, tmp_path):
    folder = seq2seq_models.write_checkpoint(tmp_path, WHISPER, alignment_heads=[[1, 0], [1]])
    assert "generation_config.json: alignment_heads is [[1,0],[1]]" in refusal(folder)


def test_bart_whose_embeddings_differ(refusal, tmp_path):
    weights = seq2seq_models.random_weights(BART)
    weights["model.encoder.embed_tokens.weight"] = weights["model.shared.weight"] + 1
    assert "shared.weight differs from" in refusal(write_folder(tmp_path, BART, weights))
