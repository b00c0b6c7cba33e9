"""Speech with its true text: LibriVox clips from Debian's pocketsphinx-testdata, and espeak-ng."""

import functools
import io
import re
import subprocess
import tempfile
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RATE = 16000
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
RAW = ("-f", "f32le", "-ar", RATE, "-ac", 1)


@dataclass(frozen=True, eq=False)
class Recording:
    samples: np.ndarray  # mono float32 at RATE, all of them exact in 16 bits
    text: str

    @property
    def seconds(self):
        return len(self.samples) / RATE

    def wav(self):
        """A plain 16-bit file, which needs no FFmpeg to read."""
        return wav_of(self.samples, RATE)

    def encoded(self, container, *flags, live=False):
        """As `ffmpeg FLAGS -f CONTAINER` writes it: to a pipe if `live`, so with no length."""
        with tempfile.NamedTemporaryFile() as file:
            target = "-" if live else file.name
            piped = ffmpeg("-i", "-", *flags, "-f", container, target, stdin=self.wav())
            return piped if live else Path(file.name).read_bytes()


def pcm_of(samples):
    return np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def wav_of(samples, rate):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(pcm_of(samples))
    return buffer.getvalue()


def ffmpeg(*arguments, stdin=b""):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def of_samples(samples, text=""):
    levels = np.clip(np.round(np.asarray(samples) * 32768), -32768, 32767)
    return Recording((levels / 32768).astype(np.float32), text)


@functools.cache
def clip(number=0):
    """One of five sentences that a person reads, of 7.1, 3.0, 5.3, 6.1 and 3.3 seconds."""
    lines = re.findall(r"<s> (.+) </s> \((.+)\)", (LIBRIVOX / "transcription").read_text())
    text, name = lines[number]
    with wave.open(str(LIBRIVOX / f"{name}.wav")) as file:
        return of_samples(np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768, text)


@functools.cache
def spoken(text, voice="en-us"):
    """A robot's voice, in any language that `espeak-ng --voices` lists."""
    command = ["espeak-ng", "-v", voice, "-s", "140", "--stdout", text]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    return of_samples(np.frombuffer(ffmpeg("-i", "-", *RAW, "-", stdin=wav), "<f4"), text)


def silence(seconds):
    return of_samples(np.zeros(round(seconds * RATE)))


def noise(seconds, level=0.003):
    return of_samples(np.random.default_rng(0).normal(0, level, round(seconds * RATE)))


def joined(*recordings):
    text = " ".join(part.text for part in recordings if part.text)
    return Recording(np.concatenate([part.samples for part in recordings]), text)


def placed(background, starts):
    """Lays each recording of {second: recording} over the background."""
    samples = background.samples.copy()
    for second, part in starts.items():
        samples[round(second * RATE) :][: len(part.samples)] += part.samples
    return of_samples(samples, " ".join(starts[second].text for second in sorted(starts)))


def words_of(text):
    return re.findall(r"[\w']+", re.sub(r"\bmr\b", "mister", text.lower()))


def word_error_rate(truth, heard):
    truth, heard = words_of(truth), words_of(heard)
    row = list(range(len(heard) + 1))
    for word in truth:
        above, row = row, [row[0] + 1]
        for i, other in enumerate(heard):
            row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
    return row[-1] / len(truth)
