#!/usr/bin/env python3
"""Time `keel transcribe` against faster-whisper on one recording, and count their word errors.

Both use int8 weights, the same beams and threads, and timestamps. Times leave out loading the
model, and include reading the audio and detecting its language. In a virtual environment:

pip install faster-whisper transformers torch
ct2-transformers-converter --model openai/whisper-small --output_dir whisper-small \\
    --quantization int8 --copy_files tokenizer.json preprocessor_config.json
scripts/transcription.py long.wav benchmarks/speech.txt --converted whisper-small --threads 2
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from faster_whisper import BatchedInferencePipeline, WhisperModel
from huggingface_hub import hf_hub_download
from transformers.models.whisper import english_normalizer

SPEED = re.compile(r"([\d.]+) s of audio in ([\d.]+) s")


@dataclass
class Run:
    text: str
    audio_seconds: float
    seconds: float


def run_keel(options: argparse.Namespace) -> Run:
    command = [options.keel, "transcribe", options.model, options.recording, "--device", "cpu"]
    command += ["--quantization", "int8", "--beams", options.beams]
    command += ["--threads", options.threads]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    speed = SPEED.search(done.stderr)
    if done.returncode != 0 or speed is None:
        raise SystemExit(f"keel failed: {done.stderr}")
    return Run(done.stdout, float(speed[1]), float(speed[2]))


def run_peer(options: argparse.Namespace, batched: bool, timestamps: bool = True) -> Run:
    model = WhisperModel(options.converted, "cpu", compute_type="int8", cpu_threads=options.threads)
    pipeline = BatchedInferencePipeline(model) if batched else model
    start = time.perf_counter()
    segments, info = pipeline.transcribe(
        options.recording, beam_size=options.beams, without_timestamps=not timestamps
    )
    text = "".join(segment.text for segment in segments)
    return Run(text, info.duration, time.perf_counter() - start)


def word_errors(truth: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for word in truth:
        above, row = row, [row[0] + 1]
        for i, other in enumerate(heard):
            row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
    return row[-1]


def report(runs: dict[str, list[Run]], true_text: str) -> None:
    spellings = Path(hf_hub_download("openai/whisper-tiny", "normalizer.json")).read_text()
    normalize = english_normalizer.EnglishTextNormalizer(json.loads(spellings))
    truth = normalize(true_text).split()
    print(f"Medians, on a recording of {len(truth)} words.")
    print(f"{'program':38}  seconds  audio s per s  word errors    rate")
    for name, some in runs.items():
        seconds = statistics.median(run.seconds for run in some)
        errors = statistics.median(word_errors(truth, normalize(run.text).split()) for run in some)
        print(
            f"{name:38}  {seconds:7.1f}  {some[0].audio_seconds / seconds:13.2f}  "
            f"{errors:11g}  {errors / len(truth):6.2%}"
        )


def main() -> None:
    programs: dict[str, Callable[[argparse.Namespace], Run]] = {
        "keel": run_keel,
        "faster-whisper": partial(run_peer, batched=False),
        "faster-whisper-batched": partial(run_peer, batched=True),
        # The batched pipeline's default, which draws fewer tokens.
        "faster-whisper-batched-no-timestamps": partial(run_peer, batched=True, timestamps=False),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recording")
    parser.add_argument("text", type=Path, help="a file of what is said in it, in English")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--converted", required=True, help="the model's folder for faster-whisper")
    parser.add_argument("--model", default="openai/whisper-small", help="the same model, for Keel")
    parser.add_argument("--keel", default="build/release/keel")
    parser.add_argument("--beams", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=1, help="the programs take turns")
    parser.add_argument("--only", nargs="+", choices=programs, default=list(programs))
    options = parser.parse_args()

    true_text = options.text.read_text()
    runs: dict[str, list[Run]] = {name: [] for name in options.only}
    for _ in range(options.repeats):
        for name, some in runs.items():
            some.append(programs[name](options))
    report(runs, true_text)


if __name__ == "__main__":
    main()
