"""The tokenizer against the libraries that define its formats."""

import functools
import json
import shutil
from pathlib import Path

import gguf
import pytest
import tokenizer_files as files
from gguf_files import write_gguf
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from text_driver import KeelTokenizer, find_driver
from tokenizer_checks import AWKWARD, assert_each_equal, check_decoding, check_encoding
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

PUBLISHED = {
    "gpt-2": "openai-community/gpt2",
    "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "roberta": "FacebookAI/roberta-base",
}
BYTE_LEVEL = ["gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "tekken"]
FAMILIES = [*BYTE_LEVEL, pytest.param("roberta", marks=pytest.mark.hub), "llama2", "mistral"]
sentencepiece_model = functools.cache(files.train_sentencepiece)


@functools.cache
def published_file(family):
    cached = try_to_load_from_cache(PUBLISHED[family], "tokenizer.json")
    return Path(cached or hf_hub_download(PUBLISHED[family], "tokenizer.json"))


@functools.cache
def reference_of(family):
    if family in PUBLISHED:
        return Tokenizer.from_file(str(published_file(family)))
    if family in files.WORDS:
        return files.train_byte_level(family)
    return files.convert_sentencepiece(sentencepiece_model(), legacy=family == "llama2")


def copy_of(family):
    return Tokenizer.from_str(reference_of(family).to_str())


@pytest.fixture
def load(pytestconfig):
    return functools.partial(KeelTokenizer, find_driver(pytestconfig))


@pytest.fixture
def ours(load, tmp_path):
    """ours(reference) saves a tokenizer of the library and loads the file."""
    return lambda reference, **more: load(files.save(reference, tmp_path, **more))


@pytest.fixture
def ours_of(load, tmp_path):
    def make(family):
        folder = files.save(reference_of(family), tmp_path)
        if family in PUBLISHED:
            shutil.copy(published_file(family), folder)  # As published, not as re-saved.
        return load(folder)

    return make


@pytest.mark.parametrize("family", FAMILIES)
def test_family_equals_the_library(ours_of, family):
    keel, reference = ours_of(family), reference_of(family)
    assert keel.size() == reference.get_vocab_size()
    check_encoding(keel, reference, count=1500)
    check_encoding(keel, reference, count=50, add_special=False)
    check_decoding(keel, reference)


@pytest.mark.parametrize("family", ["smollm", "llama-bpe", "tekken", "mistral"])
def test_long_runs(ours_of, family):
    runs = [unit * 30_000 + "x" for unit in (" ", "\n", "a", "A", "7", ".", " \n", "é", "\u0301")]
    check_encoding(ours_of(family), reference_of(family), runs)


@pytest.mark.parametrize("family", ["gpt-2", "llama2"])
def test_streaming_after_a_context(ours_of, family):
    keel, reference = ours_of(family), reference_of(family)
    text = "Hello brave new\nworld\n\n 🦊🦊🦊🦊🦊 東京  end"
    ids = reference.encode(text, add_special_tokens=False).ids
    parts = keel.bytes_of(ids)
    whole = b"".join(parts).decode()
    assert whole == (" " if family == "llama2" else "") + text
    cuts = range(1, len(ids) + 1)
    # A character that the context only begins belongs to what follows.
    expected = [whole.removeprefix(b"".join(parts[:cut]).decode(errors="ignore")) for cut in cuts]
    streamed = keel.stream([(ids[:cut], ids[cut:]) for cut in cuts], True)
    assert_each_equal(cuts, map("".join, streamed), expected)


def test_a_character_is_streamed_with_its_last_byte(ours_of):
    fox = reference_of("gpt-2").encode("🦊").ids
    [pieces] = ours_of("gpt-2").stream([([], fox + fox[:-1])], True)
    waiting = [""] * (len(fox) - 1)
    assert waiting and pieces == [*waiting, "🦊", *waiting, "\ufffd"]


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
REGEXES = [
    *[r"\w+", r"\W", r"[\w\-]+", r"\s", r"[^\S\n]+", r"\d{,2}", r"\b", r"\B.", r"^.|.$", r"\h+"],
    *[
        r"a*",
        r"\p{Han}+|\p{Hiragana}",
        r"[^(\s|[.,!?…])]+",
        r"\u00e9|\x41|\x{3000}|\v",
        r"(?:.|\n)+",
    ],
]
NORMALIZERS = [
    *[normalizers.NFC(), normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD()],
    *[normalizers.Lowercase(), normalizers.Prepend("▁"), normalizers.Replace("e", "")],
    *[normalizers.Strip(), normalizers.Strip(left=False), normalizers.Strip(right=False)],
    normalizers.Replace(Regex(r"\s+"), " "),
    normalizers.StripAccents(),
    normalizers.BertNormalizer(),
    normalizers.BertNormalizer(clean_text=False, strip_accents=False),
    normalizers.BertNormalizer(handle_chinese_chars=False, lowercase=False),
    normalizers.BertNormalizer(strip_accents=True, lowercase=False),
    normalizers.Sequence([normalizers.NFKC(), normalizers.Sequence([normalizers.Lowercase()])]),
]
PRE_TOKENIZERS = [
    *[pre.Split(Regex(r"[\s\d]"), how, invert) for how in BEHAVIORS for invert in (False, True)],
    *[pre.Split(Regex(regex), "isolated") for regex in REGEXES],
    *[
        pre.Metaspace("▁", how, cut)
        for how in ("always", "first", "never")
        for cut in (True, False)
    ],
    *[pre.Split("..", "merged_with_next"), pre.Digits(True), pre.Digits(False), pre.Whitespace()],
    *[pre.Punctuation(), pre.Punctuation("contiguous"), pre.WhitespaceSplit(), pre.ByteLevel()],
    pre.BertPreTokenizer(),
    pre.Sequence([pre.Digits(True), pre.Metaspace(prepend_scheme="first")]),
    pre.Sequence([pre.Punctuation(), pre.ByteLevel(use_regex=False)]),
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
def test_normalizer(ours, normalizer):
    # "first" asks whether a piece still begins where the input did.
    reference = files.probe(normalizer, pre.Metaspace("¦", "first"))
    reference.add_special_tokens(["<s>"])
    check_encoding(ours(reference), reference)


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=str)
def test_pre_tokenizer(ours, pre_tokenizer):
    reference = files.probe(pre_tokenizer=pre_tokenizer)
    reference.add_special_tokens(["<s>"])
    check_encoding(ours(reference), reference, count=300)


@pytest.mark.parametrize(
    "steps",
    [
        None,
        [decoders.Metaspace()],
        [decoders.Metaspace(prepend_scheme="never"), decoders.ByteFallback()],
        [decoders.Strip("▁", 2), decoders.Replace(Regex("e+"), "3"), decoders.ByteFallback()],
        [decoders.ByteFallback(), decoders.Fuse(), decoders.Replace("▁", " ")],
        [decoders.Fuse(), decoders.Strip("▁", 3), decoders.Metaspace()],
    ],
    ids=str,
)
def test_decoder(ours, steps):
    reference = copy_of("llama2")
    reference.decoder = steps and decoders.Sequence(steps)
    check_decoding(ours(reference), reference)


@pytest.mark.parametrize("unknown", [None, "<unk>"])
@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_characters_outside_the_vocabulary(ours, unknown, fuse, byte_fallback):
    model = json.loads(reference_of("llama2").to_str())["model"]
    model["vocab"]["no emoji"] = model["vocab"].pop("<0xF0>")
    merges = [tuple(merge) for merge in model["merges"]]
    options = {"fuse_unk": fuse, "byte_fallback": byte_fallback}
    options |= {"unk_token": unknown} if unknown else {}
    reference = Tokenizer(models.BPE(model["vocab"], merges, **options))
    check_encoding(ours(reference), reference, count=200)


@pytest.mark.parametrize("family", ["qwen2", "llama2", "mistral"])
def test_added_tokens(ours, family):
    reference = copy_of(family)
    reference.add_tokens(
        [
            AddedToken("<l>", lstrip=True, normalized=False),
            AddedToken("<r>", rstrip=True, normalized=False),
            AddedToken("<b>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("<b>old", normalized=True),
            AddedToken("ing", single_word=True, normalized=False),
            AddedToken("the", single_word=True, normalized=True),
            AddedToken("e\u0301x y", normalized=True),
            AddedToken("\n\n", normalized=False),
            # The library fails to skip a special token that normalizing changes, as Llama 2 would.
            AddedToken("<n>", normalized=family != "llama2", special=True),
        ]
    )
    keel = ours(reference)
    check_encoding(keel, reference, count=1500)
    check_decoding(keel, reference)


def test_post_processors_nest_and_lengths_are_left_alone(ours):
    reference = copy_of("qwen2")
    several = {"id": "two", "ids": [7, 8], "tokens": ["a", "b"]}
    template = processors.TemplateProcessing("two $A end", special_tokens=[several, ("end", 9)])
    reference.post_processor = processors.Sequence([processors.ByteLevel(), template])
    reference.enable_truncation(5)
    reference.enable_padding(length=50)
    keel = ours(reference)
    reference.no_truncation()
    reference.no_padding()
    check_encoding(keel, reference, count=20)


LISTED = {
    "2505": {"content": "<tool>", "special": False, "normalized": False, "rstrip": True},
    "2506": {"content": "<|end|>", "special": True, "normalized": False},
}


@pytest.mark.parametrize(
    "beside",
    [
        {"tokenizer_config": {"added_tokens_decoder": LISTED, "eos_token": "<|end|>"}},
        {"tokenizer_config": {"add_bos_token": True, "bos_token": "<s>", "eos_token": "the"}},
        {
            "tokenizer_config": {"eos_token": "</s>", "additional_special_tokens": ["<tool>"]},
            "special_tokens_map": {"eos_token": {"content": "<|end|>", "lstrip": True}},
        },
    ],
)
def test_files_beside_tokenizer_json_act_as_in_transformers(ours, tmp_path, beside):
    from transformers import PreTrainedTokenizerFast

    keel = ours(reference_of("qwen2"), **beside)
    reference = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    check_encoding(keel, reference.backend_tokenizer)
    check_decoding(keel, reference.backend_tokenizer)
    assert keel.end_tokens() == [reference.eos_token_id]


@pytest.mark.parametrize("family", BYTE_LEVEL)
def test_byte_level_gguf(load, tmp_path, family):
    reference = reference_of(family)

    def edit(writer):
        writer.add_add_bos_token(family in ("llama-bpe", "tekken"))
        writer.add_eot_token_id(5)

    folder = files.save(reference, tmp_path)
    keel = load(write_gguf(folder, tmp_path / "m.gguf", pre=family, weights=False, edit=edit))
    check_encoding(keel, reference, count=1000)
    check_decoding(keel, reference)
    by_name = {reference.token_to_id(name) for name in ("<|eot_id|>", "<|im_end|>")} - {None}
    assert keel.end_tokens() == [reference.token_to_id("</s>") or 0, 5, *by_name]


def add_sentencepiece(writer, processor, space_prefix):
    def kind(token):
        for name in ("unknown", "control", "byte"):
            if getattr(processor, f"is_{name}")(token):
                return gguf.TokenType[name.upper()]
        return gguf.TokenType.NORMAL

    tokens = range(len(processor))
    writer.add_tokenizer_model("llama")
    writer.add_token_list([processor.id_to_piece(token) for token in tokens])
    writer.add_token_scores([processor.get_score(token) for token in tokens])
    writer.add_token_types([kind(token) for token in tokens])
    writer.add_bos_token_id(processor.bos_id())
    writer.add_eos_token_id(processor.eos_id())
    writer.add_add_space_prefix(space_prefix)


@pytest.mark.parametrize("space_prefix", [True, False])
def test_sentencepiece_gguf(load, tmp_path, space_prefix):
    processor = sentencepiece_model(space_prefix)
    edit = functools.partial(add_sentencepiece, processor=processor, space_prefix=space_prefix)
    folder = files.save(reference_of("llama2"), tmp_path)
    keel = load(write_gguf(folder, tmp_path / "m.gguf", weights=False, edit=edit))
    texts = AWKWARD + files.random_texts(4, 1500)
    expected = processor.encode(texts, add_bos=True, num_threads=1)
    assert_each_equal(texts, keel.encode(texts), expected)
    assert_each_equal(texts, keel.decode(expected, True), [t.replace("▁", " ") for t in texts])
    if space_prefix:
        check_encoding(keel, reference_of("llama2"))
        check_decoding(keel, reference_of("llama2"))
