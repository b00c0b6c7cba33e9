"""The command line: each command, the flags of vLLM, and failures in one line."""

import json
import os
import re
import subprocess

import httpx
import pytest
from api_support import chat, tiny_model, user
from launch import GPT2, SMOL


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


def failure_of(result):
    """The one line that a failed run printed."""
    assert result.returncode == 1 and result.stdout == "", result
    (line,) = [line for line in result.stderr.splitlines() if " info: " not in line]
    return line


@pytest.mark.hub
def test_generate_continues_an_argument_or_standard_input(run_keel):
    flags = ("--temperature", 0, "--max-tokens", 9, "--stop", "Sat")
    days = "Monday, Tuesday, Wednesday,"
    for result in (
        run_keel("generate", GPT2, days, *flags),
        run_keel("generate", GPT2, *flags, stdin=days),
    ):
        assert (result.returncode, result.stdout, result.stderr) == (0, " Thursday, Friday, \n", "")


@pytest.mark.hub
def test_chat_remembers_the_conversation_until_cleared(run_keel, smol):
    def answer(*messages):
        system = {"role": "system", "content": "Be brief."}
        reply = chat(smol, [system, *messages], max_tokens=8, temperature=0.7, seed=4)
        return reply.choices[0].message.content

    told, asked = user("My name is Ada."), user("What is my name?")
    first = answer(told)
    expected = [first, answer(told, {"role": "assistant", "content": first}, asked), answer(asked)]
    assert expected[1] != expected[2]
    flags = ("--system-prompt", "Be brief.", "--max-tokens", 8, "--temperature", 0.7, "--seed", 4)
    typed = "My name is Ada.\n\nWhat is my name?\r\n/clear\nWhat is my name?"
    assert run_keel("chat", SMOL, *flags, stdin=typed).stdout == "\n".join(expected) + "\n"


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ((), "text_completion"),
        (("--chat-template", "{{ messages[0].content }}", "--api-key", "k"), "chat.completion"),
    ],
)
def test_the_printed_curl_line_works(serve, model, flags, kind):
    with serve(*model, *flags) as server:
        line = server.wait_for_log(r"curl .*\n")[0]
        env = {"PATH": os.environ["PATH"], "API_KEY": "k"}
        reply = subprocess.check_output(line, shell=True, env=env, stderr=subprocess.DEVNULL)
    assert json.loads(reply)["object"] == kind


def test_a_usual_vllm_line_starts(serve, model):
    flags = "--trust-remote-code --tensor-parallel-size 1 --max_model_len=2K --dtype half"
    flags += " --enable-auto-tool-choice --tool-call-parser hermes --gpu-memory-utilization 0.3"
    flags += " --kv-cache-memory-bytes 8M --no-enable-prefix-caching --enforce-eager"
    flags += " --disable-log-requests --quantization=awq_marlin"
    with serve(*model, *flags.split()) as server:
        assert "--trust-remote-code changes nothing" in server.log
        assert "--quantization awq_marlin changes nothing" in server.log
        assert "in float16" in server.log
        assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == 2048
        usages = [server.complete([5] * 200, max_tokens=1)["usage"] for _ in range(2)]
        assert usages[1]["prompt_tokens_details"]["cached_tokens"] == 0
    assert "prompt tokens" not in server.log


def test_skipped_kernels_give_way_to_the_next_in_line(serve, run_keel, model):
    def kernels(log):
        return set(re.findall(r"kernel for (?:linear|attention) .*?: (\w+)", log))

    tuned = ["avx512_zen", "avx512_fp16", "avx512_vbmi", "avx512_bf16", "avx512_vnni", "avx512"]
    tuned += ["avx2", "neon", "wgmma", "mma", "mma_whole", "mma_flash", "mma_split"]
    with serve(*model, "--skip-kernels", *tuned, "fastest") as server:
        assert kernels(server.log) == {"portable"}
        assert "on request" in server.log and "no kernel called fastest" in server.log
        assert server.complete([5, 6, 7], max_tokens=1)["usage"]["completion_tokens"] == 1
    line = failure_of(run_keel("generate", *model, "Hi", "--skip-kernels", "portable"))
    assert "has no kernel for" in line and "portable: on request" in line


def test_a_port_in_use_fails_before_the_model_is_read(serve, run_keel, model, tmp_path):
    with serve(*model) as server:
        port = httpx.URL(server.url).port
        line = failure_of(run_keel("serve", tmp_path, "--port", port))
    assert f"port {port}: Address already in use" in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data-parallel-size 2", "--data-parallel-size 2 is not supported"),
        ("--quantization bitsandbytes", "--quantization bitsandbytes: not supported"),
        ("--kv-cache-dtype fp8_e5m2", "--kv-cache-dtype fp8_e5m2: not supported"),
        ('--speculative-config {"method":"eagle"}', "must be mtp or ngram"),
        ('--speculative-config {"method":"ngram","model":"x"}', "that key is not supported"),
        ('--mm-processor-kwargs {"size":{"height":9}}', "size.height is 9, but that key is not"),
        ('--mm-processor-kwargs {"min_pixels":9,"max_pixels":8}', "fewest pixels (9) exceed"),
        ('--limit-mm-per-prompt {"image":-1}', "image is -1"),
        ("--allowed-media-domains https://localhost", "no scheme, port or wildcard"),
        ("--threads 0", "--threads 0: it must be a whole number from 1"),
        ("--gpu-memory-utilization nan", "it must be a number from"),
        ("--max-model-len 99999", "32768"),
        ("--chat-template missing.jinja", "missing.jinja"),
        ("--chat-template {%if", "template"),
        ("--allowed-origins https://a.example", "must be a JSON list"),
        ('--allowed-origins ["https://a.example/"]', "no path or wildcard"),
        ("--log-format xml", "must be text or json"),
        ("--pin other", "--pin other: no model has that name"),
        ("--colour red", "--colour"),
    ],
)
def test_a_bad_flag_fails_in_one_line(run_keel, model, flags, words):
    assert words in failure_of(run_keel("serve", *model, "--port", 0, *flags.split()))


def test_a_bad_model_fails_in_one_line(run_keel, model, tmp_path):
    assert "give a MODEL" in failure_of(run_keel("serve", "--port", 0))
    assert "has no chat template" in failure_of(run_keel("chat", *model))
    assert "empty" in failure_of(run_keel("generate", *model))
    assert "config.json" in failure_of(run_keel("generate", tmp_path, "Hi"))
    (tmp_path / "generation_config.json").write_text('{"temperature": "warm"}')
    line = failure_of(run_keel("generate", *tiny_model(tmp_path), "Hi"))
    assert "generation_config.json" in line and "temperature" in line


def test_bench_measures_a_model_and_profiles_its_ops(run_keel, model):
    result = run_keel("bench", *model, "--cell", "64x8x1", "32x8x4", "--profile")
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"^ *([\d.]+)% +[\d.]+ +\d+ +[\d.]+  (\w+)", result.stdout, re.MULTILINE)
    assert {"linear", "attention", "sample"} <= {op for _, op in rows}
    assert sum(float(share) for share, _ in rows) == pytest.approx(100, abs=1)


def test_bench_measures_a_url(keel, serve, run_keel, model):
    with serve(*model, "--api-key", "k") as server:
        command = [keel, "bench", "--url", server.url, "--cell", "70x9x3", "--json"]
        report = json.loads(subprocess.check_output([*command, "--api-key", "k"]))
        assert report["model"] == server.model
        server.wait_for_log(r"(?s)(70 prompt tokens \(0 cached\), 9 generated.*){3}")
        assert "API key" in failure_of(subprocess.run(command, capture_output=True, text=True))
        assert "--device" in failure_of(run_keel(*command[1:]))
