"""DeepSeek-V4's prompt format, for which it publishes no template."""

import pytest
from api_support import user
from sparse_models import DEEPSEEK
from tiny_models import write_folder
from tool_support import prompt_of

BEGIN, END = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
USER, ASSISTANT = "<｜User｜>", "<｜Assistant｜>"
ENCODER = r"""
REASONING_EFFORT_MAX = (
    "Think "
    "\"hard\".\n\n"
)
TOOLS_TEMPLATE = QUOTES## Use <{dsml_token}x> after \
{thinking_end_token}
{tool_schemas}
Done.QUOTES
""".replace("QUOTES", '"' * 3)
TOOLS = [{"type": "function", "function": {"name": name}} for name in "fg"]
SCHEMAS = '{"name": "f"}\n{"name": "g"}'
THINKS = {"chat_template_kwargs": {"thinking": True}}


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("deepseek"), DEEPSEEK)
    (folder / "encoding").mkdir()
    (folder / "encoding" / "encoding_dsv4.py").write_text(ENCODER)
    with serve(folder) as started:
        assert "tool calls: deepseek_v4; reasoning: <think>" in started.log
        yield started


def test_earlier_reasoning_is_dropped(server):
    answer = {"role": "assistant", "content": "B", "reasoning_content": "Hm."}
    messages = [{"role": "system", "content": "S"}, user("A"), answer, user("C"), user("D")]
    chat = f"S{USER}A{ASSISTANT}</think>B{END}{USER}C\n\nD{ASSISTANT}"
    assert prompt_of(server, messages) == f"{BEGIN}{chat}</think>"
    assert prompt_of(server, messages, **THINKS) == f"{BEGIN}{chat}<think>"
    hardest = prompt_of(server, messages, reasoning_effort="max")
    assert hardest == f'{BEGIN}Think "hard".\n\n{chat}<think>'


def test_calls_keep_their_reasoning_and_results_their_order(server):
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in {"f": '{"a": "é\\"", "b": [1, null]}', "g": "{}"}.items()
    ]
    messages = [
        user("A"),
        {"role": "assistant", "content": "B", "reasoning_content": "Hm.", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "gf"),
    ]
    assert prompt_of(server, messages, tools=TOOLS, **THINKS) == (
        f"{BEGIN}\n\n## Use <｜DSML｜x> after </think>\n{SCHEMAS}\nDone."
        f"{USER}A{ASSISTANT}<think>Hm.</think>B\n\n"
        '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="f">\n'
        '<｜DSML｜parameter name="a" string="true">é"</｜DSML｜parameter>\n'
        '<｜DSML｜parameter name="b" string="false">[1, null]</｜DSML｜parameter>\n'
        '</｜DSML｜invoke>\n<｜DSML｜invoke name="g">\n\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>'
        f"{END}{USER}<tool_result>F</tool_result>\n\n<tool_result>G</tool_result>{ASSISTANT}<think>"
    )


def test_without_the_encoder_tools_are_still_described(serve, tmp_path):
    with serve(write_folder(tmp_path, DEEPSEEK)) as server:
        assert "in Keel's own words" in server.log
        prompt = prompt_of(server, [user("A")], tools=TOOLS)
    assert "<｜DSML｜tool_calls>" in prompt and SCHEMAS in prompt
