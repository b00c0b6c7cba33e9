"""Chats with pictures against transformers, on tiny random weights. Needs no torchvision."""

import functools
import io

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from api_support import chat, user
from parity import TOP, Mismatch, Observation, check_float32, check_served, token_id
from pictures import (
    PICTURE_TOKEN,
    PLACEHOLDER,
    PROCESSOR,
    TEMPLATE,
    VISION,
    drawing,
    file_of,
    part,
    text,
    write_settings,
)
from PIL import Image
from qwen_models import HYBRID, HYBRID_MOE, published
from sparse_models import FLASH_NEXT, sparse_weights
from tiny_models import SERVED, rounded
from transformers.models.qwen2_vl import image_processing_pil_qwen2_vl as qwen_processing

GENERATED = 24
# The first is 10 by 7 tokens, so its patches cross a split of attention. The last is enlarged.
FILES = [
    file_of(drawing(333, 217), "JPEG"),
    file_of(drawing(64, 160, seed=1)),
    file_of(drawing(20, 30, seed=2), "WEBP"),
]
ONE = [user([part(FILES[0]), text("What is in this picture, if anything?")])]
SEVERAL = [
    {"role": "system", "content": "Be brief."},
    user([text("Here is one:"), part(FILES[0])]),
    {"role": "assistant", "content": "I see blocks."},
    user([part(FILES[1]), part(FILES[2]), text("And how do these two differ from it?")]),
]


def random_tower():
    with torch.device("meta"):
        tower = transformers.Qwen3_5VisionModel(transformers.Qwen3_5VisionConfig(**VISION))
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, parameter in tower.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if noise.ndim == 1:
            weight = 0.2 * noise + name.endswith(".weight")
        else:
            gain = 1.5 if ".qkv." in name else 1
            weight = noise if "pos_embed" in name else gain * noise / noise[0].numel() ** 0.5
        weights[f"model.visual.{name}"] = weight.bfloat16().float()
    return weights


def write_checkpoint(folder, config, kind="F32"):
    weights = published(config, rounded(sparse_weights(config), kind))[1] | random_tower()
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return write_settings(folder, config)


def process(files):
    """Resizes as torchvision does; test_picture_files.py compares with that library itself."""
    resized = []
    for file in files:
        levels = torch.tensor(np.array(Image.open(io.BytesIO(file)))).permute(2, 0, 1)
        size = qwen_processing.smart_resize(*levels.shape[1:], 32, *PROCESSOR["size"].values())
        [levels] = torch.nn.functional.interpolate(
            levels[None], size, mode="bicubic", antialias=True
        )
        resized.append(Image.fromarray(levels.permute(1, 2, 0).numpy()))
    processor = qwen_processing.Qwen2VLImageProcessorPil(**PROCESSOR)
    return processor(resized, do_resize=False, return_tensors="pt")


def expected_prompt(folder, messages, files):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    template = TEMPLATE.replace("'image'", "'image_url'")
    rendered = tokenizer.apply_chat_template(
        messages, chat_template=template, add_generation_prompt=True, tokenize=False
    )
    counts = [PLACEHOLDER * int(grid.prod() // 4) for grid in process(files).image_grid_thw]
    return tokenizer.encode(rendered.replace(PLACEHOLDER, "{}").format(*counts))


def observe(server, messages, prompt):
    reply = chat(
        server,
        messages,
        max_tokens=GENERATED,
        temperature=1,
        seed=0,
        logit_bias={PICTURE_TOKEN: -100},
        logprobs=True,
        top_logprobs=TOP,
        extra_body={"prompt_logprobs": TOP, "ignore_eos": True, "return_tokens_as_token_ids": True},
    )
    assert reply.usage.prompt_tokens == len(prompt)
    rows = []
    for token, scores in zip(prompt[1:], reply.prompt_logprobs[1:], strict=True):
        ranked = [(int(key), score["logprob"]) for key, score in scores.items()]
        rows.append([(token, scores[str(token)]["logprob"]), *ranked[:TOP]])
    for scores in reply.choices[0].logprobs.content:
        rows.append(
            [(token_id(each.token), each.logprob) for each in (scores, *scores.top_logprobs)]
        )
    ids, logprobs = np.moveaxis(np.array(rows), 2, 0)
    ids = ids.astype(int)
    return Observation([prompt[0], *ids[:, 0].tolist()], len(prompt), ids, logprobs)


def reference_with(files):
    """Stands in for parity.load_reference, with the pictures bound to the model."""

    def load(folder, dtype=torch.float32):
        model, report = transformers.AutoModelForImageTextToText.from_pretrained(
            folder, dtype=dtype, output_loading_info=True
        )
        assert not report["missing_keys"] and not report["unexpected_keys"]
        bound = functools.partial(model, **process(files))
        return lambda ids, **fields: bound(
            ids, mm_token_type_ids=(ids == PICTURE_TOKEN).int(), **fields
        )

    return load


@pytest.mark.parametrize(
    "config", [HYBRID, HYBRID_MOE, FLASH_NEXT], ids=["dense", "moe", "flash-next"]
)
def test_float32(serve, tmp_path, config):
    folder = write_checkpoint(tmp_path, config)
    with serve(folder, "--dtype", "float32") as server:
        for messages, files in (ONE, FILES[:1]), (SEVERAL, FILES):
            seen = observe(server, messages, expected_prompt(folder, messages, files))
            check_float32(seen, folder, reference_with(files))

    mirrored = file_of(Image.open(io.BytesIO(FILES[2])).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    with pytest.raises(Mismatch):
        check_float32(seen, folder, reference_with([*FILES[:2], mirrored]))


@pytest.mark.parametrize(
    ("config", "mode"),
    [(HYBRID, "bfloat16"), (HYBRID, "int4"), (HYBRID_MOE, "float16")],
    ids=["dense-bfloat16", "dense-int4", "moe-float16"],
)
def test_as_served(serve, tmp_path, config, mode):
    kind, *flags = SERVED[mode]
    folder = write_checkpoint(tmp_path, config, kind)
    with serve(folder, *flags) as server:
        seen = observe(server, SEVERAL, expected_prompt(folder, SEVERAL, FILES))
        server.wait_for_log(r"kernel for attention full 8/8x80")
    check_served(seen, folder, reference_with(FILES))


def test_small_steps_and_drafts_give_the_same_bits(serve, device, tmp_path):
    folder = write_settings(tmp_path)
    prompt = expected_prompt(folder, SEVERAL, FILES)

    def logprobs(*flags):
        with serve(folder, "--load-format", "dummy", "--dtype", "bfloat16", *flags) as server:
            return observe(server, SEVERAL, prompt).logprobs

    whole = logprobs()
    drafting = '{"method": "mtp", "back_off": false}'
    np.testing.assert_array_equal(logprobs("--speculative-config", drafting), whole)
    # These are fewer rows than the first picture has tokens. A GPU's steps hold at least 64.
    for rows in (1, 23) if device == "cpu" else (67,):
        np.testing.assert_array_equal(logprobs("--max-num-batched-tokens", rows), whole)


def test_the_cache_knows_pictures_by_their_content(serve, tmp_path):
    def ask(picture):
        reply = chat(
            server, [user([part(picture), text("Well? " * 20)])], max_tokens=4, logprobs=True
        )
        return reply.usage.prompt_tokens_details.cached_tokens, reply.choices[0].logprobs

    picture = drawing(320, 256)
    retouched = picture.copy()
    retouched.putpixel((319, 255), (1, 2, 3))
    with serve(write_settings(tmp_path), "--load-format", "dummy") as server:
        first, other, again = ask(picture), ask(retouched), ask(picture)
    assert first[0] == 0 and other[0] == 0 and other[1] != first[1]
    assert again[0] > 80 and again[1] == first[1]
