#!/usr/bin/env python3
"""Time Keel and transformers on batches of 30 s clips, with random weights in a Whisper shape.

scripts/clips.py benchmarks/whisper-large-v3-turbo --tokenizer tokenizer.json

The tokenizer is any multilingual Whisper's. Both programs go from samples to the same number of
greedy tokens a clip, Keel over HTTP. No clip is used twice, so no cache can help.
"""

import argparse
import io
import json
import shutil
import statistics
import subprocess
import tempfile
import time
import urllib.request
import wave
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration as Whisper

RATE = 16000
Clip = NDArray[np.int16]
# Takes clips, and gives the seconds that they took.
Timer = Callable[[list[Clip]], float]


def make_checkpoint(options: argparse.Namespace, folder: Path) -> Whisper:
    config = transformers.WhisperConfig.from_pretrained(options.shape)
    with torch.device(options.device):
        model = Whisper(config)
    model.to(getattr(torch, options.dtype)).eval()
    # With the end banned, every clip takes all its tokens.
    model.generation_config.suppress_tokens = [config.eos_token_id]
    model.save_pretrained(folder)
    shutil.copy(options.tokenizer, folder / "tokenizer.json")
    return model


def time_transformers(options: argparse.Namespace, model: Whisper, clips: list[Clip]) -> float:
    extract = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    samples = [clip.astype(np.float32) / 32768 for clip in clips]
    start = time.perf_counter()
    features = extract(samples, sampling_rate=RATE, return_tensors="pt", device=options.device)
    # Whisper's own generate() would add passes wherever random weights draw timestamps.
    tokens = transformers.GenerationMixin.generate(
        model,
        input_features=features.input_features.to(options.device, model.dtype),
        max_new_tokens=options.tokens,
    ).cpu()
    seconds = time.perf_counter() - start
    if tokens.shape != (len(clips), 1 + options.tokens):
        raise SystemExit(f"transformers gave tokens of shape {tokens.shape}")
    return seconds


def form_of(clip: Clip, tokens: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        sound.writeframes(clip.tobytes())
    fields = {"language": b"en", "stream": b"true", "max_completion_tokens": b"%d" % tokens}
    parts = [(f'name="{name}"', value) for name, value in fields.items()]
    parts.append(('name="file"; filename="clip.wav"', file.getvalue()))
    head = b"--boundary\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
    return b"".join(head % (names.encode(), value) for names, value in parts) + b"--boundary--\r\n"


def count_tokens(url: str, form: bytes) -> int:
    headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
    request = urllib.request.Request(url + "/v1/audio/transcriptions", form, headers)
    with urllib.request.urlopen(request) as reply:
        events = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
    return int(events[-1]["usage"]["output_tokens"])


def time_keel(options: argparse.Namespace, url: str, clips: list[Clip]) -> float:
    forms = [form_of(clip, options.tokens) for clip in clips]
    with ThreadPoolExecutor(len(clips)) as pool:
        start = time.perf_counter()
        counts = set(pool.map(partial(count_tokens, url), forms))
        seconds = time.perf_counter() - start
    if counts != {options.tokens}:
        raise SystemExit(f"keel gave {counts} tokens a clip")
    return seconds


def compare(options: argparse.Namespace, keel: Timer, peer: Timer) -> None:
    random = np.random.default_rng(0)
    print("clips  keel ms  transformers ms  ratio")
    for count in options.clips:
        runs = []
        for _ in range(1 + options.repeats):  # the first warms both up
            clips = list(random.integers(-8000, 8000, (count, 30 * RATE), np.int16))
            runs.append((keel(clips), peer(clips)))
        ours, theirs = (1000 * statistics.median(times) for times in zip(*runs[1:], strict=True))
        print(f"{count:5}  {ours:7.1f}  {theirs:15.1f}  {theirs / ours:5.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", help="a folder with a config.json")
    parser.add_argument("--tokenizer", required=True)
    parser.add_argument("--keel", default="build/cuda/keel")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--dtype", default="float16")
    parser.add_argument("--clips", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        model = make_checkpoint(options, Path(folder))
        command = [options.keel, "serve", folder, "--port", "0", "--device", options.device]
        command += ["--dtype", options.dtype, "--kv-cache-memory-bytes", str(4 << 30)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                ready = server.stdout.readline() if server.stdout else ""
                if not ready:
                    raise SystemExit("the server did not start")
                keel = partial(time_keel, options, ready.split()[-1])
                compare(options, keel, partial(time_transformers, options, model))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
