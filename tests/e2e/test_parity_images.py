"""Each stage of the models that make pictures, against diffusers."""

import copy
import json
import shutil
import subprocess
from unittest import mock

import diffusers
import numpy as np
import pytest
import safetensors.torch
import torch
from diffusers.pipelines.joyimage import image_processor
from diffusers_reference import Reference
from image_support import edit
from pictures import drawing
from quantized_files import Compressed
from text_driver import find_driver

TOLERANCE = 1e-3
REQUEST = {"prompt": "A red boat tied to the pier", "seed": 7, "num_inference_steps": 2}
SMALL = REQUEST | {"size": "80x112"}
# The kind, the request, the size that it should give, and those of its references.
CASES = {
    "qwen-image": ("qwen-image", SMALL | {"num_inference_steps": 11}, (80, 112), []),
    "unguided": ("qwen-image", SMALL | {"guidance_scale": 1, "size": "400x304"}, (400, 304), []),
    "qwen-edit": ("qwen-edit", SMALL | {"negative_prompt": "fog"}, (80, 112), [(300, 170)]),
    "qwen-edit-plus": (
        "qwen-edit-plus",
        SMALL | {"guidance_scale": 1},
        (80, 112),
        [(120, 200), (1300, 1100)],
    ),
    "joyimage": ("joyimage", SMALL | {"num_inference_steps": 10}, (80, 112), []),
    "joyimage-edit": ("joyimage", SMALL | {"guidance_scale": 2.5}, (80, 112), [(300, 170)]),
    "joyimage-bucket": ("joyimage", REQUEST | {"guidance_scale": 1}, (1344, 768), [(300, 170)]),
}


@pytest.fixture
def stages(pytestconfig, device, tmp_path):
    """stages(folder, request, pictures) has what each stage gives."""

    def run(folder, request, pictures=(), dtype="float32"):
        files = [str(tmp_path / f"{index}.png") for index in range(len(pictures))]
        for picture, file in zip(pictures, files, strict=True):
            picture.save(file)
        driver = find_driver(pytestconfig, "painter_driver")
        commission = json.dumps(request | {"image": files})
        subprocess.run([driver, folder, device, dtype, tmp_path, commission], check=True)
        texts, both, first, latents, pixels = (
            np.fromfile(tmp_path / name, np.float32) for name in ("0", "1", "first", "2", "3")
        )
        return {
            "texts": texts,
            "references": both[len(texts) :],
            "first": first,
            "latents": latents,
            "pixels": pixels.clip(-1, 1),
        }

    return run


def expect(pipeline, request, size, pictures=(), **options):
    """A size that is asked for is kept, where diffusers' JoyImage would take a bucket."""
    kept = (lambda *_: size[::-1]) if "size" in request else image_processor.find_best_bucket
    with mock.patch.object(image_processor, "find_best_bucket", kept):
        seen = Reference(pipeline, request, size, pictures, **options)
    return {
        "texts": np.concatenate(seen.texts),
        "references": np.concatenate([np.empty(0), *seen.references]),
        "first": seen.first,
        "latents": seen.latents,
        "pixels": seen.pixels,
    }


def errors(got, expected):
    """The largest difference of each stage, over its largest value."""
    assert {name: len(got[name]) for name in got} == {name: len(expected[name]) for name in got}
    return {
        name: float(np.abs(got[name] - values).max() / np.abs(values).max())
        for name, values in expected.items()
        if len(values)
    }


def check(got, expected):
    found = errors(got, expected)
    print({name: f"{error:.1e}" for name, error in found.items()})
    assert all(error < TOLERANCE for error in found.values()), found
    assert expected["pixels"].std() > 0.1 and (np.abs(expected["pixels"]) < 1).mean() > 0.8


@pytest.mark.parametrize("name", CASES)
def test_every_stage_matches_diffusers(tiny_pipeline, stages, name):
    kind, request, size, shapes = CASES[name]
    folder, pipeline = tiny_pipeline(kind)
    pictures = [drawing(*shape, seed=index) for index, shape in enumerate(shapes)]
    check(stages(folder, request, pictures), expect(pipeline, request, size, pictures))


def test_that_comparison_sees_one_changed_word_or_one_wrong_gain(tiny_pipeline, stages):
    folder, pipeline = tiny_pipeline("qwen-image")
    got = stages(folder, SMALL)
    other = SMALL | {"prompt": SMALL["prompt"].replace("red", "big")}
    assert min(errors(got, expect(pipeline, other, (80, 112))).values()) > TOLERANCE
    faulty = copy.deepcopy(pipeline)
    faulty.transformer.transformer_blocks[0].attn.norm_k.weight.data.fill_(1)
    assert errors(got, expect(faulty, SMALL, (80, 112)))["latents"] > TOLERANCE


@pytest.mark.parametrize(
    "kind, schedule, settings",
    [
        ("qwen-image", {"use_dynamic_shifting": False, "shift": 3.0, "shift_terminal": None}, {}),
        ("qwen-image", {"time_shift_type": "linear"}, {}),
        ("joyimage", {"shift_terminal": 0.1}, {"rope_type": "mrope"}),
    ],
)
def test_other_settings_match_too(tiny_pipeline, stages, tmp_path, kind, schedule, settings):
    folder = shutil.copytree(tiny_pipeline(kind)[0], tmp_path / "pipeline")
    changes = {"scheduler/scheduler_config.json": schedule, "transformer/config.json": settings}
    for name, changed in changes.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changed))
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder)
    request = SMALL | {"num_inference_steps": 4}
    check(stages(folder, request), expect(pipeline, request, (80, 112)))


def test_text_that_diffusers_pads_and_masks_is_no_part_of_a_picture(tiny_pipeline, stages):
    """Keel pads nothing, and the driver has NaN in the rest of a sequence's last page."""
    folder, pipeline = tiny_pipeline("qwen-image")
    request = SMALL | {"guidance_scale": 1}
    got = stages(folder, request)
    rows = torch.tensor(got["texts"]).view(1, -1, pipeline.transformer.config.joint_attention_dim)
    for seed in range(2):
        padding = 50 * torch.randn(1, 9, rows.shape[2], generator=torch.manual_seed(seed))
        mask = torch.arange(rows.shape[1] + 9)[None] < rows.shape[1]
        padded = {"prompt_embeds": torch.cat([rows, padding], 1), "prompt_embeds_mask": mask}
        check(
            got,
            expect(pipeline, request, (80, 112), prompt=None, **padded) | {"texts": got["texts"]},
        )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_bands_and_slabs_change_no_bit(tiny_pipeline, stages, dtype):
    folder, _ = tiny_pipeline("joyimage")
    request, pictures = REQUEST | {"size": "1024x400"}, [drawing(300, 170)]
    whole = stages(folder, request | {"band_values": 2**23, "rows": 8192}, pictures, dtype)
    cut = stages(folder, request | {"band_values": 0, "rows": 150}, pictures, dtype)
    assert not any(errors(cut, whole).values())


@pytest.mark.parametrize("name", ["qwen-image", "qwen-edit", "joyimage-edit"])
def test_in_bfloat16_it_is_within_twice_diffusers_own_error(tiny_pipeline, stages, tmp_path, name):
    kind, request, size, shapes = CASES[name]
    pictures = [drawing(*shape) for shape in shapes]
    halved = copy.deepcopy(tiny_pipeline(kind)[1]).to(torch.bfloat16)
    halved.save_pretrained(tmp_path / "halved")
    exact = diffusers.DiffusionPipeline.from_pretrained(tmp_path / "halved", dtype=torch.float32)
    expected = expect(exact, request, size, pictures)
    allowed = errors(expect(halved, request, size, pictures), expected)
    found = errors(stages(tmp_path / "halved", request, pictures, "bfloat16"), expected)
    assert all(found[stage] < 2 * allowed[stage] for stage in found), (found, allowed)


def test_a_transformer_that_is_stored_in_4_bits_matches_its_values(tiny_pipeline, stages, tmp_path):
    source, pipeline = tiny_pipeline("qwen-image")
    folder = shutil.copytree(source, tmp_path / "packed", ignore=shutil.ignore_patterns("diff*-*"))
    pipeline, packer = (
        copy.deepcopy(pipeline),
        Compressed(num_bits=4, group_size=32, symmetric=False),
    )
    stored = {}
    for name, weight in pipeline.transformer.state_dict().items():
        # The keys alone stay float, so a block's first projection has two formats.
        if name.startswith("transformer_blocks") and weight.ndim == 2 and "to_k" not in name:
            tensors, values = packer.pack(weight)
            weight.copy_(values)
            stored |= {
                name.removesuffix("weight") + end: t.contiguous() for end, t in tensors.items()
            }
        else:
            stored[name] = weight
    safetensors.torch.save_file(stored, folder / "transformer/diffusion_pytorch_model.safetensors")
    config = dict(pipeline.transformer.config) | {"quantization_config": packer.config}
    config["_class_name"] = type(pipeline.transformer).__name__
    (folder / "transformer/config.json").write_text(json.dumps(config))
    check(stages(folder, SMALL), expect(pipeline, SMALL, (80, 112)))


def test_the_buckets_are_those_of_diffusers(tiny_pipeline, shared_server):
    server = shared_server(tiny_pipeline("joyimage")[0])
    for width, height in [(10, 90), (70, 10), (31, 40)]:
        made = edit(
            server, [drawing(width, height)], size="auto", num_inference_steps=1, guidance_scale=1
        )
        assert made[0].size[::-1] == image_processor.find_best_bucket(height, width, 1024)
