#!/usr/bin/env python3
"""Time a server from launch to its first token, and report its peak resident memory.

scripts/startup.py build/release/keel serve HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
import os
import statistics
import subprocess
import time
import urllib.request


def launch(command: list[str]) -> tuple[float, float]:
    """The seconds to the first token, and the peak in MiB."""
    start = time.perf_counter()
    server = subprocess.Popen(
        [*command, "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        ready = server.stdout.readline() if server.stdout else ""
        if not ready:
            raise SystemExit("the server did not start; run it alone to see why")
        body = json.dumps({"prompt": "The capital of France is", "max_tokens": 1}).encode()
        urllib.request.urlopen(ready.split()[-1] + "/v1/completions", body).read()
        seconds = time.perf_counter() - start
    finally:
        server.terminate()
    return seconds, os.wait4(server.pid, 0)[2].ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    times, peaks = zip(*(launch(arguments.command) for _ in range(arguments.repeats)), strict=True)
    print(
        f"first token after {statistics.median(times):.2f} s "
        f"({min(times):.2f} to {max(times):.2f}), peak resident {max(peaks):.0f} MiB"
    )


if __name__ == "__main__":
    main()
