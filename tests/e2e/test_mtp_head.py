"""The MTP head's logits against a PyTorch forward pass, through tests/models/driver."""

import json
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch
from exl3_files import Exl3
from gguf_files import write_gguf
from launch import PATIENCE
from mtp_reference import FlashNextHead, Head
from parity import FLOAT32_TOLERANCE, Mismatch, load_reference
from quantized_files import Fp8, write_quantized
from qwen_models import HYBRID, HYBRID_MOE, one_by_one, random_head
from sparse_models import FLASH_NEXT, random_flash_head, sparse_weights
from text_driver import find_driver, spell
from tiny_models import random_prompt, random_weights, rounded, write_folder
from word_packers import Gptq

TEXT = random_prompt(160)
WRONG = [300, 301, 302]  # drafts that the text does not go on with


class Script:
    """Steps for the driver. Each guess notes the tokens that were kept before it, and its own."""

    def __init__(self, *chunks):
        self.lines, self.guesses, self.kept, self.replayed = [], [], 0, 0
        for size in chunks:
            self.lines.append(f"prompt {self.kept} {spell(TEXT[self.kept :][:size])}")
            self.kept += size

    def speculate(self, accepted):
        """Guesses three tokens, and verifies three drafts, of which `accepted` are right."""
        tokens = TEXT[self.kept :][: 1 + accepted] + WRONG[accepted:]
        self.guesses.append((TEXT[: self.kept], tokens[:3]))
        self.lines.append(f"guess {self.kept} {spell(tokens[:3])}")
        self.lines.append(f"verify {self.kept} {self.replayed} {spell(tokens)}")
        self.kept += 1 + accepted
        self.replayed = accepted
        return self

    def expected_by(self, head):
        logits = torch.cat([head.guess(kept, tokens) for kept, tokens in self.guesses])
        return logits.float().log_softmax(-1).numpy()


SCRIPTS = {
    "first token": Script(1).speculate(0).speculate(2).speculate(0),
    "chunks": Script(128, 1).speculate(3).speculate(0).speculate(1).speculate(0),
}


@pytest.fixture(scope="module", params=[HYBRID, HYBRID_MOE], ids=["dense", "moe"])
def checkpoint(request, tmp_path_factory):
    """The head lies in a file that the index does not list."""
    config = request.param
    weights = rounded(random_weights(config), "BF16")
    folder = write_folder(tmp_path_factory.mktemp("mtp"), config, weights, shards=2)
    head = one_by_one(rounded(random_head(config), "BF16"))
    safetensors.torch.save_file(head, folder / "model_mtp.safetensors")
    return folder, head


@pytest.fixture
def logprobs(drive, checkpoint):
    return lambda script, dtype, model=checkpoint[0]: drive(script, dtype, model)


@pytest.fixture
def drive(pytestconfig, device):
    def run(script, dtype, model):
        done = subprocess.run(
            [find_driver(pytestconfig, "model_driver"), model, device, dtype, "mtp"],
            input="\n".join(script.lines),
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        return torch.tensor(np.loadtxt(done.stdout.splitlines())).log_softmax(-1).numpy()

    return run


def check(seen, expected):
    assert expected.std(1).mean() > 1, "flat logits would hide a fault"
    worst = np.abs(seen - expected).max()
    print(f"largest error {worst:.2e}")
    if not worst <= FLOAT32_TOLERANCE:
        raise Mismatch(f"the head's logprobs are off by {worst:.2e}")


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_float32(logprobs, checkpoint, script):
    folder, weights = checkpoint
    check(logprobs(script, "float32"), script.expected_by(Head(load_reference(folder), weights)))


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_flash_next(drive, tmp_path, script):
    weights, head = sparse_weights(FLASH_NEXT), random_flash_head(FLASH_NEXT)
    seen = drive(script, "float32", write_folder(tmp_path / "whole", FLASH_NEXT, weights | head))
    model = load_reference(write_folder(tmp_path, FLASH_NEXT, weights))
    check(seen, script.expected_by(FlashNextHead(model, head, FLASH_NEXT)))


def test_head_in_a_gguf_file(logprobs, checkpoint, tmp_path):
    config = json.loads((checkpoint[0] / "config.json").read_text())
    config |= {"layer_types": None, "full_attention_interval": 2, "mtp_num_hidden_layers": 1}
    weights, head = random_weights(config), random_head(config)
    whole = write_folder(tmp_path / "whole", config, weights | head)
    file = write_gguf(whole, tmp_path / "model.gguf", "F32")
    reference = Head(load_reference(write_folder(tmp_path, config, weights)), one_by_one(head))
    script = SCRIPTS["first token"]
    check(logprobs(script, "float32", file), script.expected_by(reference))


@pytest.mark.parametrize("packer", [Exl3(), Gptq(symmetric=False), Fp8()], ids=str)
def test_quantized_head(logprobs, checkpoint, tmp_path, packer):
    """Its first projection is cut in two, each half with the scales of its own columns."""
    config = json.loads((checkpoint[0] / "config.json").read_text())
    weights = random_weights(config) | checkpoint[1]

    def choose(name):
        return packer if name.startswith("mtp.") and "in_proj" not in name else None

    folder, values = write_quantized(tmp_path, config, weights, choose, packer.config)
    stored = safetensors.torch.load_file(values / "model.safetensors")
    reference = Head(load_reference(values), {name: stored[name] for name in checkpoint[1]})
    script = SCRIPTS["first token"]
    check(logprobs(script, "float32", folder), script.expected_by(reference))


def test_as_served(logprobs, checkpoint):
    """By the median, since rounding may change the experts of one of so few rows."""
    folder, weights = checkpoint
    script = SCRIPTS["chunks"]
    exact = script.expected_by(Head(load_reference(folder), weights))
    theirs = script.expected_by(Head(load_reference(folder, torch.bfloat16), weights))
    ratio = np.median(abs(logprobs(script, "bfloat16") - exact)) / np.median(abs(theirs - exact))
    print(f"the median error is {ratio:.2f} of PyTorch's in bfloat16")
    assert ratio <= 2


class SeesPositionZero(Head):
    """Attends to a pair for the first token too, which has no hidden state before it."""

    def forward(self, embeddings, hidden):
        first = self.model.model.embed_tokens(torch.tensor(TEXT[:1]))
        return super().forward(torch.cat([first, embeddings]), torch.cat([0 * first, hidden]))


class SwapsItsInputs(Head):
    def forward(self, embeddings, hidden):
        return super().forward(hidden, embeddings)


class SkipsTheFinalNorm(Head):
    def __init__(self, model, weights):
        model.model.norm = torch.nn.Identity()
        super().__init__(model, weights)


@pytest.mark.parametrize("fault", [SeesPositionZero, SwapsItsInputs, SkipsTheFinalNorm])
def test_planted_faults_fail_the_check(logprobs, checkpoint, fault):
    folder, weights = checkpoint
    script = SCRIPTS["first token"]
    with pytest.raises(Mismatch):
        check(
            logprobs(script, "float32"), script.expected_by(fault(load_reference(folder), weights))
        )
