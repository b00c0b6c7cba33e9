"""Talks to tests/text/driver, which exposes the tokenizer and the hub client without a server."""

import subprocess

from launch import PATIENCE


def find_driver(pytestconfig, name="text_driver"):
    path = pytestconfig.invocation_params.dir / pytestconfig.getoption("--keel")
    driver = path.resolve().parent / "tests" / name
    assert driver.is_file(), f"{driver} is not built"
    return driver


def spell(numbers):
    return " ".join(map(str, numbers))


class KeelTokenizer:
    """Each method takes a batch, and is one run of the driver."""

    def __init__(self, driver, path):
        self.command = [driver, "tokenizer", path]

    def run(self, requests):
        lines = "".join(f"{request}\n" for request in requests)
        return subprocess.run(
            self.command, input=lines, capture_output=True, encoding="utf-8", timeout=PATIENCE
        )

    def ask(self, requests):
        done = self.run(requests)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def encode(self, texts, add_special=True):
        replies = self.ask(f"encode {add_special:d} {text.encode().hex()}" for text in texts)
        return [list(map(int, reply.split())) for reply in replies]

    def encode_inputs(self, inputs):
        """For each (texts, limit): the ids, their types, and the size before truncation."""
        replies = self.ask(
            f"input 0 {-1 if limit is None else limit} "
            + " ".join(f":{text.encode().hex()}" for text in texts)
            for texts, limit in inputs
        )
        parts = ([list(map(int, part.split())) for part in reply.split(",")] for reply in replies)
        return [(ids, types, size) for ids, types, [size] in parts]

    def decode(self, sequences, skip_special):
        replies = self.ask(f"decode {skip_special:d} {spell(ids)}" for ids in sequences)
        return [bytes.fromhex(reply).decode() for reply in replies]

    def stream(self, pairs, skip_special):
        """For each (context, ids): one piece a token and a last one. Each must be UTF-8."""
        replies = self.ask(
            f"stream {skip_special:d} {len(context)} {spell(context + ids)}"
            for context, ids in pairs
        )
        return [[bytes.fromhex(part).decode() for part in reply.split(",")] for reply in replies]

    def bytes_of(self, ids):
        return [bytes.fromhex(reply) for reply in self.ask(f"bytes 0 {token}" for token in ids)]

    def end_tokens(self):
        return list(map(int, self.ask(["ends 0"])[0].split()))

    def size(self):
        return int(self.ask(["size 0"])[0])
