"""Pictures, and a tiny Qwen3.5 that takes them."""

import base64
import io
import json

import numpy as np
import tokenizers
from api_support import chat, user
from PIL import Image
from qwen_models import HYBRID, published
from tiny_models import write_tokenizer

PLACEHOLDER = "<|image_pad|>"
# These follow the 257 tokens of write_tokenizer().
SPECIAL_TOKENS = ["<|vision_start|>", PLACEHOLDER, "<|vision_end|>", "<|video_pad|>"]
PICTURE_TOKEN = 258

# Heads of 72 and this MLP both need padding, and then take the GPU's tensor-core kernels.
VISION = {
    "depth": 2,
    "hidden_size": 576,
    "num_heads": 8,
    "intermediate_size": 200,
    "out_hidden_size": HYBRID["hidden_size"],
    "num_position_embeddings": 49,
    "patch_size": 16,
    "temporal_patch_size": 2,
    "spatial_merge_size": 2,
}
PROCESSOR = {
    "image_processor_type": "Qwen2VLImageProcessor",
    "size": {"shortest_edge": 4096, "longest_edge": 1048576},
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "image_mean": [0.45, 0.5, 0.55],
    "image_std": [0.3, 0.25, 0.2],
}
TEMPLATE = """
{%- for message in messages %}[{{ message.role }}]
  {%- if message.content is string %}{{ message.content }}
  {%- else %}
    {%- for part in message.content %}
      {%- if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>
      {%- else %}{{ part.text }}
      {%- endif %}
    {%- endfor %}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}[assistant]{% endif %}"""


def picture_config(text=HYBRID):
    return published(text, {})[0] | {
        "vision_config": VISION,
        "vision_start_token_id": PICTURE_TOKEN - 1,
        "image_token_id": PICTURE_TOKEN,
        "vision_end_token_id": PICTURE_TOKEN + 1,
        "video_token_id": PICTURE_TOKEN + 2,
    }


def write_settings(folder, text=HYBRID, processor=PROCESSOR):
    """All of a checkpoint but its weights."""
    (folder / "config.json").write_text(json.dumps(picture_config(text)))
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    write_tokenizer(folder)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def drawing(width, height, mode="RGB", seed=0):
    """Blocks of colour under noise, so that no two places or channels are alike."""
    random = np.random.default_rng(seed)
    bands = Image.getmodebands(mode)
    blocks = random.integers(-40, 256, (height // 13 + 1, width // 11 + 1, bands), np.int16)
    levels = blocks.repeat(13, 0).repeat(11, 1)[:height, :width]
    levels = levels + random.integers(0, 40, levels.shape, np.int16)
    return Image.frombytes(mode, (width, height), levels.clip(0, 255).astype(np.uint8).tobytes())


def file_of(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def part(source, **fields):
    """An `image_url` part for a picture, a file's bytes or a URL."""
    if isinstance(source, Image.Image):
        source = file_of(source)
    if isinstance(source, bytes):
        source = f"data:image/png;base64,{base64.b64encode(source).decode()}"
    return {"type": "image_url", "image_url": {"url": source, **fields}}


def text(words):
    return {"type": "text", "text": words}


def answer(server, *parts):
    return chat(server, [user(parts)], max_tokens=2, logprobs=True).choices[0].logprobs


def refusal(server, *parts):
    """The field that is blamed, and the message."""
    body = {"messages": [user(parts)], "max_tokens": 1, "stream": True}
    reply = server.http.post("/v1/chat/completions", json=body)
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]["param"], reply.json()["error"]["message"]
