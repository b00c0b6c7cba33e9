"""Random text, and small tokenizers trained in the style of each model family."""

import io
import json
import random
from pydoc_data.topics import topics

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from tokenizers.processors import ByteLevel, Sequence, TemplateProcessing
from transformers.models.qwen3_5 import tokenization_qwen3_5 as qwen3_5

PROSE = "\n".join(topics[name] for name in sorted(topics))
SPACES = [*" \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff", "\r\n"]
ODDITIES = [
    *["'s", "'S", "'ſ", "'LL", "'re", "n't", "’s", "...", "?!", "//", "_", "$+<=>^`|~", "▁", "▁▁"],
    *[
        "İ",
        "ẞ",
        "ΟΔΟΣ",
        "ǅ",
        "Å",
        "ﬁ",
        "ﷺ",
        "²",
        "½",
        "Ⅷ",
        "Ⓐ",
        "٣٤",
        "１２",
        "\0",
        "\x7f",
        "\ufffd",
    ],
    *["e\u0301", "a\u0323\u0307", "a\u0307\u0323", "\u1112\u1161\u11ab", "\u0958", "\u0344"],
    *[
        "🦊",
        "👩\u200d👩\u200d👧",
        "👍🏽",
        "🇳🇴",
        "❤\ufe0f",
        "camelCaseHTTPServer",
        "<0x41>",
        "Ġ",
        "Ċ",
    ],
]
# Latin, marks, Greek, Cyrillic, Arabic, Devanagari, Thai, punctuation, kana, Han, Hangul, emoji.
BLOCKS = [
    *[(0, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x3FF), (0x400, 0x4FF), (0x620, 0x6FF)],
    *[(0x900, 0x97F), (0xE00, 0xE7F), (0x2000, 0x206F), (0x3040, 0x30FF), (0x4E00, 0x4E40)],
    *[(0xAC00, 0xAC40), (0x1F300, 0x1F6FF)],
]


def random_fragment(rng, extras):
    match rng.randrange(8):
        case 0 | 1:
            start = rng.randrange(len(PROSE))
            return PROSE[start : start + rng.randrange(40)]
        case 2:
            return rng.choice(SPACES) * rng.choice([1, 1, 2, 3, 17])
        case 3:
            return str(rng.randrange(10 ** rng.randrange(1, 12)))
        case 4:
            return rng.choice(ODDITIES)
        case 5:
            block = rng.choice(BLOCKS)
            return "".join(chr(rng.randint(*block)) for _ in range(rng.randint(1, 6)))
        case 6 if extras:
            extra = rng.choice(extras)
            return rng.choice([extra, extra, extra[:-1]])
    return " "


def random_texts(seed, count, extras=()):
    """`extras` are mixed in, whole and cut short."""
    rng = random.Random(seed)
    return [
        "".join(random_fragment(rng, extras) for _ in range(rng.randrange(12)))
        for _ in range(count)
    ]


def corpus():
    return PROSE[:60_000].splitlines() + random_texts(0, 600)


CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
WORDS = {
    "llama-bpe": rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{BLANKS}",
    "qwen2": rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}|{SYMBOLS}[\r\n]*|{BLANKS}",
    "qwen35": qwen3_5.PRETOKENIZE_REGEX,
    "tekken": rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}[\r\n/]*|{BLANKS}",
}


def bos_template(tokenizer):
    return TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])


def train_byte_level(family):
    """Trained without the family's regex, so that merges would cross a misplaced split."""
    tokenizer = Tokenizer(models.BPE())
    raw = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = raw
    trainer = trainers.BpeTrainer(
        vocab_size=2500, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    # Some words are left with no merge that makes them, which only ignore_merges can find.
    model = json.loads(tokenizer.to_str())["model"]
    merges = [tuple(merge) for merge in model["merges"][:-500]]
    tokenizer.model = models.BPE(model["vocab"], merges, ignore_merges="qwen" not in family)
    tokenizer.pre_tokenizer = pre.Sequence([pre.Split(Regex(WORDS[family]), "isolated"), raw])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<|eot_id|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "<é b>")])
    if "qwen" in family:
        tokenizer.normalizer = normalizers.NFC()
    else:
        tokenizer.post_processor = Sequence([ByteLevel(), bos_template(tokenizer)])
    return tokenizer


def train_sentencepiece(add_dummy_prefix=True):
    """With Llama 2's settings."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()),
        model_writer=model,
        model_type="bpe",
        vocab_size=2000,
        character_coverage=0.98,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        add_dummy_prefix=add_dummy_prefix,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def convert_sentencepiece(processor, legacy):
    """Llama 2's tokenizer.json if `legacy`, and otherwise Mistral's."""
    vocabulary = {processor.id_to_piece(token): token for token in range(len(processor))}
    cuts = ((piece[:cut], piece[cut:]) for piece in vocabulary for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in vocabulary and right in vocabulary]
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    if legacy:
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = bos_template(tokenizer)
    return tokenizer


def probe(normalizer=None, pre_tokenizer=None):
    """A tokenizer whose ids show every byte that the stages make, and where each word starts."""
    alphabet = [*sorted(pre.ByteLevel.alphabet()), "▮"]
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.normalizer = normalizer
    show = [pre.ByteLevel(add_prefix_space=False, use_regex=False), pre.Metaspace("▮", split=False)]
    tokenizer.pre_tokenizer = pre.Sequence([pre_tokenizer, *show] if pre_tokenizer else show)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def save(tokenizer, folder, **files):
    """Writes a folder that opens as a checkpoint. `files` are more JSON files, by their stem."""
    folder.mkdir(exist_ok=True)
    config = {
        "model_type": "gpt2",
        "vocab_size": tokenizer.get_vocab_size() + 8,
        "bos_token_id": tokenizer.token_to_id("<s>") or 0,
        "eos_token_id": tokenizer.token_to_id("</s>") or 0,
        **{"n_layer": 1, "n_positions": 8, "n_embd": 1, "n_head": 1, "layer_norm_epsilon": 1e-5},
    }
    tokenizer.save(str(folder / "tokenizer.json"))
    for stem, contents in {"config": config, **files}.items():
        (folder / f"{stem}.json").write_text(json.dumps(contents))
    return folder
