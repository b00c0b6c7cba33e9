"""What an operator sees: /metrics, request ids and the log."""

import json
from datetime import UTC, datetime, timedelta

import openai
import pytest
from api_support import chat, complete, sdk, tiny_model, user
from wire import ENDLESS, SHORT, connect, post, receive, scrape, wait_for_metrics

# All that the panels of vLLM's examples/observability/prometheus_grafana/grafana.json query.
LATENCIES = ["e2e_request_latency", "time_to_first_token", "inter_token_latency"]
LATENCIES += ["request_time_per_output_token"]
DASHBOARD = [
    *(f"{name}_seconds_{part}" for name in LATENCIES for part in ("bucket +Inf", "sum", "count")),
    *(f"request_{phase}_time_seconds_sum" for phase in ("queue", "prefill", "decode")),
    "prompt_tokens_total",
    "generation_tokens_total",
    "num_requests_running",
    "num_requests_waiting",
    "kv_cache_usage_perc",
    "request_prompt_tokens_bucket +Inf",
    "request_generation_tokens_bucket +Inf",
    "request_max_num_generation_tokens_sum",
    "request_success_total stop",
    "request_success_total length",
]
PICKY = "{% if 'No' in messages[0].content %}{{ raise_exception(messages[0].content) }}{% endif %}"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


def test_metrics_count_what_was_served_and_fill_the_dashboard(serve, model):
    with serve(*model, "--served-model-name", 'odd"\\name', "--max-num-seqs", 2) as server:
        assert "\nvllm:num_requests_running{" in server.http.get("/metrics").text
        assert {scrape(server)[name] for name in DASHBOARD} == {0}
        complete(server, [5] * 100, max_tokens=4, n=2)
        again = complete(server, [5] * 100, max_tokens=9, logit_bias={ord("x"): 100}, stop="xxx")
        counts = {
            "prompt_tokens_total": 200,
            "generation_tokens_total": 11,
            "prefix_cache_queries_total": 200,
            "prefix_cache_hits_total": again.usage.prompt_tokens_details.cached_tokens,
            "request_success_total length": 2,
            "request_success_total stop": 1,
            "time_to_first_token_seconds_count": 3,
            "inter_token_latency_seconds_count": 8,
            "request_prompt_tokens_bucket 50": 0,
            "request_prompt_tokens_bucket 100": 3,
            "request_prompt_tokens_bucket +Inf": 3,
            "request_generation_tokens_sum": 11,
            "request_max_num_generation_tokens_sum": 7,
        }
        seen = scrape(server)
        assert {name: seen[name] for name in counts} == counts
        assert counts["prefix_cache_hits_total"] > 0
        queue, prefill, decode = (
            seen[f"request_{phase}_time_seconds_sum"] for phase in ("queue", "prefill", "decode")
        )
        assert queue + prefill == pytest.approx(seen["time_to_first_token_seconds_sum"])
        assert decode == pytest.approx(seen["inter_token_latency_seconds_sum"])
        assert queue + prefill + decode == pytest.approx(seen["e2e_request_latency_seconds_sum"])

        with connect(server) as running, connect(server) as queued:
            running.sendall(post(ENDLESS | {"stream": True, "n": 2}))
            receive(running).readline()
            queued.sendall(post(ENDLESS | {"n": 1}))
            busy = wait_for_metrics(server, num_requests_running=2, num_requests_waiting=1)
        assert [name for name in DASHBOARD if busy[name] <= 0] == []
        idle = {"num_requests_running": 0, "num_requests_waiting": 0, "kv_cache_usage_perc": 0}
        wait_for_metrics(server, **idle, **{"request_success_total abort": 3})


def test_a_request_id_is_taken_or_made_and_then_returned_and_logged(serve, model):
    def id_of(offered, body=SHORT):
        reply = server.http.post("/v1/completions", json=body, headers={"X-Request-Id": offered})
        return reply.headers["X-Request-Id"]

    with serve(*model) as server:
        made = complete(server, "Hi")
        server.wait_for_log(rf"\[{made._request_id}\] {made.id} done")
        assert id_of("trace-1", SHORT | {"stream": True}) == "trace-1"
        server.wait_for_log(r"\[trace-1\] cmpl-\w+ done")
        assert id_of("trace-2", SHORT | {"n": 0}) == "trace-2"
        server.wait_for_log(r"\[trace-2\] answered 400")
        replaced = {id_of(unfit) for unfit in ("", "two words", "x" * 129)}
        assert [len(each) for each in replaced] == [32] * 3


def test_json_logs(serve, model):
    with serve(*model, "--trust-remote-code", "--log-format", "json") as server:
        headers = {"X-Request-Id": 'a"b'}
        server.http.post("/v1/completions", json=SHORT | {'"\n': 1}, headers=headers)
        server.wait_for_log("ignored")
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert "--trust-remote-code" in lines[0]["message"] and "request_id" not in lines[0]
    assert abs(datetime.fromisoformat(lines[0]["time"]) - datetime.now(UTC)) < timedelta(minutes=9)
    own = {line["level"]: line["message"] for line in lines if line.get("request_id") == 'a"b'}
    assert "3 generated" in own["info"] and own["warning"].endswith(r'["\"\n"]')


def test_no_text_of_a_request_reaches_the_log(serve, model):
    with serve(*model, "--chat-template", PICKY + "Hi") as server:
        complete(server, "secret", echo=True, stop="secret", extra_body={"unknown": "secret"})
        list(chat(server, "secret", max_tokens=2, stream=True, user="secret"))
        for messages in ([user("No secret")], [{"role": "secret"}], ["secret"]):
            with pytest.raises(openai.BadRequestError, match="secret"):
                chat(server, messages)
        with pytest.raises(openai.NotFoundError, match="secret"):
            sdk(server).completions.create(model="secret", prompt="secret")
        for path in ("/v1/completions", "/secret?secret"):
            assert server.http.post(path, content='{"prompt": "secret').is_client_error
        with connect(server) as leaving:
            leaving.sendall(post(ENDLESS | {"prompt": "secret", "stream": True}))
            receive(leaving).close()
        server.wait_for_log("cancelled")
    assert server.log.count("answered 4") == 6 and "secret" not in server.log
