"""Writes tiny Qwen3-TTS checkpoints into a folder, and what `qwen-tts` says with them.

It runs in a process of its own, with the packages of requirements-speech.txt.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from qwen_tts import Qwen3TTSModel
from qwen_tts.core import Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model
from qwen_tts.core.models import Qwen3TTSConfig, Qwen3TTSForConditionalGeneration
from safetensors.torch import save_file
from talker_parts import (
    CODEC,
    FRAME,
    GROUPS,
    LAYERS,
    MARKS,
    PENALTY,
    PREDICTOR,
    SOUNDS,
    VOCABULARY,
    randomize,
    sharpen,
    soften,
    text_marks,
    warble,
    write_qwen_tokenizer,
)
from talker_samples import CASES, RATE
from transformers import EncodecFeatureExtractor

ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "num_filters": 4,
    "upsampling_ratios": [6, 5, 4],
    "upsample_groups": 64,
    "codebook_size": SOUNDS,
    "codebook_dim": 16,
    "vector_quantization_hidden_dimension": 16,
    "num_quantizers": GROUPS + 2,
}
SPEAKER = {
    "enc_dim": LAYERS["hidden_size"],
    "enc_channels": [48, 48, 48, 48, 144],
    "enc_res2net_scale": 4,
    "enc_attention_channels": 10,
    "enc_se_channels": 12,
}
VOICES = {"vivian": SOUNDS + 20, "eric": SOUNDS + 21}


def save(model, settings, folder):
    (folder / "config.json").write_text(json.dumps(settings))
    weights = {name: weight.contiguous() for name, weight in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def write_codec(folder):
    folder.mkdir(parents=True)
    settings = {
        "model_type": "qwen3_tts_tokenizer_12hz",
        "encoder_config": ENCODER,
        "decoder_config": CODEC | {"codebook_dim": 24, "latent_dim": 40, "head_dim": 64},
        "encoder_valid_num_quantizers": GROUPS,
        "decode_upsample_rate": FRAME,
        "encode_downsample_rate": FRAME,
    }
    codec = randomize(Qwen3TTSTokenizerV2Model(Qwen3TTSTokenizerV2Config(**settings)))
    soften(codec.decoder)
    # Otherwise its biases would outweigh the clip, and every frame would have the same codes.
    for name, weight in codec.encoder.encoder.named_parameters():
        weight.data *= 0.1 if "bias" in name else 1.6
    save(codec, settings, folder)
    EncodecFeatureExtractor(sampling_rate=RATE).save_pretrained(folder)


def write_checkpoint(folder, kind):
    torch.manual_seed(0)
    write_codec(folder / "speech_tokenizer")
    voices = VOICES if kind == "custom_voice" else {}
    rope = {"rope_type": "default", "mrope_section": [6, 5, 5], "interleaved": True}
    settings = text_marks(write_qwen_tokenizer(folder)) | {
        "architectures": ["Qwen3TTSForConditionalGeneration"],
        "model_type": "qwen3_tts",
        "tts_model_type": kind,
        "tts_model_size": "1b7",
        "tokenizer_type": "qwen3_tts_tokenizer_12hz",
        "speaker_encoder_config": SPEAKER,
        "talker_config": LAYERS
        | MARKS
        | {
            "vocab_size": SOUNDS + 1024,
            "text_vocab_size": VOCABULARY,
            "text_hidden_size": 64,
            "num_code_groups": GROUPS,
            "rope_scaling": rope,
            "codec_think_id": SOUNDS + 10,
            "codec_language_id": {"english": 50, "chinese": 51, "sichuan_dialect": 52},
            "spk_id": voices,
            "spk_is_dialect": {name: name == "eric" and "sichuan_dialect" for name in voices},
            "code_predictor_config": PREDICTOR | ({} if kind == "base" else {"hidden_size": 64}),
        },
    }
    model = Qwen3TTSForConditionalGeneration(Qwen3TTSConfig(**json.loads(json.dumps(settings))))
    sharpen(randomize(model).talker)
    if model.speaker_encoder:
        # Otherwise its biases would outweigh the clip, and its softmax would be flat.
        for name, weight in model.speaker_encoder.named_parameters():
            weight.data *= 1 if weight.dim() == 1 else 8 if "asp.conv" in name else 1.5
    save(model, settings, folder)
    greedy = {"do_sample": False, "subtalker_dosample": False, "repetition_penalty": PENALTY}
    (folder / "generation_config.json").write_text(json.dumps(greedy))


def say(model, kind, fields):
    # Its last token is drawn, but not made into a frame.
    asked = {"language": fields.get("language"), "max_new_tokens": fields["max_new_tokens"] + 1}
    text, instruct = fields["input"], fields.get("instructions")
    if kind == "custom_voice":
        return model.generate_custom_voice(text, fields["voice"], instruct=instruct, **asked)
    if kind == "voice_design":
        return model.generate_voice_design(text, instruct, **asked)
    return model.generate_voice_clone(
        text,
        ref_audio=(warble(fields["ref_audio"], RATE), RATE),
        ref_text=fields.get("ref_text"),
        x_vector_only_mode="ref_text" not in fields,
        **asked,
    )


def save_prompt(model, fields, path):
    """What the talker is given, and the codes of the clip."""
    talker = model.model.talker
    with mock.patch.object(talker, "generate", wraps=talker.generate) as generate:
        say(model, "base", fields)
    given = generate.call_args.kwargs
    clip = warble(fields["ref_audio"], RATE), RATE
    [heard] = model.create_voice_clone_prompt(clip, "a")
    rows = torch.cat([given["inputs_embeds"][0], given["trailing_text_hidden"][0]])
    np.savez(path, rows=rows.detach().numpy(), codes=heard.ref_code.numpy())


def main(root):
    models = {}
    for name, (kind, fields) in CASES.items():
        if kind not in models:
            write_checkpoint(root / kind, kind)
            models[kind] = Qwen3TTSModel.from_pretrained(str(root / kind))
        [samples], _ = say(models[kind], kind, fields)
        np.save(root / f"{name}.npy", samples)
        if "ref_text" in fields:
            save_prompt(models[kind], fields, root / f"{name}.npz")
    # The same codes, through the codec in bfloat16.
    kind, fields = CASES["short"]
    models[kind].model.speech_tokenizer.model.decoder.to(torch.bfloat16)
    np.save(root / "short_bfloat16.npy", say(models[kind], kind, fields)[0][0])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
