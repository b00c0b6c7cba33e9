"""Resolving model ids: the cache, downloads and their failures."""

import json
import os
import pty
import random
import resource
import shutil
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from launch import PATIENCE
from mock_hub import (
    COMMIT,
    MODEL,
    MockHub,
    answer,
    drop_after,
    hash_of,
    ignore_range,
    pause_after,
    stall_after,
)
from text_driver import find_driver

INDEX = "model.safetensors.index.json"
FIRST, SECOND = "model-1.safetensors", "part 2/model#2.safetensors"
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"{}",
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{ }",
    "preprocessor_config.json": b'{"patch_size": 16}',
    "processor_config.json": b'{"image_processor": {}}',
    "chat_template.jinja": b"{{ messages }}",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
}
NEEDED = {
    **SMALL,
    INDEX: json.dumps({"weight_map": {"a": FIRST, "b": SECOND, "c": FIRST}}).encode(),
    FIRST: random.Random(1).randbytes(1_500_000),
    SECOND: random.Random(2).randbytes(1000),
}
UNNEEDED = ["README.md", "consolidated.safetensors", "onnx/config.json", "q4.gguf", "../up.json"]


@pytest.fixture
def hub():
    with MockHub(NEEDED | {name: name.encode() for name in UNNEEDED}) as server:
        yield server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/hub"


@pytest.fixture
def resolve(pytestconfig, hub, tmp_path):
    """Runs with nothing inherited, so only the mock hub is ever asked."""
    driver = find_driver(pytestconfig)

    def run(model=MODEL, *flags, options=None, **variables):
        env = {"HOME": tmp_path, "HF_HOME": tmp_path / "home", "HF_ENDPOINT": hub.url, **variables}
        return subprocess.run(
            [driver, "resolve", model, *flags],
            env={name: str(value) for name, value in env.items()},
            cwd=tmp_path,
            encoding="utf-8",
            timeout=PATIENCE,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **(options or {})},
        )

    return run


def path_of(done):
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def contents_of(done):
    folder = path_of(done)
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def error_of(done):
    """The one line that is not a log line."""
    assert done.returncode == 1
    [line] = [line for line in done.stderr.splitlines() if not line[0].isdigit()]
    return line


def blob_of(cache, name):
    return cache / "models--acme--tiny/blobs" / hash_of(name, NEEDED[name])


def test_downloads_what_is_needed_once(resolve, hub):
    assert contents_of(resolve()) == NEEDED
    assert sorted(hub.downloads()) == sorted(NEEDED)
    hub.requests.clear()
    assert contents_of(resolve()) == NEEDED
    assert hub.requests == []


def test_a_mirror_may_name_a_commit_that_it_does_not_hold(resolve, hub):
    hub.faults["api"] = [answer(200, json.dumps({"sha": "a" * 40}).encode()), answer(404)]
    done = resolve()
    assert contents_of(done) == NEEDED
    assert path_of(done).name == COMMIT


def test_a_listing_that_is_missing_is_reported(resolve, hub):
    hub.faults["api"] = [answer(200, json.dumps({"sha": COMMIT}).encode()), answer(404)]
    assert "the list of files: HTTP 404" in error_of(resolve())


def test_a_draft_head_beside_the_index_is_fetched(resolve):
    files = NEEDED | {"model_mtp.safetensors": b"head"}
    with MockHub(files) as hub:
        assert contents_of(resolve(HF_ENDPOINT=hub.url)) == files


def test_a_codec_is_fetched_and_so_are_merges_where_they_are_needed(resolve):
    files = NEEDED | {"merges.txt": b"a b", "speech_tokenizer/config.json": b"{  }"}
    files["speech_tokenizer/model.safetensors"] = b"codec"
    del files["tokenizer.json"]
    with MockHub(files) as hub:
        path_of(resolve(MODEL, "no-weights", HF_ENDPOINT=hub.url))
        assert contents_of(resolve(HF_ENDPOINT=hub.url)) == files


def test_a_pipeline_is_fetched_part_by_part(resolve):
    parts = ["text_encoder", "transformer", "vae"]
    names = ["model_index.json", "scheduler/scheduler_config.json", "tokenizer/merges.txt"]
    names += ["tokenizer/tokenizer_config.json", *(f"{part}/config.json" for part in parts)]
    small = {name: name.encode() for name in names}
    index = json.dumps({"weight_map": {"a": "one.safetensors"}}).encode()
    files = small | {
        "text_encoder/model.safetensors": b"text",
        "transformer/diffusion_pytorch_model.safetensors.index.json": index,
        "transformer/one.safetensors": b"shard",
        "vae/diffusion_pytorch_model.safetensors": b"pixels",
    }
    unneeded = {"assets/a.json": b"a", "vae/diffusion_pytorch_model.fp16.safetensors": b"half"}
    with MockHub(files | unneeded) as hub:
        assert contents_of(resolve(MODEL, "no-weights", HF_ENDPOINT=hub.url)) == small
        assert "lacks the weights in" in error_of(resolve(HF_HUB_OFFLINE=1))
        assert contents_of(resolve(HF_ENDPOINT=hub.url)) == files
    (path_of(resolve(HF_HUB_OFFLINE=1)) / "transformer/one.safetensors").unlink()
    assert "lacks transformer/one.safetensors" in error_of(resolve(HF_HUB_OFFLINE=1))


def test_of_cosyvoice_only_what_is_served_is_fetched(resolve):
    texts = ["config.json", "merges.txt", "tokenizer_config.json", "vocab.json"]
    small = {
        name: b"{}" for name in ["cosyvoice3.yaml", *(f"CosyVoice-BlankEN/{t}" for t in texts)]
    }
    weights = ["llm.pt", "flow.pt", "hift.pt", "campplus.onnx", "speech_tokenizer_v3.onnx"]
    files = small | {name: name.encode() for name in weights}
    unneeded = {
        "llm.rl.pt": b"a",
        "config.json": b"{ }",
        "CosyVoice-BlankEN/model.safetensors": b"b",
    }
    with MockHub(files | unneeded) as hub:
        assert contents_of(resolve(MODEL, "no-weights", HF_ENDPOINT=hub.url)) == small
        assert "lacks campplus.onnx" in error_of(resolve(HF_HUB_OFFLINE=1))
        assert contents_of(resolve(HF_ENDPOINT=hub.url)) == files
    assert contents_of(resolve(HF_HUB_OFFLINE=1)) == files


def test_the_library_reads_our_cache(resolve, cache):
    folder = path_of(resolve())
    offline = {"cache_dir": cache, "local_files_only": True}
    assert huggingface_hub.snapshot_download(MODEL, **offline) == str(folder)
    assert huggingface_hub.hf_hub_download(MODEL, SECOND, **offline) == str(folder / SECOND)
    scan = huggingface_hub.scan_cache_dir(cache)
    [repo] = scan.repos
    assert not scan.warnings and list(repo.refs) == ["main"]
    assert (folder / FIRST).resolve() == blob_of(cache, FIRST)
    assert not (folder / FIRST).readlink().is_absolute()


@pytest.mark.parametrize("left_out", [None, FIRST, "chat_template.jinja"])
def test_we_read_and_complete_the_librarys_cache(resolve, hub, cache, left_out):
    hub.files = NEEDED
    huggingface_hub.snapshot_download(
        MODEL, cache_dir=cache, endpoint=hub.url, token=False, ignore_patterns=left_out
    )
    hub.requests.clear()
    assert contents_of(resolve()) == NEEDED
    assert (hub.downloads() == [left_out]) if left_out else (hub.requests == [])


def test_a_model_cached_without_its_tokenizer(resolve, hub, cache):
    for name in ("config.json", INDEX, FIRST, SECOND):
        huggingface_hub.hf_hub_download(MODEL, name, cache_dir=cache, endpoint=hub.url, token=False)
    offline = resolve(HF_HUB_OFFLINE=1)
    assert FIRST in contents_of(offline) and "without tokenizer.json" in offline.stderr
    assert contents_of(resolve()) == NEEDED


def test_an_encoder_cached_without_its_pooling_is_not_guessed_at(resolve, cache):
    files = {"config.json": b'{"type_vocab_size": 2}', "model.safetensors": b"weights"}
    with MockHub(files | {"modules.json": b"[]"}) as hub:
        for name in files:
            huggingface_hub.hf_hub_download(
                MODEL, name, cache_dir=cache, endpoint=hub.url, token=False
            )
        assert "lacks modules.json" in error_of(resolve(HF_HUB_OFFLINE=1))
        assert "modules.json" in contents_of(resolve(HF_ENDPOINT=hub.url))


def test_weights_are_added_to_a_cached_configuration(resolve, hub):
    assert contents_of(resolve(MODEL, "no-weights")) == SMALL
    assert contents_of(resolve(MODEL, "no-weights", HF_HUB_OFFLINE=1)) == SMALL
    assert "lacks the weights" in error_of(resolve(HF_HUB_OFFLINE=1))
    hub.requests.clear()
    assert contents_of(resolve()) == NEEDED
    assert hub.downloads() == [INDEX, FIRST, SECOND]


@pytest.mark.parametrize("name", [SECOND, "generation_config.json"])
def test_a_lost_blob_is_fetched_again(resolve, hub, cache, name):
    path_of(resolve())
    blob_of(cache, name).unlink()
    hub.requests.clear()
    assert name in error_of(resolve(HF_HUB_OFFLINE="true"))
    hub.commit = "1" * 40  # The other blobs serve the new commit too.
    assert contents_of(resolve()) == NEEDED
    assert hub.downloads() == [name]


def test_an_interrupted_download_resumes(resolve, hub, cache):
    hub.faults[FIRST] = [drop_after(1000), answer(404)]
    assert f"cannot download {FIRST}: HTTP 404" in error_of(resolve())
    assert not blob_of(cache, FIRST).exists() and not list(cache.rglob(FIRST))
    hub.requests.clear()
    assert contents_of(resolve()) == NEEDED
    assert hub.ranges(FIRST) == ["bytes=1000-"]
    assert not list(cache.rglob("*.incomplete"))


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([answer(500, b"not the file"), answer(503)], [0, 0, 0]),
        ([drop_after(10)] * 7, [0, 10, 20, 30, 40, 50, 60, 70]),
        ([drop_after(700_000), ignore_range], [0, 700_000]),
        ([stall_after(5000)], [0, 5000]),
        ([answer(200, NEEDED[FIRST][:99])], [0, 99]),
    ],
    ids=["5xx", "drops", "range ignored", "stall", "short"],
)
def test_passing_faults_are_retried(resolve, hub, faults, starts):
    hub.faults[FIRST] = faults
    assert contents_of(resolve(HF_HUB_DOWNLOAD_TIMEOUT=2)) == NEEDED
    assert hub.ranges(FIRST) == [f"bytes={start}-" if start else None for start in starts]


@pytest.mark.parametrize("headers", [{"Retry_After": 1}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_rate_limit_is_waited_out(resolve, hub, headers):
    hub.faults["api"] = [answer(429, **headers)]
    started = time.monotonic()
    assert contents_of(resolve()) == NEEDED
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(
    ("target", "faults", "message"),
    [
        ("api", [answer(502)] * 6, "HTTP 502"),
        ("api", [answer(429, Retry_After=9999)], "limits the rate"),
        ("api", [answer(200, b"<html>")], "HF_ENDPOINT"),
        ("config.json", [answer(401, X_Error_Code="GatedRepo")], "gated; accept its terms"),
        (FIRST, [answer(200, NEEDED[FIRST] + b"!")], "larger than"),
        (FIRST, [answer(206, b"x", Content_Range="bytes 9-9/10")], "wrong part"),
    ],
)
def test_lasting_faults_give_one_line(resolve, hub, cache, target, faults, message):
    hub.faults[target] = faults
    error = error_of(resolve())
    assert MODEL in error and message in error
    assert not blob_of(cache, FIRST).exists()


def test_unknown_offline_and_unreachable(resolve, hub):
    assert "neither a local path nor a model" in error_of(resolve("acme/absent"))
    hub.requests.clear()
    assert "HF_HUB_OFFLINE" in error_of(resolve(HF_HUB_OFFLINE=1))
    assert hub.requests == []
    hub.__exit__()
    assert f"cannot reach {hub.url}" in error_of(resolve())


def test_local_paths_never_reach_the_hub(resolve, hub, tmp_path):
    for typo in ("./tiny", str(tmp_path / "tiny"), "a/b/c", "../tiny", "tiny.gguf", "tiny/", "a b"):
        assert error_of(resolve(typo)) == f"cannot open {typo}: No such file or directory"
    (tmp_path / MODEL).mkdir(parents=True)
    assert path_of(resolve()) == Path(MODEL)
    assert hub.requests == []


def test_gguf_repositories(resolve, hub):
    hub.files = {"README.md": b"", "config.json": b"{}", "pytorch_model.bin": b""}
    assert "no model.safetensors" in error_of(resolve())
    hub.files |= {"q4.gguf": b"four", "big/q8.gguf": b"eight"}
    assert error_of(resolve()).endswith("big/q8, q4")
    del hub.files["big/q8.gguf"]
    assert path_of(resolve()).read_bytes() == b"four"
    assert path_of(resolve(HF_HUB_OFFLINE=1)).name == "q4.gguf"
    assert hub.downloads() == ["q4.gguf"]


PARTS = [f"Q8_0/tiny-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
GGUFS = ["tiny.f16.gguf", "tiny-BF16.gguf", "mmproj-F16.gguf", "a-Q4_0.gguf", "b-Q4_0.gguf", *PARTS]


@pytest.fixture
def gguf_hub(hub):
    hub.files = {name: name.encode() for name in GGUFS}
    return hub


@pytest.mark.parametrize(
    ("tag", "names"), [("F16", ["tiny.f16.gguf"]), ("b-q4_0", ["b-Q4_0.gguf"]), ("Q8_0", PARTS)]
)
def test_a_tag_picks_a_gguf_model(resolve, gguf_hub, tag, names):
    assert path_of(resolve(f"{MODEL}:BF16")).name == "tiny-BF16.gguf"
    assert tag in error_of(resolve(f"{MODEL}:{tag}", HF_HUB_OFFLINE=1))
    path = path_of(resolve(f"{MODEL}:{tag}"))
    assert path.read_text() == names[0]
    assert gguf_hub.downloads() == ["tiny-BF16.gguf", *names]
    assert path_of(resolve(f"{MODEL}:{tag}", HF_HUB_OFFLINE=1)) == path


def test_a_tag_that_picks_none_or_several_lists_the_choices(resolve, gguf_hub):
    assert error_of(resolve(f"{MODEL}:Q4_0")).endswith(": a-Q4_0, b-Q4_0")
    assert error_of(resolve(f"{MODEL}:Q4")).endswith("a-Q4_0, b-Q4_0, tiny-BF16, tiny.f16")
    assert "cannot open" in error_of(resolve(f"{MODEL}:"))
    del gguf_hub.files[PARTS[1]]
    assert f"lacks {PARTS[1]}" in error_of(resolve(f"{MODEL}:Q8_0"))
    assert gguf_hub.downloads() == []


def test_a_lost_part_is_fetched_again(resolve, gguf_hub):
    second = path_of(resolve(f"{MODEL}:Q8_0")).parent.parent / PARTS[1]
    second.resolve().unlink()
    assert PARTS[1] in error_of(resolve(f"{MODEL}:Q8_0", HF_HUB_OFFLINE=1))
    path_of(resolve(f"{MODEL}:Q8_0"))
    assert second.read_text() == PARTS[1]


def test_a_cached_gguf_does_not_replace_the_safetensors(resolve):
    assert path_of(resolve(f"{MODEL}:Q4")).name == "q4.gguf"
    assert contents_of(resolve()) == NEEDED | {"q4.gguf": b"q4.gguf"}


@pytest.mark.parametrize("culprit", ["shard", "absolute shard", "hash", "commit"])
def test_names_from_the_server_stay_in_the_cache(resolve, hub, tmp_path, culprit):
    if culprit == "commit":
        hub.commit = "../../../../escaped"
    elif culprit == "hash":
        hub.lies["config.json"] = {"oid": "../../../../escaped"}
    else:
        name = "../../../../../escaped" if culprit == "shard" else str(tmp_path / "escaped")
        hub.files |= {INDEX: json.dumps({"weight_map": {"a": name}}).encode(), name: b"x"}
    assert MODEL in error_of(resolve())
    assert [path.name for path in tmp_path.iterdir()] in ([], ["home"])


def test_the_token_goes_only_to_the_hub(resolve, hub):
    with MockHub(hub.files) as other:
        hub.faults[FIRST] = [answer(302, Location=f"{other.url}/{MODEL}/resolve/{COMMIT}/{FIRST}")]
        hub.next_page_url = other.url
        assert contents_of(resolve(HF_TOKEN="hf_test")) == NEEDED
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_test"}
    assert other.downloads() == [FIRST] and len(other.requests) > 1
    assert {request.headers["Authorization"] for request in other.requests} == {None}


def test_the_token_file(resolve, hub, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_text("hf_stored\n")
    path_of(resolve())
    assert hub.requests[0].headers["Authorization"] == "Bearer hf_stored"


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"HF_HUB_CACHE": "~/models"}, "models"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": ""}, ".cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(resolve, tmp_path, variables, folder):
    snapshot = tmp_path / folder / "models--acme--tiny/snapshots" / COMMIT
    assert path_of(resolve(**variables)) == snapshot


def test_a_proxy_is_used(resolve, hub):
    with MockHub(NEEDED) as proxy:
        assert contents_of(resolve(http_proxy=proxy.url)) == NEEDED
    assert hub.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_certificates_are_checked(resolve, tmp_path, variable):
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=hub"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(request.split() + names, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with MockHub(NEEDED, tls) as secure:
        assert "certificate" in error_of(resolve(HF_ENDPOINT=secure.url))
        assert contents_of(resolve(HF_ENDPOINT=secure.url, **{variable: "cert"})) == NEEDED


def test_a_full_disk(resolve, hub, cache):
    hub.lies[FIRST] = {"lfs": {"oid": "0" * 64, "size": 2**60}}
    assert "make room" in error_of(resolve())
    assert FIRST not in hub.downloads()
    hub.lies.clear()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    # Python ignores SIGXFSZ; inheriting that makes the write fail as on a disk that fills up.
    error = error_of(resolve(options={"preexec_fn": limit_files, "restore_signals": False}))
    assert "cannot write" in error and not blob_of(cache, FIRST).exists()
    assert contents_of(resolve()) == NEEDED


def test_concurrent_runs_share_one_download(resolve, hub):
    hub.faults[FIRST] = [pause_after(1000, 0.5)]
    with ThreadPoolExecutor(3) as pool:
        assert all(contents_of(done) == NEEDED for done in pool.map(resolve, [MODEL] * 3))
    assert sorted(hub.downloads()) == sorted(NEEDED)


def test_progress_is_a_bar_only_on_a_terminal(resolve, hub, tmp_path):
    hub.faults[FIRST] = [pause_after(750_000, 0.3)] * 2
    [line] = resolve().stderr.splitlines()
    assert line.endswith(f"downloading {FIRST} (1.4 MiB)")
    screen, terminal = pty.openpty()
    path_of(resolve(HF_HOME=tmp_path / "other", options={"stderr": terminal}))
    os.close(terminal)
    shown = b""
    while b"left" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert b"[######" in shown


@pytest.mark.hub
def test_the_real_hub(pytestconfig, tmp_path):
    from transformers import AutoTokenizer

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    env = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": ""}
    command = [find_driver(pytestconfig), "resolve", model]
    folder = path_of(subprocess.run(command, env=env, capture_output=True, text=True, timeout=500))
    offline = {"cache_dir": tmp_path / "hub", "local_files_only": True}
    assert huggingface_hub.snapshot_download(model, **offline) == str(folder)
    assert AutoTokenizer.from_pretrained(model, **offline).chat_template
    for path in folder.iterdir():
        assert path.resolve().name == hash_of(path.name, path.read_bytes())
    assert (folder / "model.safetensors").exists()
    shutil.rmtree(tmp_path / "hub")
