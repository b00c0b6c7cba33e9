"""Tiny diffusers pipelines with random weights.

python tests/e2e/tiny_pipelines.py qwen-image FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import diffusers
import safetensors.torch
import torch
import transformers
from talker_parts import LAYERS, VOCABULARY, randomize, write_qwen_tokenizer

KINDS = ["qwen-image", "qwen-edit", "qwen-edit-plus", "joyimage"]
# These widths take the GPU's tensor-core kernels.
HEADS, HEAD_SIZE, AXES = 2, 64, [8, 28, 28]
TEXT_WIDTH = LAYERS["hidden_size"]
VISION = {"depth": 3, "hidden_size": 64, "num_heads": 2, "intermediate_size": 100}
QWEN_SCHEDULE = {
    "use_dynamic_shifting": True,
    "max_shift": 0.9,
    "max_image_seq_len": 8192,
    "shift_terminal": 0.02,
}


def text_encoder(ids, is_joy):
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [6, 5, 5]}
    text = LAYERS | {"vocab_size": VOCABULARY, "num_hidden_layers": 3, "rope_parameters": rope}
    text |= {"bos_token_id": None, "eos_token_id": None}
    marks = {f"{kind}_token_id": ids[f"{kind}_pad"] for kind in ("image", "video")}
    marks |= {f"vision_{end}_token_id": ids[f"vision_{end}"] for end in ("start", "end")}
    vision = VISION | {"out_hidden_size": TEXT_WIDTH}
    if is_joy:
        vision |= {"num_position_embeddings": 49, "deepstack_visual_indexes": [0, 2]}
        config = transformers.Qwen3VLConfig(text_config=text, vision_config=vision, **marks)
        return transformers.Qwen3VLForConditionalGeneration(config)
    vision |= {"window_size": 84, "fullatt_block_indexes": [1]}
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **marks)
    return transformers.Qwen2_5_VLForConditionalGeneration(config)


def processor(tokenizer, is_joy):
    patch = 16 if is_joy else 14
    pictures = transformers.Qwen2VLImageProcessor(
        patch_size=patch, size={"shortest_edge": 4096, "longest_edge": 150 * (2 * patch) ** 2}
    )
    if is_joy:
        return transformers.Qwen3VLProcessor(
            pictures, tokenizer, transformers.Qwen3VLVideoProcessor()
        )
    return transformers.Qwen2VLProcessor(pictures, tokenizer, transformers.Qwen2VLVideoProcessor())


def transformer(kind):
    if kind == "joyimage":
        return diffusers.JoyImageEditTransformer3DModel(
            hidden_size=HEADS * HEAD_SIZE,
            num_attention_heads=HEADS,
            text_dim=TEXT_WIDTH,
            mlp_width_ratio=3.0,
            num_layers=2,
            rope_dim_list=AXES,
            theta=1000,
        )
    return diffusers.QwenImageTransformer2DModel(
        num_layers=2,
        attention_head_dim=HEAD_SIZE,
        num_attention_heads=HEADS,
        joint_attention_dim=TEXT_WIDTH,
        axes_dims_rope=AXES,
        zero_cond_t=kind == "qwen-edit-plus",
    )


@torch.no_grad()
def with_gentle_embedders(model):
    """They are projections, not tables. Larger ones would drown the noise."""
    for name, weight in model.named_parameters():
        if "embedder" in name and weight.ndim == 2:
            weight.normal_(0, 2 / weight.shape[1] ** 0.5)
    return model


@torch.no_grad()
def autoencoder(is_joy):
    kind = diffusers.AutoencoderKLWan if is_joy else diffusers.AutoencoderKLQwenImage
    vae = randomize(kind(base_dim=8, num_res_blocks=1))
    for name, gain in vae.named_parameters():
        if name.endswith("gamma"):
            gain.uniform_(0.6, 1.2)
    return vae


def as_first_published(folder):
    """With the text encoder's older names and settings, and no tokenizer.json."""
    path = folder / "text_encoder/config.json"
    config = json.loads(path.read_text())
    text = config.pop("text_config")
    rope = text.pop("rope_parameters")
    text |= {"rope_theta": rope["rope_theta"]}
    text |= {"rope_scaling": {"type": "mrope", "mrope_section": rope["mrope_section"]}}
    path.write_text(json.dumps(text | config))
    weights = folder / "text_encoder/model.safetensors"
    renamed = {
        name.replace("model.language_model.", "model.").replace("model.visual.", "visual."): tensor
        for name, tensor in safetensors.torch.load_file(weights).items()
    }
    safetensors.torch.save_file(renamed, weights, {"format": "pt"})
    shutil.rmtree(folder / "tokenizer")
    (folder / "tokenizer").mkdir()
    write_qwen_tokenizer(folder / "tokenizer")


def write_pipeline(kind, folder):
    """Returns the pipeline too."""
    torch.manual_seed(KINDS.index(kind))
    is_joy = kind == "joyimage"
    (folder / "tokenizer").mkdir(parents=True)
    ids = write_qwen_tokenizer(folder / "tokenizer")
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder / "tokenizer")
    schedule = {"shift": 4.0} if is_joy else QWEN_SCHEDULE
    parts = {
        "scheduler": diffusers.FlowMatchEulerDiscreteScheduler(**schedule),
        "vae": autoencoder(is_joy),
        "text_encoder": randomize(text_encoder(ids, is_joy)),
        "tokenizer": tokenizer,
        "transformer": with_gentle_embedders(randomize(transformer(kind))),
    }
    if kind != "qwen-image":
        parts["processor"] = processor(tokenizer, is_joy)
    pipeline = {
        "qwen-image": diffusers.QwenImagePipeline,
        "qwen-edit": diffusers.QwenImageEditPipeline,
        "qwen-edit-plus": diffusers.QwenImageEditPlusPipeline,
        "joyimage": diffusers.JoyImageEditPipeline,
    }[kind](**parts)
    pipeline.set_progress_bar_config(disable=True)
    pipeline.save_pretrained(folder)
    shutil.rmtree(folder / "transformer")
    pipeline.transformer.save_pretrained(folder / "transformer", max_shard_size="2MB")
    if kind == "qwen-edit":
        as_first_published(folder)
    return pipeline


if __name__ == "__main__":
    write_pipeline(sys.argv[1], Path(sys.argv[2]))
