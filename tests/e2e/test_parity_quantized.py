"""Quantized checkpoints of tiny random weights against transformers on the values they hold."""

import re
from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest
import torch
import transformers
from exl3_files import Exl3
from gguf_files import write_gguf
from parity import check_float32, check_served, observe, with_fp8_inputs
from quantized_files import MXFP4, Compressed, Fp8, write_quantized
from qwen_models import HYBRID, HYBRID_MOE, QWEN3_MOE, one_by_one
from tiny_models import FAMILIES, random_prompt, random_weights, write_folder
from word_packers import Awq, Gptq

PROMPT = random_prompt(150)
ASYMMETRIC = Compressed(num_bits=4, group_size=32, symmetric=False)
SCATTERED = Gptq(size=32, symmetric=False, scatters=True)
W8A8_KERNELS = ("wgmma_w8a8", "mma_w8a8")
# GGUF describes a hybrid's layers by an interval, and its K formats need rows of 256.
WIDE = {"intermediate_size": 512, "moe_intermediate_size": 256}
INTERVAL = {"layer_types": None, "full_attention_interval": 2, "num_hidden_layers": 2}
CONFIGS = {
    "llama": FAMILIES["llama"] | WIDE,
    "qwen2": FAMILIES["qwen2"] | WIDE,
    "odd": FAMILIES["llama"]
    | {"vocab_size": 301, "hidden_size": 72, "intermediate_size": 100, "head_dim": 40}
    | {"num_attention_heads": 3, "num_key_value_heads": 1}
    | {"attention_bias": True, "mlp_bias": True},
    "gpt2": FAMILIES["gpt2"] | {"n_inner": 512},
    "moe": QWEN3_MOE | WIDE | {"num_experts": 4},
    "hybrid": HYBRID | WIDE | INTERVAL,
    "hybrid-moe": HYBRID_MOE | WIDE | INTERVAL | {"num_experts": 4},
    "like-shared": HYBRID_MOE
    | WIDE
    | INTERVAL
    | {"num_experts": 4, "shared_expert_intermediate_size": 256},
    # Rounding can change a row's choice of experts, which swamps every other error. Not so here.
    "every-expert": QWEN3_MOE | WIDE | {"num_experts": 3},
}


@pytest.fixture
def run(serve):
    def observe_once(model, *flags, kernels=(), warning=None):
        with serve(model, *flags) as server:
            assert warning in server.log if warning else "warning" not in server.log
            for kernel in kernels:
                server.wait_for_log(f"kernel for {kernel}")
            return observe(server, PROMPT)

    return observe_once


@pytest.fixture
def steady(device):
    """The families on which a 16-bit dtype is held to twice transformers' own error.

    In a mixture, rounding changes some rows' experts. In a hybrid, a CPU's int8 inputs alone come
    to 1.75 to 2.07 times that error, whatever the format of the weights.
    """
    return {"llama", "qwen2", "gpt2", "every-expert"} | (set() if device == "cpu" else {"hybrid"})


def write(folder, family, choose, quantization_config):
    weights = one_by_one(random_weights(CONFIGS[family]))
    return write_quantized(folder, CONFIGS[family], weights, choose, quantization_config)


CASES = {
    "asymmetric": ("llama", ASYMMETRIC, "linear 512x256 int4_zero"),
    "asymmetric-hybrid": ("hybrid", ASYMMETRIC, "linear 1544x256 int4_zero"),
    "asymmetric-experts": ("hybrid-moe", ASYMMETRIC, "experts 4 of 256x256 int4_zero"),
    "symmetric": ("llama", Compressed(num_bits=4, group_size=128), "linear 512x256 int4 "),
    "8-bit": (
        "every-expert",
        Compressed(num_bits=8, strategy="channel", symmetric=False),
        "experts 3 of 256x256 int8_zero",
    ),
    "gptq": ("qwen2", Gptq(), r"linear 512x256 int4 \S+ \+bias"),
    "gptq-scattered": ("qwen2", SCATTERED, r"linear 512x256 int4_zero \S+ \+order"),
    "gptq-scattered-experts": ("every-expert", SCATTERED, r"experts 3 .* int4_zero \+order"),
    "gptq-scattered-hybrid": ("hybrid-moe", SCATTERED, r"experts 1 .* int4_zero \+order"),
    "awq": ("every-expert", Awq(), "experts 3 of 256x256 int4_zero"),
    "fp8": ("every-expert", Fp8(), "experts 3 of 256x256 fp8"),
    "mxfp4": ("every-expert", MXFP4, "experts 3 of 256x256 mxfp4"),
}


@pytest.mark.parametrize("name", CASES)
def test_safetensors(run, serve, steady, tmp_path, name):
    family, packer, kernel = CASES[name]
    folder, values = write(tmp_path, family, lambda _: packer, packer.config)
    check_float32(run(folder, "--dtype", "float32", kernels=[kernel]), values)
    if family in steady:
        flags = ()
        if name == "fp8":
            with serve(folder) as server:
                flags = ("--skip-kernels", *W8A8_KERNELS) if "w8a8" in server.log else ()
        check_served(run(folder, *flags, kernels=[kernel]), values)


def skip_unless_it_runs(kernel, server):
    if re.search(rf"\b{kernel}: no (FP8 units|warpgroup multiply)|: dot_\w+ ", server.log):
        pytest.skip(f"this card or this build cannot run {kernel}")


@pytest.mark.parametrize(
    ("packer", "flags", "kernel"),
    [
        (Fp8(), (), "wgmma_w8a8"),
        (Fp8(), ("--skip-kernels", "wgmma_w8a8", "wgmma"), "mma_w8a8"),
        (Awq(), ("--w4a8",), "wgmma_w4a8"),
        (SCATTERED, ("--w4a8",), "wgmma_w4a8"),
        (ASYMMETRIC, ("--w4a8", "--skip-kernels", "wgmma_w4a8", "wgmma"), "mma_w4a8"),
    ],
)
def test_eight_bit_prompts(serve, device, tmp_path, packer, flags, kernel):
    if device != "cuda":
        pytest.skip("these are NVIDIA's kernels")
    folder, values = write(tmp_path, "qwen2", lambda _: packer, packer.config)
    with serve(folder, *flags) as server:
        skip_unless_it_runs(kernel, server)
        assert server.log.count(f": {kernel} (prompt)") == 4
        assert ("fp8 ones in the prompt rows" in server.log) == kernel.endswith("w8a8")
        check_served(observe(server, PROMPT), values, with_fp8_inputs)


@pytest.mark.parametrize("skipped", [(), ("--skip-kernels", "wgmma_w8a8")], ids=W8A8_KERNELS)
def test_experts_in_eight_bits(serve, device, tmp_path, skipped):
    if device != "cuda":
        pytest.skip("these are NVIDIA's kernels")
    kernel = W8A8_KERNELS[bool(skipped)]
    folder, values = write(tmp_path, "every-expert", lambda _: Fp8(), Fp8().config)
    with serve(folder, *skipped) as server:
        skip_unless_it_runs(kernel, server)
        assert re.search(rf"experts 3 of 256x256 fp8.*: {kernel} \(prompt\)", server.log)
        check_served(observe(server, PROMPT), values, with_fp8_inputs)


def test_w4a8_says_when_it_has_no_effect(run, tmp_path):
    run(write_folder(tmp_path, CONFIGS["llama"]), "--w4a8", warning="--w4a8 has no effect")


@pytest.mark.parametrize("family", ["qwen2", "moe"])
def test_scattered_columns_keep_their_bits_in_any_company(serve, tmp_path, family):
    """The exactness suite's random weights have no order of columns."""
    folder, _ = write(tmp_path, family, lambda _: SCATTERED, SCATTERED.config)
    prompts = [PROMPT[start:] for start in range(0, 140, 20)]
    with serve(folder) as server:
        alone = [observe(server, prompt).logprobs for prompt in prompts]
    with (
        serve(folder, "--max-num-batched-tokens", 37, "--max-num-seqs", 8) as server,
        ThreadPoolExecutor(len(prompts)) as pool,
    ):
        together = pool.map(lambda prompt: observe(server, prompt).logprobs, prompts)
        assert all((a == b).all() for a, b in zip(alone, together, strict=True))


def test_mixed_layers_each_keep_their_format(run, steady, tmp_path):
    eight_bits = Compressed(num_bits=8, group_size=128)
    choices = {"k_proj": None, "v_proj": eight_bits, "in_proj_a": None, "in_proj_b": None}
    groups = {
        f"group_{index}": packer.config["config_groups"]["group_0"]
        for index, packer in enumerate([ASYMMETRIC, eight_bits])
    }
    folder, values = write(
        tmp_path,
        "hybrid",
        lambda name: (choices | {"up_proj": eight_bits}).get(name.split(".")[-2], ASYMMETRIC),
        ASYMMETRIC.config | {"config_groups": groups},
    )
    kernels = [
        "linear 2048x256 int4_zero",
        "linear 512x256 bfloat16",
        "linear 512x256 int8",
        "linear 1536x256 int4_zero",
        "linear 8x256 bfloat16",
        "linear 1024x256 int8 .*swiglu",
    ]
    check_float32(run(folder, "--dtype", "float32", kernels=kernels), values)
    if "hybrid" in steady:
        check_served(run(folder, kernels=kernels), values)


def test_scales_do_not_choose_the_dtype(serve, tmp_path):
    """These are float16, and outnumber the values of the bfloat16 tensors."""
    config, packer = CONFIGS["llama"] | {"vocab_size": 257, "intermediate_size": 4096}, Awq(32)
    folder, _ = write_quantized(
        tmp_path, config, random_weights(config), lambda _: packer, packer.config
    )
    with serve(folder) as server:
        assert "in bfloat16" in server.log


@pytest.mark.parametrize(
    ("packer", "kernel"),
    [
        (ASYMMETRIC, "linear 512x256 int4_zero"),
        (Fp8(), "linear 512x256 fp8"),
        (Exl3(), "trellis .* 3 bits"),
    ],
)
def test_random_weights_take_the_configured_format(run, tmp_path, packer, kernel):
    folder = write_folder(tmp_path, CONFIGS["llama"] | {"quantization_config": packer.config})
    (folder / "model.safetensors").unlink()
    assert -30 < run(folder, "--load-format", "dummy", kernels=[kernel]).logprobs.mean() < -1


def test_a_gate_that_is_plain_widens_its_partner_with_a_warning(run, tmp_path):
    def choose(name):
        return None if "layers.1.mlp.gate_proj" in name else SCATTERED

    folder, values = write(tmp_path, "llama", choose, SCATTERED.config)
    warning = "multiplied together: model.layers.1.mlp.up_proj.weight"
    check_float32(run(folder, "--dtype", "float32", warning=warning), values)


@pytest.mark.parametrize(
    ("family", "codebook", "kernel"),
    [
        ("llama", None, r"512x256 3 bits 3inst \+rms \+swiglu"),
        ("odd", "mcg", r"120x72 4 bits mcg \+rms \+bias"),
        ("hybrid", "mul1", "2048x256 4 bits mul1"),
        ("every-expert", "mul1", r"1 of 256x256 5 bits mul1 \+add"),
        ("hybrid-moe", "mcg", r"2 of 256x256 3 bits mcg \+swiglu"),
        ("like-shared", "mul1", r"3 of 256x256 3 bits mul1 \+swiglu"),
    ],
)
def test_exl3(run, steady, tmp_path, family, codebook, kernel):
    """Layers and experts differ in their bits, and DeltaNet's two small projections stay plain."""

    def choose(name):
        if "in_proj_a" in name or "in_proj_b" in name:
            return None
        return Exl3(5 if "experts.1.down" in name else 4 if "q_proj" in name else 3, codebook)

    weights = one_by_one(random_weights(CONFIGS[family]))
    folder, values = write_quantized(
        tmp_path, CONFIGS[family], weights, choose, Exl3.config, head=Exl3(6, codebook)
    )
    kernels = [f"trellis .*{kernel}", r"trellis \d+x\d+ 6 bits"]
    check_float32(run(folder, "--dtype", "float32", kernels=kernels), values)
    if family in steady:
        check_served(run(folder), values)


def medium_mix(name):
    """As llama.cpp's Q4_K_M, and its fallback for rows that are not whole blocks."""
    if "shared_expert.down_proj" in name:
        return "Q5_0"
    return "Q6_K" if any(part in name for part in ("v_proj", "down_proj", "lm_head")) else "Q4_K"


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *((family, medium_mix) for family in ("llama", "gpt2", "moe", "hybrid", "hybrid-moe")),
        *(("llama", kind) for kind in ("Q4_1", "Q5_0", "IQ4_NL")),
        ("qwen2", "Q5_1"),
        ("every-expert", "Q5_K"),
        ("every-expert", "IQ4_XS"),
        ("every-expert", "MXFP4"),
    ],
)
def test_gguf(run, steady, tmp_path, family, kind):
    source, values = write_folder(tmp_path / "source", CONFIGS[family]), {}
    file = write_gguf(source, tmp_path / "model.gguf", kind, pre="gpt-2", values=values)
    reference = write_folder(
        tmp_path, CONFIGS[family], {n: torch.tensor(v) for n, v in values.items()}
    )
    check_float32(run(file, "--dtype", "float32"), reference)
    if family in steady:
        check_served(run(file), reference)


def test_gguf_with_gate_and_up_experts_together(run, tmp_path):
    folder = write_folder(tmp_path, CONFIGS["moe"])
    file = write_gguf(folder, tmp_path / "model.gguf", "F32", pre="gpt-2", fuses_experts=True)
    assert "blk.0.ffn_gate_up_exps.weight" in {t.name for t in gguf.GGUFReader(file).tensors}
    check_float32(run(file, "--dtype", "float32"), folder)


@pytest.mark.parametrize("family", ["moe", "hybrid"])
def test_transformers_reads_the_same_gguf_file(run, tmp_path, family):
    """So that the tests' writer and Keel cannot share a misreading of the layout."""
    source = write_folder(tmp_path / "source", CONFIGS[family])
    file = write_gguf(source, tmp_path / "model.gguf", "F32", pre="gpt-2")

    def load(folder):
        return transformers.AutoModelForCausalLM.from_pretrained(
            folder, gguf_file=file.name, dtype=torch.float32
        )

    check_float32(run(file, "--dtype", "float32"), tmp_path, load)
