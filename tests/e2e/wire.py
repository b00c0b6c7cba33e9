"""Requests by hand, for what a client library would hide, and what a server shows of itself."""

import http.client
import json
import re
import socket
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

SHORT = {"prompt": "Hi", "max_tokens": 3, "temperature": 0}
# Hours of work, so a test that outlives it has seen it cancelled.
ENDLESS = {"prompt": "Hi", "max_tokens": 32000, "n": 1024}


def connect(server):
    url = httpx.URL(server.url)
    return socket.create_connection((url.host, url.port), timeout=60)


def post(fields, *headers, version="1.1", path="/v1/completions"):
    body = json.dumps(fields)
    head = [f"POST {path} HTTP/{version}", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*head, "", body]).encode()


def receive(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def read_to_end(connection):
    return connection.makefile("rb").read()


def events_of(body):
    *events, done, rest = (each for each in body.decode().split("\n\n") if each[:1] != ":")
    assert (done, rest) == ("data: [DONE]", "")
    return [json.loads(event.removeprefix("data: ")) for event in events]


def last_event(body):
    return json.loads(body.rpartition(b"data: ")[2])


def scrape(server, model=None):
    """One model's samples by name, without `vllm:`. A sample's own label follows its name."""
    values = {}
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        for sample in family.samples:
            labels = dict(sample.labels)
            if (labels.pop("model_name"), labels.pop("engine")) == (model or server.model, "0"):
                values[" ".join([sample.name.removeprefix("vllm:"), *labels.values()])] = (
                    sample.value
                )
    return values


def wait_for_metrics(server, model=None, **expected):
    """The samples, once they have these values."""
    deadline = time.monotonic() + 60
    while not expected.items() <= (values := scrape(server, model)).items():
        assert time.monotonic() < deadline, {name: values[name] for name in expected}
        time.sleep(0.01)
    return values


def cpu_ticks(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024
