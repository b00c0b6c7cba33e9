"""One model in several processes: tensor, expert and pipeline parallelism."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from api_support import user
from exl3_files import Exl3
from gguf_files import write_gguf
from launch import SMOL, left_in_shared_memory
from parity import FLOAT32_TOLERANCE, check_float32, observe
from pictures import TEMPLATE, drawing, part, picture_config, text
from quantized_files import MXFP4, Compressed, Fp8, write_quantized
from qwen_models import HYBRID, HYBRID_MOE, QWEN3_MOE, one_by_one
from sparse_models import DEEPSEEK, FLASH_NEXT, sparse_weights
from tiny_models import FAMILIES, random_prompt, random_weights, write_folder
from word_packers import Gptq

PROMPT = random_prompt(150)
WIDE = {"intermediate_size": 512, "moe_intermediate_size": 256, "head_dim": 128}
CONFIGS = FAMILIES | {
    # Two ranks cannot have equal shares of these.
    "odd": FAMILIES["llama"]
    | {"intermediate_size": 101, "head_dim": 40, "attention_bias": True, "mlp_bias": True}
    | {"hidden_size": 192, "num_attention_heads": 6, "num_key_value_heads": 3},
    "wide": FAMILIES["qwen2"] | WIDE,
    "moe": QWEN3_MOE,
    "wide-moe": QWEN3_MOE | WIDE | {"num_experts": 4},
    "hybrid": HYBRID,
    "hybrid-moe": HYBRID_MOE,
    "flash-next": FLASH_NEXT,
    "deepseek": DEEPSEEK | {"num_hash_layers": 3},
}
EXPERTS = "--enable-expert-parallel"


@pytest.fixture
def divided(serve, device):
    """divided(model, shares, stages, *flags) is a server whose ranks share a core or a card."""

    def start(model, shares, stages, *flags):
        if device != "cpu":
            # NCCL refuses ranks that share a card, and is slow to say so.
            cards = f"{device}:{','.join('0' * shares * stages)}"
            flags = ("--device", cards, "--skip-kernels", "nccl", *flags)
        return serve(model, "-tp", shares, "-pp", stages, "--threads", 1, *flags)

    return start


def followers_of(server):
    pid = server.process.pid
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(
    ("family", "shares", "stages", "flags"),
    [
        ("llama", 2, 1, ()),
        ("qwen3", 4, 1, ()),  # each key head is on two ranks
        ("odd", 2, 1, ()),
        ("mistral", 1, 2, ()),
        ("qwen2", 2, 2, ()),
        ("moe", 2, 1, ()),
        ("moe", 4, 1, (EXPERTS,)),
        ("hybrid", 2, 1, ()),
        ("hybrid", 1, 3, ()),  # one stage has only pages, and two have only slots
        ("hybrid-moe", 4, 1, ()),
        ("hybrid-moe", 2, 2, (EXPERTS,)),
        ("flash-next", 4, 1, ()),
        ("flash-next", 2, 2, (EXPERTS,)),
        ("deepseek", 2, 1, ()),
        ("deepseek", 2, 2, (EXPERTS, "--n-cpu-moe", 2)),
    ],
)
def test_ranks_match_transformers_and_one_rank(
    serve, divided, tmp_path, family, shares, stages, flags
):
    folder = write_folder(tmp_path, CONFIGS[family], sparse_weights(CONFIGS[family]))
    with divided(folder, shares, stages, "--dtype", "float32", *flags) as server:
        assert len(followers_of(server)) == shares * stages - 1
        seen = observe(server, PROMPT)
    check_float32(seen, folder)
    with serve(folder, "--dtype", "float32") as server:
        alone = observe(server, PROMPT)
    assert seen.tokens == alone.tokens
    # Stages alone change no sum.
    assert np.abs(seen.logprobs - alone.logprobs).max() <= (FLOAT32_TOLERANCE if shares > 1 else 0)


@pytest.mark.parametrize(
    ("family", "packer", "flags", "kernel"),
    [
        ("wide", Compressed(num_bits=4, group_size=32, symmetric=False), (), "256x256 int4_zero"),
        ("wide", Exl3(), (), "trellis 256x256"),
        ("wide-moe", Exl3(), (), "trellis 4 of 128x256"),
        ("wide-moe", Exl3(), (EXPERTS,), "trellis 2 of 256x256"),
        ("wide-moe", Fp8(), (), "experts 4 of 128x256 fp8"),
        ("wide-moe", MXFP4, (EXPERTS,), "experts 2 of 256x256 mxfp4"),
        (
            "wide-moe",
            Gptq(size=32, symmetric=False, scatters=True),
            (),
            "4 of 128x256 int4_zero +order",
        ),
    ],
)
def test_shares_of_quantized_weights(divided, tmp_path, family, packer, flags, kernel):
    weights = one_by_one(random_weights(CONFIGS[family]))
    folder, values = write_quantized(
        tmp_path, CONFIGS[family], weights, lambda _: packer, packer.config
    )
    with divided(folder, 2, 1, "--dtype", "float32", *flags) as server:
        assert kernel in server.log
        # A share of scattered columns is no whole number of groups.
        assert ("widened" in server.log) == ("+order" in kernel)
        check_float32(observe(server, PROMPT), values)


def test_scattered_groups_that_only_some_shares_cut(divided, tmp_path):
    """Those ranks widen their columns into the first order, so the last rank must too."""
    config, packer = QWEN3_MOE | {"moe_intermediate_size": 96}, Gptq(size=32, scatters=True)
    weights = one_by_one(random_weights(config))
    folder, values = write_quantized(tmp_path, config, weights, lambda _: packer, packer.config)
    with divided(folder, 4, 1, "--dtype", "float32") as server:
        check_float32(observe(server, PROMPT), values)


def test_shares_of_a_gguf_file(serve, divided, tmp_path):
    folder = write_folder(tmp_path, CONFIGS["wide-moe"])
    file = write_gguf(folder, tmp_path / "model.gguf", "Q8_0", pre="gpt-2")
    with serve(file, "--dtype", "float32") as one, divided(file, 2, 1, "--dtype", "float32") as two:
        difference = observe(one, PROMPT).logprobs - observe(two, PROMPT).logprobs
        assert "experts 4 of 128x256 int8" in two.log
    assert np.abs(difference).max() <= FLOAT32_TOLERANCE


@pytest.mark.parametrize(("shares", "stages"), [(2, 1), (4, 1), (2, 2)])
def test_ranks_are_exact(divided, tmp_path, shares, stages):
    """Whole prompts are summed in slices, and single rows at once."""
    folder = write_folder(tmp_path, HYBRID_MOE)
    prompts = [PROMPT[start:] for start in range(0, 140, 35)] + [PROMPT[:140]]

    def answer(server, prompt):
        fields = {
            "max_tokens": 12,
            "temperature": 1,
            "seed": 1,
            "n": 2,
            "logprobs": 3,
            "ignore_eos": True,
        }
        return server.complete(prompt, **fields)["choices"]

    with divided(
        folder, shares, stages, "--quantization", "int8", "--no-enable-prefix-caching"
    ) as server:
        alone = [answer(server, prompt) for prompt in prompts]
    drafts = ("--speculative-config", '{"method": "ngram"}')
    small = ("--max-num-batched-tokens", 70, "--max-num-seqs", 4)
    with (
        divided(folder, shares, stages, "--quantization", "int8", *small, *drafts) as server,
        ThreadPoolExecutor(len(prompts)) as pool,
    ):
        for _ in ("computed", "cached"):
            assert list(pool.map(lambda prompt: answer(server, prompt), prompts)) == alone


@pytest.mark.parametrize(("shares", "stages"), [(2, 1), (1, 2)])
def test_pictures_and_the_draft_head(serve, divided, tmp_path, shares, stages):
    config = picture_config()
    config["text_config"] = config["text_config"] | {"mtp_num_hidden_layers": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ("--load-format", "dummy", "--dtype", "float32", "--chat-template", TEMPLATE)

    def logprobs(server):
        messages = [user([part(drawing(96, 64)), text("ab" * 100)])]
        fields = {"max_tokens": 12, "temperature": 0, "logprobs": True, "ignore_eos": True}
        reply = server.post("/v1/chat/completions", messages=messages, **fields)
        return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]

    with serve(tmp_path, *flags) as server:
        alone = logprobs(server)
    with divided(
        tmp_path, shares, stages, *flags, "--speculative-config", '{"method": "mtp"}'
    ) as server:
        assert logprobs(server) == pytest.approx(alone, abs=FLOAT32_TOLERANCE)
    assert "speculation accepted" in server.log


@pytest.mark.hub
def test_real_weights(divided):
    with divided(SMOL, 2, 1) as server:
        reply = server.complete("The capital of France is", max_tokens=2)
    assert "Paris" in reply["choices"][0]["text"]


def test_a_late_rank_is_waited_for(divided, tmp_path):
    with divided(write_folder(tmp_path, HYBRID), 2, 1) as server, ThreadPoolExecutor(1) as pool:
        expected = observe(server, PROMPT).logprobs
        [follower] = followers_of(server)
        os.kill(follower, signal.SIGSTOP)
        late = pool.submit(observe, server, PROMPT)
        time.sleep(5)
        assert not late.done()
        os.kill(follower, signal.SIGCONT)
        assert (late.result().logprobs == expected).all()
        assert server.stop() == 0
    assert has_ended(follower) and "error" not in server.log


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_dead_rank_ends_the_server(divided, tmp_path, is_busy):
    shared_before = set(os.listdir("/dev/shm"))
    flags = ("--skip-kernels", "card_windows")
    with divided(write_folder(tmp_path, HYBRID), 1, 3, *flags) as server:
        followers = followers_of(server)
        if is_busy:
            body = {"prompt": PROMPT, "max_tokens": 800, "ignore_eos": True, "stream": True}
            with server.http.stream("POST", "/v1/completions", json=body) as reply:
                lines = reply.iter_lines()
                next(lines)
                os.kill(followers[0], signal.SIGKILL)
                assert any('"error"' in line for line in lines)
        else:
            os.kill(followers[0], signal.SIGKILL)
        assert server.process.wait(30) == 1
        server.wait_for_log("exiting, since .*rank 1 has ended")
    assert all(map(has_ended, followers))
    assert not left_in_shared_memory(shared_before)


@pytest.mark.parametrize(
    ("family", "flags", "words"),
    [
        ("llama", "-tp 3", "does not suit attention with 4 heads and 2 key heads"),
        ("llama", "-tp 8", "does not suit attention"),
        ("llama", "-pp 3", "too many for 2 layers"),
        ("llama", "-tp 8 -pp 4", "the limit is 16"),
        ("llama", "-tp 2 --lazy-load", "several ranks serve one model"),
        ("gpt2", "-tp 2", "GPT2LMHeadModel cannot be divided"),
    ],
)
def test_what_cannot_be_divided_is_refused(refusal, tmp_path, device, family, flags, words):
    if device != "cpu":
        pytest.skip("needs a card for each rank")
    assert words in refusal(write_folder(tmp_path, CONFIGS[family]), *flags.split())


def test_another_ranks_failure_is_reported_once(refusal, tmp_path, device):
    if device != "cpu":
        pytest.skip("needs a second card")
    config = CONFIGS["llama"]
    weights = random_weights(config)
    del weights["model.layers.1.mlp.up_proj.weight"]
    line = refusal(write_folder(tmp_path, config, weights), "-pp", 2)
    assert "rank 1: " in line and "model.layers.1.mlp.up_proj.weight" in line
