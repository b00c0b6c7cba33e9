"""Asks for pictures with the `openai` client."""

import base64
import io

import openai
from pictures import file_of
from PIL import Image

USUAL = {"prompt": "A red boat", "size": "64x48", "seed": 1, "num_inference_steps": 3}
OWN_FIELDS = {"seed", "num_inference_steps", "negative_prompt", "guidance_scale", "true_cfg_scale"}


def call(server, pictures=(), **fields):
    """The client's result, from the route that edits if there are pictures."""
    fields = USUAL | fields
    own = {key: fields.pop(key) for key in OWN_FIELDS & set(fields)}
    images = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0).images
    if not pictures:
        return images.generate(**fields, extra_body=own)
    files = [("picture.png", p if isinstance(p, bytes) else file_of(p)) for p in pictures]
    return images.edit(image=files if len(files) > 1 else files[0], **fields, extra_body=own)


def opened(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded)))


def edit(server, pictures, **fields):
    return [opened(item.b64_json) for item in call(server, pictures, **fields).data]


def make(server, pictures=(), **fields):
    """The first picture's file, in base64."""
    return call(server, pictures, **fields).data[0].b64_json
