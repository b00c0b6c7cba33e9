"""/v1/realtime over Whisper, a chat model and a voice, through the `openai` SDK."""

import contextlib
import itertools
import json
import signal

import numpy as np
import pytest
from launch import PIPER, SMOL, WHISPER
from realtime_support import Talk
from recordings import clip, ffmpeg, joined, noise, silence, wav_of, word_error_rate, words_of
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

pytestmark = pytest.mark.hub

TOOL_TEMPLATE = """{{ tools | tojson }}
{% for message in messages %}{{ message.role }}: {{ message.content }}{{ message.tool_calls }}
{% endfor %}assistant:"""
LONG_STORY = "Write a long story about a ferry, of at least ten paragraphs."


@pytest.fixture(scope="module")
def server(serve):
    with serve(SMOL, WHISPER, PIPER) as started:
        yield started


@pytest.fixture
def talk(server):
    with Talk(server) as opened:
        yield opened


def pcm(*recordings):
    return ffmpeg("-i", "-", "-f", "s16le", "-ar", 24000, "-", stdin=joined(*recordings).wav())


def kinds_of(events):
    return [kind for kind, _ in itertools.groupby(event.type for event in events)]


def socket_url(server, query=""):
    return f"{server.url.replace('http', 'ws')}/v1/realtime{query}"


def test_a_spoken_turn_gets_a_spoken_answer(server, talk):
    talk.update(instructions="Answer in one plain sentence.", max_output_tokens=40)
    question = clip(1)
    talk.say(pcm(noise(1), question, noise(1)))
    events = talk.until("response.done")
    by_kind = {event.type: event for event in events}
    assert [kind for kind in kinds_of(events) if not kind.endswith(".delta")] == [
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        "conversation.item.input_audio_transcription.completed",
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.content_part.added",
        "response.output_audio.done",
        "response.output_audio_transcript.done",
        "response.content_part.done",
        "response.output_item.done",
        "conversation.item.done",
        "response.done",
    ]
    assert 600 < events[0].audio_start_ms < 1200
    assert 0 < events[1].audio_end_ms - 1000 * question.seconds - 1000 < 700
    heard = by_kind["conversation.item.input_audio_transcription.completed"]
    assert heard.item_id == events[0].item_id
    assert word_error_rate(question.text, heard.transcript) <= 0.25

    response = events[-1].response
    answer = response.output[0].content[0].transcript
    deltas = [event.delta for event in events if event.type.endswith("transcript.delta")]
    assert "".join(deltas) == answer and response.usage.output_tokens > 0
    samples = np.frombuffer(Talk.sound_of(events), "<i2") / 32768
    reply = server.http.post("/v1/audio/transcriptions", files={"file": wav_of(samples, 24000)})
    print(f"{heard.transcript!r} was answered {answer!r}, which sounds like {reply.text}")
    assert (
        len(set(words_of(answer)) & set(words_of(reply.json()["text"])))
        >= len(set(words_of(answer))) / 2
    )


def test_noise_and_clicks_start_no_turn(talk):
    click = noise(0.03, 0.5)
    talk.say(pcm(noise(4, 0.05), silence(1), click, silence(1), click, silence(1)))
    talk.socket.input_audio_buffer.clear()
    assert talk.next().type == "input_audio_buffer.cleared"


def test_a_client_may_end_its_turns_itself(talk):
    session = talk.update(
        audio={"input": {"turn_detection": None, "transcription": {"language": "en"}}}
    )
    assert session.audio.input.turn_detection is None
    talk.say(pcm(clip(4), silence(1)))
    talk.socket.input_audio_buffer.commit()
    events = talk.respond(output_modalities=["text"], max_output_tokens=5, metadata={"a": "b"})
    kinds = kinds_of(events)
    assert kinds[0] == "input_audio_buffer.committed" and not Talk.sound_of(events)
    transcribed = kinds.index("conversation.item.input_audio_transcription.completed")
    assert kinds.index("response.created") < transcribed < kinds.index("response.output_text.delta")
    assert events[-1].response.metadata == {"a": "b"}


def test_speech_interrupts_an_answer_and_the_rest_can_be_cut(server, talk):
    talk.write(LONG_STORY)
    talk.write("Once upon a time there was a ferry. It sailed at dawn.", "assistant")
    talk.write("Go on, at great length.")
    talk.socket.response.create()
    first = talk.until("response.output_audio.delta")
    talk.say(pcm(silence(0.3), clip(1)))
    events = talk.until("response.done")
    response = events[-1].response
    assert "input_audio_buffer.speech_started" in kinds_of(events)
    assert (response.status, response.status_details.reason) == ("cancelled", "turn_detected")
    [item] = response.output
    assert item.status == "incomplete"

    half = len(Talk.sound_of(first + events)) // 96
    talk.socket.conversation.item.truncate(item_id=item.id, content_index=0, audio_end_ms=half)
    assert talk.next().type == "conversation.item.truncated"
    talk.socket.conversation.item.retrieve(item_id=item.id)
    kept, whole = talk.next().item.content[0].transcript, item.content[0].transcript
    assert whole.startswith(kept) and len(kept) < len(whole)

    talk.update(max_output_tokens=8)
    talk.say(pcm(silence(1)))
    assert talk.until("response.done")[-1].response.status in {"completed", "incomplete"}


def test_a_client_that_leaves_cancels_its_response(serve):
    with serve(SMOL) as alone:
        with Talk(alone) as talk:
            assert talk.created.session.output_modalities == ["text"]
            talk.write(LONG_STORY)
            talk.socket.response.create()
            talk.until("response.output_text.delta")
        alone.wait_for_log(r"chatcmpl-\w+ cancelled")


def test_old_turns_are_dropped_when_the_context_is_full(serve):
    with serve(SMOL, "--max-model-len", 256) as small, Talk(small) as talk:
        for _ in range(6):
            talk.write("Count the boats in the harbour. " * 6)
            talk.write("There are seven.", "assistant")
        talk.write("Thank you.")
        talk.update(truncation="disabled")
        failed = talk.respond()[-1].response
        assert failed.status == "failed" and "context" in failed.status_details.error.message
        talk.update(truncation="auto")
        assert 20 < talk.respond()[-1].response.usage.input_tokens <= 192


def test_a_function_is_called_and_answered(serve):
    flags = "--tool-call-parser", "hermes", "--chat-template", TOOL_TEMPLATE
    city = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    tool = {
        "type": "function",
        "name": "weather",
        "parameters": city | {"additionalProperties": False},
    }
    with serve(SMOL, *flags) as calling, Talk(calling) as talk:
        talk.update(tools=[tool])
        talk.write("Is it raining?")
        first = talk.respond(tool_choice={"type": "function", "name": "weather"})[-1].response
        [call] = first.output
        assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "rain " * 50}
        talk.socket.conversation.item.create(item=result)
        second = talk.respond(tool_choice="none", max_output_tokens=2)[-1].response
        assert second.usage.input_tokens > first.usage.input_tokens + 50


def session(**fields):
    return {"type": "session.update", "session": fields}


def creating(**item):
    return {"type": "conversation.item.create", "item": item}


BAD_EVENTS = [
    ("{", "JSON"),
    (b"\xff\x00", "JSON"),
    ("[]", "must be a JSON object"),
    ({}, "type"),
    ({"type": "dance"}, "no client event dance"),
    ({"type": "session.update"}, "session"),
    (session(audio={"output": {"voice": "alloy"}}, instructions="No."), 'no voice "alloy"'),
    (session(audio={"input": {"format": {"type": "audio/pcmu"}}}), "audio/pcm"),
    (session(audio={"input": {"turn_detection": {"type": "semantic_vad"}}}), "server_vad"),
    (session(audio={"input": {"transcription": {"model": "whisper-1"}}}), "does not exist"),
    (session(audio=3), "session.audio"),
    (session(modalities=["text"]), "session.modalities is not supported"),
    (session(tools=[{"type": "mcp"}]), "function"),
    ({"type": "input_audio_buffer.append"}, "audio"),
    ({"type": "input_audio_buffer.append", "audio": "?"}, "base64"),
    ({"type": "input_audio_buffer.append", "audio": "AAAA"}, "whole 16-bit samples"),
    ({"type": "input_audio_buffer.commit"}, "has 0 ms"),
    (creating(type="poem"), "item.type"),
    (creating(type="message", role="user", content=[{"type": "output_text"}]), "content[0].type"),
    (creating(type="message", role="user", content=[{"type": "input_audio", "audio": ""}]), "0.1"),
    ({"type": "conversation.item.delete", "item_id": "none"}, "no item none"),
    ({"type": "conversation.item.truncate", "item_id": "none"}, "no item none"),
    ({"type": "response.cancel"}, "no such response"),
    ({"type": "response.create", "response": {"max_output_tokens": 0}}, "max_output_tokens"),
    ({"type": "response.create", "response": {"conversation": "none"}}, "conversation"),
]


def test_a_bad_event_is_told_why_and_the_socket_stays_usable(talk):
    for number, (event, words) in enumerate(BAD_EVENTS):
        name = f"bad {number}" if isinstance(event, dict) else None
        talk.send(event | {"event_id": name} if name else event)
        error = talk.next().error
        assert words in error.message and error.event_id == name, event
    assert talk.update().instructions == ""
    assert talk.respond()[-1].response.status == "failed"
    talk.write("Say hello.")
    assert Talk.sound_of(talk.respond(max_output_tokens=8))


def test_one_response_runs_at_a_time_and_can_be_cancelled(talk):
    talk.write(LONG_STORY)
    talk.socket.response.create()
    talk.socket.response.create()
    talk.socket.response.cancel()
    assert "still in progress" in talk.until("error")[-1].error.message
    assert talk.until("response.done")[-1].response.status_details.reason == "client_cancelled"


def test_items_can_be_placed_and_deleted(talk):
    first, second = talk.write("One."), talk.write("Two.")
    between = creating(type="message", role="user", content=[], id="mine")
    talk.send(between | {"previous_item_id": first.id})
    assert talk.until("conversation.item.done")[-1].previous_item_id == first.id
    talk.socket.conversation.item.delete(item_id=second.id)
    assert talk.next().item_id == second.id
    talk.send(creating(type="message", role="user", content=[]))
    assert talk.until("conversation.item.done")[-1].previous_item_id == "mine"


def test_sockets_open_while_every_model_is_busy(server):
    """No model ends its work before the sockets have opened, so they waited for none."""
    jobs = [
        (
            "/v1/completions",
            {"prompt": "a", "max_tokens": 7000, "ignore_eos": True, "stream": True},
        ),
        ("/v1/audio/speech", {"input": "The tide is out. " * 1900}),
    ]
    with contextlib.ExitStack() as running:
        for path, body in 8 * jobs:
            running.enter_context(server.http.stream("POST", path, json=body))
        done = server.log.count(" done: ")
        for _ in range(32):
            running.enter_context(Talk(server))
        assert server.log.count(" done: ") == done


def test_the_handshake_is_checked_as_any_request(serve):
    def status(query="", **options):
        try:
            with connect(socket_url(guarded, query), proxy=None, **options) as socket:
                return json.loads(socket.recv())["type"]
        except InvalidStatus as refusal:
            return refusal.response.status_code

    key = {"additional_headers": {"Authorization": "Bearer secret"}}
    with serve(SMOL, "--api-key", "secret") as guarded:
        assert status() == 401
        assert status("?model=other", **key) == 404
        assert status(origin="http://example.com", **key) == 403
        assert (
            status(subprotocols=["realtime", "openai-insecure-api-key.secret"]) == "session.created"
        )
        assert (
            guarded.http.get("/v1/realtime", headers=key["additional_headers"]).status_code == 400
        )
        with Talk(guarded, api_key="secret") as talk:
            talk.write("Hello.")
            assert talk.respond(max_output_tokens=2)[-1].response.usage.output_tokens > 0
            talk.say(bytes(100))
            assert "serve a Whisper model too" in talk.next().error.message
            guarded.process.send_signal(signal.SIGTERM)
            with pytest.raises(ConnectionClosed) as closed:
                talk.next()
            assert closed.value.rcvd.code == 1001 and guarded.process.wait(20) == 0
