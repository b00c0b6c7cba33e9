"""Prefixes that a GPU has evicted, and brought back from host memory."""

import pytest
from qwen_models import HYBRID
from tiny_models import FAMILIES, random_prompt, write_folder


@pytest.mark.parametrize("config", [FAMILIES["llama"], HYBRID], ids=["llama", "hybrid"])
def test_an_evicted_prefix_comes_back_with_the_same_bits(serve, device, tmp_path, config):
    if device == "cpu":
        pytest.skip("a CPU's cache is in host memory already")
    folder = write_folder(tmp_path, config)
    prompt = random_prompt(300)

    def ask(server, salt):
        reply = server.complete(prompt, max_tokens=8, seed=1, logprobs=2, cache_salt=salt)
        cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        return cached, reply["choices"][0]["logprobs"]

    def again(gib):
        with serve(folder, "--kv-cache-memory-bytes", "8M", "--kv-offloading-size", gib) as server:
            _, first = ask(server, "first")
            for other in range(100):
                ask(server, str(other))
            cached, second = ask(server, "first")
        assert second == first
        return cached

    assert again(0) == 0
    assert again(1) >= 256
