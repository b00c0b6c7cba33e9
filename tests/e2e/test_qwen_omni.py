"""Qwen3-Omni on a tiny random checkpoint, against transformers."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import openai
import pytest
import torch
from omni_models import as_messages, as_part, reference_inputs, write_omni
from parity import FLOAT32_TOLERANCE, token_id
from pictures import drawing
from realtime_support import Talk
from recordings import RATE, pcm_of, wav_of
from talker_parts import PENALTY, warble
from voice_models import check_samples, samples_of

SPOKEN = {"modalities": ["text", "audio"], "audio": {"voice": "Ethan", "format": "wav"}}
CHATS = {
    "text": [("system", "Be brief."), ("user", "Is the tide out?")],
    "short_sound": [("user", warble(0.43, RATE))],
    "long_sound": [("user", "Listen.", warble(4.677, RATE), "What is it?")],
    "picture": [("user", drawing(160, 96), "What is it?")],
    "turns": [
        ("user", warble(1.3, RATE), drawing(96, 128)),
        ("assistant", "A boat."),
        ("user", drawing(64, 64, seed=1), "And this?"),
    ],
}


@pytest.fixture(scope="session")
def greedy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("omni")
    return folder, write_omni(folder, talker_do_sample=False, talker_repetition_penalty=PENALTY)


@pytest.fixture(scope="session")
def sampling(greedy, tmp_path_factory):
    folder = shutil.copytree(greedy[0], tmp_path_factory.mktemp("sampling") / "omni")
    (folder / "generation_config.json").write_text("{}")
    return folder


@pytest.fixture(scope="session")
def exact(shared_server, greedy):
    # Short steps cut the pictures and the sounds.
    return shared_server(greedy[0], "--dtype", "float32", "--max-num-batched-tokens", 32)


@pytest.fixture(scope="session")
def omni(shared_server, sampling):
    return shared_server(sampling, "--dtype", "bfloat16")


def chat(server, turns, **fields):
    body = {"messages": as_messages(turns), "max_tokens": 12, "seed": 0} | fields
    return server.post("/v1/chat/completions", **body)


def sound_of(reply):
    return base64.b64decode(reply["choices"][0]["message"]["audio"]["data"])


def said_by(model, inputs, end, **more):
    greedy = {"thinker_do_sample": False, "talker_do_sample": False}
    greedy["talker_repetition_penalty"] = PENALTY
    _, sound = model.generate(**inputs, **greedy, **more, speaker="Ethan", thinker_eos_token_id=end)
    return sound.flatten().numpy()


@pytest.mark.parametrize("name", CHATS)
@torch.no_grad()
def test_the_thinker_and_the_talker_match_transformers(exact, greedy, name):
    folder, model = greedy
    inputs = reference_inputs(folder, CHATS[name])
    length = inputs["input_ids"].shape[1]
    asked = {"temperature": 0, "logprobs": True, "return_tokens_as_token_ids": True}
    reply = chat(exact, CHATS[name], ignore_eos=True, **asked)
    assert reply["usage"]["prompt_tokens"] == length
    scores = reply["choices"][0]["logprobs"]["content"]
    tokens = [token_id(score["token"]) for score in scores]
    thought = model.thinker.generate(
        **inputs,
        max_new_tokens=12,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    assert thought.sequences[0, length:].tolist() == tokens
    expected = torch.cat(thought.logits).log_softmax(-1).max(-1).values.numpy()
    assert np.abs(expected - [score["logprob"] for score in scores]).max() < FLOAT32_TOLERANCE

    # The prompt is cached by now, and the talker must get its media's rows all the same.
    end = max(set(tokens), key=tokens.index)
    assert tokens.index(end) > 2
    said = said_by(model, inputs, end)
    reply = chat(exact, CHATS[name], temperature=0, ignore_eos=True, stop_token_ids=[end], **SPOKEN)
    check_samples(samples_of(sound_of(reply)), said)
    assert "warning" not in exact.log


@torch.no_grad()
def test_that_comparison_would_see_a_wrong_layer_or_wrong_positions(greedy):
    folder, model = greedy
    inputs = reference_inputs(folder, CHATS["turns"])
    end = int(model.thinker.generate(**inputs, max_new_tokens=6, do_sample=False)[0, -1])
    right = said_by(model, inputs, end)
    with mock.patch.object(model.config.talker_config, "accept_hidden_layer", 2):
        assert not np.array_equal(said_by(model, inputs, end), right)
    assert not np.array_equal(said_by(model, inputs, end, talker_image_grid_thw=None), right)


def test_a_seeded_reply_has_the_same_samples_in_any_company_and_streamed(omni):
    client = openai.OpenAI(base_url=f"{omni.url}/v1", api_key="none")
    jobs = [
        {
            "model": omni.model,
            "messages": as_messages(turns),
            "max_tokens": 30,
            "seed": seed,
            "modalities": ["text", "audio"],
            "audio": {"voice": ["chelsie", "ethan"][seed % 2], "format": "pcm16"},
        }
        for seed, turns in enumerate(2 * [*CHATS.values()])
    ]

    def whole(job):
        message = client.chat.completions.create(**job).choices[0].message
        assert message.audio.transcript == message.content
        return message.content, base64.b64decode(message.audio.data)

    def streamed(job):
        choices = [chunk.choices[0] for chunk in client.chat.completions.create(**job, stream=True)]
        assert [bool(choice.finish_reason) for choice in choices].index(True) == len(choices) - 1
        pieces = [choice.delta.model_dump().get("audio") or {} for choice in choices]
        text = "".join(piece.get("transcript") or "" for piece in pieces)
        return text, b"".join(base64.b64decode(piece.get("data") or "") for piece in pieces)

    alone = [whole(job) for job in jobs]
    assert len({sound for _, sound in alone if sound}) > len(CHATS)
    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(streamed, jobs)) == alone


def test_a_spoken_reply_can_be_sent_back(omni):
    said = chat(omni, CHATS["text"], **SPOKEN)["choices"][0]["message"]
    counts = [
        omni.post("/tokenize", messages=[*as_messages(CHATS["text"]), message])["count"]
        for message in (said, said | {"content": None}, said | {"audio": None})
    ]
    assert len(set(counts)) == 1


def test_a_typed_placeholder_is_no_sound(omni):
    sound = warble(1, RATE)
    plain, typed = (
        chat(omni, [("user", text, sound)])["usage"]["prompt_tokens"]
        for text in ("", "<|audio_pad|>")
    )
    assert typed == plain + 1


def sound_part(file):
    url = f"data:audio/wav;base64,{base64.b64encode(file).decode()}"
    return {"type": "audio_url", "audio_url": {"url": url}}


def test_both_forms_of_a_sound_give_one_answer(omni):
    sound = warble(1, RATE)
    answers = [
        chat(omni, [], messages=[{"role": "user", "content": [part]}], logprobs=True)["choices"]
        for part in (as_part(sound), sound_part(wav_of(sound, RATE)))
    ]
    assert answers[0] == answers[1]


def asking(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (SPOKEN | {"audio": {"voice": "alloy"}}, "this model has default, chelsie, ethan"),
        (SPOKEN | {"audio": {"format": "midi"}}, "audio.format"),
        (SPOKEN | {"n": 2}, "one choice"),
        (SPOKEN | {"messages": as_messages([("system", "Hello")])}, "needs a user's message"),
        ({"modalities": ["video"]}, "modalities"),
        ({"audio": {"voice": "ethan"}}, "audio needs modalities"),
        (asking(sound_part(b"no sound" * 99)), "messages[0].content[0].audio_url.url"),
        (asking(as_part(warble(0.05, RATE))), "must last 0.1 s"),
        (asking({"type": "input_audio", "input_audio": {"data": "?"}}), "not base64"),
        (asking({"type": "video_url"}), "input_audio or audio_url"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(omni, fields, words):
    body = {"messages": as_messages(CHATS["text"]), "stream": True} | fields
    reply = omni.http.post("/v1/chat/completions", json=body)
    assert reply.status_code == 400 and words in reply.json()["error"]["message"]


def test_the_longest_sound_is_taken(omni):
    assert chat(omni, [("user", warble(300, RATE))], **SPOKEN)["usage"]["prompt_tokens"] > 3900


def test_the_language_model_alone_neither_hears_nor_speaks(serve, sampling):
    with serve(sampling, "--language-model-only") as server:
        assert chat(server, CHATS["text"])["usage"]["completion_tokens"] > 0
        for body in (SPOKEN, asking(as_part(warble(1, RATE)))):
            body = {"messages": as_messages(CHATS["text"])} | body
            assert server.http.post("/v1/chat/completions", json=body).status_code == 400
        assert "warning" not in server.log


def test_it_holds_a_realtime_turn_by_itself(serve, greedy, tmp_path):
    folder = shutil.copytree(greedy[0], tmp_path / "omni")
    settings = folder / "generation_config.json"
    settings.write_text(settings.read_text().replace("{", '{"temperature": 0, '))
    sound = warble(1.5, RATE)
    with serve(folder) as server, Talk(server) as talk:
        audio = {
            "input": {"format": {"type": "audio/pcm", "rate": RATE}, "turn_detection": None},
            "output": {"voice": "ethan"},
        }
        talk.update(audio=audio, max_output_tokens=12)
        talk.say(pcm_of(sound))
        talk.socket.input_audio_buffer.commit()
        talk.socket.response.create()
        events = talk.until("response.done")
        pcm = {"audio": {"voice": "ethan", "format": "pcm16"}}
        reply = chat(server, [("user", sound)], **SPOKEN | pcm)
    assert Talk.sound_of(events) == sound_of(reply) != b""
    [item] = events[-1].response.output
    assert item.content[0].transcript == reply["choices"][0]["message"]["content"]
