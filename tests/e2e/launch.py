"""Starts `keel serve` for a test. Needs only httpx, so that it also runs on a bare GPU host."""

import contextlib
import os
import re
import subprocess
import threading
from pathlib import Path

import httpx

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
WHISPER = "openai/whisper-tiny"
PIPER = "rhasspy/piper-voices:en_US-ljspeech-medium"

READY = re.compile(r'Serving (.+) at (http://[^\s"]+)')
PATIENCE = 300  # seconds; a first start may download the model


class Server:
    """A server on a free loopback port. Leaving its `with` block stops it."""

    def __init__(self, keel, model, *flags, env=None):
        self._lines = []
        self._ended = False
        self._changed = threading.Condition()
        self.process = subprocess.Popen(
            [str(part) for part in (keel, "serve", model, "--port", 0, *flags)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=env,
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            self.model, self.url = self.wait_for_log(READY).groups()
        except BaseException:
            self.process.kill()
            raise
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        """All that the server has printed so far."""
        with self._changed:
            return "".join(self._lines)

    def wait_for_log(self, pattern):
        """The first match of a regular expression in the log, once there is one."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), PATIENCE)
            match = re.search(pattern, self.log)
        assert match, f"keel never printed {pattern}:\n{self.log}"
        return match

    def post(self, path, **body):
        """The JSON reply to a request that must succeed."""
        reply = self.http.post(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def complete(self, prompt, **fields):
        """A completion, greedy unless `fields` say otherwise."""
        return self.post("/v1/completions", **{"prompt": prompt, "temperature": 0, **fields})

    def stop(self):
        """Asks the server to exit, and returns its status."""
        self.http.close()
        self.process.terminate()
        try:
            status = self.process.wait(30)
        finally:
            self.process.kill()
        self._reader.join()
        return status

    def _read_log(self):
        with self.process.stdout:
            for line in self.process.stdout:
                with self._changed:
                    self._lines.append(line)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()


def left_in_shared_memory(before):
    """New files there that no process maps. Tests that run meanwhile map theirs."""
    new = set(os.listdir("/dev/shm")) - before
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with contextlib.suppress(OSError):
            mapped = maps.read_text()
            new = {name for name in new if f"/dev/shm/{name}" not in mapped}
    return new & set(os.listdir("/dev/shm"))
