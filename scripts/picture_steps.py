#!/usr/bin/env python3
"""Time a step of a model that makes pictures, and print a table.

scripts/picture_steps.py -- build/cuda/keel serve benchmarks/qwen-image --load-format dummy

A step is the difference between a long request and a short one, over HTTP and with no guidance. The
rest is what a request takes beside its steps: the prompt, the pixels and the PNG file.
"""

import argparse
import json
import subprocess
import time
import urllib.request
from pathlib import Path
from statistics import median

from stall import serving

DROPPED_TOKENS = 34


def ask(url: str, size: str, steps: int) -> tuple[float, int, int]:
    """The seconds, and the tokens of the picture and of its prompt."""
    body = {"prompt": "A red boat", "size": size, "num_inference_steps": steps, "guidance_scale": 1}
    request = urllib.request.Request(f"{url}/v1/images/generations", json.dumps(body).encode())
    start = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        usage = json.load(reply)["usage"]
    seconds = time.perf_counter() - start
    return seconds, usage["output_tokens"], usage["input_tokens"] - DROPPED_TOKENS


def operations(model: Path, patches: int, text: int) -> float:
    """Of Qwen-Image's blocks: their projections and their attention. The last skips most text."""
    config = json.loads((model / "transformer/config.json").read_text())
    width = config["num_attention_heads"] * config["attention_head_dim"]
    tokens = patches + text
    block = 24 * tokens * width**2 + 4 * tokens**2 * width
    return float(config["num_layers"] * block - 18 * text * width**2)


def card_memory() -> str:
    """Keel frees nothing while it serves, so this is its peak too."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return f"{int(subprocess.check_output(query)) * 2**20 / 1e9:.1f} GB"
    except OSError:
        return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", nargs="+", default=["1024x1024"])
    parser.add_argument("--steps", type=int, default=32, help="by which the long request is longer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("command", nargs="+", help="that starts the server, with MODEL third")
    options = parser.parse_args()
    print("| Size | Prompt tokens | Step, ms | TFLOP/s | The rest, ms | Card memory |")
    print("|---|---|---|---|---|---|")
    with serving(options.command) as url:
        for size in options.size:
            _, patches, text = ask(url, size, 2)
            rounds = [
                (ask(url, size, 1)[0], ask(url, size, 1 + options.steps)[0])
                for _ in range(options.rounds)
            ]
            step = median((long - short) / options.steps for short, long in rounds)
            rest = median(short for short, _ in rounds) - step
            rate = operations(Path(options.command[2]), patches, text) / step / 1e12
            figures = f"{step * 1e3:.1f} | {rate:.0f} | {rest * 1e3:.0f} | {card_memory()}"
            print(f"| {size} | {text} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
