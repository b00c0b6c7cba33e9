"""A tiny Qwen3-Omni with random weights, and what transformers makes of it."""

import base64
import json

import torch
import transformers
from pictures import PROCESSOR, part
from PIL import Image
from recordings import RATE, wav_of
from talker_parts import (
    CODEC,
    GROUPS,
    LAYERS,
    MARKS,
    PREDICTOR,
    SOUNDS,
    VOCABULARY,
    randomize,
    sharpen,
    soften,
    text_marks,
    write_qwen_tokenizer,
)

EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "norm_topk_prob": True,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [6, 5, 5]},
}
AUDIO = {
    "d_model": 64,
    "encoder_layers": 2,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 128,
    "downsample_hidden_size": 12,
    "n_window_infer": 200,
    "output_dim": LAYERS["hidden_size"],
}
VISION = {
    "depth": 3,
    "hidden_size": 64,
    "num_heads": 2,
    "intermediate_size": 100,
    "out_hidden_size": LAYERS["hidden_size"],
    "num_position_embeddings": 49,
    "deepstack_visual_indexes": [0, 2],
}
TEMPLATE = """
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}
  {%- if message.content is string %}{{ message.content }}
  {%- else %}
    {%- for part in message.content %}
      {%- if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>
      {%- elif part.type == 'audio' %}<|audio_start|><|audio_pad|><|audio_end|>
      {%- else %}{{ part.text }}
      {%- endif %}
    {%- endfor %}
  {%- endif %}{{ '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def write_omni(folder, **drawing):
    ids = write_qwen_tokenizer(folder)
    media = {f"{kind}_token_id": ids[f"{kind}_pad"] for kind in ("audio", "image", "video")}
    media |= {f"{kind}_start_token_id": ids[f"{kind}_start"] for kind in ("audio", "vision")}
    talker = LAYERS | EXPERTS | {"vocab_size": SOUNDS + 1024, "shared_expert_intermediate_size": 64}
    config = transformers.Qwen3OmniMoeConfig(
        thinker_config=media
        | {
            "audio_config": AUDIO,
            "vision_config": VISION,
            "text_config": LAYERS | EXPERTS | {"vocab_size": VOCABULARY, "num_hidden_layers": 4},
        },
        talker_config=media
        | MARKS
        | {
            "text_config": talker,
            "code_predictor_config": PREDICTOR,
            "num_code_groups": GROUPS,
            "thinker_hidden_size": LAYERS["hidden_size"],
            "accept_hidden_layer": 3,
            "spatial_merge_size": 2,
            "speaker_id": {"chelsie": SOUNDS + 20, "ethan": SOUNDS + 21},
        },
        code2wav_config=CODEC,
        **text_marks(ids),
        **{f"{role}_token_id": ids[role] for role in ("system", "user", "assistant")},
    )
    torch.manual_seed(0)
    model = randomize(transformers.Qwen3OmniMoeForConditionalGeneration(config))
    soften(model.code2wav)
    sharpen(model.talker)
    model.thinker.lm_head.weight.data *= 4
    model.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps(drawing))
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    # transformers looks for this when a chat has both a picture and a sound.
    model.talker.config.audio_config = config.thinker_config.audio_config
    return model


def as_part(content):
    """Of a text, a picture, or the samples of a sound."""
    if isinstance(content, str):
        return {"type": "text", "text": content}
    if isinstance(content, Image.Image):
        return part(content)
    data = base64.b64encode(wav_of(content, RATE)).decode()
    return {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}


def as_messages(turns):
    return [{"role": role, "content": [as_part(each) for each in parts]} for role, *parts in turns]


def reference_inputs(folder, turns):
    names = {f"{kind}_token": f"<|{kind}_pad|>" for kind in ("audio", "image", "video")}
    for kind in ("audio", "vision"):
        names |= {f"{kind}_bos_token": f"<|{kind}_start|>", f"{kind}_eos_token": f"<|{kind}_end|>"}
    processor = transformers.Qwen3OmniMoeProcessor(
        transformers.Qwen2VLImageProcessor.from_pretrained(folder),
        transformers.Qwen2VLVideoProcessor(),
        transformers.WhisperFeatureExtractor(feature_size=128),
        transformers.AutoTokenizer.from_pretrained(folder, extra_special_tokens=names),
    )
    media = {"image": [], "audio": []}

    def note(content):
        if isinstance(content, str):
            return as_part(content)
        kind = "image" if isinstance(content, Image.Image) else "audio"
        media[kind].append(content)
        return {"type": kind}

    messages = [{"role": role, "content": [note(each) for each in parts]} for role, *parts in turns]
    text = processor.tokenizer.apply_chat_template(
        messages, chat_template=TEMPLATE, add_generation_prompt=True, tokenize=False
    )
    return processor(
        text=text, images=media["image"] or None, audio=media["audio"] or None, return_tensors="pt"
    )
