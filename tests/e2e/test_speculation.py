"""Speculation changes no token and no logprob bit, and keel bench says what it costs."""

import json
import re

import pytest
from launch import SMOL
from qwen_models import HYBRID, random_head
from tiny_models import random_weights, write_folder

REPETITIVE = "one, two, three, four, five, six. " * 4 + "one, two,"
# Random weights agree with a draft only by chance, which is high among three tokens.
FEW_TOKENS = {"logit_bias": {"70": 30, "71": 30, "72": 30}, "temperature": 5, "seed": 3}
PENALTIES = {"presence_penalty": 0.5, "frequency_penalty": 0.1, "repetition_penalty": 1.05}


def speculating(method, **settings):
    return "--speculative-config", json.dumps({"method": method, "back_off": False, **settings})


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    write_folder(folder, HYBRID, random_weights(HYBRID) | random_head(HYBRID))
    return folder


def outcome(server, prompt, stream, **fields):
    """For each choice: its text, its tokens with their logprobs, and why it ended."""
    body = {"prompt": prompt, "max_tokens": 32, "temperature": 0, "logprobs": 2, **fields}
    reply = server.http.post("/v1/completions", json=body | {"stream": stream})
    assert reply.status_code == 200, reply.text
    chunks = re.findall(r"^data: (\{.*)$", reply.text, re.MULTILINE) if stream else [reply.text]
    choices = {}
    for part in (part for chunk in chunks for part in json.loads(chunk)["choices"]):
        choice = choices.setdefault(part["index"], {"text": "", "tokens": []})
        choice["text"] += part["text"]
        choice["finish"] = part["finish_reason"]
        if scores := part["logprobs"]:
            columns = (scores[key] for key in ("tokens", "token_logprobs", "top_logprobs"))
            choice["tokens"] += zip(*columns, strict=True)
    assert len(choices) == fields.get("n", 1)
    assert all(choice["tokens"] and choice["finish"] for choice in choices.values())
    return choices


def assert_same(plain, speculative, prompt, fields):
    expected = outcome(plain, prompt, False, **fields)
    for stream in (False, True):
        assert outcome(speculative, prompt, stream, **fields) == expected
    if "stop" in fields:
        assert expected[0]["finish"] == "stop"


def acceptance(server):
    """Stops a server, and returns the drafts that it accepted and made."""
    server.stop()
    return map(int, server.wait_for_log(r"accepted (\d+) of (\d+) drafts").groups())


@pytest.mark.hub
def test_lookup_on_real_weights(smol, serve):
    with serve(SMOL, *speculating("ngram")) as server:
        for fields in [
            {},
            {"stop": ["ix. on"]},
            {"n": 2, "temperature": 0.7, "seed": 1, "max_tokens": 16, **PENALTIES},
        ]:
            assert_same(smol, server, REPETITIVE, fields)
        accepted, drafted = acceptance(server)
    assert accepted > drafted / 2


@pytest.mark.parametrize(
    "flags",
    [
        speculating("mtp"),
        speculating("mtp", num_speculative_tokens=5, back_off=True),
        speculating("ngram", num_speculative_tokens=8),
    ],
    ids=["mtp", "mtp-backing-off", "ngram"],
)
def test_a_hybrid_rewinds(shared_server, serve, hybrid, flags):
    plain = shared_server(hybrid)
    prompt = list(range(10, 110))
    text = outcome(plain, prompt, False, **FEW_TOKENS)[0]["text"]
    with serve(hybrid, *flags) as server:
        # Back-off goes by the clock, but always drafts while it knows no cost: at first, when the
        # one allowed token must be accepted, and within 256 steps, when a random head must miss.
        for fields in [
            {"logit_bias": {"70": 100}},
            {"max_tokens": 300, "ignore_eos": True},
            FEW_TOKENS | {"stop": [text[20:25]]},
            FEW_TOKENS | PENALTIES | {"n": 3, "max_tokens": 60},
            FEW_TOKENS | {"min_tokens": 14, "stop_token_ids": [72]},
        ]:
            assert_same(plain, server, prompt, fields)
        accepted, drafted = acceptance(server)
    assert 0 < accepted < drafted


def test_bench_reports_verifying_and_drafting_apart(run_keel, hybrid):
    command = ["bench", hybrid, "--cell", "40x30x2"]
    [plain] = json.loads(run_keel(*command, "--json").stdout)["cells"]
    assert plain["plain_step_ms"] > 0
    assert plain["verify_step_ms"] is plain["drafting_ms"] is plain["accepted_percent"] is None

    [cell] = json.loads(run_keel(*command, "--json", *speculating("mtp")).stdout)["cells"]
    assert cell["verify_step_ms"] > 0 and cell["drafting_ms"] > 0
    assert cell["verify_step_rows"] == pytest.approx(2 * 3, abs=1)
    assert cell["verify_steps_percent"] > 80 and cell["accepted_percent"] < 50
    assert "verify step ms  drafting ms" in run_keel(*command, *speculating("mtp")).stdout


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("mtp", "JSON"),
        ("{}", "method"),
        ('{"method":"mtp","num_speculative_tokens":0}', "num_speculative_tokens"),
        ('{"method":"mtp","num_speculative_tokens":9}', "the limit is 8"),
        ('{"method":"mtp","num_speculative_tokens":"2"}', "num_speculative_tokens"),
        ('{"method":"ngram","prompt_lookup_min":4,"prompt_lookup_max":3}', "prompt_lookup_min"),
        ('{"method":"mtp","prompt_lookup_max":3}', "is for ngram"),
        ('{"method":"ngram","back_off":"no"}', "back_off"),
    ],
)
def test_a_bad_config_is_refused(run_keel, hybrid, config, complaint):
    result = run_keel("generate", hybrid, "a", "--speculative-config", config)
    assert result.returncode == 1 and not result.stdout
    assert "--speculative-config" in result.stderr and complaint in result.stderr
