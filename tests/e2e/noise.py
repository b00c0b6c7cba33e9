"""Keel's noise, for the references to start from."""

import numpy as np


def mix(state, counter):
    """SplitMix64."""
    with np.errstate(over="ignore"):
        z = np.uint64(state) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def uniform_noise(keys, count):
    bits = mix(keys, np.arange(count)) >> np.uint64(32)
    return (bits.astype(np.float32) + np.float32(0.5)).astype(np.float64) / 2**32


def diffusion_noise(seed, rows, columns, number=0):
    keys = mix(mix(mix(seed, 0), number), np.arange(rows))
    uniform = uniform_noise(keys[:, None], 2 * columns)
    return np.sqrt(-2 * np.log(uniform[:, ::2])) * np.cos(2 * np.pi * uniform[:, 1::2])
