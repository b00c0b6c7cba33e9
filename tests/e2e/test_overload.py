"""Too many clients, slow ones, stopping and failing, on a tiny model with random weights."""

import http.client
import select
import signal

import openai
import pytest
from api_support import complete, tiny_model
from wire import (
    ENDLESS,
    SHORT,
    connect,
    events_of,
    last_event,
    post,
    read_to_end,
    receive,
    scrape,
    wait_for_metrics,
)

STREAM = ENDLESS | {"stream": True}
# Each event takes over 500 bytes, so the sockets' buffers fill soon.
WORDY = {"prompt": "Hi", "seed": 1, "logprobs": 20, "return_tokens_as_token_ids": True, "n": 16}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def impatient(serve, model):
    with serve(*model, "--timeout-keep-alive", 1, "--max-num-seqs", 16) as running:
        yield running


def test_a_full_queue_answers_429_until_there_is_room(serve, model):
    with serve(*model, "--max-num-queued-reqs", 2, "--max-num-seqs", 1) as server:
        with connect(server) as running, connect(server) as queued:
            for connection in (running, queued):
                connection.sendall(post(ENDLESS | {"n": 1, "logprobs": 0}))
            wait_for_metrics(server, num_requests_running=1, num_requests_waiting=1)
            with pytest.raises(openai.RateLimitError, match="queue is full") as refusal:
                complete(server, "Hi", stream=True)
            assert refusal.value.response.headers["Retry-After"] == "1"
            assert server.http.get("/health").status_code == 200
        wait_for_metrics(server, **{"request_success_total abort": 2})
        for _ in range(3):
            assert complete(server, "Hi", max_tokens=1).usage.completion_tokens == 1


def test_a_slow_reader_is_waited_for_and_gets_the_same_bits(serve, model):
    body = WORDY | {"max_tokens": 500}
    with serve(*model) as server, connect(server) as slow:
        slow.sendall(post(body | {"stream": True}))
        reply = receive(slow)
        first = reply.readline()
        # Were the first not held, it would end before this one, which it started ahead of.
        whole = server.post("/v1/completions", **body)["choices"]
        assert scrape(server)["request_success_total length"] == 16
        streamed = [[] for _ in whole]
        for event in events_of(first + reply.read()):
            (choice,) = event["choices"]
            streamed[choice["index"]] += choice["logprobs"]["token_logprobs"]
    assert streamed == [choice["logprobs"]["token_logprobs"] for choice in whole]


def test_a_reader_that_never_reads_is_dropped(impatient):
    with connect(impatient) as deaf:
        deaf.sendall(post(STREAM | WORDY, "X-Request-Id: deaf"))
        impatient.wait_for_log(r"\[deaf\] dropped")
        impatient.wait_for_log(r"\[deaf\] cmpl-\w+ cancelled")
        wait_for_metrics(impatient, kv_cache_usage_perc=0)


def test_a_trickle_times_out(impatient):
    starts = (
        b"POST /tokenize HTTP/1.1\r\nX: ",
        b"POST /tokenize HTTP/1.1\r\nContent-Length: 600\r\n\r\n",
    )
    for start in starts:
        with connect(impatient) as connection:
            connection.sendall(start)
            for _ in range(500):
                if select.select([connection], [], [], 0.05)[0]:
                    break
                connection.sendall(b" ")
            else:
                pytest.fail("the server was still listening")
            assert receive(connection).status == 408


def test_a_waiting_stream_gets_comments_that_the_client_skips(impatient):
    with connect(impatient) as running, connect(impatient) as queued:
        running.sendall(post(ENDLESS))
        wait_for_metrics(impatient, num_requests_running=16)
        through_sdk = complete(impatient, "Hi", max_tokens=3, stream=True)
        queued.sendall(post(SHORT | {"stream": True}))
        reply = receive(queued)
        assert [reply.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
        running.close()
        assert len(events_of(reply.read())) == len(list(through_sdk)) == 3


def test_a_signal_lets_open_requests_end(serve, model):
    with (
        serve(*model, "--max-num-seqs", 1) as server,
        connect(server) as running,
        connect(server) as queued,
    ):
        running.sendall(post(ENDLESS))
        wait_for_metrics(server, num_requests_running=1)
        queued.sendall(post(SHORT | {"stream": True, "max_tokens": 300}))
        whole = receive(queued)
        server.process.terminate()
        server.wait_for_log("stopping: 2 open")
        assert server.http.get("/health").status_code == 503
        with pytest.raises(openai.InternalServerError, match="shutting down"):
            complete(server, "Hi")
        running.close()
        assert len(events_of(whole.read())) == 300
        assert server.process.wait(20) == 0


def test_requests_that_outlast_the_shutdown_get_an_error(serve, model):
    with (
        serve(*model, "--shutdown-timeout", 0.1, "--max-num-seqs", 1) as server,
        connect(server) as unstreamed,
        connect(server) as streamed,
    ):
        unstreamed.sendall(post(ENDLESS))
        wait_for_metrics(server, num_requests_running=1)
        streamed.sendall(post(STREAM))
        cut = receive(streamed)
        server.process.terminate()
        assert receive(unstreamed).status == 503
        assert "shutting down" in last_event(cut.read())["error"]["message"]
        assert server.process.wait(20) == 0


@pytest.mark.parametrize("pools", [False, True], ids=["decoder", "encoder"])
def test_a_step_that_hangs_fails_its_request_and_the_server(serve, tmp_path, pools):
    # On a CPU, this one step would outlast the test.
    shape = {"num_hidden_layers": 100}
    shape |= {"architectures": ["BertModel"], "model_type": "bert"} if pools else {}
    flags = "--step-timeout", 0.001, "--max-num-batched-tokens", 32768
    route, field = ("/v1/embeddings", "input") if pools else ("/v1/completions", "prompt")
    with serve(*tiny_model(tmp_path, **shape), *flags) as server, connect(server) as connection:
        # Sent ahead, so that it is answered in the second before the server exits.
        hung = post({field: [5] * 30000}, path=route)
        connection.sendall(hung + b"GET /health HTTP/1.1\r\n\r\n")
        _, answer, health = read_to_end(connection).split(b"HTTP/1.1 ")
        assert answer.startswith(b"50") and health.startswith(b"503")
        assert server.process.wait(20) == 1
        server.wait_for_log("error: exiting")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_stops_at_once(serve, model, number):
    with serve(*model, "--shutdown-timeout", 600) as server, connect(server) as endless:
        endless.sendall(post(STREAM))
        cut = receive(endless)
        server.process.send_signal(number)
        server.wait_for_log("stopping")
        server.process.send_signal(number)
        with pytest.raises(http.client.IncompleteRead):
            cut.read()
        assert server.process.wait(20) == 0
