"""A checkpoint that says what it is told, and chat templates in each format of tool calls.

Its one attention head looks a fixed distance back, so it repeats the end of its prompt. The
templates put the variable `script` there.
"""

import json

import numpy as np
import safetensors.numpy
import tokenizers

DISTANCE = 400
END = "<|end|>"
SPECIAL = [END, "<|pad|>", "[TOOL_CALLS]", "[ARGS]", "<|python_tag|>", "[THINK]", "[/THINK]"]
SPECIAL += ["｜DSML｜"]
ADDED = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
WIDTH = 128
THETA = 10000.0


def make_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    model = tokenizers.models.BPE({token: index for index, token in enumerate(alphabet)}, [])
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(ADDED)
    return tokenizer


TOKENIZER = make_tokenizer()


def count(text):
    return len(TOKENIZER.encode(text).ids)


def make_weights(vocabulary):
    """The first half of the residual has a constant and a token's code; the second, the copy."""
    half = WIDTH // 2
    codes = np.random.default_rng(0).choice([-1.0, 1.0], (vocabulary, half))
    codes[:, 0] = 1
    angles = (DISTANCE - 1) * THETA ** (-np.arange(half) / half)
    query, key, zero = np.zeros((3, WIDTH, WIDTH))
    query[:, 0] = 10 * np.concatenate([np.cos(angles), -np.sin(angles)])
    key[:half, 0] = 10
    layer = {
        "self_attn.q_proj": query,
        "self_attn.k_proj": key,
        "self_attn.v_proj": np.eye(WIDTH),
        "self_attn.o_proj": np.eye(WIDTH, k=-half),
        "input_layernorm": np.ones(WIDTH),
        "post_attention_layernorm": np.ones(WIDTH),
    } | {f"mlp.{name}_proj": zero for name in ("gate", "up", "down")}
    weights = {f"model.layers.0.{name}": weight for name, weight in layer.items()}
    weights["model.embed_tokens"] = np.hstack([codes, 0 * codes])
    weights["model.norm"] = np.ones(WIDTH)
    weights["lm_head"] = np.hstack([0 * codes, codes])
    return {f"{name}.weight": weight.astype(np.float32) for name, weight in weights.items()}


def write_parrot(folder):
    vocabulary = TOKENIZER.get_vocab_size()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "rope_theta": THETA,
        "eos_token_id": TOKENIZER.token_to_id(END),
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text('{"temperature": 0}')
    TOKENIZER.save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(make_weights(vocabulary), folder / "model.safetensors")
    return folder


def saying(text, opening="", **variables):
    """The fields that have it say `text`, if its template then ends the prompt with `opening`."""
    padding = DISTANCE - count(text + END + opening)
    assert padding >= 0
    return {"chat_template_kwargs": {"script": text + END + "<|pad|>" * padding, **variables}}


def template(calls, opening=""):
    """`calls` writes the tool calls of the message `m`."""
    return (
        "{% if tools %}[tools]{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}[{{ m.role }}]"
        "{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}{{ m.content }}"
        "{% if m.tool_calls %}" + calls + "{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{{ script }}" + opening + "{% endif %}"
    )


def each_call(body):
    return "{% for c in m.tool_calls %}{% set f = c.function %}" + body + "{% endfor %}"


TEMPLATES = {
    # The model opens its own reasoning.
    "hermes": template(
        each_call("<tool_call>{{ f | tojson }}</tool_call>"),
        "{% if enable_thinking is false %}<think></think>{% endif %}",
    ),
    # The template opens it, if asked to, and takes only some efforts.
    "qwen3_xml": template(
        each_call(
            "<tool_call><function={{ f.name }}>{% for key, value in f.arguments.items() %}"
            "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>"
        ),
        "{% if enable_thinking %}{% if reasoning_effort is defined %}"
        "{{ {'low': 'L', 'xhigh': 'X'}[reasoning_effort] or raise_exception('bad effort') }}"
        "{% endif %}<think>{% else %}<think></think>{% endif %}",
    ),
    "deepseek_v4": template(
        "<｜DSML｜tool_calls>"
        + each_call(
            '<｜DSML｜invoke name="{{ f.name }}">{% for key, value in f.arguments.items() %}'
            '<｜DSML｜parameter name="{{ key }}" string="true">{{ value }}</｜DSML｜parameter>'
            "{% endfor %}</｜DSML｜invoke>"
        )
        + "</｜DSML｜tool_calls>"
    ),
    "llama3_json": template(
        "{% if m.tool_calls | length > 1 %}{{ raise_exception('one call only') }}{% endif %}"
        + each_call("{{ {'name': f.name, 'parameters': f.arguments} | tojson }}")
    ),
    "mistral (a list)": template(
        each_call("{% if c.id | length != 9 %}{{ raise_exception('bad id') }}{% endif %}")
        + "[TOOL_CALLS]{{ m.tool_calls | map(attribute='function') | list | tojson }}"
    ),
    "mistral (with [ARGS])": template(
        each_call("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"),
        "{# Reasoning stands in [THINK]. #}",
    ),
}
