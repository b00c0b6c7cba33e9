"""Quantized safetensors checkpoints. See word_packers.py for what a packer is."""

import zlib
from dataclasses import dataclass

import safetensors.torch
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from tiny_models import as_type, is_vocabulary, write_folder
from word_packers import fill_words, round_groups


def blocks_of(weight, rows, columns):
    """Blocks down by blocks across by their values, filled up with zeros."""
    padded = torch.nn.functional.pad(
        weight, (0, -weight.shape[1] % columns, 0, -weight.shape[0] % rows)
    )
    return padded.unfold(0, rows, rows).unfold(1, columns, columns).flatten(2)


class Compressed:
    """Packed and unpacked by compressed-tensors. `arguments` are its QuantizationArgs."""

    def __init__(self, kind="pack-quantized", scales=torch.bfloat16, **arguments):
        self.compressor, self.scale_type = BaseCompressor.get_value_from_registry(kind), scales
        self.scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**arguments))
        self.config = {
            "quant_method": "compressed-tensors",
            "format": kind,
            "config_groups": {"group_0": self.scheme.model_dump(mode="json")},
        }

    def observe(self, weight):
        arguments = self.scheme.weights
        sides = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
        blocks = weight.flatten() if arguments.strategy == "tensor" else blocks_of(weight, *sides)
        return calculate_qparams(blocks.amin(-1), blocks.amax(-1), arguments)

    def pack(self, weight, seed=0):
        scale, zero = self.observe(weight)
        state = {"weight": weight, "weight_scale": scale.to(self.scale_type)}
        tensors = self.compressor.compress(state | {"weight_zero_point": zero}, self.scheme)
        return tensors, self.unpack(tensors)

    def unpack(self, tensors):
        # The library would round each value to its scale's type.
        scale = tensors["weight_scale"]
        exact = tensors | {"weight_scale": scale.float() if scale.is_floating_point() else scale}
        return self.compressor.decompress(exact, self.scheme)["weight"].float()


class ScatteredCompressed:
    """actorder="group", which compressed-tensors no longer writes."""

    config = Compressed(num_bits=4, group_size=64).config

    def pack(self, weight, seed=0):
        rounded = round_groups(weight, 4, 64, True, seed)
        return {
            "weight_packed": fill_words(rounded.codes, 4),
            "weight_scale": rounded.scales,
            "weight_g_idx": rounded.groups.int(),
        }, rounded.values()


@dataclass
class Fp8:
    """As DeepSeek, Qwen and vLLM publish it. PyTorch rounds and decodes."""

    block: tuple | None = (128, 128)
    scale_name: str = "weight_scale_inv"
    scale_type: torch.dtype = torch.float32

    @property
    def config(self):
        return {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": self.block}

    def pack(self, weight, seed=0):
        rows, columns = self.block or weight.shape
        scales = blocks_of(weight, rows, columns).abs().amax(-1) / 448
        if self.scale_type == torch.float8_e8m0fnu:
            scales = scales.log2().ceil().exp2()
        scales = scales.to(self.scale_type)
        spread = scales.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
        spread = spread[: weight.shape[0], : weight.shape[1]]
        codes = (weight / spread).clamp(-448, 448).to(torch.float8_e4m3fn)
        stored = scales if self.block else scales.reshape(())
        return {"weight": codes, self.scale_name: stored}, codes.float() * spread


MXFP4 = Compressed(
    "mxfp4-pack-quantized", num_bits=4, type="float", group_size=32, scale_dtype=torch.uint8
)


class DeepSeekMxfp4:
    """The same bytes under other names and types."""

    config = Fp8().config

    def pack(self, weight, seed=0):
        tensors, values = MXFP4.pack(weight)
        return {
            "weight": tensors["weight_packed"].view(torch.int8),
            "scale": tensors["weight_scale"].view(torch.float8_e8m0fnu),
        }, values


def is_projection(name, weight):
    is_router = name.endswith(("mlp.gate.weight", "shared_expert_gate.weight"))
    return weight.ndim == 2 and not is_vocabulary(name) and not is_router


def input_of(name):
    """Layers that share an input get one order of its columns, as they would from GPTQ."""
    for ending in ("k_proj", "v_proj"):
        name = name.replace(ending, "q_proj")
    return zlib.crc32(name.replace("up_proj", "gate_proj").encode())


def write_quantized(folder, config, weights, choose, quantization_config, head=None):
    """Writes a checkpoint, and one of the values that it holds. Returns both folders.

    choose(name) gives a projection's packer, or None to leave it in bfloat16. `head` is
    the output head's.
    """
    stored, values = {}, {}
    for name, weight in weights.items():
        packer = choose(name) if is_projection(name, weight) else None
        packer = head if name == "lm_head.weight" else packer
        if packer is None:
            stored[name] = values[name] = as_type(weight, torch.bfloat16)
            continue
        tensors, values[name] = packer.pack(weight, input_of(name))
        layer = name.removesuffix("weight")
        stored |= {layer + suffix: tensor.contiguous() for suffix, tensor in tensors.items()}
    announced = config | {"quantization_config": quantization_config}
    quantized = write_folder(folder / "quantized", announced, {"unused": torch.zeros(1)})
    safetensors.torch.save_file(stored, quantized / "model.safetensors")
    contiguous = {name: value.contiguous() for name, value in values.items()}
    return quantized, write_folder(folder / "values", config, contiguous)
