"""The routes and commands of embedding and reranking models."""

import base64
import json
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from api_support import embed, rerank, sdk, tiny_model
from encoder_models import TinyEncoder, words
from launch import MINILM


@pytest.fixture(scope="module")
def servers(serve, tmp_path_factory):
    embedder = TinyEncoder(tmp_path_factory.mktemp("embedder"), "BertModel")
    reranker = TinyEncoder(tmp_path_factory.mktemp("reranker"), "BertForSequenceClassification")
    with serve(embedder.folder) as first, serve(reranker.folder) as second:
        yield {"embeddings": first, "rerank": second}


@pytest.mark.hub
def test_base64_holds_the_floats(shared_server):
    server = shared_server(MINILM, "--dtype", "float32")
    texts = ["red kite", "slow river"]
    floats, packed = (
        [item["embedding"] for item in server.post("/v1/embeddings", input=texts, **form)["data"]]
        for form in ({}, {"encoding_format": "base64"})
    )
    unpacked = [struct.unpack("<384f", base64.b64decode(text, validate=True)) for text in packed]
    assert [list(vector) for vector in unpacked] == floats == embed(server, texts, dimensions=384)


def test_takes_texts_and_ids_alone_or_in_lists(servers):
    server, texts = servers["embeddings"], [words(3), words(8, 1)]
    ids = [server.post("/tokenize", prompt=text)["tokens"] for text in texts]
    vectors = embed(server, texts)
    assert vectors[0] != vectors[1]
    assert embed(server, ids) == embed(server, texts[0]) + embed(server, ids[1]) == vectors
    assert embed(server, ids[1], truncate_prompt_tokens=4) == embed(server, ids[1][:4])
    usage = sdk(server).embeddings.create(model=server.model, input=texts).usage
    assert usage.prompt_tokens == usage.total_tokens == 15
    assert texts[0] in server.post("/detokenize", tokens=ids[0])["prompt"]
    assert sdk(server).models.list().data[0].max_model_len == 322


def test_a_vector_has_the_same_bits_in_any_company(servers, serve):
    server, texts = servers["embeddings"], [words(1 + 37 * seed % 300, seed) for seed in range(24)]
    alone = [embed(server, text)[0] for text in texts]
    flags = "--threads", 3, "--max-num-batched-tokens", 200
    with serve(server.model, *flags) as other, ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda first: embed(other, texts[first:]), range(4))
        assert list(batches) == [alone[first:] for first in range(4)]


def test_work_ends_when_the_client_leaves(serve, tmp_path):
    shape = {"architectures": ["BertModel"], "model_type": "bert", "num_hidden_layers": 400}
    # With a step for each input, even a GPU is busy for many seconds.
    flags = "--max-model-len", 64, "--max-num-seqs", 1
    with serve(*tiny_model(tmp_path, **shape), *flags) as server:
        with pytest.raises(httpx.ReadTimeout):
            server.http.post("/v1/embeddings", json={"input": [[5] * 64] * 2048}, timeout=1)
        server.wait_for_log(r"embd-\w+ cancelled")
        assert len(embed(server, [5])) == 1


def test_reranking_sorts_and_cuts(servers):
    path = "/v1/rerank"
    server, query, texts = servers["rerank"], words(2), [words(5, seed) for seed in range(6)]
    scores = [rerank(server, query, [text])[0] for text in texts]
    best = sorted(range(6), key=lambda index: -scores[index])[:4]
    reply = server.post(path, query=query, documents=[{"text": texts[0]}, *texts[1:]], top_n=4)
    assert reply["results"] == [
        {"index": index, "relevance_score": scores[index], "document": {"text": texts[index]}}
        for index in best
    ]
    assert reply["usage"]["total_tokens"] == 60
    bare = server.post(path, query=query, documents=texts, return_documents=False)["results"]
    assert [set(result) for result in bare] == [{"index", "relevance_score"}] * 6


@pytest.mark.parametrize(
    ("route", "fields", "param", "message"),
    [
        ("embeddings", {"input": None}, "input", "is missing"),
        ("embeddings", {"input": []}, "input", "empty"),
        ("embeddings", {"input": [[]]}, "input[0]", "0 tokens"),
        ("embeddings", {"input": ["w5", 7]}, "input[1]", "a string or a list"),
        ("embeddings", {"input": [5, 300]}, "input[1]", "0 to 299"),
        ("embeddings", {"input": ["w5"] * 2049}, "input", "2048"),
        ("embeddings", {"input": ["w5", words(321)]}, "input[1]", "323 tokens.*limit is 322"),
        ("embeddings", {"input": [5] * 323}, "input", "323 tokens.*limit is 322"),
        ("embeddings", {"dimensions": 64}, "dimensions", "128"),
        ("embeddings", {"encoding_format": "bytes"}, "encoding_format", "float or base64"),
        ("embeddings", {"truncate_prompt_tokens": 323}, "truncate_prompt_tokens", "1 to 322"),
        ("embeddings", {"truncate_prompt_tokens": 1}, "input", "special"),
        ("embeddings", {"add_special_tokens": False}, "add_special_tokens", "not supported"),
        ("rerank", {"query": None}, "query", "is missing"),
        ("rerank", {"query": "w5 " * 20000, "documents": [""] * 2000}, "query", "2000 documents"),
        ("rerank", {"documents": []}, "documents", "empty"),
        ("rerank", {"documents": ["w5", {"image": "x"}]}, "documents[1].text", "is missing"),
        ("rerank", {"documents": [words(319)]}, "documents[0]", "323 tokens with the query"),
        ("rerank", {"top_n": -1}, "top_n", "from 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_field(servers, route, fields, param, message):
    good = {"input": "w5"} if route == "embeddings" else {"query": "w5", "documents": ["w6"]}
    reply = servers[route].http.post(f"/v1/{route}", json=good | fields)
    assert reply.status_code == 400
    assert reply.json()["error"]["param"] == param
    assert re.search(message, reply.json()["error"]["message"])


def test_a_route_of_another_task_says_what_is_served(servers, serve, tmp_path):
    with serve(*tiny_model(tmp_path)) as decoder:
        everyone = servers | {"chat/completions": decoder}
        for own, server in everyone.items():
            for route in everyone.keys() - {own}:
                reply = server.http.post(f"/v1/{route}", json={})
                assert reply.status_code == 404
                assert re.search(f"not serve /v1/{route}: it serves .*/v1/{own}", reply.text)


@pytest.mark.parametrize(("route", "key"), [("embeddings", "data"), ("rerank", "results")])
def test_the_printed_curl_line_works(servers, route, key):
    line = servers[route].wait_for_log(r"curl .*\n").group().strip()
    output = subprocess.check_output(f"{line} -s --noproxy '*'", shell=True)
    assert json.loads(output)[key]


def expect_one_line(result, message):
    errors = [line for line in result.stderr.splitlines() if re.search(message, line)]
    assert result.returncode == 1 and errors == result.stderr.splitlines()[-1:], result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chat"], "generates no text.*/v1/embeddings"),
        (["generate", "w5"], "generates no text"),
        (["bench"], "generates no text"),
        (["serve", "--speculative-config", '{"method":"ngram"}'], "--speculative-config does not"),
        (["serve", "--chat-template", "{{ 1 }}"], "--chat-template does not"),
        (["serve", "--kv-cache-dtype", "float16"], "--kv-cache-dtype does not"),
        (["serve", "--max-model-len", 323], "has 322 positions"),
    ],
)
def test_what_cannot_apply_is_refused(servers, run_keel, arguments, message):
    command, *flags = arguments
    port = ["--port", 0] if command == "serve" else []
    expect_one_line(run_keel(command, servers["embeddings"].model, *flags, *port), message)


def test_what_is_not_implemented_is_refused_by_name(run_keel, tmp_path):
    def expect(message):
        expect_one_line(run_keel("serve", tmp_path, "--port", 0), message)

    TinyEncoder(tmp_path, "BertForSequenceClassification", num_labels=3)
    expect("id2label.*one label")
    tiny = TinyEncoder(tmp_path, "BertForSequenceClassification")
    tiny.write("config_sentence_transformers.json", activation_fn="torch.nn.Tanh")
    expect("activation_fn.*Tanh")
    tiny = TinyEncoder(tmp_path, "BertModel", position_embedding_type="relative_key")
    expect("position_embedding_type")
    tiny.write_modules("Dense")
    expect(r"modules.json.*models\.Dense")
    tiny.write_modules(pooling_mode_weightedmean_tokens=True)
    expect("weightedmean")
    tiny.write_modules(pooling_mode_cls_token=True, pooling_mode_max_tokens=True)
    expect("one mode")
    (tmp_path / "1_Pooling/config.json").unlink()
    expect("1_Pooling/config.json is missing")
    tiny.write("config_sentence_transformers.json", prompts={"q": "Q: "}, default_prompt_name="q")
    expect("default_prompt_name")
