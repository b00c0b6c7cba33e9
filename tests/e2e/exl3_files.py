"""EXL3 layers of random bits, and a decoder that shares nothing with Keel's.

exllamav3 decodes only through its CUDA extension, so this stands in for it.
"""

from dataclasses import dataclass

import numpy as np
import torch

MULTIPLIERS = {"mcg": 0xCBAC1FED, "mul1": 0x83DCD12D}


def half(bits):
    return np.asarray(bits, np.uint16).view(np.float16)


def codebook_values(codebook):
    """By state."""
    states = np.arange(1 << 16, dtype=np.uint64)
    mixed = states * MULTIPLIERS[codebook] if codebook else states * 89226354 + 64248484
    mixed = mixed.astype(np.uint32)
    if codebook == "mul1":
        sums = 1024.0 + mixed.view(np.uint8).reshape(-1, 4).sum(1)
        return (sums * float(half(0x1EEE)) + float(half(0xC931))).astype(np.float16)
    halves = ((mixed & 0x8FFF8FFF) ^ 0x3B603B60).view(np.float16).reshape(-1, 2)
    return halves[:, 0] + halves[:, 1]


def states_of(trellis):
    """Each tile's 256 states."""
    bits = trellis.shape[-1] // 16
    stream = np.unpackbits(trellis.view("<u4").astype(">u4").view(np.uint8), axis=-1)
    windows = ((np.arange(256) + 1) * bits)[:, None] + np.arange(-16, 0)
    return np.packbits(stream[..., windows % (256 * bits)], axis=-1).copy().view(">u2")[..., 0]


def rotation(size):
    block = np.ones((1, 1))
    while len(block) < 128:
        block = np.block([[block, block], [block, -block]])
    return np.kron(np.eye(size // 128), block / 128**0.5)


def decode(trellis, suh, svh, codebook):
    """Outputs by inputs."""
    lane, j = np.divmod(np.arange(256), 8)
    tiles = np.zeros((*trellis.shape[:2], 16, 16))
    places = 2 * (lane % 4) + j % 2 + 8 * (j // 2 % 2), lane // 4 + 8 * (j // 4)
    tiles[:, :, *places] = codebook_values(codebook)[states_of(trellis)]
    inner = tiles.swapaxes(1, 2).reshape(len(suh), len(svh))
    return (suh[:, None] * (rotation(len(suh)) @ inner @ rotation(len(svh))) * svh).T


@dataclass
class Exl3:
    """A packer whose values only have the weight's shape and deviation."""

    bits: int = 3
    codebook: str | None = "mul1"
    bare_signs: bool = False

    config = {"quant_method": "exl3", "bits": 3.0, "head_bits": 6}

    def pack(self, weight, seed=0):
        random = np.random.default_rng([seed, int(weight.abs().sum() * 1000)])
        rows, columns = (-(-size // 128) * 128 for size in weight.shape)
        shape = columns // 16, rows // 16, 16 * self.bits
        tensors = {"trellis": random.integers(-(2**15), 2**15, shape, dtype=np.int16)}
        scales = []
        for name, size, gain in [("su", columns, 1), ("sv", rows, weight.std().item())]:
            negative = random.integers(2, size=size)
            if self.bare_signs:
                tensors[name] = np.packbits(negative, bitorder="little").view(np.int16)
                scales.append(1.0 - 2 * negative)
            else:
                values = (1 - 2 * negative) * gain * random.uniform(0.6, 1.2, size)
                scales.append(tensors.setdefault(f"{name}h", values.astype(np.float16)))
        if self.codebook:
            tensors[self.codebook] = np.array(MULTIPLIERS[self.codebook], np.uint32).view(np.int32)
        values = decode(tensors["trellis"], *scales, self.codebook)
        values = torch.tensor(values[: weight.shape[0], : weight.shape[1]]).float()
        return {name: torch.tensor(array) for name, array in tensors.items()}, values
