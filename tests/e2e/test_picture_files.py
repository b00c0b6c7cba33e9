"""Decoding against Pillow, and resizing against transformers' processor, both to the bit."""

import io
import json
import struct
import subprocess
import zlib

import numpy as np
import pytest
import transformers
from pictures import PROCESSOR, drawing, file_of, write_settings
from PIL import ExifTags, Image, ImageOps


@pytest.fixture
def decode(keel, tmp_path):
    def run(file, *model):
        (tmp_path / "file").write_bytes(file)
        command = [keel.parent / "tests/media_driver", tmp_path / "file", *model]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0, done.stderr
        return Image.open(io.BytesIO(done.stdout))

    return run


def as_pillow_shows(file):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    white = Image.new("RGB", picture.size, "white")
    white.paste(picture, mask=picture)
    return white


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def interlaced_16_bit_png(levels):
    """Pillow reads such a file, but cannot write one."""
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    lines = b"".join(
        b"\0" + line.astype(">u2").tobytes()
        for top, down, left, across in [*passes, (1, 2, 0, 1)]
        for line in levels[top::down, left::across]
    )
    header = struct.pack(">IIBBBBB", levels.shape[1], levels.shape[0], 16, 6, 0, 0, 1)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def sample(mode="RGB"):
    return drawing(75, 53, mode)


DEEP = np.random.default_rng(0).integers(0, 2**16, (21, 30, 4), np.uint16)
FILES = {
    **{f"png {mode}": file_of(sample(mode)) for mode in ("RGB", "RGBA", "L", "LA")},
    "png 1 bit": file_of(sample().convert("1")),
    "png palette": file_of(sample().quantize(13), bits=4),
    "png palette with alpha": file_of(sample("RGBA").quantize(200)),
    "png colour key": file_of(sample(), transparency=sample().getpixel((0, 0))),
    "png 16 bits interlaced": interlaced_16_bit_png(DEEP),
    "png animated": file_of(sample(), save_all=True, append_images=[drawing(75, 53, seed=1)]),
    **{f"jpeg {mode}": file_of(sample(mode), "JPEG") for mode in ("L", "CMYK")},
    **{
        f"jpeg {chroma}": file_of(sample(), "JPEG", subsampling=chroma)
        for chroma in ("4:4:4", "4:2:2", "4:2:0")
    },
    "jpeg progressive": file_of(sample(), "JPEG", progressive=True),
    "jpeg without YCbCr": file_of(sample(), "JPEG", keep_rgb=True),
    "jpeg with restarts and a tail": file_of(sample(), "JPEG", restart_marker_blocks=2) + b"tail",
    **{f"webp {mode}": file_of(sample(mode), "WEBP") for mode in ("RGB", "RGBA")},
    "webp lossless": file_of(sample("RGBA"), "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_pillows(decode, name):
    np.testing.assert_array_equal(decode(FILES[name]), as_pillow_shows(FILES[name]))


def test_16_bit_grey_keeps_its_high_bytes(decode):
    """Pillow would turn every level above 255 white."""
    decoded = decode(file_of(Image.fromarray(DEEP[..., 0])))
    np.testing.assert_array_equal(decoded, np.dstack([DEEP[..., 0] >> 8] * 3))


def exif_of(orientation, endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Make] = "a camera"
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_every_orientation(decode, kind):
    seen = set()
    for orientation in range(10):
        file = file_of(sample(), kind, exif=exif_of(orientation, "<>"[orientation % 2]))
        decoded = decode(file)
        np.testing.assert_array_equal(decoded, as_pillow_shows(file))
        seen.add(decoded.tobytes())
    assert len(seen) == 8


def test_orientation_after_a_pngs_pixels(decode):
    plain = file_of(sample())
    file = plain[:-12] + chunk(b"eXIf", exif_of(6)[6:]) + plain[-12:]
    np.testing.assert_array_equal(decode(file), sample().transpose(Image.Transpose.ROTATE_270))


def assert_processed_alike(decode, folder, picture):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    assert processor.backend == "torchvision"
    ours = processor(decode(file_of(picture, compress_level=0), folder), do_resize=False)
    theirs = processor(picture)
    np.testing.assert_array_equal(ours.image_grid_thw, theirs.image_grid_thw)
    np.testing.assert_array_equal(ours.pixel_values, theirs.pixel_values)


@pytest.mark.parametrize(
    "size",
    [
        (1, 1),
        (7, 30),
        (96, 64),
        (96, 70),
        (80, 112),
        (333, 217),
        (2, 400),
        (3000, 2000),
        (9000, 45),
    ],
    ids=str,
)
def test_resizing_is_transformers(decode, tmp_path, size):
    assert_processed_alike(decode, write_settings(tmp_path), drawing(*size))


def test_other_spellings_of_the_bounds(decode, tmp_path):
    older = {key: PROCESSOR[key] for key in PROCESSOR if key != "size"}
    write_settings(tmp_path, processor=older | {"min_pixels": 20000, "max_pixels": 30000})
    for size in (40, 50), (700, 500), (3000, 20):
        assert_processed_alike(decode, tmp_path, drawing(*size))

    nested = PROCESSOR | {"size": {"shortest_edge": 1024, "longest_edge": 9000}}
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": nested}))
    assert_processed_alike(decode, tmp_path, drawing(700, 500))
