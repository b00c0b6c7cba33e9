#!/usr/bin/env python3
"""Run clang-tidy on every C++ and GPU source, skipping those that passed before and are unchanged.

Each file is checked with the command of the first build that compiles it, and once more
for Arm if it has code for Arm alone. A file counts as unchanged if it, the project headers that it
includes, its flags and the checks are the same.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-19"
INCLUDE = re.compile(r'^#\s*include "([^"]+)"', re.MULTILINE)
# g++ and clang know different warnings, and the compilers have had their say already.
EXTRA_FLAGS = ["-w"]


def clang_flags_for_nvcc(words: list[str], stubs: Path) -> list[str]:
    # clang 19 includes these, but CUDA 13 has dropped one and the other is optional.
    stubs.mkdir(exist_ok=True)
    for header in ("texture_fetch_functions.h", "curand_mtgp32_kernel.h"):
        (stubs / header).touch()
    toolkit = Path(words[0]).resolve().parents[1]
    target = [f"--cuda-path={toolkit}", "--cuda-gpu-arch=sm_90a", "--cuda-device-only"]
    kept = [word for word in words if word.startswith(("-I", "-D", "-std"))]
    return ["-x", "cuda", *target, f"-I{stubs}", *kept]


def commands_of(builds: list[Path], stubs: Path) -> dict[Path, list[str]]:
    commands: dict[Path, list[str]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            output = words.index("-o")
            flags = words[1:output] + words[output + 2 : words.index("-c")]
            if words[0].endswith("nvcc"):
                flags = clang_flags_for_nvcc(words, stubs)
            commands.setdefault(Path(entry["file"]), flags)
    return commands


def arm_commands_of(build: Path, stubs: Path) -> list[tuple[Path, list[str]]]:
    return [
        (source, ["--target=aarch64-linux-gnu", *flags])
        for source, flags in commands_of([build], stubs).items()
        if source.is_relative_to(ROOT) and "__aarch64__" in source.read_text()
    ]


@cache
def includes_of(source: Path) -> list[Path]:
    folders = (source.parent, ROOT / "src", ROOT / "tests")
    names = INCLUDE.findall(source.read_text())
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def fingerprint(source: Path, flags: list[str], checks: bytes) -> str:
    files, waiting = {source}, [source]
    while waiting:
        found = set(includes_of(waiting.pop())) - files
        files |= found
        waiting += found
    # Warnings are off, so -Werror and its like make no difference.
    settings = " ".join(flag for flag in flags if not flag.startswith("-W"))
    digest = hashlib.sha256(checks + settings.replace(str(ROOT), "").encode())
    for file in [source, *sorted(files)]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def passes(source: Path, flags: list[str], stamp: Path) -> bool:
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", str(source), "--", *flags, *EXTRA_FLAGS]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--arm", type=Path, help="a build that cross-compiles for aarch64")
    parser.add_argument("builds", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    checks = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    stubs = arguments.cache / "stubs"
    commands = list(commands_of(arguments.builds, stubs).items())
    if arguments.arm:
        commands += arm_commands_of(arguments.arm, stubs)

    def check(command: tuple[Path, list[str]]) -> bool:
        source, flags = command
        return passes(source, flags, arguments.cache / fingerprint(source, flags, checks))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, commands)).count(False)
    print(f"clang-tidy: {failures} of {len(commands)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
