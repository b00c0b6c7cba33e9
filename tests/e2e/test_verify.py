"""`keel verify` on real models, and on servers with a fault planted for each probe."""

import collections
import json
import math
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest
from api_support import tiny_model
from fault_proxy import LONG_PROMPT, FaultProxy
from launch import PATIENCE, SMOL

PROBES = ["greedy", "perplexity", "prefix", "concurrency", "stall", "greedy-again"]
# No gap is too long for this, however busy the machine is.
PATIENT = ["--long-prompt", LONG_PROMPT, "--max-gap-ms", 1000 * PATIENCE]
BASELINES = Path(__file__).resolve().parents[1] / "verify/baselines"


def findings_of(result):
    findings = {probe["name"]: probe for probe in json.loads(result.stdout)["probes"]}
    failed = any(probe["verdict"] == "failed" for probe in findings.values())
    assert result.returncode == failed, result.stderr
    return findings


def verdicts_of(result):
    return {name: probe["verdict"] for name, probe in findings_of(result).items()}


@pytest.fixture(scope="module")
def verify(keel):
    def run(server, *flags):
        command = [keel, "verify", "--url", server.url, *PATIENT, *flags]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture(scope="module")
def random_server(serve, tmp_path_factory):
    with serve(*tiny_model(tmp_path_factory.mktemp("model"))) as server:
        yield server


@pytest.fixture
def proxy(random_server):
    with FaultProxy(random_server) as server:
        yield server


@pytest.fixture
def probe(verify, proxy):
    """probe(name) is that probe's finding, through the proxy."""
    return lambda name, *flags: findings_of(verify(proxy, "--json", "--probe", name, *flags))[name]


def nudge(choice, by=None):
    """Moves the last logprob, by default to the next double."""
    logprobs = choice["logprobs"]["token_logprobs"]
    logprobs[-1] = logprobs[-1] - by if by else math.nextafter(logprobs[-1], -math.inf)


def on_repeats(proxy, edit):
    """Edits each answer to a prompt that has come before."""
    seen = collections.Counter()

    def edit_reply(request, body):
        seen[request["prompt"]] += 1
        if seen[request["prompt"]] > 1:
            edit(body["choices"][0])

    proxy.edit_reply = edit_reply


def test_a_real_model_passes_and_matches_a_baseline_of_version_1(run_keel):
    baseline = ["--baseline", BASELINES / "verify-1.json", "--dtype", "float32"]
    result = run_keel("verify", SMOL, "--json", *PATIENT, *baseline)
    assert verdicts_of(result) == dict.fromkeys([*PROBES, "baseline"], "passed"), result.stdout
    assert json.loads(result.stdout)["standard"] == "bits"


def test_greedy_finds_a_broken_decode_that_perplexity_cannot(verify, gpt2):
    def garble(request, body):
        choice = body["choices"][0]
        if not request.get("echo"):
            choice["text"] = choice["logprobs"]["tokens"][0] + " the" * 15

    with FaultProxy(gpt2) as proxy:
        proxy.edit_reply = garble
        result = verify(proxy, "--json", "--probe", "greedy", "perplexity")
    assert verdicts_of(result) == {"greedy": "failed", "perplexity": "passed"}


def test_random_weights_fail_only_the_probes_of_language(verify, proxy):
    expected = dict.fromkeys(PROBES, "passed") | {"greedy": "failed", "perplexity": "failed"}
    assert verdicts_of(verify(proxy, "--json")) == expected


def test_prefix_finds_a_cache_that_is_not_used(probe, proxy):
    proxy.edit_request = lambda request: request.update(cache_salt=str(time.monotonic_ns()))
    finding = probe("prefix")
    assert finding["verdict"] == "failed" and finding["figures"]["cached_tokens"] == 0


def test_prefix_finds_a_hit_that_changes_the_text(probe, proxy):
    def corrupt(_, body):
        if body["usage"]["prompt_tokens_details"]["cached_tokens"]:
            body["choices"][0]["text"] += "!"

    proxy.edit_reply = corrupt
    finding = probe("prefix")
    assert finding["verdict"] == "failed" and "2 of 2 answers differ" in finding["detail"]


def test_prefix_goes_by_time_where_hits_are_not_counted(probe, proxy):
    waits = []

    def slow_down(request, body):
        del body["usage"]["prompt_tokens_details"]
        if request["max_tokens"] == 1 and len(request["prompt"]) > 220:
            # Each takes longer than the one before it, whatever the machine adds.
            waits.append(time.monotonic())
            time.sleep(0.1 + waits[-1] - waits[0])

    proxy.owner, proxy.edit_reply = "another", slow_down
    finding = probe("prefix")
    assert finding["verdict"] == "failed" and finding["figures"]["cold_ms"] >= 100


def test_concurrency_finds_one_bit_that_depends_on_the_batch(probe, proxy):
    seen = collections.Counter()
    batch = threading.Barrier(8)

    def corrupt(request, body):
        seen[request["prompt"]] += 1
        # The barrier opens only if all eight are under way at once.
        if seen[request["prompt"]] == 2 and request["max_tokens"] > 1 and batch.wait(60) == 0:
            nudge(body["choices"][0])

    proxy.edit_reply = corrupt
    finding = probe("concurrency")
    assert finding["verdict"] == "failed" and "1 of 16 answers differ" in finding["detail"]


@pytest.mark.parametrize(("drift", "verdict"), [(0.1, "passed"), (2, "failed")])
def test_another_server_is_graded_by_margin(probe, proxy, drift, verdict):
    proxy.owner = "another"
    on_repeats(proxy, lambda choice: nudge(choice, drift))
    finding = probe("concurrency")
    assert finding["verdict"] == verdict and finding["figures"]["differing"] == 16


def test_stall_finds_a_prompt_that_holds_up_the_streams(probe, proxy):
    proxy.stall = 1.2
    finding = probe("stall", "--max-gap-ms", 400)
    assert finding["verdict"] == "failed" and finding["figures"]["longest_gap_ms"] > 400
    assert finding["figures"]["prompt_tokens"] == LONG_PROMPT


def test_greedy_again_finds_what_load_left_behind(verify, proxy):
    def corrupt(_, body):
        if proxy.streaming.is_set():
            nudge(body["choices"][0])

    proxy.edit_reply = corrupt
    result = verify(proxy, "--json", "--probe", "stall", "greedy-again")
    assert verdicts_of(result) == {"stall": "passed", "greedy-again": "failed"}


def test_an_error_or_a_hang_fails_the_probe(probe, proxy):
    proxy.edit_request = lambda request: request.update(max_tokens=-1)
    finding = probe("greedy-again")
    assert finding["verdict"] == "failed" and "answered 400" in finding["detail"]
    proxy.edit_request = lambda _: proxy.prompt_answered.wait(PATIENCE)
    finding = probe("greedy-again", "--timeout", 2)
    assert finding["verdict"] == "failed" and "Timeout" in finding["detail"]


def test_a_probe_that_cannot_apply_says_why(run_keel, tmp_path, probe, proxy):
    def table(*flags):
        result = run_keel("verify", *tiny_model(tmp_path), "--long-prompt", 320, *flags)
        assert result.returncode == 0, result.stdout
        return {line.split()[0]: line for line in result.stdout.splitlines() if line}

    rows = table("--no-enable-prefix-caching", "--decode-stall-budget-ms", 0)
    assert "skipped  the weights are random" in rows["greedy"]
    assert "skipped  prefix caching is off" in rows["prefix"]
    assert "skipped" in rows["stall"] and "there is no limit" in rows["stall"]
    assert "2 passed, 4 skipped, 0 failed" in rows["2"]
    assert "skipped  it needs a context of 256" in table("--max-model-len", 128)["concurrency"]

    proxy.owner, proxy.edit_request = "another", lambda request: request.pop("echo", None)
    assert probe("perplexity")["verdict"] == "skipped"


def test_a_baseline_is_kept_until_a_run_passes(verify, proxy, tmp_path):
    path = tmp_path / "new/baseline.json"
    flags = ["--json", "--probe", "greedy-again", "--save-baseline", path]
    findings_of(verify(proxy, *flags))
    saved = path.read_bytes()
    same = findings_of(verify(proxy, *flags, "--baseline", path))["baseline"]
    assert same["verdict"] == "passed" and same["figures"]["differing"] == 0

    proxy.edit_reply = lambda _, body: nudge(body["choices"][0], 2)
    result = verify(proxy, *flags, "--baseline", path)
    assert verdicts_of(result) == {"greedy-again": "passed", "baseline": "failed"}
    assert path.read_bytes() == saved and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, f"is a baseline of the model '{SMOL}'"),
        ({"version": 2}, "has format version 2"),
        ({"version": "1"}, "is damaged"),
        ({"format": "other"}, "is not a baseline"),
        ({"command": "bench"}, "is a baseline of keel bench"),
        ({"results": {"greedy": [{"prompt": 1}]}}, "is damaged"),
        (None, "is cut short"),
    ],
)
def test_a_wrong_baseline_is_refused(verify, random_server, tmp_path, change, words):
    path = Path(shutil.copy(BASELINES / "verify-1.json", tmp_path))
    text = path.read_text()
    path.write_text(text[:99] if change is None else json.dumps(json.loads(text) | change))
    result = verify(random_server, "--baseline", path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and not result.stdout
    assert str(path) in line and words in line
