"""Small, sound inputs for the multipart and request targets."""

import json


def form(*parts):
    body = "".join(
        f"--b\r\nContent-Disposition: form-data; {header}\r\n\r\n{content}\r\n"
        for header, content in parts
    )
    return body + "--b--\r\n"


def multipart():
    sound = ('name="file"; filename="a\\".wav"\r\nContent-Type: audio/wav', "RIFF\r\n--\r\n-")
    yield ["multipart/form-data; boundary=b", form(("name=model", "m"), sound)]
    yield [
        'Multipart/Form-Data; charset=utf-8; boundary="b"',
        "preamble\r\n"
        + form(
            ('name="a[]"', "0.5"),
            ('name="a[]"\r\nContent-Transfer-Encoding: 8bit', "true"),
            ("name=file; filename*=d", ""),
        ),
    ]


def request():
    user = {"role": "user", "content": "Ça va?"}
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a": [1, null]}'}}
    parts = [{"type": "text", "text": "a"}, {"type": "refusal", "refusal": "b"}]
    for body in (
        {"messages": [user], "temperature": 0.7, "top_k": 5, "seed": -1, "n": 2, "other": {}},
        {"messages": [user], "stop": ["aab"], "logit_bias": {"7": -2.5}, "stop_token_ids": [3]},
        {"messages": [user], "chat_template_kwargs": {"opening": [1e3]}, "tool_choice": "none"},
        {"messages": [{"role": "assistant", "reasoning": "r", "tool_calls": [call]}]},
        {"messages": [{"role": "developer", "content": parts}], "continue_final_message": True},
        {"prompt": [1, 2], "max_tokens": 4, "min_tokens": 1, "prompt_logprobs": 2, "priority": 1},
        {"prompt": [1], "use_beam_search": True, "n": 2, "length_penalty": 1.5, "cache_salt": "s"},
    ):
        yield [json.dumps(body, ensure_ascii=False)]
