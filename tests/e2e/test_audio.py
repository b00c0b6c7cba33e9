"""/v1/audio/transcriptions and /translations on whisper-tiny, through the official client."""

import itertools
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
from api_support import chat, complete, sdk, tiny_model
from launch import WHISPER
from openai.types.audio import (
    Transcription,
    TranscriptionTextDeltaEvent,
    TranscriptionTextDoneEvent,
    TranscriptionVerbose,
)
from recordings import clip, ffmpeg, joined, noise, placed, silence, spoken, word_error_rate

pytestmark = pytest.mark.hub

ROUTE = "/v1/audio/transcriptions"
NEAR = 0.3  # whisper-tiny mishears a word or two of a clip


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(WHISPER)


def transcribe(server, content, **fields):
    """The file's name and type are wrong on purpose, as only its content counts."""
    return sdk(server).audio.transcriptions.create(
        model=server.model, file=("sound.txt", content, "text/plain"), **fields
    )


def verbose(server, content, **fields):
    return transcribe(server, content, response_format="verbose_json", **fields)


def strictly(kind, reply):
    """The client builds its replies without checking their fields."""
    return kind.model_validate(reply.to_dict(), strict=True)


def two_sentences():
    return joined(clip(1), silence(1), clip(2))


def test_the_formats_agree(server):
    sound = two_sentences()
    whole = strictly(TranscriptionVerbose, verbose(server, sound.wav()))
    assert word_error_rate(sound.text, whole.text) < NEAR
    assert (whole.language, whole.words) == ("english", None)
    assert whole.duration == pytest.approx(sound.seconds, abs=0.001)
    assert whole.text == "".join(segment.text for segment in whole.segments).strip()

    plain = strictly(Transcription, transcribe(server, sound.wav()))
    assert (plain.text, plain.usage.type, plain.usage.seconds) == (whole.text, "duration", 10)
    assert transcribe(server, sound.wav(), response_format="text") == whole.text + "\n"

    # FFmpeg reads the subtitles, and writes them in a third format.
    cues = [(round(s.start, 2), round(s.end, 2), s.text.strip()) for s in whole.segments]
    for name, demuxer in [("srt", "srt"), ("vtt", "webvtt")]:
        subtitles = transcribe(server, sound.wav(), response_format=name)
        read = ffmpeg("-f", demuxer, "-i", "-", "-f", "ass", "-", stdin=subtitles.encode())
        found = re.findall(r"Dialogue: 0,0:00:([\d.]+),0:00:([\d.]+),.*?0,0,0,,(.*)", read.decode())
        assert [(float(start), float(end), text.strip()) for start, end, text in found] == cues


@pytest.mark.parametrize(
    ("container", "flags", "live"),
    [
        ("wav", "-ar 8000", False),
        ("wav", "-ar 44100 -ac 2", False),
        ("wav", "-ar 48000 -c:a pcm_s24le", False),
        ("wav", "-c:a pcm_f32le", False),
        ("webm", "-c:a libopus", True),  # with no duration, as browsers write it
        ("ipod", "-c:a aac", False),  # m4a, with its index at the end
        ("mp3", "-ar 44100", False),
        ("ogg", "-c:a libvorbis", False),
        ("flac", "", False),
    ],
)
def test_takes_audio_as_people_have_it(server, container, flags, live):
    reply = verbose(server, clip(2).encoded(container, *flags.split(), live=live), language="en")
    assert reply.duration == pytest.approx(clip(2).seconds, abs=0.1)
    assert word_error_rate(clip(2).text, reply.text) < NEAR


def test_silence_has_no_words(server):
    reply = verbose(server, silence(3).wav())
    assert (reply.duration, reply.text, reply.segments) == (3, "", [])


def test_a_long_recording_keeps_its_times_and_streams_the_same_text(server):
    starts = {2: clip(1), 28: clip(2), 68: clip(4)}
    sound = placed(noise(75), starts)
    reply = verbose(server, sound.wav())
    assert reply.duration == 75
    assert word_error_rate(sound.text, reply.text) < NEAR
    for second, sentence in starts.items():
        near = [s for s in reply.segments if second - 2.5 < s.start < second + sentence.seconds]
        assert word_error_rate(sentence.text, "".join(s.text for s in near)) < NEAR
        assert near[-1].end == pytest.approx(second + sentence.seconds, abs=1.5)

    *deltas, done = transcribe(server, sound.wav(), stream=True)
    assert len(deltas) == len(reply.segments)
    pieces = [strictly(TranscriptionTextDeltaEvent, delta).delta for delta in deltas]
    assert "".join(pieces) == strictly(TranscriptionTextDoneEvent, done).text == reply.text
    assert done.usage.total_tokens > done.usage.output_tokens >= len(reply.text.split())


def test_words_have_times(server):
    sound = two_sentences()
    both = verbose(server, sound.wav(), timestamp_granularities=["word", "segment"])
    words = strictly(TranscriptionVerbose, both).words
    assert [word.word for word in words] == both.text.split() and both.segments
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= sound.seconds
    pause = max(itertools.pairwise(words), key=lambda pair: pair[1].end - pair[0].end)
    assert pause[0].end < clip(1).seconds + 1 < pause[1].end
    alone = verbose(server, sound.wav(), timestamp_granularities=["word"])
    assert (alone.words, alone.segments) == (both.words, None)


def test_detects_a_language_and_translates_it(server):
    sound = spoken("Guten Morgen. Ich habe heute eine Frage. Vielen Dank.", "de").wav()
    detected = verbose(server, sound)
    assert detected.language == "german"
    assert verbose(server, sound, language="de").segments == detected.segments
    assert verbose(server, sound, language="fr").language == "french"
    english = sdk(server).audio.translations.create(
        model=server.model, file=sound, response_format="verbose_json"
    )
    assert (english.task, english.language) == ("translate", "english")
    assert re.search("morning|question|thank", english.text.lower())


def test_the_prompt_sets_the_style(server):
    bare = "this is all written in small letters with no marks and it goes on like that"
    assert transcribe(server, clip(1).wav(), prompt=bare).text.islower()
    assert not transcribe(server, clip(1).wav()).text.islower()


def test_a_seed_repeats_a_draw(server):
    def draw(seed):
        fields = {"seed": seed, "max_completion_tokens": 12}
        return verbose(server, clip(1).wav(), temperature=1.5, extra_body=fields).segments

    first = draw(1)
    assert first[0].temperature == 1.5
    assert first == draw(1) != draw(2)


def test_one_beam_is_greedy_and_more_give_one_text(server):
    def search(beams, **fields):
        fields |= {"use_beam_search": True, "n": beams}
        return verbose(server, clip(2).wav(), extra_body=fields)

    assert search(1) == verbose(server, clip(2).wav())
    assert word_error_rate(clip(2).text, search(3, length_penalty=0.8).text) < NEAR


def test_a_reply_is_the_same_in_any_company(server):
    sounds = [clip(number).wav() for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda sound: verbose(server, sound), sounds))
    assert together == [verbose(server, sound) for sound in sounds]


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"stream": True, "use_beam_search": True, "n": 2}, "stream", "use_beam_search"),
        ({"stream": True, "response_format": "srt"}, "stream", "json or text"),
        ({"language": "klingon"}, "language", "klingon"),
        ({"language": "klingon", "stream": True}, "language", "klingon"),
        ({"response_format": "diarized_json"}, "response_format", "srt or vtt"),
        ({"timestamp_granularities[]": "word"}, "timestamp_granularities", "verbose_json"),
        ({"timestamp_granularities[]": "letter"}, "timestamp_granularities[0]", "segment or word"),
        ({"temperature": "warm"}, "temperature", "a number from 0 to 2"),
        ({"prompt": "word " * 500}, "prompt", "tokens"),
        ({"n": 2}, "n", "needs use_beam_search"),
        ({"n": 1000, "use_beam_search": True}, "n", "beam search"),
        ({"include[]": "logprobs"}, "include", "not supported"),
        ({"chunking_strategy[type]": "server_vad"}, "chunking_strategy", "not supported"),
        ({"top_p": 0.5}, "top_p", "not supported"),
        ({"to_language": "de"}, "to_language", "only be en"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_named(server, fields, param, message):
    reply = server.http.post(ROUTE, data=fields, files={"file": clip(1).wav()})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert message in reply.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_corrupt_audio_is_refused(server, stream):
    flac = clip(1).encoded("flac")
    for content in [b"", b"This is no sound. " * 99, clip(1).wav()[:30], flac[:9000] + flac[::-1]]:
        with pytest.raises(openai.BadRequestError) as refusal:
            transcribe(server, content, stream=stream)
        assert refusal.value.param == "file"


def test_late_damage_ends_a_stream_with_an_error(server):
    # The end lies beyond what is read ahead of the first window.
    flac = clip(1).encoded("flac", "-af", "apad=whole_dur=5400")
    events = transcribe(server, flac[:-1000], stream=True)
    assert word_error_rate(clip(1).text, next(events).delta) < NEAR
    with pytest.raises(openai.APIError, match="damaged"):
        list(events)


def test_a_request_needs_a_form_with_one_file(server):
    def message(**request):
        reply = server.http.post(ROUTE, **request)
        assert reply.status_code == 400
        return reply.json()["error"]["message"]

    assert "multipart/form-data" in message(json={"file": "speech.wav"})
    assert "file=@PATH" in message(files={"file": (None, "speech.wav")})
    assert "2 times" in message(files=[("file", clip(1).wav())] * 2)
    with pytest.raises(openai.NotFoundError, match="whisper-1"):
        sdk(server).audio.transcriptions.create(model="whisper-1", file=clip(1).wav())


def test_a_route_of_another_task_is_not_found(server, serve, tmp_path):
    for ask in (chat, complete):
        with pytest.raises(openai.NotFoundError, match=f"it serves {ROUTE}"):
            ask(server, "Hello")
    with (
        serve(*tiny_model(tmp_path)) as other,
        pytest.raises(openai.NotFoundError, match=f"does not serve {ROUTE}"),
    ):
        transcribe(other, silence(600).wav())


def test_a_client_that_leaves_cancels_its_recording(server):
    hour = joined(clip(1), silence(300), *[clip(0), silence(20)] * 120).wav()
    with transcribe(server, hour, stream=True) as events:
        assert next(events).delta
        assert server.http.get("/health").status_code == 200
    first = server.wait_for_log(r"audio-\w+ cancelled").group()
    with pytest.raises(httpx.ReadTimeout):
        server.http.post(ROUTE, files={"file": hour}, timeout=httpx.Timeout(60, read=0.5))
    server.wait_for_log(rf"(?s){first}.*audio-\w+ cancelled")


def test_a_large_upload_waits_on_disk(serve, tmp_path):
    def peak_memory():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    sound = joined(clip(2), silence(7))
    large = sound.encoded("wav", "-ar", 192000, "-ac", 8, "-c:a", "pcm_s32le")  # over 64 MiB
    (folder := tmp_path / "spool").mkdir()
    flags = "--api-key", "unused", "--no-enable-prefix-caching"
    with serve(WHISPER, *flags, env=os.environ | {"TMPDIR": folder}) as server:
        transcribe(server, sound.encoded("ogg", "-ar", 48000))  # loads FFmpeg's libraries
        before = peak_memory()
        assert word_error_rate(sound.text, transcribe(server, large).text) < NEAR
        assert peak_memory() - before < len(large) / 4
        folder.rmdir()  # so it is empty
        with pytest.raises(openai.InternalServerError, match="cannot store the upload"):
            transcribe(server, large)
        # Without the key, nothing is stored.
        assert server.http.post(ROUTE, files={"file": large}).status_code == 401


def test_the_printed_curl_line_works(server, tmp_path):
    (tmp_path / "speech.mp3").write_bytes(clip(2).encoded("mp3"))
    line = server.wait_for_log(r"curl .*\n").group().strip()
    output = subprocess.check_output(f"{line} -s --noproxy '*'", shell=True, cwd=tmp_path)
    assert word_error_rate(clip(2).text, json.loads(output)["text"]) < NEAR
