"""Soaks a tiny model with random weights in mixed requests, a third of them cancelled.

The cache is small enough to force preemption, and each answer must have the bits that the same
request gets alone. Run as `python tests/e2e/soak.py KEEL`; test_soak.py runs a short form.
"""

import argparse
import json
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from api_support import tiny_model, user
from launch import Server
from wire import connect, cpu_ticks, events_of, post, receive, resident_bytes, wait_for_metrics

FLAGS = "--max-model-len", 512, "--chat-template", "{{ messages[0].content }}"
SMALL_CACHE = "--kv-cache-memory-bytes", "512K"
ROUNDS = 4
MOST_GROWTH = 8 * 2**20  # after the first round, which fills the allocator's pools


def make_request(rng):
    """A route and a body. Prompts start with one of a few texts, so prefixes are shared."""
    text = rng.choice("abcd") * rng.choice([0, 40, 150]) + f"{rng.getrandbits(64):x}"
    body = {"max_tokens": rng.randint(1, 60), "priority": rng.choice([0, 0, 0, -1])}
    if rng.random() < 0.1:
        return "/v1/completions", body | {
            "prompt": text,
            "use_beam_search": True,
            "n": 3,
            "logprobs": 1,
        }
    body |= {
        "seed": rng.getrandbits(32),
        "temperature": rng.choice([0, 1]),
        "stream": rng.random() < 0.5,
    }
    body |= rng.choice(
        [{}, {"n": 3}, {"top_k": 9}, {"frequency_penalty": 1}, {"stop": list("aeiou")}]
    )
    if rng.random() < 0.3:
        return "/v1/chat/completions", body | {"messages": [user(text)], "logprobs": True}
    return "/v1/completions", body | {"prompt": text, "logprobs": 1}


def ask(connection, path, body):
    """All that came for each choice, in order. How choices interleave is not promised."""
    connection.sendall(post(body, path=path))
    reply = receive(connection)
    content = reply.read()
    assert reply.status == 200, content
    parts = events_of(content) if body.get("stream") else [json.loads(content)]
    return sorted((each for part in parts for each in part["choices"]), key=lambda c: c["index"])


def ask_and_leave(connection, path, body, rng):
    """Leaves at once, after a moment, or once a stream has some tokens."""
    connection.sendall(post(body, path=path))
    if body.get("stream") and rng.random() < 0.5:
        with receive(connection) as reply:
            reply.readline()
    else:
        time.sleep(rng.choice([0, 0.02 * rng.random()]))
    connection.close()


def run_client(server, cases, turns, seed):
    """Takes requests from `turns` while it has any, and returns how many it cancelled."""
    rng, connection, cancelled = random.Random(seed), connect(server), 0
    while turns.acquire(blocking=False):
        path, body, expected = rng.choice(cases)
        if rng.random() < 1 / 3:
            ask_and_leave(connection, path, body, rng)
            connection, cancelled = connect(server), cancelled + 1
        else:
            assert ask(connection, path, body) == expected, body
    connection.close()
    return cancelled


def soak(serve, folder, requests, connections):
    """Asserts that the server holds up, and returns what was measured."""
    model, rng = tiny_model(folder), random.Random(0)
    with serve(*model, *FLAGS, "--no-enable-prefix-caching") as alone, connect(alone) as line:
        cases = [(*each, ask(line, *each)) for each in [make_request(rng) for _ in range(200)]]

    cancelled, resident = 0, []
    with (
        serve(*model, *FLAGS, *SMALL_CACHE, "--disable-log-requests") as server,
        ThreadPoolExecutor(connections) as pool,
    ):
        for _ in range(ROUNDS):
            turns = threading.Semaphore(requests // ROUNDS)
            clients = [
                pool.submit(run_client, server, cases, turns, rng.random())
                for _ in range(connections)
            ]
            cancelled += sum(client.result() for client in clients)
            seen = wait_for_metrics(
                server, num_requests_running=0, num_requests_waiting=0, kv_cache_usage_perc=0
            )
            resident.append(resident_bytes(server))
        ticks = cpu_ticks(server)
        time.sleep(1)
        idle_ticks = cpu_ticks(server) - ticks
    assert server.process.returncode == 0 and " error: " not in server.log
    assert seen["num_preemptions_total"] > 0 and seen["prefix_cache_hits_total"] > 0
    assert seen["request_success_total abort"] > 0 and seen["request_success_total error"] == 0
    assert resident[-1] - resident[0] <= MOST_GROWTH, resident
    assert idle_ticks <= 1
    return {
        "cancelled": cancelled,
        "preemptions": int(seen["num_preemptions_total"]),
        "resident_mib": [round(size / 2**20, 1) for size in resident],
        "idle_ticks": idle_ticks,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keel", help="the program")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--connections", type=int, default=256)
    given = parser.parse_args()

    def start(*arguments):
        return Server(given.keel, *arguments, "--device", given.device)

    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(soak(start, Path(scratch), given.requests, given.connections)))
