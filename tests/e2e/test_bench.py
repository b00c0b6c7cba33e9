"""`keel bench` against a scripted server, and against a real one."""

import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from api_support import tiny_model
from launch import PATIENCE

PREFILL = 0.05  # seconds
STEP = 0.01
BASELINES = Path(__file__).resolve().parents[1] / "verify/baselines"
FIGURES = [
    "prefill_tok_s",
    "decode_tok_s",
    "ttft_ms",
    "median_gap_ms",
    "longest_gap_ms",
    "output_tok_s",
]


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=None):
        self.send_response(status)
        self.end_headers()
        if body:
            self.wfile.write(json.dumps(body).encode())

    def event(self, **fields):
        self.wfile.write(f"data: {json.dumps(fields)}\n\n".encode())

    def do_GET(self):
        if self.path != "/v1/models" or self.headers["Authorization"] != self.server.authorization:
            return self.reply(401, {"error": {"message": "Who are you?"}})
        self.reply(200, {"data": [{"id": "first", "max_model_len": 200}, {"id": "second"}]})

    def do_POST(self):
        mock = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != mock.authorization:
            return self.reply(401)
        if max(request["prompt"]) >= mock.vocabulary:
            return self.reply(400, {"error": {"message": "No such token"}})
        if len(request["prompt"]) < 100:  # a warm-up
            return self.stream(request, fault=None)
        mock.measured.append(request)
        # Nothing is answered until a whole round has come, which shows that it is sent at once.
        mock.round.wait(60)
        if mock.fault == "refuse":
            return self.reply(503, {"error": {"message": "Too busy"}})
        time.sleep(PREFILL)
        self.stream(request, mock.fault)

    def stream(self, request, fault):
        self.reply(200)
        usage = {"prompt_tokens": len(request["prompt"])}
        for count in range(1, request["max_tokens"] + (fault != "short")):
            if fault == "hang up" and count == 3:
                return
            usage["completion_tokens"] = count
            self.event(choices=[{"text": "a"}], usage=usage if self.server.continuous else None)
            time.sleep(STEP)
        if fault == "cached":
            usage["prompt_tokens_details"] = {"cached_tokens": 96}
        self.event(choices=[], usage=usage)
        self.wfile.write(b"data: [DONE]\n\n")


class Mock(ThreadingHTTPServer):
    authorization = None
    continuous = True
    fault = None
    vocabulary = 32000

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.measured = []
        self.round = threading.Barrier(3)

    def handle_error(self, *_):
        """The client drops its other requests once one has failed."""


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bench(keel):
    def run(url, *flags, cells=("100x20x3",)):
        command = [keel, "bench", *flags, "--url", url, *(["--cell", *cells] if cells else [])]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    return run


def report_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def error_of(result):
    assert result.returncode != 0 and not result.stdout
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize("continuous", [True, False])
def test_figures_stay_within_what_the_server_did(bench, mock, continuous):
    mock.continuous = continuous
    (cell,) = report_of(bench(mock.url, "--json"))["cells"]
    # A busy machine can only make these slower.
    assert cell["ttft_ms"] >= 1000 * PREFILL
    assert 0 < cell["prefill_tok_s"] <= 3 * 100 / PREFILL
    assert 0 < cell["output_tok_s"] <= 3 * 20 / (PREFILL + 19 * STEP)
    assert "estimates" not in cell.get("note", "")
    for request in mock.measured:
        assert request["model"] == "first" and len(request["prompt"]) == 100
        assert request["stream"] and request["ignore_eos"] and request["temperature"] == 0


def test_no_prompt_can_come_from_a_cache(bench, mock):
    def run(*flags):
        mock.measured = []
        report_of(bench(mock.url, "--json", "--repeats", "2", *flags, cells=["100x1x3"] * 2))
        assert len({request["prompt"][0] for request in mock.measured}) == 12
        prompts = {tuple(request["prompt"]) for request in mock.measured}
        return prompts, mock.measured[0]["cache_salt"]

    assert not run()[0] & run()[0]
    (prompts, salt), (same_prompts, other_salt) = run("--seed", "1"), run("--seed", "1")
    assert prompts == same_prompts and salt != other_salt


def test_the_table_explains_what_is_missing(bench, mock):
    result = bench(mock.url + "/v1/", cells=["199x1x3", "199x2x3"])
    title, heading, measured, skipped = result.stdout.splitlines()
    assert "first" in title and "decode tok/s" in heading
    assert measured.split()[:3] == ["199", "1", "3"] and "no window" in measured
    assert skipped.split()[3:9] == ["-"] * 6 and "skipped: max_model_len is 200" in skipped


def test_the_standard_cells_are_the_default(bench, mock):
    cells = report_of(bench(mock.url, "--json", cells=()))["cells"]
    shapes = [(cell["input"], cell["output"], cell["concurrency"]) for cell in cells]
    assert shapes == [(1024, 512, 1), (1024, 512, 8), (16384, 1024, 1), (16384, 1024, 8)]
    assert all(cell["skipped"] and cell[name] is None for cell in cells for name in FIGURES)


def test_a_key_a_model_and_a_small_vocabulary(bench, mock):
    mock.authorization, mock.vocabulary = "Bearer secret", 256
    assert "401: Who are you?" in error_of(bench(mock.url))
    assert "'third'" in error_of(bench(mock.url, "third", "--api-key", "secret"))
    report_of(bench(mock.url, "second", "--api-key", "secret", "--json"))
    assert {request["model"] for request in mock.measured} == {"second"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refuse", "503: Too busy"),
        ("short", "gave 19 tokens where 20"),
        ("hang up", "gave 2 tokens where 20"),
        ("cached", "96 of a prompt's tokens in its cache"),
    ],
)
def test_a_failure_is_never_a_figure(bench, mock, fault, message):
    mock.fault = fault
    error = error_of(bench(mock.url))
    assert "100x20x3" in error and message in error


def test_a_baseline_gives_the_cells_and_finds_a_slower_server(bench, mock, tmp_path):
    path = tmp_path / "baseline.json"
    (cell,) = report_of(bench(mock.url, "--json", "--save-baseline", path))["cells"]
    compared = bench(mock.url, "--json", "--baseline", path, "--tolerance", "100", cells=())
    (again,) = json.loads(compared.stdout)["cells"]
    assert again["baseline"]["output_tok_s"] == {"value": cell["output_tok_s"], "regressed": False}

    # The mock's pauses keep it far below this file's prefill rate, and its output rate is tiny.
    old = BASELINES / "bench-1.json"
    saved = path.read_bytes()
    result = bench(mock.url, "--baseline", old, "--save-baseline", path, cells=())
    failures = [line.split()[3] for line in result.stdout.splitlines() if "FAILED" in line]
    assert result.returncode == 1 and failures == ["prefill"] and path.read_bytes() == saved

    assert "has no cell 9x9x3" in error_of(bench(mock.url, "--baseline", old, cells=["9x9x3"]))
    assert "not of 'second'" in error_of(bench(mock.url, "second", "--baseline", old))
    assert "of keel verify" in error_of(bench(mock.url, "--baseline", BASELINES / "verify-1.json"))


def test_a_server_that_is_not_there(bench):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert url in error_of(bench(url))
    assert "http://" in error_of(bench("127.0.0.1"))


def test_a_model(run_keel, tmp_path):
    model = tiny_model(tmp_path, max_position_embeddings=2048)
    cells = ["--cell", "48x1500x2", "2000x49x1"]
    fits, too_long = report_of(run_keel("bench", *model, "--json", *cells))["cells"]
    assert all(fits[name] > 0 for name in FIGURES) and "note" not in fits
    assert too_long["skipped"]
