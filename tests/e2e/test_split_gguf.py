"""GGUF models in several files, as the gguf library writes them."""

import pytest
from gguf_files import write_gguf
from parity import observe
from tiny_models import FAMILIES, random_weights, write_folder

LLAMA = FAMILIES["llama"]


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path, LLAMA, random_weights(LLAMA))


def write_parts(folder, name="model", split=8, **options):
    write_gguf(folder, folder / f"{name}.gguf", pre="gpt-2", split=split, **options)
    parts = sorted(folder.glob(f"{name}-*.gguf"))
    assert len(parts) > 2
    return parts


def test_any_part_stands_for_the_whole_model(serve, folder):
    def logprobs(file):
        with serve(file) as server:
            return observe(server, list(range(5, 25)), 4).logprobs.tolist()

    parts = write_parts(folder)
    whole = logprobs(write_gguf(folder, folder / "whole.gguf", pre="gpt-2"))
    assert logprobs(parts[0]) == logprobs(parts[-1]) == whole


def test_a_missing_part_is_named(refusal, folder):
    parts = write_parts(folder)
    parts[1].unlink()
    assert parts[1].name in refusal(parts[0])


def test_a_part_in_the_wrong_place_is_named(refusal, folder):
    parts = write_parts(folder)
    parts[1].write_bytes(parts[2].read_bytes())
    assert f"{parts[1].name}: split.no is 2" in refusal(parts[0])


def test_a_part_of_another_split_is_named(refusal, folder):
    parts = write_parts(folder)
    write_parts(folder, "other", split=3)[1].replace(parts[1])
    assert f"{parts[1].name}: split.count" in refusal(parts[0])


def test_a_part_that_was_renamed_says_so(refusal, folder):
    assert "its name must end" in refusal(write_parts(folder)[0].rename(folder / "model.gguf"))


def test_an_alignment_that_only_the_first_part_gives_is_refused(refusal, folder):
    parts = write_parts(folder, edit=lambda writer: writer.add_custom_alignment(64))
    assert "general.alignment is 64" in refusal(parts[0])
