#!/usr/bin/env python3
"""Print the size, perplexity and KL divergence of each way to serve one model, as a table.

scripts/format_quality.py --keel build/release/keel FOLDER "FOLDER --quantization int4" q4.gguf

The reference is transformers on FOLDER in float32, and the text is from Python's documentation. A
server gives only its 20 likeliest tokens, so the divergence is over 21 outcomes: those and the
rest. That is a lower bound on the whole one.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
import urllib.request
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

TOPICS = ("execmodel", "objects", "try", "debugger")
LENGTH = 512
TOP = 20


def reference(folder: str) -> tuple[list[list[int]], npt.NDArray[np.float32]]:
    """The prompts, and the logprobs of every token at each place after the first."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompts = [tokenizer(" ".join(topics[name].split()))["input_ids"][:LENGTH] for name in TOPICS]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        rows = [model(torch.tensor([ids[:-1]])).logits[0].log_softmax(-1) for ids in prompts]
    return prompts, torch.cat(rows).numpy()


def serve(command: list[str], prompts: list[list[int]]) -> tuple[str, list[dict[str, Any]]]:
    """The size of the weights in memory, and what the server says of each place."""
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [*command, "--port", "0"], stdout=subprocess.PIPE, stderr=log, text=True
        )
        try:
            ready = server.stdout.readline() if server.stdout else ""
            if not ready:
                raise SystemExit(f"{shlex.join(command)} did not start; run it alone to see why")
            body = {"prompt": prompts, "max_tokens": 1, "prompt_logprobs": TOP}
            url = ready.split()[-1] + "/v1/completions"
            choices = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))["choices"]
        finally:
            server.terminate()
            server.wait()
        log.seek(0)
        [size] = re.findall(r"loaded (.+) of weights", log.read())
    return size, [place for choice in choices for place in choice["prompt_logprobs"][1:]]


def divergence(exact: npt.NDArray[np.float32], place: dict[str, Any]) -> float:
    likeliest = {
        int(token): entry["logprob"] for token, entry in place.items() if entry["rank"] <= TOP
    }
    theirs = np.exp(exact[list(likeliest)].astype(float))
    ours = np.exp(list(likeliest.values()))
    theirs, ours = (np.append(part, max(1 - part.sum(), 1e-7)) for part in (theirs, ours))
    return float((theirs * np.log(theirs / ours)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of float weights")
    parser.add_argument("variants", nargs="+", help="each a MODEL and its flags")
    parser.add_argument("--keel", required=True)
    arguments = parser.parse_args()
    prompts, exact = reference(arguments.folder)
    targets = [token for ids in prompts for token in ids[1:]]
    print(f"| transformers | | {np.exp(-exact[range(len(targets)), targets].mean()):.3f} | |")
    for variant in arguments.variants:
        size, places = serve([arguments.keel, "serve", *shlex.split(variant)], prompts)
        scores = [
            place[str(token)]["logprob"] for place, token in zip(places, targets, strict=True)
        ]
        mean = np.mean([divergence(*pair) for pair in zip(exact, places, strict=True)])
        print(f"| {variant} | {size} | {np.exp(-np.mean(scores)):.3f} | {mean:.5f} |", flush=True)


if __name__ == "__main__":
    main()
