#!/usr/bin/env python3
"""Time Keel's tokenizer against the tokenizers library, on prose and on runs of one character.

scripts/tokenizer_speed.py build/release/tests/text_driver openai-community/gpt2

Times are processor time on one thread, the best of a few. It fails if any ids differ.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

MEGABYTE = 1_000_000
RUNS = {
    "space": " ",
    "letter": "a",
    "digit": "1",
    "newline": "\n",
    "CJK": "中",
    "emoji": "😀",
    "mark": "\u0301",
}


def repeat_to(size: int, text: str) -> str:
    encoded = text.encode()
    return (encoded * (size // len(encoded) + 1))[:size].decode(errors="ignore")


class Contest:
    def __init__(self, driver: str, model: str, repeats: int) -> None:
        resolve = [driver, "resolve", model, "no-weights"]
        folder = subprocess.check_output(resolve, text=True).strip()
        self.command = [driver, "tokenizer", folder]
        self.library = Tokenizer.from_file(str(Path(folder) / "tokenizer.json"))
        self.library.no_truncation()
        self.library.no_padding()
        self.repeats = repeats

    def run(self, text: str) -> tuple[float, float]:
        """Keel's milliseconds, and the library's."""
        verbs = ["encode", *["time"] * self.repeats]
        requests = "".join(f"{verb} 0 {text.encode().hex()}\n" for verb in verbs)
        ids, *ours = subprocess.check_output(self.command, input=requests, text=True).splitlines()
        theirs = []
        for _ in range(self.repeats):
            start = time.process_time()
            # Its fastest call, which tracks no offsets.
            [encoding] = self.library.encode_batch_fast([text], add_special_tokens=False)
            theirs.append(time.process_time() - start)
            if encoding.ids != list(map(int, ids.split())):
                raise SystemExit(f"the ids differ for {text[:20]!r}...")
            del encoding
        return 1000 * min(map(float, ours)), 1000 * min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("driver")
    parser.add_argument("models", nargs="+", help="hub ids or folders")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    prose = "\n".join(topics[name] for name in sorted(topics))
    for model in arguments.models:
        contest = Contest(arguments.driver, model, arguments.repeats)
        print(f"{model}\n1 MB of  Keel ms  library ms  faster by  over 100 KB")
        for name, unit in {"prose": prose, **RUNS}.items():
            short, _ = contest.run(repeat_to(MEGABYTE // 10, unit))
            ours, theirs = contest.run(repeat_to(MEGABYTE, unit))
            ratios = f"{theirs / ours:9.1f}x {ours / short:11.1f}x"
            print(f"{name:8}{ours:8.1f}{theirs:12.1f} {ratios}", flush=True)


if __name__ == "__main__":
    main()
