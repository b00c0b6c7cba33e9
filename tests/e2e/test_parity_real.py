"""Published models against transformers: logprobs, perplexity and re-saved copies."""

import functools
import json
import math
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from gguf_files import is_conv1d, write_gguf
from launch import GPT2, SMOL
from parity import (
    check_float32,
    check_served,
    folder_of,
    load_reference,
    observe,
    reference_logprobs,
)
from tiny_models import write_folder

TEXTS = [" ".join(topics[name].split()) for name in ("execmodel", "objects", "try", "debugger")]


def tokenize(server, text, length):
    tokens = server.post("/tokenize", prompt=text)["tokens"]
    assert len(tokens) >= length
    return tokens[:length]


def observe_text(serve, model, *flags, length=300):
    with serve(model, *flags) as server:
        return observe(server, tokenize(server, TEXTS[0], length))


def copy_of(model, folder, **files):
    """Links a model's files, but for those given as JSON values or text; None leaves one out."""
    for file in folder_of(model).iterdir():
        if file.name not in files:
            (folder / file.name).symlink_to(file)
    for name, content in files.items():
        if content is not None:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def smol_json(name):
    return json.loads((folder_of(SMOL) / name).read_text())


@pytest.mark.hub
@pytest.mark.parametrize("model", [SMOL, GPT2])
def test_float32(serve, model):
    check_float32(observe_text(serve, folder_of(model), "--dtype", "float32"), folder_of(model))


@functools.cache
def reference_perplexity(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder_of(model))
    prompts = [tokenizer(text, truncation=True, max_length=512)["input_ids"] for text in TEXTS]
    reference = load_reference(folder_of(model))
    scores = [reference_logprobs(reference, ids)[range(len(ids) - 1), ids[1:]] for ids in prompts]
    return prompts, math.exp(-np.concatenate(scores).mean())


# int4 is reported. Its bound only tells a lossy format from a broken one.
@pytest.mark.hub
@pytest.mark.parametrize("model", [SMOL, GPT2])
@pytest.mark.parametrize(
    ("quantization", "bound"), [(None, 0.01), ("int8", 0.01), ("fp8", 0.05), ("int4", 0.5)]
)
def test_perplexity(serve, model, quantization, bound):
    prompts, expected = reference_perplexity(model)
    flags = ("--quantization", quantization) if quantization else ()
    with serve(folder_of(model), *flags) as server:
        choices = server.complete(prompts, max_tokens=1, prompt_logprobs=0)["choices"]
    scores = [
        entry[str(token)]["logprob"]
        for prompt, choice in zip(prompts, choices, strict=True)
        for token, entry in zip(prompt[1:], choice["prompt_logprobs"][1:], strict=True)
    ]
    measured = math.exp(-np.mean(scores))
    print(
        f"{model}, {quantization or 'default'}: perplexity {measured:.3f}, reference {expected:.3f}"
    )
    assert measured == pytest.approx(expected, rel=bound)


LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPE_SPELLINGS = {
    "type": {"rope_theta": 1e5, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "rope_type": {"rope_theta": 1e5, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    "llama3": {
        "rope_theta": 1e5,
        "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 512},
    },
    "rope_parameters": {"rope_parameters": {"rope_type": "default", "rope_theta": 1e5}},
}


@pytest.mark.hub
@pytest.mark.parametrize("spelling", ROPE_SPELLINGS)
def test_rope_spellings(serve, tmp_path, spelling):
    config = {k: v for k, v in smol_json("config.json").items() if not k.startswith("rope_")}
    folder = copy_of(SMOL, tmp_path, **{"config.json": config | ROPE_SPELLINGS[spelling]})
    check_float32(observe_text(serve, folder, "--dtype", "float32"), folder)


@pytest.mark.hub
def test_resaved_copy_behaves_as_the_original(serve, tmp_path):
    """It has the template in its own file, merges as pairs, and the tied head written out."""
    settings, tokenizer = smol_json("tokenizer_config.json"), smol_json("tokenizer.json")
    tokenizer["model"]["merges"] = [merge.split(" ") for merge in tokenizer["model"]["merges"]]
    files = {
        "chat_template.jinja": settings.pop("chat_template"),
        "tokenizer_config.json": settings,
        "tokenizer.json": tokenizer,
        "merges.txt": None,
        "model.safetensors": None,
    }
    copy = copy_of(SMOL, tmp_path, **files)
    weights = safetensors.torch.load_file(folder_of(SMOL) / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    safetensors.torch.save_file(weights, copy / "model.safetensors")

    def behaviour(folder):
        with serve(folder) as server:
            messages = [{"role": "user", "content": TEXTS[1][:200]}]
            prompt = server.post("/tokenize", messages=messages)["tokens"]
            size = server.wait_for_log(r"weights [\d.]+ \w+").group()
            return prompt, observe(server, prompt, 4).logprobs.tolist(), size

    assert behaviour(copy) == behaviour(folder_of(SMOL))


def unpack_gpt2(file, folder):
    """A transformers folder of the dequantized values in a GPT-2 GGUF file."""
    reader = gguf.GGUFReader(file)
    stored = {t.name: torch.tensor(gguf.dequantize(t.data, t.tensor_type)) for t in reader.tensors}
    keys = {
        "n_layer": "block_count",
        "n_positions": "context_length",
        "n_embd": "embedding_length",
        "n_head": "attention.head_count",
        "layer_norm_epsilon": "attention.layer_norm_epsilon",
    }
    config = {name: reader.fields[f"gpt2.{key}"].contents() for name, key in keys.items()}
    config["vocab_size"] = len(stored["token_embd.weight"])
    config["tie_word_embeddings"] = "output.weight" not in stored
    with torch.device("meta"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    weights = {}
    for name, _ in model.named_parameters():
        values = stored[names.get_name(name, (".weight", ".bias"))]
        weights[name] = values.T.contiguous() if is_conv1d(name) else values
    return write_folder(folder, config | {"model_type": "gpt2"}, weights)


def pytest_generate_tests(metafunc):
    if "real_gguf" in metafunc.fixturenames:
        given = metafunc.config.getoption("--real-gguf")
        marks = () if given else pytest.mark.hub
        metafunc.parametrize("real_gguf", [pytest.param(given, marks=marks, id="distilgpt2")])


def test_real_gguf(serve, tmp_path, real_gguf):
    file = real_gguf or write_gguf(
        folder_of("distilbert/distilgpt2"), tmp_path / "model.gguf", "Q4_0", pre="gpt-2"
    )
    reference = unpack_gpt2(file, tmp_path / "reference")
    check_float32(observe_text(serve, file, "--dtype", "float32"), reference)
    check_served(observe_text(serve, file, length=100), reference)
