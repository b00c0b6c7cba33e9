"""Comparisons of a KeelTokenizer with a tokenizer of the library."""

import random

import tokenizer_files as files

AWKWARD = [
    "",
    " ",
    "Total:" + " " * 40 + "90817263545362718" + "\n" * 200 + "done...",
    "Čaj in ŁÓDŹ, crème brûlée, 東京",
    "🦊" * 12,
    files.PROSE[:20_000],
]


def assert_each_equal(inputs, got, expected):
    for given, one, other in zip(inputs, got, expected, strict=True):
        assert one == other, f"for {given!r:.300}"


def check_encoding(keel, reference, texts=None, count=400, add_special=True):
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    texts = texts or AWKWARD + files.random_texts(1, count, added)
    expected = [reference.encode(text, add_special_tokens=add_special).ids for text in texts]
    assert_each_equal(texts, keel.encode(texts, add_special), expected)


def random_sequences(reference):
    """Uniform ids, some beyond the vocabulary, and stretches of real encodings cut anywhere."""
    rng = random.Random(2)
    size = reference.get_vocab_size()
    pools = [range(size + 8), range(min(size, 300)), [*reference.get_added_tokens_decoder(), 0]]
    sequences = [
        [rng.choice(rng.choice(pools)) for _ in range(rng.randrange(10))] for _ in range(300)
    ]
    for text in files.random_texts(3, 300):
        ids = reference.encode(text).ids
        sequences.append(ids[rng.randrange(3) : rng.randint(0, len(ids))])
    return sequences


def check_decoding(keel, reference):
    sequences = random_sequences(reference)
    for skip in (False, True):
        expected = reference.decode_batch(sequences, skip_special_tokens=skip)
        assert_each_equal(sequences, keel.decode(sequences, skip), expected)
        streamed = keel.stream([([], ids) for ids in sequences], skip)
        assert_each_equal(sequences, map("".join, streamed), expected)


def check_inputs(keel, reference, side="right"):
    """Texts and pairs, whole and under limits from the least that holds their special tokens."""
    rng = random.Random(5)
    pool = ["", "a", "a a a", "a a a a", "a a a a", *files.random_texts(6, 20)]
    inputs, expected = [], []
    for _ in range(400):
        texts = rng.choices(pool, k=rng.choice([1, 2, 2]))
        reference.no_truncation()
        size = len(reference.encode(*texts))
        least = reference.num_special_tokens_to_add(len(texts) == 2)
        limit = rng.choice([None, size, rng.randint(least, size + 1), least + rng.randrange(9)])
        if limit is not None:
            reference.enable_truncation(limit, direction=side)
        encoding = reference.encode(*texts)
        inputs.append((texts, limit))
        expected.append((encoding.ids, encoding.type_ids, size))
    reference.no_truncation()
    assert_each_equal(inputs, keel.encode_inputs(inputs), expected)
