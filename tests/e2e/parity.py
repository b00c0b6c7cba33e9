"""Compares the logprobs that a server reports with transformers' on the same tokens."""

import functools
import os
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from hub_files import download

FLOAT32_TOLERANCE = 2e-3
TOP = 5

transformers.logging.disable_progress_bar()
workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
torch.set_num_threads(max(1, min(len(os.sched_getaffinity(0)), 16) // workers))
# MKL picks each function's code in its first call. If threads share that call, one of them may get
# the least accurate code, and put a reference off by more than the tolerance.
for function in (torch.cos, torch.sin, torch.exp, torch.log, torch.sqrt, torch.tanh, torch.erf):
    function(torch.ones(1))


class Mismatch(AssertionError):
    pass


@dataclass
class Observation:
    """Row i is what the server said of token i + 1: its logprob, then the likeliest tokens'."""

    tokens: list
    prompt_length: int
    ids: np.ndarray
    logprobs: np.ndarray

    def phases(self):
        """The first generated token still comes from a prompt row."""
        return {"prefill": slice(self.prompt_length), "decode": slice(self.prompt_length, None)}


def token_id(spelling):
    return int(spelling.removeprefix("token_id:"))


def observe(server, prompt, generated=24):
    """Scores a prompt and a sampled continuation, which unlike a greedy one does not loop."""
    reply = server.complete(
        prompt,
        max_tokens=generated,
        temperature=1,
        seed=0,
        ignore_eos=True,
        echo=True,
        logprobs=TOP,
        return_tokens_as_token_ids=True,
    )
    scores = reply["choices"][0]["logprobs"]
    tokens = [token_id(token) for token in scores["tokens"]]
    assert tokens[: len(prompt)] == prompt and len(tokens) == len(prompt) + generated
    ids, logprobs = [], []
    for row in range(1, len(tokens)):
        top = sorted(scores["top_logprobs"][row].items(), key=lambda entry: -entry[1])[:TOP]
        ids.append([tokens[row]] + [token_id(token) for token, _ in top])
        logprobs.append([scores["token_logprobs"][row]] + [logprob for _, logprob in top])
    return Observation(tokens, len(prompt), np.array(ids), np.array(logprobs))


@functools.cache
def folder_of(model):
    return download(model, "*.json", "model.safetensors")


def load_reference(folder, dtype=torch.float32):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    assert not report["missing_keys"]
    # Without bfloat16 hardware, torch is usably fast only on weights laid out as nn.Linear's.
    for module in model.modules():
        if dtype == torch.bfloat16 and isinstance(module, transformers.Conv1D):
            module.weight.data = module.weight.data.T.contiguous().T
        # Its gains are kept in float32, and its outputs then do not fit the next layer.
        if type(module).__name__ == "DeepseekV4RMSNorm":
            module.to(dtype)
    return model


@torch.no_grad()
def reference_logprobs(model, tokens):
    logits = model(torch.tensor([tokens[:-1]]), use_cache=False).logits[0]
    return logits.float().log_softmax(-1).numpy()


def expected_by(model, seen):
    return np.take_along_axis(reference_logprobs(model, seen.tokens), seen.ids, 1)


def check_float32(seen, folder, load=load_reference):
    """Every logprob is within the tolerance, and no likelier token was left out."""
    everything = reference_logprobs(load(folder), seen.tokens)
    assert everything.std(1).mean() > 1, "flat logits would hide a fault"
    errors = np.abs(seen.logprobs - np.take_along_axis(everything, seen.ids, 1)).max(1)
    likeliest = -np.sort(np.partition(-everything, TOP, 1)[:, :TOP])
    errors = np.maximum(errors, np.abs(seen.logprobs[:, 1:] - likeliest).max(1))
    for phase, rows in seen.phases().items():
        worst = errors[rows].max()
        print(f"{phase}: largest error {worst:.2e}")
        if not worst <= FLOAT32_TOLERANCE:
            raise Mismatch(f"{phase} logprobs are off by {worst:.2e}")


def through_fp8(rows):
    scale = rows.abs().amax(-1, keepdim=True) / 448
    return (rows / scale).clamp(-448, 448).to(torch.float8_e4m3fn).to(rows.dtype) * scale


def with_fp8_inputs(folder, dtype=torch.float32):
    """In bfloat16, experts and all linears but the head round their inputs as W8A8 does."""
    model = load_reference(folder, dtype)
    for module in model.base_model.modules():
        is_experts = hasattr(module, "gate_up_proj")
        if dtype == torch.bfloat16 and (isinstance(module, torch.nn.Linear) or is_experts):
            module.register_forward_pre_hook(lambda _, args: (through_fp8(args[0]), *args[1:]))
    return model


def check_served(seen, folder, load=load_reference):
    """The error is at most twice that of transformers in bfloat16, typically and at worst."""
    exact = expected_by(load(folder), seen)
    theirs = np.abs(expected_by(load(folder, torch.bfloat16), seen) - exact)
    ours = np.abs(seen.logprobs - exact)
    for phase, rows in seen.phases().items():
        for name, measure in {"rms": lambda e: np.sqrt(np.mean(e**2)), "largest": np.max}.items():
            ratio = measure(ours[rows]) / measure(theirs)
            print(f"{phase}: {name} error {measure(ours[rows]):.2e}, {ratio:.2f} of bfloat16's")
            if not ratio <= 2:
                raise Mismatch(f"{phase}: the {name} error is {ratio:.1f} times bfloat16's")
