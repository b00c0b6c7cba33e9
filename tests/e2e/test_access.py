"""Who may ask, and for how much: keys, hosts, origins and the documented limits."""

import pytest
from api_support import tiny_model, user
from wire import SHORT, connect, receive

PAGE = "https://chat.example"
KEY = {"Authorization": "Bearer k"}
LOOPS = "{% for a in range(rounds or 1) %}{% for b in range(100000) %}{% endfor %}{% endfor %}Hi"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def plain(serve, model):
    with serve(*model, "--chat-template", LOOPS) as running:
        yield running


@pytest.fixture(scope="module")
def keyed(serve, model):
    with serve(*model, "--api-key", "k", "--allowed-origins", f'["{PAGE}"]') as running:
        yield running


def preflight(server, origin):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-own"}
    return server.http.options("/v1/completions", headers={"Origin": origin, **asked})


def test_the_key_covers_every_route_but_health(keyed):
    assert keyed.http.get("/health").status_code == 200
    for path in ("/version", "/metrics", "/v1/models", f"/v1/models/{keyed.model}"):
        assert keyed.http.get(path).status_code == 401, path
        assert keyed.http.get(path, headers=KEY).status_code == 200, path
    paths = ["completions", "chat/completions", "embeddings", "rerank", "none"]
    paths += ["audio/transcriptions", "audio/translations"]
    for path in (*(f"/v1/{path}" for path in paths), "/tokenize", "/detokenize"):
        for method in ("POST", "GET", "OPTIONS"):
            assert keyed.http.request(method, path).status_code == 401, (method, path)


def test_a_body_without_a_key_is_not_waited_for(keyed):
    with connect(keyed) as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n")
        assert receive(connection).status == 401


def test_a_loopback_server_refuses_foreign_hosts(plain):
    def status(host):
        return plain.http.get("/v1/models", headers={"Host": host}).status_code

    for host in ("localhost", "LocalHost:8000", "127.0.0.1:9", "127.8.0.1", "[::1]:8000"):
        assert status(host) == 200, host
    for host in ("a.example", "localhost.a.example", "127.0.0.1.a.example:80", "0.0.0.0", "[::"):
        assert status(host) == 403, host


def test_cors_is_off_and_foreign_origins_are_refused(plain):
    for origin in (PAGE, "null", "http://127.0.0.1:1"):
        asked = plain.http.post("/v1/completions", json=SHORT, headers={"Origin": origin})
        for reply in (asked, preflight(plain, origin)):
            assert reply.status_code == 403 and "--allowed-origins" in reply.text
            assert not any(name.startswith("access-control") for name in reply.headers)
    own = plain.http.post("/v1/completions", json=SHORT, headers={"Origin": plain.url})
    assert own.status_code == 200


def test_an_allowed_origin_reads_replies_and_errors(keyed):
    allowed = preflight(keyed, PAGE)
    assert allowed.status_code == 200
    assert allowed.headers["Access-Control-Allow-Headers"] == "x-own"
    assert "POST" in allowed.headers["Access-Control-Allow-Methods"]
    replies = [
        keyed.http.post("/v1/completions", json=body, headers={"Origin": PAGE, **key})
        for body, key in ((SHORT, KEY), (SHORT | {"stream": True}, KEY), ({}, KEY), (SHORT, {}))
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 400, 401]
    assert {each.headers["Access-Control-Allow-Origin"] for each in (allowed, *replies)} == {PAGE}
    assert preflight(keyed, PAGE + ".example").status_code == 403


def test_a_star_allows_any_origin(serve, model):
    with serve(*model, "--allowed-origins", '["*"]') as server:
        assert preflight(server, PAGE).headers["Access-Control-Allow-Origin"] == PAGE


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("fields", "most", "words"),
    [
        (lambda size: {"metadata": nested(size - 1)}, 64, "more than 64 deep"),
        (lambda size: {"n": size}, 1024, "1 to 1024"),
        (lambda size: {"n": size, "prompt": ["a", "b"]}, 512, "at most 1024"),
        (lambda size: {"stop": ["x"] * size}, 64, "the most is 64"),
        (lambda size: {"stop": "x" * size}, 4096, "1 to 4096 bytes"),
    ],
    ids=["depth", "n", "n and prompts", "stops", "stop length"],
)
def test_each_limit_is_where_the_docs_say(plain, fields, most, words):
    body = {"prompt": "Hi", "max_tokens": 1}
    plain.post("/v1/completions", **body | fields(most))
    reply = plain.http.post("/v1/completions", json=body | fields(most + 1))
    assert reply.status_code == 400 and words in reply.text


def test_a_long_body_is_refused_by_its_header(plain):
    head = "POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n"
    for size, status in ((64 * 2**20, b"100"), (64 * 2**20 + 1, b"413")):
        with connect(plain) as connection:
            connection.sendall(head.format(size).encode())
            assert connection.recv(12) == b"HTTP/1.1 " + status


def test_a_template_runs_out_of_steps(plain):
    body = {"messages": [user("Hi")], "chat_template_kwargs": {"rounds": 1}}
    assert plain.post("/tokenize", **body)["count"] == 2
    body["chat_template_kwargs"]["rounds"] = 100_000
    reply = plain.http.post("/tokenize", json=body)
    assert reply.status_code == 400 and "limit of 20000000 steps" in reply.text
