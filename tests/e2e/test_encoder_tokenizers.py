"""The tokenizers of BERT, XLM-R, BART and Whisper against the tokenizers library."""

import base64
import functools
import json
import random
import struct
import unicodedata

import pytest
import tokenizer_files as files
from hub_files import download
from sentencepiece import SentencePieceNormalizer
from text_driver import KeelTokenizer, find_driver
from tokenizer_checks import AWKWARD, check_decoding, check_encoding, check_inputs
from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "facebook/bart-large-cnn",
    "openai/whisper-tiny",
]
ACCENTED = "Čaj in ŁÓDŹ, crème brûlée, 東京, 한국어, Tiếng Việt, ｶﾞｷﾞ"
TEXTS = [
    *AWKWARD,
    *[unicodedata.normalize(form, ACCENTED) for form in ("NFC", "NFD")],
    *["é" * size for size in (99, 100, 101)],
    # Splits of these tie, but for the last bit of a score.
    *[unit * size for unit in "0123456789.-_!?=*aehwz哈ㅋ" for size in range(3, 24)],
]
NAMED = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "cls", "sep", "pad", "mask")}


@pytest.fixture
def load(pytestconfig):
    return functools.partial(KeelTokenizer, find_driver(pytestconfig))


@pytest.fixture
def ours(load, tmp_path):
    return lambda reference, **more: load(files.save(reference, tmp_path, **more))


@functools.cache
def trained_word_piece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(
        vocab_size=2500, special_tokens=list(NAMED.values()), show_progress=False
    )
    tokenizer.train_from_iterator(files.corpus(), trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer.to_str()


def word_piece():
    return Tokenizer.from_str(trained_word_piece())


@functools.cache
def character_map():
    """SentencePiece's own, which is field 2 of its normalizer's message."""
    message = SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    start = message.index(b"nmt_nfkc\x12") + 9
    size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(message[start : start + 3]))
    return message[start + 3 : start + 3 + size]


def unigram(unknown=0, byte_fallback=False):
    """With few distinct scores, so that splits tie, a piece listed twice, and no byte F0."""
    rng = random.Random(7)
    text = "▁".join(files.corpus()).replace(" ", "▁")
    starts = (rng.randrange(len(text)) for _ in range(4000))
    pieces = ["<unk>", "e", *(text[start : start + rng.randint(1, 4)] for start in starts)]
    pieces += [f"<0x{byte:02X}>" for byte in range(0xF0)]
    scored = [(piece, -rng.randrange(1, 30) / 7) for piece in pieces]
    tokenizer = Tokenizer(models.Unigram(scored, unknown, byte_fallback))
    tokenizer.normalizer = normalizers.Precompiled(character_map())
    tokenizer.pre_tokenizer = pre.Metaspace()
    tokenizer.decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    tokenizer.add_tokens(["<new>"])
    return Tokenizer.from_str(tokenizer.to_str())


@pytest.mark.hub
@pytest.mark.parametrize("model", PUBLISHED)
def test_published_file_equals_the_library(load, model):
    folder = download(model, "tokenizer*.json", "special_tokens_map.json")
    keel, reference = load(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_truncation()
    reference.no_padding()
    check_encoding(keel, reference, TEXTS)
    check_encoding(keel, reference, count=1000)
    check_inputs(keel, reference)
    check_decoding(keel, reference)


@pytest.mark.parametrize(
    "options",
    [{}, {"max_input_chars_per_word": 5}, *({"continuing_subword_prefix": p} for p in ("", "@@"))],
    ids=str,
)
def test_word_piece(ours, options):
    reference = word_piece()
    reference.model = models.WordPiece(reference.get_vocab(), unk_token="[UNK]", **options)
    check_encoding(ours(reference), reference)


@pytest.mark.parametrize("cleanup", [False, True])
def test_word_piece_decoder(ours, cleanup):
    pieces = ["[UNK]", "##", "##s", "a", *".?!,'", "' x", "n't", "'m", "do not", "'s", "'ve", "'re"]
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    reference = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    reference.decoder = decoders.WordPiece(cleanup=cleanup)
    check_decoding(ours(reference), reference)


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram(ours, byte_fallback):
    reference = unigram(byte_fallback=byte_fallback)
    keel = ours(reference)
    check_encoding(keel, reference, TEXTS + files.random_texts(8, 1000, ["<unk>", "<new>"]))
    check_decoding(keel, reference)


def test_unigram_with_no_unknown_token_refuses_what_it_cannot_spell(ours):
    done = ours(unigram(unknown=None)).run([f"encode 0 {'e𐀀'.encode().hex()}"])
    assert done.stderr == "the tokenizer has no token for U+10000, and no unk_id\n"


def is_in_both_tables(character):
    """The library's cases are newer than the system's, and its decompositions older."""
    if unicodedata.category(character) == "Cn":
        return normalizers.Lowercase().normalize_str(character) == character
    return character != "\U00011938"


@pytest.mark.parametrize("stage", ["bert", "precompiled"])
def test_every_character(ours, stage):
    codes = [*range(0xD800), *range(0xF800, 0x20000), *range(0x20000, 0x110000, 31)]
    known = filter(is_in_both_tables, map(chr, codes))
    marked = [character + "\u0301" * (character < "\u3400") for character in known]
    texts = ["a".join(marked[start : start + 50]) for start in range(0, len(marked), 50)]
    if stage == "bert":
        reference = files.probe(normalizers.BertNormalizer(), pre.BertPreTokenizer())
    else:
        reference = files.probe(normalizers.Precompiled(character_map()))
    check_encoding(ours(reference), reference, texts)


def test_precompiled_normalizer(ours):
    reference = files.probe(normalizers.Precompiled(character_map()), pre.Metaspace("¦", "first"))
    reference.add_special_tokens(["<s>"])
    check_encoding(ours(reference), reference, count=1000)


@pytest.mark.parametrize("build", [word_piece, unigram])
def test_long_runs(ours, build):
    reference = build()
    runs = [unit * 20_000 + "x" for unit in (" ", "e", ".", "東", "\u0301", "🇳", "\u200d", "\0")]
    check_encoding(ours(reference), reference, runs)


@pytest.mark.parametrize(
    "processor",
    [
        None,
        processors.ByteLevel(),
        processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1)),
        processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1)),
        processors.TemplateProcessing(
            "$A:2 two:1",
            "two $B:3 two:2 $A:1",
            special_tokens=[{"id": "two", "ids": [7, 8], "tokens": ["a", "b"]}],
        ),
    ],
    ids=lambda processor: type(processor).__name__,
)
def test_pairs_and_truncation(ours, processor):
    reference = word_piece()
    reference.post_processor = processor
    reference.enable_truncation(7, direction="left")
    reference.enable_padding(length=50)
    keel = ours(reference)
    reference.no_padding()
    check_inputs(keel, reference)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_lower_case": False, "strip_accents": True, "truncation_side": "left"},
        {"tokenizer_class": "BertTokenizerFast", "strip_accents": False},
        {"tokenizer_class": "DistilBertTokenizer", "tokenize_chinese_chars": False},
        {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True},
    ],
    ids=str,
)
def test_settings_act_as_in_transformers(ours, tmp_path, settings):
    from transformers import AutoTokenizer

    keel = ours(word_piece(), config={"model_type": "bert"}, tokenizer_config=NAMED | settings)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    check_encoding(keel, reference.backend_tokenizer)
    check_inputs(keel, reference.backend_tokenizer, reference.truncation_side)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole, size: whole[:3],
        lambda whole, size: whole[:size],
        lambda whole, size: whole[: size + 100].rpartition(b"\0")[0],
        lambda whole, size: whole + b"\xff",
        lambda whole, size: whole[:4] + b"\0\xfe\xff\x7f" + whole[8:],
        lambda whole, size: struct.pack("<I", 1024) + whole[4:1028] + whole[4 + size :],
    ],
    ids=["no size", "short trie", "short replacements", "not UTF-8", "far root", "far children"],
)
def test_a_damaged_character_map_gets_one_line(ours, tmp_path, damage):
    keel = ours(files.probe())
    damaged = damage(character_map(), *struct.unpack_from("<I", character_map()))
    stage = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(damaged).decode()}
    file = tmp_path / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"normalizer": stage}))
    done = keel.run([])
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "normalizer.precompiled_charsmap must be an undamaged" in line
