"""The routes and the command that make pictures."""

import json
import os
import pty
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
from diffusers_reference import Reference
from image_support import USUAL, call, edit, make, opened
from pictures import drawing, file_of
from PIL import Image

GENERATIONS = "/v1/images/generations"
PHOTO = drawing(90, 70)
# They differ in all that shapes a step: the prompt's length, the size, the time and the guidance.
CROWD = [
    {
        "prompt": "A boat" + " and the sea" * (5 * seed),
        "size": f"{16 * (1 + seed)}x{208 - 16 * seed}",
        "num_inference_steps": 7 + 2 * seed,
        "guidance_scale": 1 + seed % 3,
        "seed": seed,
    }
    for seed in range(7)
]


@pytest.fixture(scope="module")
def maker(tiny_pipeline, shared_server):
    return shared_server(tiny_pipeline("qwen-image")[0], "--dtype", "float32")


@pytest.fixture(scope="module")
def editor(tiny_pipeline, shared_server):
    return shared_server(tiny_pipeline("joyimage")[0])


def levels(picture):
    return np.asarray(picture).astype(int)


def test_the_file_has_the_pixels_of_diffusers(maker, tiny_pipeline):
    reply = call(maker)
    expected = Reference(tiny_pipeline("qwen-image")[1], USUAL, (64, 48)).pixels
    difference = levels(opened(reply.data[0].b64_json)).flatten() - ((expected + 1) * 127.5).round()
    assert np.abs(difference).max() <= 1 and np.abs(difference).mean() < 0.01
    assert (reply.size, reply.output_format, reply.usage.output_tokens) == ("64x48", "png", 12)


@pytest.mark.parametrize(
    "kind, flags",
    [
        ("qwen-image", ("--dtype", "float32")),
        ("qwen-image", ("--dtype", "bfloat16", "--quantization", "int4")),
        ("joyimage", ("--dtype", "bfloat16")),
        ("joyimage", ("--dtype", "bfloat16", "--quantization", "fp8")),
    ],
)
def test_a_seeded_picture_has_the_same_bytes_in_any_company(serve, tiny_pipeline, kind, flags):
    folder = tiny_pipeline(kind)[0]
    pictures = [[drawing(50, 60, seed=i)] * (kind == "joyimage" and i % 2) for i in range(7)]

    def ask(server, index):
        return make(server, pictures[index], **CROWD[index])

    with serve(folder, *flags, "--max-num-seqs", 1) as server:
        alone = [ask(server, index) for index in range(7)]
    assert len(set(alone)) == 7
    other_limits = ("--max-num-batched-tokens", 200, "--max-model-len", 900, "--enable-cpu-offload")
    for limits in ((), other_limits):
        with serve(folder, *flags, *limits) as server, ThreadPoolExecutor(7) as pool:
            assert list(pool.map(ask, [server] * 7, range(7))) == alone
            assert ("take turns" in server.log) == bool(limits)


@pytest.mark.parametrize("quantization, most", [("int4", 20), ("fp8", 8)])
def test_quantized_weights_give_nearly_the_picture(serve, tiny_pipeline, maker, quantization, most):
    with serve(tiny_pipeline("qwen-image")[0], "--quantization", quantization) as server:
        error = levels(opened(make(server, guidance_scale=1))) - levels(
            opened(make(maker, guidance_scale=1))
        )
        assert re.search(f"kernel for linear 384x128 {quantization}", server.log)
    unrelated = levels(opened(make(maker, seed=2))) - levels(opened(make(maker)))
    assert 0 < np.abs(error).mean() < most / 100 * np.abs(unrelated).mean()


@pytest.mark.parametrize("kind, ranks", [("qwen-image", 2), ("qwen-edit-plus", 2), ("joyimage", 3)])
def test_several_ranks_give_the_bytes_of_one(serve, tiny_pipeline, device, kind, ranks):
    folder, flags = tiny_pipeline(kind)[0], ("--dtype", "bfloat16")
    pictures = [PHOTO] * (kind != "qwen-image")
    crowd = [{"num_inference_steps": 2, "guidance_scale": 1}] if "plus" in kind else CROWD[:4]
    with serve(folder, *flags) as server:
        alone = [make(server, pictures, **fields) for fields in crowd]
    if device != "cpu":
        # NCCL refuses ranks that share a card, and is slow to say so.
        flags += ("--device", f"{device}:{','.join('0' * ranks)}", "--skip-kernels", "nccl")
    with serve(folder, *flags, "--sequence-parallel-size", ranks, "--threads", 1) as server:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda fields: make(server, pictures, **fields), crowd)) == alone
        assert "the ranks' rows pass through" in server.log
        assert server.stop() == 0


def test_a_request_joins_between_the_steps_of_another(maker):
    long = USUAL | {"size": "512x512", "num_inference_steps": 200, "partial_images": 3}
    with maker.http.stream("POST", GENERATIONS, json=long | {"stream": True}) as reply:
        lines = reply.iter_lines()
        next(line for line in lines if "partial_image" in line)
        before = maker.log.count("in 200 steps")
        make(maker, num_inference_steps=1)
        assert maker.log.count("in 200 steps") == before


def test_a_client_that_leaves_frees_the_only_seat(serve, tiny_pipeline):
    """The pictures that it asked for would take minutes on a CPU."""
    endless = USUAL | {"size": "2048x2048", "num_inference_steps": 200, "n": 10, "stream": True}
    with serve(tiny_pipeline("qwen-image")[0], "--max-num-seqs", 1) as server:
        expected = make(server)
        with server.http.stream("POST", GENERATIONS, json=endless | {"guidance_scale": 1}) as reply:
            assert reply.status_code == 200
            time.sleep(0.3)
        server.wait_for_log("cancelled: 10 of 2048x2048")
        assert make(server) == expected


@pytest.mark.parametrize("pictures, name", [((), "image_generation"), ((PHOTO,), "image_edit")])
def test_previews_come_nearer_to_the_picture(editor, pictures, name):
    fields = {"num_inference_steps": 8, "n": 2}
    events = list(call(editor, pictures, stream=True, partial_images=3, **fields))
    kinds = [f"{name}.partial_image"] * 3 + [f"{name}.completed"]
    assert [event.type for event in events] == 2 * kinds
    assert [event.partial_image_index for event in events[4:7]] == [0, 1, 2]
    whole = [item.b64_json for item in call(editor, pictures, **fields).data]
    assert [events[3].b64_json, events[7].b64_json] == whole and whole[0] != whole[1]
    first, _, third, last = (levels(opened(event.b64_json)) for event in events[:4])
    assert np.abs(first - last).mean() > np.abs(third - last).mean() > 0
    assert (events[3].usage.input_tokens_details.image_tokens > 0) == bool(pictures)


@pytest.mark.parametrize("name", ["jpeg", "webp"])
def test_other_formats_hold_the_same_picture(maker, name):
    exact, fine, coarse = (
        make(maker, **fields)
        for fields in (
            {},
            {"output_format": name},
            {"output_format": name, "output_compression": 5},
        )
    )
    assert opened(fine).format == name.upper() and len(coarse) < len(fine)
    grey = [levels(opened(file).convert("L")) for file in (exact, fine)]
    assert np.abs(grey[0] - grey[1]).mean() < 3


def test_the_other_fields_take_effect(maker):
    usual = make(maker)
    assert call(maker, response_format="url").data[0].url == f"data:image/png;base64,{usual}"
    assert make(maker, guidance_scale=1, true_cfg_scale=4, negative_prompt=" ") == usual
    assert make(maker, negative_prompt="fog") != usual
    assert make(maker, seed=None) != make(maker, seed=None)
    assert make(maker, quality="low", num_inference_steps=None) == make(
        maker, num_inference_steps=13
    )
    assert maker.http.get("/v1/models").json()["data"][0]["task"] == "image"


def test_an_edit_takes_the_shape_of_its_last_picture(tiny_pipeline, shared_server):
    server = shared_server(tiny_pipeline("qwen-edit-plus")[0])
    fields = {"size": "auto", "num_inference_steps": 1, "guidance_scale": 1}
    assert edit(server, [PHOTO, drawing(30, 60)], **fields)[0].size == (736, 1440)
    with pytest.raises(openai.BadRequestError, match="only edits"):
        make(server)


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"size": "big"}, "auto or WIDTHxHEIGHT"),
        ({"size": "64"}, "auto or WIDTHxHEIGHT"),
        ({"size": "64x64x64"}, "auto or WIDTHxHEIGHT"),
        ({"size": "100x64"}, "side of 100, but each must be a multiple of 16"),
        ({"size": "0x64"}, "side of 0"),
        ({"size": "8192x16"}, "up to 4096"),
        ({"size": "4096x4096"}, "16777216 pixels, but the limit is 4194304"),
        ({"num_inference_steps": 201}, "200"),
        ({"num_inference_steps": 0}, "200"),
        ({"n": 11}, "10"),
        ({"prompt": " "}, "empty"),
        ({"prompt": "x" * 1025}, "1025 tokens, but the limit is 1024"),
        ({"negative_prompt": "x" * 70000}, "70000 bytes"),
        ({"negative_prompt": "fog", "guidance_scale": 1}, "above 1"),
        ({"guidance_scale": 21}, "20"),
        ({"partial_images": 1}, "needs stream"),
        ({"partial_images": 4, "stream": True}, "3"),
        ({"output_format": "gif"}, "png, jpeg or webp"),
        ({"output_compression": 50}, "jpeg or webp"),
        ({"background": "transparent"}, "not supported"),
        ({"style": "vivid"}, "not supported"),
        ({"quality": "best"}, "high, medium or low"),
    ],
)
def test_a_bad_request_is_told_why(maker, fields, words):
    reply = maker.http.post(GENERATIONS, json=USUAL | fields)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (400, next(iter(fields)))
    assert words in error["message"]


@pytest.mark.parametrize(
    "pictures, status, words",
    [
        (lambda: [b"no picture"], 400, "not a PNG, JPEG or WebP"),
        (lambda: [file_of(PHOTO)[:5000]], 400, "ends too soon"),
        (lambda: [file_of(Image.new("1", (9000, 9000)))], 400, "9000x9000 pixels, but the limit"),
        (lambda: [drawing(170, 10)], 400, "at most 16 times the other"),
        (lambda: [bytes(50_000_001)], 413, "50000001 bytes, but the limit is 50000000"),
        (lambda: [PHOTO, PHOTO], 400, "2 images, but this model takes 1"),
    ],
)
def test_a_bad_upload_is_told_why(editor, pictures, status, words):
    with pytest.raises(openai.APIStatusError, match=words) as refusal:
        call(editor, pictures(), stream=True)
    assert (refusal.value.status_code, refusal.value.param) == (status, "image")


def test_what_a_model_cannot_do_is_refused(maker, editor):
    with pytest.raises(openai.BadRequestError, match="does not edit"):
        make(maker, [PHOTO])
    with pytest.raises(openai.BadRequestError, match="mask is not supported"):
        make(editor, [PHOTO], mask=file_of(PHOTO))
    with pytest.raises(openai.BadRequestError, match="but --max-model-len is 24576"):
        make(editor, [PHOTO], size="2048x2048")
    reply = editor.http.post("/v1/images/edits", files={"prompt": (None, "A boat")})
    assert reply.status_code == 400 and "image is missing" in reply.text
    assert maker.http.post("/tokenize", json={"prompt": "A boat"}).status_code == 404


@pytest.mark.parametrize(
    "file, changes, words",
    [
        ("model_index.json", {"_class_name": "FluxPipeline"}, "not a supported pipeline"),
        ("transformer/config.json", {"num_layers": 1}, "only 1 layers"),
        ("transformer/config.json", {"axes_dims_rope": [8, 8, 8]}, "parts of a head of 64"),
        ("transformer/config.json", {"joint_attention_dim": 64}, "txt_norm.weight has shape"),
        ("transformer/config.json", {"guidance_embeds": True}, "guidance_embeds"),
        ("vae/config.json", {"latents_mean": [0]}, "latents_mean"),
        ("vae/config.json", {"dim_mult": [1, 2]}, "four levels"),
        ("text_encoder/config.json", {"model_type": "t5"}, "not qwen2_5_vl or qwen3_vl"),
        ("scheduler/scheduler_config.json", {"use_beta_sigmas": True}, "use_beta_sigmas"),
    ],
)
def test_a_bad_pipeline_is_refused(refusal, tiny_pipeline, tmp_path, file, changes, words):
    folder = shutil.copytree(tiny_pipeline("qwen-image")[0], tmp_path / "pipeline")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    assert words in refusal(folder)


def test_flags_for_other_models_are_refused(refusal, tiny_pipeline):
    folder = tiny_pipeline("qwen-image")[0]
    assert "only --sequence-parallel-size divides it" in refusal(folder, "-tp", 2)
    text = (Path(__file__).parents[2] / "benchmarks/llama-1b", "--load-format", "dummy")
    assert "for models that make pictures" in refusal(*text, "--enable-cpu-offload")


def test_the_command_makes_what_the_server_does(keel, device, editor, tiny_pipeline, tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    flags = ["--size", "64x48", "--seed", "1", "--num-inference-steps", "3", "--device", device]
    flags += ["--image", "photo.png", "-n", "2", "-o", "boat.png"]
    terminal, its_end = pty.openpty()
    command = [keel, "image", tiny_pipeline("joyimage")[0], USUAL["prompt"], *flags]
    names = subprocess.check_output(command, cwd=tmp_path, stderr=its_end, text=True).split()
    assert names == ["boat-1.png", "boat-2.png"]
    for name, expected in zip(names, edit(editor, [PHOTO], n=2), strict=True):
        assert Image.open(tmp_path / name).tobytes() == expected.tobytes()
    assert re.search(r"\[#{20} {10}\] 2/3", os.read(terminal, 4096).decode())
    os.close(terminal)
    os.close(its_end)


def test_the_command_checks_its_file_before_it_loads(run_keel):
    assert "does not end in .png" in run_keel("image", "absent", "A boat", "-o", "a.gif").stderr
    assert "no folder" in run_keel("image", "absent", "A boat", "-o", "absent/a.png").stderr
