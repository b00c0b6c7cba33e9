#!/usr/bin/env python3
"""Time six streams beside a long prompt, with the stall cap and without, and print a table.

scripts/stall.py --prompt 2048 -- build/release/keel serve HuggingFaceTB/SmolLM2-135M-Instruct

Each round times the prompt alone, then among the streams, and then with short requests arriving.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import shlex
import signal
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median

STREAMS = 6
SHORT_PROMPT = 64
COLUMNS = {
    "Longest gap ms": ",.0f",
    "Prompt alone s": ".2f",
    "Among streams s": ".2f",
    "Total tok/s": ",.0f",
    "Short request ms": ",.0f",
}


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[str]:
    with subprocess.Popen(
        [*command, "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            ready = server.stdout.readline() if server.stdout else ""
            if not ready:
                raise SystemExit("the server did not start; run it alone to see why")
            yield ready.split()[-1]
        finally:
            server.terminate()


@contextlib.contextmanager
def transcribing(url: str, recording: str | None) -> Iterator[None]:
    """Keeps the server's speech model busy, if there is a recording."""
    if recording is None:
        yield
        return
    curl = f"curl -sSf -o /dev/null -F file=@{shlex.quote(recording)} {url}/v1/audio/transcriptions"
    with subprocess.Popen(f"while {curl}; do :; done", shell=True, start_new_session=True) as loop:
        try:
            yield
        finally:
            if loop.poll() is not None:
                raise SystemExit("the transcription failed")
            os.killpg(loop.pid, signal.SIGTERM)


def stream(url: str, prompt: int, tokens: int, times: list[float]) -> list[float]:
    """Adds the time of the request to `times`, and then that of each token."""
    ids = random.choices(range(10, 500), k=prompt)
    body = {"prompt": ids, "max_tokens": tokens, "ignore_eos": True, "stream": True, "logprobs": 0}
    times.append(time.perf_counter())
    with urllib.request.urlopen(f"{url}/v1/completions", json.dumps(body).encode()) as reply:
        times.extend(time.perf_counter() for line in reply if line.startswith(b"data: {"))
    return times


def wait_of(url: str, prompt: int) -> float:
    asked, first, *_ = stream(url, prompt, 1, [])
    return first - asked


def beside_streams(url: str, prompt: int, tokens: int, pause: float | None) -> list[float]:
    """The longest gap, the prompt's wait, the throughput, and the longest short wait."""
    times: list[list[float]] = [[] for _ in range(STREAMS)]
    with ThreadPoolExecutor(64) as pool:
        streams = [pool.submit(stream, url, 32, tokens, own) for own in times]
        while min(map(len, times)) < 10 and not any(each.done() for each in streams):
            time.sleep(0.005)
        long = pool.submit(wait_of, url, prompt)
        shorts: list[Future[float]] = []
        while pause is not None and not long.done() and len(shorts) < 4:
            time.sleep(pause)
            shorts.append(pool.submit(wait_of, url, SHORT_PROMPT))
        long.result()
        if any(each.done() for each in streams):
            raise SystemExit("a stream ended before the prompt did: raise --tokens")
    gap = max(b - a for each in streams for a, b in itertools.pairwise(each.result()[1:]))
    seconds = max(own[-1] for own in times) - min(own[0] for own in times)
    waits = [each.result() for each in shorts]
    return [gap, long.result(), (prompt + STREAMS * (32 + tokens)) / seconds, max(waits, default=0)]


def one_round(url: str, prompt: int, tokens: int) -> list[float]:
    alone = wait_of(url, prompt)
    gap, among, throughput, _ = beside_streams(url, prompt, tokens, None)
    later_gap, _, _, short = beside_streams(url, prompt, tokens, alone / 8)
    return [1000 * max(gap, later_gap), alone, among, throughput, 1000 * short]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+", help="that starts the server")
    parser.add_argument("--prompt", type=int, default=16384)
    parser.add_argument("--tokens", type=int, default=200, help="of each stream")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--audio", help="a recording for the server's second model to work on")
    arguments = parser.parse_args()
    print(f"| | {' | '.join(COLUMNS)} |")
    uncapped = {} if arguments.audio else {"Uncapped": ["--decode-stall-budget-ms", "0"]}
    for name, flags in {"Capped": [], **uncapped}.items():
        with serving(arguments.command + flags) as url, transcribing(url, arguments.audio):
            rounds = [
                one_round(url, arguments.prompt, arguments.tokens) for _ in range(arguments.rounds)
            ]
        gaps, *middle, shorts = zip(*rounds, strict=True)
        figures = [max(gaps), *map(median, middle), max(shorts)]
        cells = map(format, figures, COLUMNS.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
