"""Tiny MOSS-TTS models of other projects' modules, and their folders as they are published.

The codecs and the depth model are `vllm-omni`'s, and the backbone is transformers' Qwen3.
"""

import json
from types import SimpleNamespace

import torch
from omni_package import omni
from safetensors.torch import save_file
from talker_parts import LAYERS, VOCABULARY, randomize, write_qwen_tokenizer
from talker_samples import MOSS_RATES
from torch import nn
from transformers import AutoTokenizer, Qwen3Config, Qwen3Model

BOOKS = 5
CODES = 32
MOSS = "model_executor.models.moss_tts"
BACKBONE = Qwen3Config(**LAYERS, vocab_size=VOCABULARY)
DEPTH = {
    "n_embd": LAYERS["hidden_size"],
    "n_layer": 1,
    "n_head": 4,
    "n_inner": 192,
    "activation_function": "silu",
    "layer_norm_epsilon": 1e-6,
    "position_embedding_type": "rope",
    "rope_base": 100.0,
}
# From the names of the modules to those of the published files.
CODEC_NAMES = {
    "delay": {
        ".attn.in_proj.": ".self_attn.in_projs.0.",
        ".attn.out_proj.": ".self_attn.out_projs.0.",
        ".ff": ".linear",
        ".ls": ".layer_scale_",
        ".in_proj.weight": ".input_proj.weight",
        ".out_proj.weight": ".output_proj.weight",
    },
    "local": {"_projs.0.": "_proj.", ".linear1.": ".ffn.0.", ".linear2.": ".ffn.2."},
}


def ladder(widths, patches, decodes):
    """`widths` has each transformer's rows toward the samples and toward the codes."""
    modules = []
    for index, patch in enumerate(patches):
        modules.append({"module_type": "PatchedPretransform", "patch_size": patch})
        if index == len(widths):
            break
        inputs, outputs = widths[index][:: -1 if decodes else 1]
        sizes = {"input_dimension": inputs, "output_dimension": outputs, "d_model": 64}
        layers = {"num_heads": 2, "num_layers": 2, "dim_feedforward": 128, "layer_scale": 0.01}
        kind = {"module_type": "Transformer", "causal": True, "positional_embedding": "rope"}
        modules.append(sizes | layers | kind | {"max_period": 500, "context_duration": 0.9 + index})
    return modules[::-1] if decodes else modules


@torch.no_grad()
def codec(form):
    """The first version leaves out projections that keep the width. The second is in stereo."""
    rate = MOSS_RATES[form]
    if form == "delay":
        module = omni(f"{MOSS}.audio_tokenizer")
        steps, channels, top = ([(240, 32), (64, 24), (96, 64)], [240, 2, 4]), 1, 64
    else:
        module = omni(f"{MOSS}.audio_tokenizer_v2")
        steps, channels, top = ([(960, 32), (64, 24)], [960, 2, 4]), 2, 96
    quantizer = {"input_dim": top, "rvq_dim": 48, "output_dim": top, "codebook_dim": 8}
    config = module.MossAudioTokenizerConfig(
        sampling_rate=rate,
        downsample_rate=rate * 2 // 25,
        number_channels=channels,
        encoder_kwargs=ladder(*steps, decodes=False),
        decoder_kwargs=ladder(*steps, decodes=True),
        quantizer_kwargs=quantizer | {"num_quantizers": BOOKS + 2, "codebook_size": CODES},
    )
    model = randomize(module.MossAudioTokenizerModel(config))
    [*model.decoder[-2].parameters()][-1].mul_(0.1)
    return model


def tables(rows):
    return nn.ModuleList(nn.Embedding(rows, BACKBONE.hidden_size) for _ in range(BOOKS))


def head(rows):
    return nn.Linear(BACKBONE.hidden_size, rows, bias=False)


@torch.no_grad()
def talker(form):
    model, backbone = nn.Module(), Qwen3Model(BACKBONE)
    if form == "delay":
        model.language_model, model.emb_ext = backbone, tables(CODES + 1)
        model.lm_heads = nn.ModuleList(map(head, [VOCABULARY] + [CODES + 1] * BOOKS))
    else:
        depth = omni(f"{MOSS}.modeling_moss_tts_local_depth").MossTTSLocalDepthTransformer
        model.transformer, model.audio_embeddings = backbone, tables(CODES)
        model.local_transformer, model.local_text_lm_head = depth(SimpleNamespace(**DEPTH)), head(2)
    randomize(model)
    for layer in backbone.layers:
        layer.self_attn.q_norm.weight *= 3
        layer.self_attn.o_proj.weight *= 3
    if form == "delay":
        for table in model.emb_ext:
            table.weight.normal_(0, 0.6)
    return model


def write_weights(model, folder, config, names):
    weights = model.state_dict()
    for old, new in names.items():
        weights = {name.replace(old, new): weight for name, weight in weights.items()}
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


def write_checkpoint(folder, form):
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    ids = write_qwen_tokenizer(folder)
    marks = {name: ids[name] for name in ("im_start", "im_end", "audio_start", "audio_end")}
    marks |= {"audio_user_slot": ids["image_pad"], "audio_assistant_gen_slot": ids["video_pad"]}
    marks |= {"audio_assistant_delay_slot": ids["audio_pad"], "pad": ids["endoftext"]}
    config = {f"{name}_token_id": token for name, token in marks.items()}
    config |= {"model_type": f"moss_tts_{form}", "architectures": [f"MossTTS{form.title()}Model"]}
    config |= {"n_vq": BOOKS, "audio_vocab_size": CODES, "audio_pad_code": CODES}
    if form == "delay":
        config["language_config"] = BACKBONE.to_dict()
    else:
        config |= {"qwen3_config": BACKBONE.to_dict(), "gpt2_config": DEPTH}
    parts = SimpleNamespace(form=form, talker=talker(form), codec=codec(form), **marks)
    write_weights(parts.talker, folder, config, {})
    write_weights(
        parts.codec, folder / "audio_tokenizer", parts.codec.config.to_dict(), CODEC_NAMES[form]
    )
    (folder / "generation_config.json").write_text('{"do_sample": false, "min_new_tokens": 25}')
    parts.words = AutoTokenizer.from_pretrained(folder, config=BACKBONE)
    return parts
