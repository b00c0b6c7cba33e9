#!/usr/bin/env python3
"""Time a voice's first audio and its speed at several numbers of streams, and print a table.

scripts/first_audio.py -- build/cuda/keel serve benchmarks/qwen3-tts-0.6b --load-format dummy

A round's requests all start at once, over HTTP. The first round of each number is not counted.
"""

import argparse
import asyncio
import base64
import io
import json
import random
import time
import wave
from dataclasses import dataclass
from statistics import median
from urllib.parse import urlsplit

from stall import serving

TEXT = "The ferry leaves before sunrise, so we should be at the harbour by five."


@dataclass
class Stream:
    first: float = 0  # seconds to its first sound
    sound: float = 0  # seconds of that
    stall: float = 0  # that a player who starts at once would have to wait


def noise_clip(seconds: float, rate: int) -> str:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(random.Random(0).randbytes(2 * round(seconds * rate)))
    return f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"


async def listen(url: str, body: bytes, rate: int, start: float) -> Stream:
    place = urlsplit(url)
    reader, writer = await asyncio.open_connection(place.hostname, place.port)
    writer.write(b"POST /v1/audio/speech HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    if b" 200 " not in await reader.readuntil(b"\r\n\r\n"):
        raise SystemExit((await reader.read()).decode())
    stream = Stream()
    while sound := await reader.read(1 << 20):
        now = time.perf_counter() - start
        stream.first = stream.first or now
        stream.stall = max(stream.stall, now - stream.first - stream.sound)
        stream.sound += len(sound) / (2 * rate)
    writer.close()
    return stream


async def run_round(
    url: str, count: int, rate: int, fields: dict[str, object]
) -> tuple[list[Stream], float]:
    """The streams, and their sound for each second taken."""
    bodies = [json.dumps(fields | {"seed": seed}).encode() for seed in range(count)]
    start = time.perf_counter()
    streams = await asyncio.gather(*(listen(url, body, rate, start) for body in bodies))
    return streams, sum(stream.sound for stream in streams) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--frames", type=int, default=63, help="at most, as the model counts them")
    parser.add_argument("--rate", type=int, default=24000, help="the model's sample rate")
    parser.add_argument("--clip", type=float, help="seconds of a voice to send with each request")
    parser.add_argument("--fields", type=json.loads, default={}, help="more of a request, as JSON")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    fields = {
        "input": TEXT,
        "response_format": "wav",
        "stream": True,
        "max_new_tokens": arguments.frames,
    }
    if arguments.clip:
        fields["ref_audio"] = noise_clip(arguments.clip, arguments.rate)
    print("| Streams | First audio ms | Slowest ms | Longest stall ms | Times real time, in all |")
    print("|---|---|---|---|---|")
    with serving(arguments.command) as url:
        for count in arguments.streams:
            rounds = [
                asyncio.run(run_round(url, count, arguments.rate, fields | arguments.fields))
                for _ in range(1 + arguments.rounds)
            ][1:]
            firsts = [1000 * stream.first for streams, _ in rounds for stream in streams]
            stall = 1000 * max(stream.stall for streams, _ in rounds for stream in streams)
            speed = median(speed for _, speed in rounds)
            figures = median(firsts), max(firsts), stall, speed
            print(f"| {count} |", *(f"{figure:,.1f} |" for figure in figures))


if __name__ == "__main__":
    main()
