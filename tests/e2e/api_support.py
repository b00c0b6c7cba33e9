"""What the tests of the HTTP API and of the commands share."""

import functools
import json
from pathlib import Path

import openai
from huggingface_hub import try_to_load_from_cache

TINY_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
}


def tiny_model(folder, **changes):
    """The arguments that serve random weights, for tests that are not about the text."""
    (folder / "config.json").write_text(json.dumps(TINY_CONFIG | changes))
    return folder, "--load-format", "dummy"


@functools.cache
def sdk(server, key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def complete(server, prompt, **fields):
    """A completion through the official client, greedy unless `fields` say otherwise."""
    return sdk(server).completions.create(
        model=server.model, prompt=prompt, **{"temperature": 0, **fields}
    )


def chat(server, messages, **fields):
    """The same for chat. A string stands for one message from the user."""
    if isinstance(messages, str):
        messages = [user(messages)]
    return sdk(server).chat.completions.create(
        model=server.model, messages=messages, **{"temperature": 0, **fields}
    )


def user(content):
    return {"role": "user", "content": content}


def ids_of(choice):
    """The tokens of a raw completion that asked for logprobs and return_tokens_as_token_ids."""
    return [int(token.removeprefix("token_id:")) for token in choice["logprobs"]["tokens"]]


def generate_ids(server, prompt, **fields):
    reply = server.complete(prompt, logprobs=0, return_tokens_as_token_ids=True, **fields)
    return ids_of(reply["choices"][0])


def cached_folder(server):
    """Where the files of a served hub model are."""
    return Path(try_to_load_from_cache(server.model, "config.json")).parent


def edited_copy(original, folder, files):
    """Makes `folder` a checkpoint like `original`, but with the texts in `files`."""
    for path in original.iterdir():
        if path.name not in files:
            (folder / path.name).symlink_to(path)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def embed(server, inputs, **fields):
    """The vectors of `inputs`, through the official client. `fields` may be vLLM's own."""
    reply = sdk(server).embeddings.create(model=server.model, input=inputs, extra_body=fields)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return [item.embedding for item in reply.data]


def rerank(server, query, documents, **fields):
    """The documents' scores, in their own order."""
    body = {"model": server.model, "query": query, "documents": documents, **fields}
    results = sdk(server).post("/rerank", body=body, cast_to=object)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda r: r["index"])]
