#!/usr/bin/env python3
"""Run clang-tidy on every C++ and GPU source, skipping those that passed before and are unchanged.

Each file is checked with the command of the first build that compiles it. A file counts as
unchanged if it, the project headers that it includes, its flags and the checks are the same.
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


def commands_of(builds: list[Path]) -> dict[Path, list[str]]:
    commands: dict[Path, list[str]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            commands.setdefault(Path(entry["file"]), words[1 : words.index("-o")])
    return commands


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
    parser.add_argument("builds", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    checks = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    commands = commands_of(arguments.builds)

    def check(source: Path) -> bool:
        flags = commands[source]
        return passes(source, flags, arguments.cache / fingerprint(source, flags, checks))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, commands)).count(False)
    print(f"clang-tidy: {failures} of {len(commands)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
