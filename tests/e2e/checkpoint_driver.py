"""Talks to tests/checkpoint/driver, which decodes one matrix of a checkpoint."""

import json
import subprocess

import numpy as np
import safetensors.torch
import torch
from launch import PATIENCE
from text_driver import find_driver


class Refusal(Exception):
    pass


def decode(pytestconfig, model, name, shape):
    """The format that holds the matrix, and its values."""
    done = subprocess.run(
        [find_driver(pytestconfig, "checkpoint_driver"), model],
        input=f"{name} {shape[0]} {shape[1]}".encode(),
        capture_output=True,
        timeout=PATIENCE,
    )
    if done.returncode == 1:
        raise Refusal(done.stderr.decode())
    assert done.returncode == 0, done.stderr
    held_as, _, values = done.stdout.partition(b"\n")
    return held_as.decode(), torch.tensor(np.frombuffer(values, np.float32).reshape(shape))


def decode_layer(pytestconfig, folder, quantization_config, tensors, shape):
    """The same for a folder that holds nothing but `tensors`, under the name "layer"."""
    (folder / "config.json").write_text(json.dumps({"quantization_config": quantization_config}))
    named = {f"layer.{suffix}": tensor.contiguous() for suffix, tensor in tensors.items()}
    safetensors.torch.save_file(named, folder / "model.safetensors")
    return decode(pytestconfig, folder, "layer.weight", shape)
