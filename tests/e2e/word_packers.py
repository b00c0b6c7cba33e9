"""GPTQ's and AWQ's layouts. test_packer_libraries.py holds them to GPTQModel's and AutoAWQ's.

A packer has a quantization_config, and pack(weight) gives a layer's tensors and their values.
"""

from dataclasses import dataclass

import torch


@dataclass
class Rounded:
    """Codes are outputs by inputs, scales and zeros outputs by groups."""

    codes: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor
    groups: torch.Tensor

    def values(self):
        return (self.codes - self.zeros[:, self.groups]) * self.scales.float()[:, self.groups]


def round_groups(weight, bits, size, symmetric, seed=None):
    """With a seed, each group's columns are scattered over the row."""
    columns, top = weight.shape[1], 2**bits - 1
    groups = torch.arange(columns) // (columns if size == -1 else size)
    if seed is not None:
        groups = groups[torch.randperm(columns, generator=torch.Generator().manual_seed(seed))]
    parts = [weight[:, groups == group] for group in range(groups.max() + 1)]
    low = torch.stack([part.amin(1) for part in parts], 1).clamp(max=0)
    high = torch.stack([part.amax(1) for part in parts], 1).clamp(min=0)
    if symmetric:
        high = torch.maximum(high, -low)
        low = -high
    scales = ((high - low) / top).half()
    zeros = (-low / scales).round().clamp(0, top).long()
    zeros = torch.full_like(zeros, 2 ** (bits - 1)) if symmetric else zeros
    codes = ((weight / scales[:, groups]).round() + zeros[:, groups]).clamp(0, top).long()
    return Rounded(codes, scales, zeros, groups)


def fill_words(values, bits, places=None):
    """Packs along the last dimension. Value i of a word goes to places[i], from the low end."""
    count = 32 // bits
    values = torch.nn.functional.pad(values, (0, -values.shape[-1] % count))
    shifts = bits * torch.tensor(places or range(count))
    return (values.unflatten(-1, (-1, count)) << shifts).sum(-1).to(torch.int32)


@dataclass
class Gptq:
    bits: int = 4
    size: int = 128
    symmetric: bool = True
    version: int = 1
    scatters: bool = False

    @property
    def config(self):
        return {
            "quant_method": "gptq",
            "bits": self.bits,
            "group_size": self.size,
            "sym": self.symmetric,
            "desc_act": self.scatters,
            "checkpoint_format": "gptq" if self.version == 1 else "gptq_v2",
        }

    def round(self, weight, seed):
        seed = seed if self.scatters else None
        return round_groups(weight, self.bits, self.size, self.symmetric, seed)

    def pack(self, weight, seed=0):
        rounded = self.round(weight, seed)
        zeros = fill_words(rounded.zeros.T, self.bits)
        if self.version == 1:
            zeros -= fill_words(torch.ones(32 // self.bits, dtype=torch.long), self.bits)
        return {
            "qweight": fill_words(rounded.codes, self.bits).T,
            "qzeros": zeros,
            "scales": rounded.scales.T,
            "g_idx": rounded.groups.int(),
        }, rounded.values()


@dataclass
class Awq:
    size: int = 128

    @property
    def config(self):
        return {"quant_method": "awq", "bits": 4, "group_size": self.size, "version": "GEMM"}

    def pack(self, weight, seed=0):
        rounded = round_groups(weight, 4, self.size, symmetric=False)
        places = [0, 4, 1, 5, 2, 6, 3, 7]
        return {
            "qweight": fill_words(rounded.codes.T, 4, places),
            "qzeros": fill_words(rounded.zeros.T, 4, places),
            "scales": rounded.scales.T,
        }, rounded.values()
