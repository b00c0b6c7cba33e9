"""A tiny CosyVoice3 of other projects' modules, and its folder as it is published.

The flow, the vocoder, the features and the tokenizer are `vllm-omni`'s, the speech tokenizer is
`s3tokenizer`'s, CAM++ is `chatterbox-tts`'s, and the token model is transformers' Qwen2.
"""

import importlib
import json
from types import SimpleNamespace

import torch
from omni_package import omni, skip_initializers
from s3tokenizer.model_v3 import ModelConfigV3, S3TokenizerV3
from s3tokenizer.utils import onnx2torch_v3
from talker_parts import LAYERS, randomize, write_qwen_tokenizer
from torch import nn
from transformers import Qwen2Config, Qwen2ForCausalLM

CODES = 6561
SILENCES = [1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323]
CHUNK = 50
COSYVOICE = "model_executor.models.cosyvoice3"
skip_initializers("chatterbox")


class ChunkedAttention(nn.Module):
    """The mask that CosyVoice streams with, which `vllm-omni` leaves out."""

    def __init__(self, **_):
        super().__init__()

    def forward(self, *heads, attn_metadata):
        chunks = torch.arange(heads[0].shape[1]) // CHUNK
        heads = [part.transpose(1, 2) for part in heads]
        mask = chunks[None] <= chunks[:, None]
        return nn.functional.scaled_dot_product_attention(*heads, mask).transpose(1, 2)


@torch.no_grad()
def token_model():
    model = nn.Module()
    model.llm = nn.Module()
    config = Qwen2Config(**LAYERS, vocab_size=608, tie_word_embeddings=True)
    model.llm.model = Qwen2ForCausalLM(config)
    model.llm_decoder = nn.Linear(config.hidden_size, CODES + 200, bias=False)
    model.speech_embedding = nn.Embedding(CODES + 200, config.hidden_size)
    randomize(model)
    for layer in model.llm.model.model.layers:
        layer.self_attn.q_proj.weight *= 4
        layer.self_attn.o_proj.weight *= 3
    # So that there are long silences, and some greedy speech ends.
    model.llm_decoder.weight[SILENCES] *= 2.9
    model.llm_decoder.weight[CODES:] *= 1.2
    return model


def flow():
    dit = omni("diffusion.models.cosyvoice3_audio.cosyvoice3_dit")
    dit.DiffusionAttention = ChunkedAttention
    matching = omni(f"{COSYVOICE}.code2wav_core.cfm")
    settings = SimpleNamespace(
        sigma_min=1e-6,
        solver="euler",
        t_scheduler="cosine",
        training_cfg_rate=0.2,
        inference_cfg_rate=0.7,
    )
    estimator = dit.DiT(dim=256, depth=2, heads=4, ff_mult=2, mu_dim=80, spk_dim=80)
    model = matching.CausalMaskedDiffWithDiT(
        input_size=80,
        spk_embed_dim=24,
        vocab_size=CODES,
        pre_lookahead_layer=omni(f"{COSYVOICE}.code2wav_core.layers").PreLookaheadLayer(80, 48, 3),
        decoder=matching.CausalConditionalCFM(240, settings, 1, 80, estimator),
    )
    frequencies = estimator.rotary_embed.inv_freq.clone()
    randomize(model)
    estimator.rotary_embed.inv_freq.copy_(frequencies)
    for name, weight in estimator.state_dict().items():
        if "embed" in name and weight.dim() > 1:
            weight.normal_(0, 1 / weight[0].numel() ** 0.5)
        if name.endswith("to_q.weight"):
            weight *= 2
    return model


@torch.no_grad()
def vocoder():
    module = omni(f"{COSYVOICE}.code2wav_core.hifigan")
    model = module.CausalHiFTGenerator(
        base_channels=64,
        sampling_rate=24000,
        upsample_rates=[8, 5, 3],
        upsample_kernel_sizes=[16, 11, 7],
        source_resblock_kernel_sizes=[7, 7, 11],
        source_resblock_dilation_sizes=[[1, 3, 5]] * 3,
        f0_predictor=module.CausalConvRNNF0Predictor(cond_channels=32),
    )
    for name, weight in randomize(model).state_dict().items():
        if name.endswith("alpha"):
            weight.uniform_(0.5, 1.5)
        if name.endswith("original0"):
            weight.uniform_(0.2, 0.4) if "resblocks" in name else weight.uniform_(0.7, 1)
    # Some rows are voiced, and some are not.
    model.f0_predictor.classifier.weight *= 100
    return model


@torch.no_grad()
def speaker_encoder():
    module = importlib.import_module("chatterbox.models.s3gen.xvector")
    model = module.CAMPPlus(embedding_size=24, growth_rate=8, bn_size=2, init_channels=32)
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(1, 2)
            if layer.affine:
                layer.weight.uniform_(0.8, 1.2)
                layer.bias.normal_(0, 0.1)
    return model.eval()


@torch.no_grad()
def speech_tokenizer():
    config = ModelConfigV3(n_audio_state=128, n_audio_head=2, n_audio_layer=2)
    model = randomize(S3TokenizerV3("speech_tokenizer_v3", config))
    # So that the tokens differ from one moment to the next.
    model.encoder.conv1.weight -= model.encoder.conv1.weight.mean(2, keepdim=True)
    model.encoder.conv1.weight *= 8
    return model


class ExportedTokenizer(nn.Module):
    """Has the module paths of the published file."""

    def __init__(self, model):
        super().__init__()
        self.conv1, self.conv2 = model.encoder.conv1, model.encoder.conv2
        self.blocks = model.encoder.blocks
        self.quantizer = nn.Sequential()
        self.quantizer.project_in = model.quantizer._codebook.project_down

    def forward(self, mel):
        rows = self.conv2(self.conv1(mel)).transpose(1, 2)
        for block in self.blocks:
            rows = block(rows, None, torch.ones(1, rows.shape[1], 1))
        return self.quantizer(rows)


def export(model, example, path):
    torch.onnx.export(model.eval(), (example,), path, dynamo=False, opset_version=14)


def write_checkpoint(folder):
    torch.manual_seed(0)
    parts = SimpleNamespace(
        llm=token_model(),
        flow=flow(),
        hift=vocoder(),
        speaker=speaker_encoder(),
        tokenizer=speech_tokenizer(),
    )
    text = folder / "CosyVoice-BlankEN"
    text.mkdir(parents=True)
    (folder / "cosyvoice3.yaml").write_text("sample_rate: 24000\n")
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}))
    parts.llm.llm.model.config.save_pretrained(text)
    write_qwen_tokenizer(text)
    for name in ("llm", "flow", "hift"):
        torch.save(getattr(parts, name).state_dict(), folder / f"{name}.pt")
    export(parts.speaker, torch.zeros(1, 200, 80), folder / "campplus.onnx")
    path = folder / "speech_tokenizer_v3.onnx"
    export(ExportedTokenizer(parts.tokenizer), torch.zeros(1, 128, 40), path)
    # That reader was written for the published file, so ours has its names.
    read = onnx2torch_v3(str(path))
    assert all(read[name].equal(weight) for name, weight in parts.tokenizer.state_dict().items())
    parts.words = omni(f"{COSYVOICE}.tokenizer").CosyVoice3Tokenizer(str(text))
    return parts
