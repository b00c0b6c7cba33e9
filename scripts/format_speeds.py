#!/usr/bin/env python3
"""Time each weight format on random weights of one shape, in turns, and print a table.

scripts/format_speeds.py --keel build/release/keel benchmarks/llama-1b --device cpu

A format's bytes are those of its published form, whatever it takes in memory. The vocabulary
is cut to a few tokens, since each format's checkpoints have a head of another type.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import random_gguf

GGUF_TYPES = ["Q4_0", "Q4_1", "Q4_K_M", "IQ4_XS", "MXFP4", "Q5_K", "Q6_K", "Q8_0"]


def compressed(bits: int, group: int, symmetric: bool) -> dict[str, Any]:
    weights = {"num_bits": bits, "group_size": group, "symmetric": symmetric}
    return {"quant_method": "compressed-tensors", "config_groups": {"all": {"weights": weights}}}


def exl3(bits: int, codebook: str) -> dict[str, Any]:
    return {"quant_method": "exl3", "bits": bits, "codebook": codebook}


# A quantization_config, and the bits that its files take for a weight.
SCHEMES: dict[str, tuple[dict[str, Any], float]] = {
    "4-bit, asymmetric, groups of 32": (compressed(4, 32, False), 4.625),
    "GPTQ, symmetric, groups of 128": ({"quant_method": "gptq", "bits": 4}, 4.156),
    "AWQ, groups of 128": ({"quant_method": "awq", "bits": 4}, 4.156),
    "FP8, blocks of 128": ({"quant_method": "fp8", "weight_block_size": [128, 128]}, 8),
    "EXL3, 1 bit, mul1": (exl3(1, "mul1"), 1),
    "EXL3, 2 bits, mul1": (exl3(2, "mul1"), 2),
    "EXL3, 3 bits, mul1": (exl3(3, "mul1"), 3),
    "EXL3, 4 bits, mul1": (exl3(4, "mul1"), 4),
    "EXL3, 3 bits, mcg": (exl3(3, "mcg"), 3),
    "EXL3, 4 bits, mcg": (exl3(4, "mcg"), 4),
    "EXL3, 3 bits, 3inst": (exl3(3, "3inst"), 3),
    "EXL3, 4 bits, 3inst": (exl3(4, "3inst"), 4),
}


def prepare(name: str, config: dict[str, Any], folder: Path) -> tuple[list[str], float]:
    """The arguments that name the model, and the bytes that one step reads."""
    shapes = random_gguf.shapes_of(config)
    if name in GGUF_TYPES:
        file = folder / f"{name}.gguf"
        random_gguf.write(config, name, file)
        return [str(file)], file.stat().st_size
    scheme, bits = SCHEMES[name]
    model = Path(tempfile.mkdtemp(dir=folder))
    (model / "config.json").write_text(json.dumps(config | {"quantization_config": scheme}))
    weights = sum(math.prod(shape) for key, shape in shapes.items() if key.startswith("blk."))
    flags = ["--load-format", "dummy", "--dtype", "float16"]
    return [str(model), *flags], weights * bits / 8


def middle(rates: Iterable[float | None]) -> float:
    """A round has no decode rate if one request ended before the last began."""
    found = [rate for rate in rates if rate is not None]
    return median(found) if found else math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a Llama config.json")
    parser.add_argument("--keel", required=True)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cell", nargs=2, default=["256x32x1", "16x16x8"])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to time")
    arguments = parser.parse_args()
    config = json.loads((arguments.folder / "config.json").read_text())
    config |= {"vocab_size": 512, "tie_word_embeddings": True}
    names = [
        name
        for name in [*GGUF_TYPES, *SCHEMES]
        if name == "Q4_0" or any(part in name for part in arguments.only)
    ]

    def time(model: list[str]) -> tuple[float, float, float | None]:
        command = [arguments.keel, "bench", *model, "--device", arguments.device, "--json"]
        done = subprocess.run(
            [*command, "--cell", *arguments.cell], check=True, capture_output=True
        )
        one, many = json.loads(done.stdout)["cells"]
        return one["prefill_tok_s"], one["decode_tok_s"], many["decode_tok_s"]

    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor() as pool:
            made = pool.map(partial(prepare, config=config, folder=Path(scratch)), names)
            models = dict(zip(names, made, strict=True))
        rounds = [{name: time(models[name][0]) for name in names} for _ in range(arguments.rounds)]
    for name, (_, size) in models.items():
        prefill, one, many = (middle(each[name][i] for each in rounds) for i in range(3))
        ratio = median(each[name][1] / each["Q4_0"][1] for each in rounds)
        rates = f"{prefill:,.0f} | {one:,.1f} | {many:,.0f}"
        print(f"| {name} | {size / 1e6:,.0f} | {rates} | {ratio * size / models['Q4_0'][1]:.0%} |")


if __name__ == "__main__":
    main()
