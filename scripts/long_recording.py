#!/usr/bin/env python3
"""Make a recording of about five minutes whose true text is known, for transcription.py.

Two Piper voices read the paragraphs in turn, over faint noise. Needs `pip install piper-tts`.

scripts/long_recording.py benchmarks/speech.txt long.wav
"""

import argparse
import wave
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice

VOICES = ("ljspeech", "john")
VOICE_RATE = 22050
RATE = 16000
SENTENCE_PAUSE = 0.3  # seconds
PARAGRAPH_PAUSE = 0.7
NOISE = 0.003


def load_voice(name: str) -> PiperVoice:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", file) for file in (path, f"{path}.json")]
    return PiperVoice.load(*files)


def read_aloud(voice: PiperVoice, paragraph: str) -> NDArray[np.float64]:
    parts = []
    for sentence in voice.synthesize(paragraph):
        parts += [sentence.audio_float_array / 2, np.zeros(int(SENTENCE_PAUSE * VOICE_RATE))]
    parts[-1] = np.zeros(int(PARAGRAPH_PAUSE * VOICE_RATE))
    samples = np.concatenate(parts)
    return np.fft.irfft(np.fft.rfft(samples), len(samples) * RATE // VOICE_RATE) * RATE / VOICE_RATE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="paragraphs, with empty lines between them")
    parser.add_argument("recording", help="the WAV file to write")
    options = parser.parse_args()

    onnxruntime.set_seed(0)
    voices = [load_voice(name) for name in VOICES]
    paragraphs = [" ".join(part.split()) for part in options.text.read_text().split("\n\n")]
    speech = np.concatenate(
        [read_aloud(voices[i % len(voices)], text) for i, text in enumerate(paragraphs)]
    )
    samples = speech + np.random.default_rng(0).normal(0, NOISE, len(speech))
    with wave.open(options.recording, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32767).astype("<i2").tobytes())
    print(f"{options.recording}: {len(samples) / RATE:.1f} s")


if __name__ == "__main__":
    main()
