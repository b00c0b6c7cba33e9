"""`keel transcribe` on whisper-tiny."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest
from api_support import tiny_model
from launch import WHISPER
from recordings import clip, joined, silence, word_error_rate

pytestmark = pytest.mark.hub

NEAR = 0.3


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    (folder / "first.wav").write_bytes(clip(2).wav())
    (folder / "second.mp3").write_bytes(clip(1).encoded("mp3"))
    (folder / "bad.ogg").write_text("This is no sound.")
    return [folder / name for name in ("first.wav", "second.mp3", "bad.ogg")]


def test_prints_the_text_and_then_its_speed(run_keel, files):
    result = run_keel("transcribe", WHISPER, files[0])
    assert result.returncode == 0, result.stderr
    assert word_error_rate(clip(2).text, result.stdout) < NEAR
    assert re.fullmatch(r"5\.3 s of audio in \S+ s: \S+ audio seconds per second\n", result.stderr)


def test_a_bad_file_does_not_lose_the_others(run_keel, files):
    first, second, bad = files
    flags = "--response-format", "verbose_json", "--word-timestamps", "--beams", 2
    result = run_keel("transcribe", bad, first, "absent.wav", second, "--model", WHISPER, *flags)
    assert result.returncode == 1
    assert re.search(r"(?s)bad\.ogg: .*absent\.wav: .*2 of 4 files failed", result.stderr)
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    assert [reply["file"] for reply in replies] == [str(first), str(second)]
    for reply, sentence in zip(replies, [clip(2), clip(1)], strict=True):
        heard = " ".join(word["word"] for word in reply["words"])
        assert word_error_rate(sentence.text, heard) < NEAR


def test_writes_what_the_server_answers(run_keel, shared_server, files, tmp_path):
    flags = "--response-format", "srt", "--output-dir", tmp_path / "new", "--language", "de"
    result = run_keel("transcribe", WHISPER, *files[:2], *flags, "--translate")
    assert (result.returncode, result.stdout) == (0, "")
    for file in files[:2]:
        reply = shared_server(WHISPER).http.post(
            "/v1/audio/translations",
            data={"response_format": "srt", "language": "de"},
            files={"file": file.read_bytes()},
        )
        assert (tmp_path / "new" / f"{file.stem}.srt").read_text() == reply.text


def test_a_terminal_shows_progress(keel, device, tmp_path):
    (tmp_path / "talk.wav").write_bytes(joined(clip(0), silence(30), clip(2)).wav())
    screen, terminal = pty.openpty()
    command = [keel, "transcribe", WHISPER, "talk.wav", "--device", device]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, cwd=tmp_path
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while block := os.read(screen, 4096):
                shown += block
        assert b"\x1b" not in process.stdout.read()
    os.close(screen)
    assert b"[1/1] 0:00:42 of 0:00:42 (100%) talk.wav" in shown


def test_a_mistake_is_one_line(run_keel, files, tmp_path):
    first = files[0]
    decoder, *dummy = tiny_model(tmp_path)
    for arguments, message in [
        (["transcribe"], "give an audio FILE"),
        (["transcribe", WHISPER], "is not a file"),
        (["transcribe", WHISPER, first, "--language", "klingon"], "klingon"),
        (["transcribe", WHISPER, first, "--response-format", "pdf"], "srt or vtt"),
        (["transcribe", WHISPER, first, "--word-timestamps"], "verbose_json"),
        (["transcribe", WHISPER, first, "first.ogg", "--output-dir", tmp_path], "both"),
        (["transcribe", decoder, first, *dummy], "transcribes no speech"),
        (["generate", WHISPER, "Hello"], "use keel transcribe"),
    ]:
        result = run_keel(*arguments)
        assert result.returncode == 1
        assert len(result.stderr.splitlines()) == 1 and message in result.stderr
