#!/usr/bin/env python3
"""Fuzz each parser, starting from its seeds and from the inputs that once broke it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import http_seeds
import text_seeds
import weight_seeds

HERE = Path(__file__).resolve().parent
SOURCES = HERE.parents[1] / "src"
JSON_WORDS = ("null", "true", "false", "[]", "{}", '""', "\\u0000")
JINJA_WORDS = ("{{ ", " }}", "{% ", " %}", "{%- ", " -%}", " | ", "()", "2 ** 63", "1e308", "''")


@dataclass
class Target:
    seeds: Callable  # gives the sections of each input
    sources: tuple[str, ...]  # whose string literals make the dictionary
    words: tuple[str, ...] = ()
    most_megabytes: int = 64  # in one allocation


TARGETS = {
    "safetensors": Target(
        weight_seeds.safetensors,
        ("checkpoint/safetensors.cpp", "checkpoint/quantized/*.cpp"),
        JSON_WORDS,
    ),
    "gguf": Target(weight_seeds.gguf, ("checkpoint/gguf/*.cpp", "text/tokenizer/gguf.cpp")),
    "onnx": Target(
        weight_seeds.onnx, ("checkpoint/onnx/graph.cpp", "checkpoint/onnx/module_weights.cpp")
    ),
    "torch": Target(weight_seeds.torch_files, ("checkpoint/torch/*.cpp",), ("PK\6\6", "PK\6\7")),
    "tokenizer": Target(
        text_seeds.tokenizer,
        ("text/tokenizer/json_*.cpp", "text/tokenizer/regex_dialect.cpp"),
        JSON_WORDS,
    ),
    # A template may make a text of 64 MiB.
    "jinja": Target(text_seeds.jinja, ("text/jinja/*.cpp",), JINJA_WORDS, most_megabytes=256),
    "reply": Target(http_seeds.reply, ("text/reply/*",), JSON_WORDS),
    "grammar": Target(
        text_seeds.grammar, ("text/grammar/*.cpp", "text/grammar/schema/*.cpp"), JSON_WORDS
    ),
    "multipart": Target(http_seeds.multipart, ("server/form/*.cpp",), ("\r\n", "\r\n--b")),
    "request": Target(
        http_seeds.request, ("server/text/*.cpp", "server/dialects/*.cpp"), JSON_WORDS
    ),
}


def write_seeds(target, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, sections in enumerate(target.seeds()):
        encoded = [part.encode() if isinstance(part, str) else part for part in sections]
        (folder / str(number)).write_bytes(b"\n%%\n".join(encoded))


def write_dictionary(target, path):
    words = set(target.words)
    for pattern in target.sources:
        for source in SOURCES.glob(pattern):
            words.update(re.findall(r'(?<!#include )"([\w./*-]{2,48})"', source.read_text()))
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(words))
    path.write_text("".join(f'"{word}"\n' for word in escaped))


def run_fuzzer(build, name, *arguments):
    """What it printed, or None after reporting a fault."""
    work = build / "fuzz" / name
    command = [build / "tests" / "fuzzer", f"--target={name}", *arguments]
    command += ["-timeout=20", f"-malloc_limit_mb={TARGETS[name].most_megabytes}"]
    command += [f"-artifact_prefix={work}/"]
    environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ}
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if result.returncode == 0:
        return result.stderr
    report = [line for line in result.stderr.splitlines() if not re.match(r"#\d+\t", line)]
    print(f"{name} FAILED", *report, sep="\n", flush=True)
    return None


def passes(name, arguments):
    work, findings = arguments.build / "fuzz" / name, HERE / "findings" / name
    corpus, dictionary = work / "corpus", work / "dictionary"
    write_seeds(TARGETS[name], corpus)
    write_dictionary(TARGETS[name], dictionary)
    # A seed that is refused would leave the code behind that refusal unexplored.
    if run_fuzzer(arguments.build, name, "--sound", *corpus.iterdir()) is None:
        return False
    log = run_fuzzer(
        arguments.build,
        name,
        f"-seed={arguments.seed}",
        f"-max_total_time={arguments.seconds}",
        f"-dict={dictionary}",
        corpus,
        *([findings] if findings.is_dir() else []),
    )
    if log is None:
        return False
    (_, seeded), (runs, reached) = re.findall(r"#(\d+)\t(?:INITED|DONE) +ft: (\d+)", log)
    print(f"{name}: {runs} inputs, from {seeded} to {reached} features", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, required=True, help="for each target")
    parser.add_argument("--seed", type=int, default=1, help="0 picks one at random")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--target", action="append", choices=TARGETS, help="by default, all")
    parser.add_argument("build", type=Path)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda name: passes(name, arguments), arguments.target or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
