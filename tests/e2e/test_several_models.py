"""One server with several tiny models of random weights."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from api_support import sdk, tiny_model
from wire import ENDLESS, SHORT, connect, post, scrape, wait_for_metrics

BERT = {"architectures": ["BertModel"], "model_type": "bert", "max_position_embeddings": 64}
DUMMY = "--load-format", "dummy"
LOADED = "keel:model_loaded"


@pytest.fixture
def folders(tmp_path):
    shapes = {"one": {}, "two": {"num_hidden_layers": 2}, "bert": BERT}
    for name, shape in shapes.items():
        (tmp_path / name).mkdir()
        tiny_model(tmp_path / name, **shape)
    return [tmp_path / name for name in shapes]


@pytest.fixture
def serve_all(serve, folders):
    names = "--served-model-name", "one", "two", "bert"
    return lambda *flags: serve(folders[0], *DUMMY, *folders[1:], *names, *flags)


def answer(server, model):
    return sdk(server).completions.create(model=model, logprobs=2, **SHORT).choices


def loaded(server):
    return [name for name in ("one", "two", "bert") if scrape(server, name)[LOADED]]


def test_each_request_gets_its_own_model(serve, serve_all, folders):
    flags = "--kv-cache-dtype", "float16", "--max-model-len", 200, "--chat-template", "{{ 1 }}"
    flags += "--speculative-config", '{"method":"ngram"}'
    with serve_all(*flags) as server, serve(folders[1], *DUMMY, *flags) as alone:
        client = sdk(server)
        listed = {each.id: each.max_model_len for each in client.models.list()}
        assert listed == {"one": 200, "two": 200, "bert": 64}
        assert answer(server, "one") != answer(server, "two") == answer(alone, alone.model)
        assert server.complete("Hi", max_tokens=1)["model"] == "one"
        assert server.post("/v1/embeddings", input=[5, 6])["model"] == "bert"
        assert server.post("/tokenize", model="bert", prompt="Hi")["max_model_len"] == 64
        with pytest.raises(openai.NotFoundError, match="bert does not serve"):
            answer(server, "bert")
        with pytest.raises(openai.NotFoundError, match="one.*two.*bert"):
            answer(server, "three")
        assert server.http.post("/v1/rerank", json={}).status_code == 404
        ended = [scrape(server, name)["e2e_request_latency_seconds_count"] for name in listed]
        assert ended == [2, 1, 1]


def test_models_come_and_go_unless_pinned_or_busy(serve_all):
    with serve_all("--lazy-load", "--unload-after", 0.05, "--pin", "one") as server:
        assert loaded(server) == ["one"]
        assert sdk(server).models.retrieve("two").max_model_len is None
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(answer, [server] * 4, ["two"] * 4))
        wait_for_metrics(server, "two", **{LOADED: 0})
        assert answers == [answer(server, "two")] * 4
        wait_for_metrics(server, "two", generation_tokens_total=15, **{LOADED: 0})

        with connect(server) as busy:
            busy.sendall(post(ENDLESS | {"model": "two", "n": 1024}))
            server.post("/v1/embeddings", input=[5])
            wait_for_metrics(server, "two", **{LOADED: 1})
            # By the time that this one has come and gone, an idle "two" would have too.
            server.post("/v1/embeddings", input=[5])
            wait_for_metrics(server, "bert", **{LOADED: 0})
            assert loaded(server) == ["one", "two"]
        wait_for_metrics(server, "two", **{LOADED: 0, "request_success_total abort": 1024})
    assert "unloaded one" not in server.log and server.process.returncode == 0


def test_a_load_that_fails_is_tried_again(serve_all, folders):
    with serve_all("--lazy-load", "--pin", "one") as server:
        config = folders[1] / "config.json"
        text = config.read_text()
        config.write_text("{")
        with pytest.raises(openai.InternalServerError, match="two could not be loaded") as failure:
            answer(server, "two")
        assert failure.value.status_code == 503
        assert server.http.get("/health").status_code == 200
        config.write_text(text)
        assert answer(server, "two")


def test_names_must_tell_the_models_apart(refusal, folders):
    assert "two models are called" in refusal(folders[0], folders[0], *DUMMY)
    assert "one name for each of the 3" in refusal(*folders, "--served-model-name", "a")
    assert "config.json" in refusal(folders[0], folders[0].parent, *DUMMY, "--lazy-load")
