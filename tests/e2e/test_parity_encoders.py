"""Embeddings and scores against sentence-transformers and transformers."""

import unicodedata

import numpy as np
import pytest
import torch
from api_support import embed, rerank
from encoder_models import TinyEncoder, words
from launch import MARCO, MINILM
from sentence_transformers import CrossEncoder, SentenceTransformer

TOLERANCE = 1e-4
ACCENTED = "Čaj in ŁÓDŹ, crème brûlée, 東京"
TEXTS = [
    "A red kite hangs over the slow river.",
    ACCENTED,
    unicodedata.normalize("NFD", ACCENTED),
    "",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 km². " * 11,
]
OVERLONG = "Nobody counted how many people live along the river. " * 60
# The longest crosses the kernels' attention splits. RoBERTa gives padding a position of its own.
TINY_TEXTS = [words(1), f"{words(7)} [PAD] {words(9, 1)}", words(300, 2), words(40, 3)]


def distance(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.abs(np.subtract(ours, theirs)).max()


@pytest.mark.hub
def test_minilm_embeds_as_sentence_transformers(shared_server):
    server = shared_server(MINILM, "--dtype", "float32")
    reference = SentenceTransformer(MINILM, device="cpu")
    assert distance(embed(server, TEXTS), reference.encode(TEXTS)) < TOLERANCE
    truncated = embed(server, [OVERLONG], truncate_prompt_tokens=-1)
    assert distance(truncated, reference.encode([OVERLONG])) < TOLERANCE
    for text in TEXTS:
        assert server.post("/tokenize", prompt=text)["tokens"] == reference.tokenizer.encode(text)


@pytest.mark.hub
def test_ms_marco_scores_as_sentence_transformers(shared_server):
    server = shared_server(MARCO, "--dtype", "float32")
    query, documents = "How many people live in Berlin?", [*TEXTS, OVERLONG]
    expected = CrossEncoder(MARCO, device="cpu").predict([(query, text) for text in documents])
    scores = rerank(server, query, documents, truncate_prompt_tokens=-1)
    assert distance(scores, expected) < TOLERANCE


def old_names(name):
    return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("BertModel", {"hidden_act": "gelu_new", "num_attention_heads": 4}),
        ("BertForMaskedLM", {"rename": old_names}),
        ("RobertaModel", {}),
        ("XLMRobertaForMaskedLM", {"layer_norm_eps": 1e-5}),
        ("BertForSequenceClassification", {}),
        ("XLMRobertaForSequenceClassification", {}),
    ],
)
def test_a_tiny_encoder_matches_transformers(serve, tmp_path, architecture, options):
    tiny = TinyEncoder(tmp_path, architecture, **options)
    reranks = architecture.endswith("Classification")
    query = words(5, 4)
    texts = TINY_TEXTS + [words(12, seed) for seed in range(12 * reranks)]

    def reference(dtype):
        if not reranks:
            return [tiny.run(text, dtype=dtype) for text in texts]
        return torch.tensor([tiny.run(query, text, dtype=dtype) for text in texts]).sigmoid()

    expected = np.asarray(reference(torch.float32))
    rounding = distance(np.asarray(reference(torch.bfloat16)), expected)
    for dtype in ["float32", "float16", "bfloat16"]:
        with serve(tmp_path, "--dtype", dtype, "--max-num-batched-tokens", 128) as server:
            served = rerank(server, query, texts) if reranks else embed(server, texts)
            assert "not part of the configured model" not in server.log
            assert ("with no modules.json" in server.log) != reranks
        assert distance(served, expected) < (TOLERANCE if dtype == "float32" else 2 * rounding)


@pytest.mark.parametrize(
    "flag", ["cls_token", "mean_tokens", "max_tokens", "mean_sqrt_len_tokens", "lasttoken"]
)
def test_pooling_follows_the_files(serve, tmp_path, flag):
    tiny = TinyEncoder(tmp_path, "BertModel")
    tiny.write_modules(**{f"pooling_mode_{flag}": True})
    tiny.write("sentence_bert_config.json", max_seq_length=50, do_lower_case=True)
    texts = [text.upper() for text in (words(1), words(30), words(300))]
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(texts)
    with serve(tmp_path, "--dtype", "float32") as server:
        assert distance(embed(server, texts, truncate_prompt_tokens=-1), expected) < TOLERANCE


def test_reads_what_the_library_saves_today(serve, tmp_path):
    texts, query = [words(9), words(300)], words(3)
    tiny = TinyEncoder(tmp_path, "BertModel")
    tiny.write_modules("Normalize", pooling_mode="max")
    embedder = SentenceTransformer(str(tmp_path), device="cpu")
    embedder.max_seq_length = 20
    embedder.save(str(tmp_path / "embedder"), create_model_card=False)
    with serve(tmp_path / "embedder", "--dtype", "float32") as server:
        served = embed(server, texts, truncate_prompt_tokens=-1)
    assert distance(served, embedder.encode(texts)) < TOLERANCE

    (folder := tmp_path / "reranker").mkdir()
    TinyEncoder(folder, "RobertaForSequenceClassification")
    reranker = CrossEncoder(str(folder), device="cpu", activation_fn=torch.nn.Identity())
    reranker.save(str(tmp_path / "saved"), create_model_card=False)
    with serve(tmp_path / "saved", "--dtype", "float32") as server:
        scores = rerank(server, query, texts)
    assert distance(scores, reranker.predict([(query, text) for text in texts])) < TOLERANCE
