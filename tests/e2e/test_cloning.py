"""What CosyVoice3 and both forms of MOSS-TTS promise alike, with their usual sampling."""

import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from clone_support import clip_url, written_by
from talker_samples import MOSS_RATES, TEXT
from voice_models import samples_of, speech


@pytest.fixture(scope="session", params=["cosyvoice/model", "moss/delay", "moss/local"])
def model(request, pytestconfig, tmp_path_factory):
    family, name = request.param.split("/")
    source = written_by(family, pytestconfig, tmp_path_factory) / name
    folder = shutil.copytree(source, tmp_path_factory.mktemp("sampling") / name)
    (folder / "generation_config.json").write_text('{"min_new_tokens": 20}')
    return folder


@pytest.fixture(scope="session")
def server(shared_server, model):
    return shared_server(model, "--dtype", "bfloat16")


def clip_for(model, seconds, seed=0):
    return clip_url(seconds, seed, MOSS_RATES.get(model.name, 24000))


def pcm_of(server, text, **fields):
    """At the model's own rate. A stream's header has no length."""
    sound = speech(server, text, **fields)
    return sound[sound.index(b"data") + 8 :]


def mixed_requests(model):
    for seed in range(8):
        fields = {"seed": seed, "text": TEXT[: 7 + 5 * seed], "max_new_tokens": 15 + 9 * seed}
        transcript = {"ref_text": "Hello."} if model.name == "model" and seed % 3 else {}
        yield fields | transcript | {"ref_audio": clip_for(model, 0.5 + 0.43 * seed, seed)}


def test_eight_voices_at_once_are_each_as_when_alone(serve, server, model):
    def each(server, workers, stream):
        with ThreadPoolExecutor(workers) as pool:
            asked = mixed_requests(model)
            return list(pool.map(lambda fields: pcm_of(server, stream=stream, **fields), asked))

    alone = each(server, 1, stream=False)
    assert len(set(alone)) == 8
    assert each(server, 8, stream=False) == alone
    assert each(server, 8, stream=True) == alone
    # Here they wait for slots and pages, rows are cut into small slabs, and there are no graphs.
    tight = "--max-num-seqs", 3, "--kv-cache-memory-bytes", 2**18, "--max-num-batched-tokens", 64
    with serve(model, "--dtype", "bfloat16", "--enforce-eager", *tight) as server:
        assert each(server, 8, stream=True) == alone


def test_the_seed_and_the_clip_each_change_the_sound(server, model):
    asked = [(1, 0), (2, 0), (1, 1)]
    sounds = {
        speech(server, TEXT, seed=seed, ref_audio=clip_for(model, 1, voice), max_new_tokens=9)
        for seed, voice in asked
    }
    assert len(sounds) == len(asked)


def test_a_long_stream_comes_in_pieces_and_equals_the_whole(server, model):
    fields = {"seed": 1, "ref_audio": clip_for(model, 1), "max_new_tokens": 170}
    body = speech(server, f"{TEXT} " * 5, stream_format="sse", **fields)
    events = [json.loads(line[6:]) for line in body.decode().splitlines() if line[:7] == "data: {"]
    pieces = [base64.b64decode(event["audio"]) for event in events[:-1]]
    whole = pcm_of(server, f"{TEXT} " * 5, **fields)
    assert len(pieces) >= 3 and len(pieces[0]) < len(whole) / 4
    assert b"".join(pieces).endswith(whole)


def test_each_passage_has_the_voice(server, model):
    fields = {"seed": 2, "ref_audio": clip_for(model, 0.7)}
    sentence = "a" * 298 + ". " if model.name == "model" else "a" * 598 + ". "
    one, two = (pcm_of(server, sentence + more, **fields) for more in ("", "Hello there."))
    assert two.startswith(one) and len(two) > len(one)


def test_the_longest_clip_is_taken(server, model):
    sound = speech(server, TEXT, ref_audio=clip_for(model, 30), max_new_tokens=4)
    assert samples_of(sound).std() > 0


def test_a_client_that_leaves_frees_the_only_stream(serve, model):
    with serve(model, "--max-num-seqs", 1) as server:
        voice = {"ref_audio": clip_for(model, 1), "response_format": "wav", "stream": True}
        body = {"input": f"{TEXT} " * 700} | voice
        with server.http.stream("POST", "/v1/audio/speech", json=body) as reply:
            assert next(reply.iter_bytes())
        server.wait_for_log(r"speech-\w+ cancelled")
        assert pcm_of(server, "Hello", max_new_tokens=3, **voice)
