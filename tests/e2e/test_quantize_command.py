"""`keel quantize` writes what compressed-tensors reads, with the values of --quantization."""

import json
import subprocess

import pytest
import safetensors.torch
import torch
import transformers
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationConfig
from gguf_files import write_gguf
from parity import check_float32, observe
from qwen_models import HYBRID_MOE, one_by_one, published, random_head
from tiny_models import FAMILIES, random_prompt, random_weights, write_folder

LLAMA = FAMILIES["llama"]
PROMPT = random_prompt(60)
# The root mean square of what rounding normal values may change, as a share of theirs.
ERRORS = {"int4": 0.1, "int8": 0.007, "fp8": 0.03}


@pytest.fixture
def quantize(keel):
    def run(*arguments):
        return subprocess.run([keel, "quantize", *arguments], capture_output=True, text=True)

    return run


def read_back(folder):
    """Every tensor, with the quantized ones as the library decodes them."""
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    config = QuantizationConfig.model_validate(settings)
    [scheme] = config.config_groups.values()
    compressor = BaseCompressor.get_value_from_registry(config.format)
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    layers = [name.removesuffix("weight_scale") for name in tensors if "weight_scale" in name]
    for layer in layers:
        assert layer[:-1] not in config.ignore
        names = [name for name in tensors if name.startswith(f"{layer}weight")]
        state = {name.removeprefix(layer): tensors.pop(name) for name in names}
        state["weight_scale"] = state["weight_scale"].float()
        tensors[f"{layer}weight"] = compressor.decompress(state, scheme)["weight"]
    return tensors, layers


@pytest.mark.parametrize("kind", ERRORS)
def test_the_library_and_keel_read_the_same_values(quantize, serve, tmp_path, kind):
    config = LLAMA | {"attention_bias": True, "intermediate_size": 203}
    weights = random_weights(config)
    source = write_folder(tmp_path / "source", config, weights, shards=2)
    out = tmp_path / "new" / "out"
    done = quantize(source, out, "--quantization", kind)
    assert done.returncode == 0, done.stderr
    names = {"config.json", "model.safetensors", "tokenizer.json"}
    assert {file.name for file in out.iterdir()} == names

    values, layers = read_back(out)
    assert len(layers) == 12, "all but the down projections, whose width is odd"
    assert values.keys() == weights.keys()
    for name, weight in weights.items():
        error = (values[name] - weight).norm() / weight.norm()
        assert 0 < error < ERRORS[kind] if name.removesuffix("weight") in layers else error == 0

    flags = ("--dtype", "float32", "--quantization", kind)
    with serve(out, *flags[:2]) as server:
        assert "warning" not in server.log
        seen = observe(server, PROMPT)
    check_float32(seen, write_folder(tmp_path, config, values))
    with serve(out, *flags) as saved, serve(source, *flags) as at_load:
        assert (observe(saved, PROMPT).logprobs == observe(at_load, PROMPT).logprobs).all()


@pytest.mark.parametrize("kind", ["int4", "fp8"])
def test_transformers_loads_it(quantize, serve, tmp_path, kind):
    source = write_folder(tmp_path / "source", FAMILIES["qwen2"])
    assert quantize(source, tmp_path / "out", "-q", kind).returncode == 0

    def load(folder):
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    with serve(tmp_path / "out", "--dtype", "float32") as server:
        check_float32(observe(server, PROMPT), tmp_path / "out", load)


def test_experts_get_layers_of_their_own_and_other_parts_stay(quantize, serve, tmp_path):
    weights = random_weights(HYBRID_MOE)
    others = random_head(HYBRID_MOE) | {"model.visual.merger.linear_fc1.weight": torch.ones(8, 64)}
    whole, renamed = published(HYBRID_MOE, weights)
    source = write_folder(tmp_path / "source", whole, renamed | others)
    assert quantize(source, tmp_path / "out").returncode == 0
    values, layers = read_back(tmp_path / "out")
    assert "model.language_model.layers.2.mlp.experts.7.up_proj." in layers
    assert not [layer for layer in layers if layer.endswith(("mlp.gate.", "expert_gate."))]
    assert all(torch.equal(values.pop(name), others[name]) for name in others)
    for name, weight in one_by_one(renamed).items():
        assert (values[name] - weight).norm() <= ERRORS["int4"] * weight.norm()
    text = {name.replace("language_model.", ""): value for name, value in values.items()}
    with serve(tmp_path / "out", "--dtype", "float32") as server:
        check_float32(observe(server, PROMPT), write_folder(tmp_path, HYBRID_MOE, text))


def test_refusals_leave_nothing_behind(quantize, tmp_path):
    weights = random_weights(LLAMA)
    source = write_folder(tmp_path / "source", LLAMA, weights)
    assert quantize(source, tmp_path / "done").returncode == 0
    name = "model.layers.1.mlp.up_proj.weight"
    cases = {
        "exists already": (source, source),
        "not a folder of float weights": (tmp_path / "done", None),
        "gguf is not a folder": (write_gguf(source, tmp_path / "model.gguf"), None),
        "no linear layer": (write_folder(tmp_path / "gpt2", FAMILIES["gpt2"]), None),
        f"{name} has a value": (
            write_folder(tmp_path / "nan", LLAMA, weights | {name: weights[name] * torch.nan}),
            None,
        ),
    }
    before = set(tmp_path.rglob("*"))
    for message, (model, out) in cases.items():
        done = quantize(model, out or tmp_path / "out")
        assert done.returncode == 1 and message in done.stderr, done.stderr
        assert set(tmp_path.rglob("*")) == before
