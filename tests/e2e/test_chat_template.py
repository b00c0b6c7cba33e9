"""Chat templates give the same text as transformers' apply_chat_template."""

import json
import shutil
import subprocess

import pytest
import template_cases as cases
from gguf_files import write_gguf
from hub_files import download
from launch import SMOL
from transformers import AutoTokenizer

pytestmark = pytest.mark.hub

TURNS = [
    {"role": "user", "content": "Hi there"},
    {"role": "assistant", "content": "<think>hm</think> Hello, 世界"},
    {"role": "user", "content": " And then?\n"},
]
TOOLS = [{"type": "function", "function": {"name": "tide", "description": "<Marées> & more"}}]


class RefusedError(Exception):
    pass


@pytest.fixture(scope="module")
def smol():
    return download(SMOL, "*token*.json")


@pytest.fixture(scope="module")
def reference(smol):
    return AutoTokenizer.from_pretrained(smol)


@pytest.fixture(scope="module")
def render(keel):
    """render(model, messages, ...) takes the keywords of apply_chat_template."""
    program = keel.parent / "tests/render_chat"
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def ask(model, messages, chat_template=None, continue_final_message=False, **variables):
            job = {
                "model": str(model),
                "variables": {"messages": messages, **variables},
                "continue": continue_final_message,
            }
            if chat_template is not None:
                job["template"] = chat_template
            driver.stdin.write(json.dumps(job).encode() + b"\n")
            driver.stdin.flush()
            answer = json.loads(driver.stdout.readline())
            if "error" in answer:
                raise RefusedError(answer["error"])
            return answer["text"]

        yield ask


@pytest.fixture
def agree(render, smol, reference):
    """Asserts that both sides give one text, and returns it."""

    def check(messages, model=smol, **options):
        tokenizer = reference if model == smol else AutoTokenizer.from_pretrained(model)
        expected = tokenizer.apply_chat_template(messages, tokenize=False, **options)
        assert render(model, messages, **options) == expected
        return expected

    return check


@pytest.fixture
def smol_with(smol, tmp_path):
    """A copy with more files, and changes to tokenizer_config.json, where None removes a key."""

    def make(files=(), **changes):
        for name in ("config.json", "tokenizer.json"):
            shutil.copyfile(smol / name, tmp_path / name)
        config = json.loads((smol / "tokenizer_config.json").read_text()) | changes
        config = {key: value for key, value in config.items() if value is not None}
        for name, text in {"tokenizer_config.json": json.dumps(config), **dict(files)}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return tmp_path

    return make


@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
@pytest.mark.parametrize("prompt", [False, True])
def test_real_template(agree, system, prompt):
    agree(system + TURNS, add_generation_prompt=prompt)


@pytest.mark.parametrize(
    "template",
    ["{{ [" + line + "] }}" for line in cases.EXPRESSIONS] + cases.WHITESPACE + cases.STATEMENTS,
)
def test_language(agree, template):
    agree(cases.MESSAGES, chat_template=template, **cases.VARIABLES)


@pytest.mark.parametrize("template", cases.FAILURES)
def test_fails_where_transformers_does(render, smol, reference, template):
    options = {"chat_template": template, **cases.VARIABLES}
    with pytest.raises(Exception):  # noqa: B017 - Jinja lets any of Python's errors through
        reference.apply_chat_template(cases.MESSAGES, tokenize=False, **options)
    with pytest.raises(RefusedError, match="line 1: "):
        render(smol, cases.MESSAGES, **options)


def test_reverse_slice_and_generation_block(agree, smol_with):
    template = """
{%- set ns = namespace(last_user=-1) %}
{%- for message in messages[::-1] if message.role == 'user' and ns.last_user < 0 %}
    {%- set ns.last_user = messages.index(message) %}
{%- endfor %}
{%- for message in messages %}
<|im_start|>{{ message.role }}{{ '*' if loop.index0 == ns.last_user }}
    {% if message.role == 'assistant' %}
        {% generation %}{{ message.content.split('</think>')[-1].lstrip() }}{% endgeneration %}
    {% else %}
        {{- message.content }}
    {% endif %}
{{ eos_token }}
{% endfor %}"""
    text = agree(TURNS, smol_with(chat_template=template))
    assert "user*\n And then?" in text and "think" not in text


def test_tojson_leaves_html_and_accents_alone(agree):
    assert "<Marées> & more" in agree(TURNS, chat_template="{{ tools | tojson }}", tools=TOOLS)


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
SOURCES = {
    "file wins": ({"chat_template.jinja": "file"}, "config", "file", "file"),
    "file alone": ({"chat_template.jinja": "\ufeffa\r\nb\r\n"}, None, "\ufeffa\nb", "\ufeffa\nb"),
    "named list": ({}, NAMED, "plain", "tools"),
    "named files": (
        {"chat_template.jinja": "plain", "additional_chat_templates/tool_use.jinja": "tools"},
        "config",
        "plain",
        "tools",
    ),
    "config wins": ({"chat_template.json": '{"chat_template": "old"}'}, "new", "new", "new"),
}


@pytest.mark.parametrize(("files", "config", "plain", "with_tools"), SOURCES.values(), ids=SOURCES)
def test_precedence(agree, smol_with, files, config, plain, with_tools):
    model = smol_with(files, chat_template=config)
    assert agree(TURNS, model) == plain
    assert agree(TURNS, model, tools=TOOLS) == with_tools
    assert agree(TURNS, model, tools=TOOLS, chat_template="override") == "override"


def test_processor_file_is_the_last_resort(render, smol_with):
    with pytest.raises(RefusedError, match="no chat template"):
        render(smol_with(chat_template=None), TURNS)
    model = smol_with({"chat_template.json": '\ufeff{"chat_template": "old"}'}, chat_template=None)
    assert render(model, TURNS) == "old"


def test_a_broken_template_has_no_fallback(render, smol_with):
    with pytest.raises(RefusedError, match=r"chat_template\.jinja.*line 2"):
        render(smol_with({"chat_template.jinja": "\n{% if %}"}), TURNS)


TOKENS = "{{ [bos_token, eos_token, pad_token, image_token, audio_token, add_bos_token] }}"


@pytest.mark.parametrize("legacy", [{}, {"added_tokens_decoder": None}])
def test_special_tokens(agree, smol_with, legacy):
    model = smol_with(
        {"special_tokens_map.json": json.dumps({"eos_token": {"content": "<reponame>"}})},
        chat_template=TOKENS,
        bos_token={"__type": "AddedToken", "content": "<filename>"},
        image_token="<gh_stars>",
        extra_special_tokens={"audio_token": "<issue_start>"},
        add_bos_token=False,
        **legacy,
    )
    assert ("<reponame>" in agree(TURNS, model)) == bool(legacy)
    assert "mine" in agree(TURNS, model, bos_token="mine")


def test_gguf(render, agree, smol, tmp_path):
    path = write_gguf(smol, tmp_path / "smol.gguf", pre="smollm", weights=False)
    for options in ({}, {"chat_template": "{{ bos_token }} {{ eos_token }}"}):
        assert render(path, TURNS, **options) == agree(TURNS, **options)


@pytest.mark.parametrize(
    ("template", "content"),
    [
        (None, "The tide is "),
        ("{{ messages[-1].content | trim }}<end>", " The tide is "),
        ("{{ messages[-1].content | map(attribute='text') | join }}.", [{"text": "a "}, {"x": 1}]),
    ],
)
def test_continue_final_message(agree, template, content):
    messages = [*TURNS, {"role": "assistant", "content": content}]
    agree(messages, chat_template=template, continue_final_message=True)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a", {"add_generation_prompt": True}),
        ("a", {"chat_template": "{{ messages[0].content }}"}),
        (None, {}),
        ([{"type": "image"}], {}),
    ],
)
def test_nothing_to_continue(render, smol, content, options):
    messages = [*TURNS, {"role": "assistant", "content": content}]
    with pytest.raises(RefusedError, match="continue_final_message"):
        render(smol, messages, continue_final_message=True, **options)
