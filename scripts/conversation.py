#!/usr/bin/env python3
"""Measure what a server's prefix cache saves a repeated prompt and an agent's conversation.

Prompts are random token ids, so random weights will do. Thinking is stripped from past turns, the
middle of the history is edited once, and the last turns run as two parallel branches.

scripts/conversation.py http://127.0.0.1:8000
"""

import argparse
import json
import random
import secrets
import statistics
import time
import urllib.error
import urllib.request
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

# A past turn keeps the first of these, and has its answer in place of the second.
ASSISTANT = [3, 4, 5]
THINK = [6, 7]
WORDS = range(10, 250)
GENERATED = 4
WARM_UP = 4200  # a whole step and a short one, so that every kernel has run


@dataclass
class Reply:
    cached: int
    seconds: float  # to the first token


@dataclass
class Turn:
    prompt: int
    unchanged: int  # tokens that it shares with the prompt before it
    reply: Reply


class Client:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/").removesuffix("/v1") + "/v1/completions"
        self.salt = secrets.token_hex(8)  # hides the prompts of earlier runs

    def ask(self, prompt: list[int]) -> Reply:
        body = {
            "prompt": prompt,
            "max_tokens": GENERATED,
            "ignore_eos": True,
            "cache_salt": self.salt,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        request = urllib.request.Request(
            self.url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        start = time.perf_counter()
        try:
            with urllib.request.urlopen(request) as stream:
                events = [
                    (time.perf_counter(), json.loads(line.removeprefix(b"data:")))
                    for line in stream
                    if line.startswith(b"data: {")
                ]
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{self.url} refused a request: {error.read().decode()}") from None
        except OSError as error:
            raise SystemExit(f"cannot reach {self.url}: {error}") from None
        last = events[-1][1] if events else {}
        if not last.get("usage"):
            raise SystemExit(f"a stream ended without its usage: {last}")
        return Reply(last["usage"]["prompt_tokens_details"]["cached_tokens"], events[0][0] - start)


def words(count: int) -> list[int]:
    return random.choices(WORDS, k=count)


class Chat:
    def __init__(self, client: Client, history: list[int], last_prompt: list[int]) -> None:
        self.client = client
        self.history = list(history)
        self.last_prompt = last_prompt

    def edit_middle(self) -> None:
        middle = len(self.history) // 2
        self.history[middle] = WORDS[1] if self.history[middle] == WORDS[0] else WORDS[0]

    def take_turn(self, message: list[int], answer: list[int]) -> Turn:
        prompt = self.history + message + ASSISTANT + THINK
        pairs = enumerate(zip(prompt, self.last_prompt, strict=False))
        unchanged = next((i for i, (new, old) in pairs if new != old), 0)
        self.history += message + ASSISTANT + answer
        self.last_prompt = prompt
        return Turn(len(prompt), unchanged, self.client.ask(prompt))


def repeat(client: Client, tokens: int) -> None:
    client.ask(words(min(tokens, WARM_UP)))
    prompt = words(tokens)
    first, second = client.ask(prompt), client.ask(prompt)
    print(
        f"a prompt of {tokens} tokens: first token after {first.seconds * 1e3:.1f} ms, and after "
        f"{second.seconds * 1e3:.1f} ms when repeated ({second.cached} cached): "
        f"{first.seconds / second.seconds:.1f}x sooner"
    )


def converse(client: Client, options: argparse.Namespace) -> dict[str, list[Turn]]:
    """The turns of each kind."""
    turn_tokens = options.tokens // options.turns
    answer_tokens = turn_tokens // 10
    first_branched = options.turns - options.branch_turns + 1
    edited = min(2 * options.edit_tokens // turn_tokens, first_branched - 1)
    chats = [Chat(client, [], [])]
    turns: dict[str, list[Turn]] = defaultdict(list)
    for number in range(1, options.turns + 1):
        kind = "first" if number == 1 else "next"
        if number == edited:
            kind = "edit"
            chats[0].edit_middle()
        if number == first_branched:
            chats.append(Chat(client, chats[0].history, chats[0].last_prompt))
        if number >= first_branched:
            kind = "branch"
        length = options.tokens * number // options.turns
        message_tokens = length - len(chats[0].history + ASSISTANT + THINK)
        messages = [words(message_tokens) for _ in chats]
        answers = [words(answer_tokens) for _ in chats]
        with ThreadPoolExecutor() as pool:
            turns[kind] += pool.map(Chat.take_turn, chats, messages, answers)
    return turns


def report(turns: dict[str, list[Turn]]) -> None:
    print("The distance runs from cached_tokens to the first changed token.")
    print("kind    turns  longest prompt  worst distance  most computed  median ms  worst ms")
    for kind, some in turns.items():
        times = [turn.reply.seconds * 1e3 for turn in some]
        print(
            f"{kind:6}  {len(some):5}  {max(turn.prompt for turn in some):14}  "
            f"{max(turn.unchanged - turn.reply.cached for turn in some):14}  "
            f"{max(turn.prompt - turn.reply.cached for turn in some):13}  "
            f"{statistics.median(times):9.1f}  {max(times):8.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("url")
    parser.add_argument("--repeat-tokens", type=int, default=12_000, help="0 skips that prompt")
    parser.add_argument("--turns", type=int, default=50, help="0 skips the conversation")
    parser.add_argument("--tokens", type=int, default=128_000, help="in its last prompt")
    parser.add_argument("--edit-tokens", type=int, default=26_000, help="roughly, after the edit")
    parser.add_argument("--branch-turns", type=int, default=3, help="the last, which run twice")
    parser.add_argument("--seed", type=int, default=0, help="of the prompts")
    options = parser.parse_args()
    if options.turns > 0 and not (
        0 <= options.branch_turns <= options.turns - 2
        and 16 <= options.tokens // options.turns <= options.edit_tokens
    ):
        parser.error("two turns must precede the branches, each of 16 to --edit-tokens tokens")

    random.seed(options.seed)
    client = Client(options.url)
    if options.repeat_tokens > 0:
        repeat(client, options.repeat_tokens)
    if options.turns > 0:
        report(converse(client, options))


if __name__ == "__main__":
    main()
