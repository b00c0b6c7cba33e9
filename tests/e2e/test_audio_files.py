"""Decoding against the ffmpeg program, and features against transformers' extractor."""

import functools
import os
import socket
import struct
import subprocess

import numpy as np
import pytest
from recordings import RATE, RAW, clip, ffmpeg, joined, noise, of_samples, silence

OPUS = ("-c:a", "libopus")
FILES = {
    "wav": ("wav",),
    "wav 8 kHz 8-bit": ("wav", "-ar", 8000, "-c:a", "pcm_u8"),
    "wav 44.1 kHz stereo 24-bit": ("wav", "-ar", 44100, "-ac", 2, "-c:a", "pcm_s24le"),
    "wav 48 kHz float": ("wav", "-ar", 48000, "-c:a", "pcm_f32le"),
    "wav 32-bit": ("wav", "-c:a", "pcm_s32le"),
    "wav double": ("wav", "-c:a", "pcm_f64le"),
    "wav mu-law": ("wav", "-ar", 8000, "-c:a", "pcm_mulaw"),
    "mp3": ("mp3", "-ar", 44100, "-ac", 2),
    "m4a": ("ipod", "-ar", 44100),
    "mp4 in fragments": ("mp4", "-movflags", "empty_moov", "-frag_duration", 10**6),
    "aac": ("adts",),
    "webm": ("webm", *OPUS, "-ar", 48000),
    "ogg vorbis": ("ogg", "-c:a", "libvorbis", "-ar", 22050),
    "ogg opus": ("ogg", *OPUS),
    "flac": ("flac", "-ar", 96000, "-ac", 2, "-sample_fmt", "s32"),
    "aiff": ("aiff",),
}


@functools.cache
def file_of(kind, live=False):
    return clip().encoded(*FILES[kind], live=live)


@pytest.fixture
def driver(keel, tmp_path):
    """The file's name says nothing of its format."""

    def run(file, *arguments, env=None):
        (tmp_path / "file").write_bytes(file)
        command = [keel.parent / "tests/audio_driver", "file", *arguments]
        return subprocess.run(command, capture_output=True, cwd=tmp_path, env=env, timeout=60)

    return run


@pytest.fixture
def decode(driver):
    def run(file, *arguments):
        done = driver(file, *arguments)
        assert done.returncode == 0, done.stderr
        return np.frombuffer(done.stdout, "<f4")

    return run


@pytest.fixture
def refusal(driver):
    def run(file, env=None):
        done = driver(file, env=env)
        assert done.returncode == 2, done.stderr
        assert done.stderr.startswith(b"file: ") and done.stderr.count(b"\n") == 1
        return done.stderr.decode()

    return run


def by_ffmpeg(path):
    """ffmpeg would add two channels at 0.707 each, unless told to keep within full scale."""
    mean = ("-af", f"aformat=flt,aresample={RATE}:rematrix_maxval=1")
    return np.frombuffer(ffmpeg("-i", path, *mean, *RAW, "-"), "<f4")


@pytest.mark.parametrize(
    ("kind", "live"),
    [(kind, False) for kind in FILES]
    + [(kind, True) for kind in ("wav", "wav mu-law", "mp3", "webm", "flac")],
)
def test_samples_equal_ffmpegs(driver, tmp_path, kind, live):
    done = driver(file_of(kind, live))
    assert done.returncode == 0, done.stderr
    samples = np.frombuffer(done.stdout, "<f4")
    np.testing.assert_allclose(samples, by_ffmpeg(tmp_path / "file"), atol=1e-6)
    if not live and kind not in ("aac", "mp4 in fragments"):
        assert float(done.stderr) == pytest.approx(clip().seconds, abs=0.1)


@pytest.mark.parametrize(("container", "channels"), [("wav", 16), ("flac", 6)])
def test_any_number_of_channels_is_averaged(decode, container, channels):
    last_alone = ("-af", f"pan={channels}c|c{channels - 1}=c0")
    samples = decode(clip(1).encoded(container, *last_alone))
    np.testing.assert_allclose(samples, clip(1).samples / channels, atol=1e-6)


def likeness(samples, part):
    """The best correlation with `part` at any offset, and that offset in seconds."""
    size = len(samples) + len(part.samples)
    sums = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(part.samples, size).conj(), size)
    offset = sums[: len(samples)].argmax()
    found = samples[offset:][: len(part.samples)]
    return sums[offset] / np.linalg.norm(found) / np.linalg.norm(part.samples), offset / RATE


@pytest.mark.parametrize(
    "flags", [("mp3",), ("adts",), ("ogg", "-c:a", "libvorbis"), ("ogg", *OPUS)]
)
def test_rate_and_channels_may_change_midway(decode, flags):
    first = clip(1).encoded(*flags, "-ar", 48000, "-ac", 2)
    samples = decode(first + clip(2).encoded(*flags, "-ar", 24000, "-ac", 1))
    assert len(samples) / RATE == pytest.approx(clip(1).seconds + clip(2).seconds, abs=0.25)
    for part, start in [(clip(1), 0), (clip(2), clip(1).seconds)]:
        correlation, offset = likeness(samples, part)
        assert correlation > 0.95
        assert offset == pytest.approx(start, abs=0.25)


def test_a_pause_that_webm_leaves_out_keeps_its_length(decode):
    skip = ("-af", r"asetpts=PTS+gte(T\,3.5)*5/TB")
    samples = decode(joined(clip(1), silence(1), clip(4)).encoded("webm", *skip, *OPUS))
    assert likeness(samples, clip(4))[1] == pytest.approx(clip(1).seconds + 6, abs=0.03)


def test_a_browsers_recording_may_stop_anywhere(decode):
    file = file_of("webm", live=True)
    whole, start = decode(file), decode(file[: len(file) // 2])
    assert len(start) > len(whole) / 3
    np.testing.assert_array_equal(start[:-100], whole[: len(start) - 100])


@pytest.mark.parametrize("kind", ["mp3", "flac"])
def test_a_tag_or_padding_at_the_end_is_no_damage(decode, kind):
    whole = decode(file_of(kind))
    for trailer in (b"TAG" + bytes(125), bytes(3000), b"\r\n"):
        np.testing.assert_array_equal(decode(file_of(kind) + trailer), whole)


def test_a_stream_whose_second_half_is_blank_is_refused(refusal):
    file = file_of("mp3", live=True)
    assert "damaged" in refusal(file + bytes(len(file)))


def test_a_films_sound_is_read_and_a_silent_film_refused(decode, refusal):
    film = ("-f", "lavfi", "-i", "color=size=16x16:duration=9:rate=2", "-c:v", "mpeg4")
    assert likeness(decode(clip(1).encoded("mp4", *film)), clip(1))[0] > 0.95
    assert "no audio track" in refusal(clip(1).encoded("mp4", *film, "-an"))


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_a_films_late_sound_keeps_its_place(decode, container):
    film = ("-f", "lavfi", "-i", "color=size=16x16:duration=9:rate=2", "-c:v", "mpeg4")
    file = clip(1).encoded(container, *film, "-af", "asetpts=PTS+5/TB", "-c:a", "aac")
    assert likeness(decode(file), clip(1))[1] == pytest.approx(5, abs=0.1)


COMMON = ["mp3", "m4a", "webm", "ogg vorbis", "ogg opus", "flac"]


@pytest.mark.parametrize("kind", COMMON)
def test_damage_in_the_middle_is_refused(refusal, kind):
    file = bytearray(file_of(kind))
    size = len(file) // 10
    file[5 * size : 6 * size] = np.random.default_rng(0).bytes(size)
    assert "damaged" in refusal(file)


@pytest.mark.parametrize("kind", ["wav", "wav mu-law", "mp3", "m4a", "webm", "flac"])
def test_half_a_file_is_refused(refusal, kind):
    file = file_of(kind)
    assert "damaged" in refusal(file[: len(file) // 2])


def test_a_lost_ogg_page_is_refused(refusal):
    pages = file_of("ogg opus").split(b"OggS")
    assert "missing" in refusal(b"OggS".join(pages[:5] + pages[6:]))


def test_what_is_no_audio_is_refused(refusal):
    wav = clip(1).wav()
    assert "empty" in refusal(b"")
    assert "no samples" in refusal(silence(0).wav())
    assert "not audio" in refusal(b"Dear reader, this is a letter.\n" * 50)
    assert "damaged" in refusal(wav[:30])
    assert "sample rate is 0" in refusal(wav[:24] + bytes(4) + wav[28:])
    refusal(np.random.default_rng(0).bytes(100_000))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_samples_that_are_not_finite_are_refused(refusal, value):
    assert "not finite" in refusal(file_of("wav 48 kHz float")[:-4] + struct.pack("<f", value))


def test_a_playlist_or_script_opens_no_file_and_no_url(refusal, tmp_path):
    (tmp_path / "other.mp3").write_bytes(file_of("mp3"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("other.mp3", f"http://127.0.0.1:{listener.getsockname()[1]}/other.mp3"):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{name}\n#EXT-X-ENDLIST\n"
            assert "use wav, mp3" in refusal(playlist.encode())
            assert "concat" in refusal(f"ffconcat version 1.0\nfile '{name}'\n".encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_without_ffmpeg_plain_wav_is_read_and_the_rest_says_why(driver, refusal, tmp_path):
    for version in range(59, 70):
        (tmp_path / f"libavformat.so.{version}").touch()
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert driver(clip().wav(), env=env).stdout == clip().samples.tobytes()
    assert "needs FFmpeg's libraries" in refusal(file_of("mp3"), env)


@pytest.mark.parametrize("bins", [80, 128])
def test_features_equal_transformers(decode, bins):
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor(feature_size=bins)
    for recording in (clip(), joined(clip(1), noise(27.01, 0.1)), silence(1), of_samples([0.5])):
        theirs = extractor(recording.samples, sampling_rate=RATE).input_features[0].T
        ours = decode(recording.wav(), str(bins)).reshape(-1, bins)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
