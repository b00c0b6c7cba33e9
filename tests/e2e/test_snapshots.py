"""A hybrid's later turns hit the prefix cache with no setting, and get what they would without."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from qwen_models import HYBRID, random_head
from tiny_models import random_weights, write_folder

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/conversation.py"
# As Qwen's does, it opens <think> for the next turn, and leaves it out of the past ones.
TEMPLATE = (
    "{% for message in messages %}[{{ message.role }}]\n{{ message.content }}\n{% endfor %}"
    "[assistant]\n<think>\n"
)
WORST_DISTANCE = 24 + 64


@pytest.fixture(scope="module", params=[(), ("--speculative-config", '{"method":"mtp"}')], ids=len)
def server(request, serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    config = HYBRID | {"max_position_embeddings": 4096}
    write_folder(folder, config, random_weights(config) | random_head(config))
    with serve(folder, "--chat-template", TEMPLATE, *request.param) as running:
        yield running


def test_each_turn_resumes_near_the_end_of_the_one_before(server):
    def chat(messages, **fields):
        settings = {"max_tokens": 6, "temperature": 0, "logprobs": True, **fields}
        reply = server.post("/v1/chat/completions", messages=messages, **settings)
        usage = reply["usage"]
        return reply["choices"], usage["prompt_tokens"], usage["prompt_tokens_details"]

    messages = []
    before = 0
    for turn in range(6):
        messages.append({"role": "user", "content": f"Question {turn}. " * (9 + turn)})
        choices, tokens, details = chat(messages)
        assert before - WORST_DISTANCE < details["cached_tokens"] <= before
        assert chat(messages, cache_salt=f"cold {turn}") == (choices, tokens, {"cached_tokens": 0})
        messages.append({"role": "assistant", "content": f"Answer {turn}."})
        before = tokens


def test_the_conversation_script(server):
    sizes = ["--repeat-tokens=600", "--turns=12", "--tokens=2400", "--edit-tokens=700"]
    result = subprocess.run(
        [sys.executable, SCRIPT, server.url, *sizes], capture_output=True, text=True, check=True
    )
    assert "(576 cached)" in result.stdout
    rows = re.findall(r"^(\w+) +(\d+) +(\d+) +(\d+) ", result.stdout, re.MULTILINE)
    turns, longest, distance = ({row[0]: int(row[i]) for row in rows} for i in (1, 2, 3))
    assert turns == {"first": 1, "next": 7, "edit": 1, "branch": 6}
    assert longest["branch"] == 2400
    assert max(distance["next"], distance["branch"]) < WORST_DISTANCE
    assert distance["edit"] < 2400 / 12 + WORST_DISTANCE
