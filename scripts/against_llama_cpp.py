#!/usr/bin/env python3
"""Time Keel and llama.cpp in turns on the CPU, on the same GGUF files.

scripts/against_llama_cpp.py --keel build/release/keel --peer llama-batched-bench 1b.gguf

A shared machine's speed drifts, so each ratio compares neighbouring runs. llama.cpp is given the
better of flash attention on and off in each round.
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

Rates = dict[str, float]


def output_of(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def rates_of(cell: str, prefill: float, decode: float) -> Rates:
    return {f"{cell} prefill": prefill, f"{cell} decode": decode}


def time_keel(arguments: argparse.Namespace, file: Path, cell: str) -> Rates:
    flags = ["--device", "cpu", "--threads", arguments.threads, "--cell", cell, "--json"]
    if arguments.skip_kernels:
        flags += ["--skip-kernels", *arguments.skip_kernels]
    [result] = json.loads(output_of(arguments.keel, "bench", file, *flags))["cells"]
    return rates_of(cell, result["prefill_tok_s"], result["decode_tok_s"])


def time_peer(arguments: argparse.Namespace, file: Path, cell: str) -> Rates:
    inputs, outputs, requests = map(int, cell.split("x"))
    command = [arguments.peer, "-m", file, "-t", arguments.threads, "--output-format", "jsonl"]
    command += ["-c", (inputs + outputs) * requests, "-npp", inputs, "-ntg", outputs]
    results = [
        json.loads(output_of(*command, "-npl", requests, "-fa", flash).strip().splitlines()[-1])
        for flash in ("on", "off")
    ]
    return rates_of(cell, *(max(each[key] for each in results) for key in ("speed_pp", "speed_tg")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--keel", required=True)
    parser.add_argument("--peer", required=True, help="llama-batched-bench")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cell", nargs="+", default=["512x32x1", "16x16x8"])
    parser.add_argument("--skip-kernels", nargs="+", help="passed on to Keel")
    arguments = parser.parse_args()

    print(f"{'median tok/s':36}{'Keel':>8}{'llama.cpp':>11}{'ratio':>7}  range")
    for file in arguments.files:
        for cell in arguments.cell:
            rounds = [
                (time_keel(arguments, file, cell), time_peer(arguments, file, cell))
                for _ in range(arguments.rounds)
            ]
            for measure in rounds[0][0]:
                ours, theirs = ([each[side][measure] for each in rounds] for side in (0, 1))
                ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
                print(
                    f"{file.name:14}{measure:22}{median(ours):8.1f}{median(theirs):11.1f}"
                    f"{median(ratios):7.2f}  {min(ratios):.2f} to {max(ratios):.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
