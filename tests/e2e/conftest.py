import contextlib
import functools
import subprocess
from pathlib import Path

import pytest
from launch import GPT2, PATIENCE, SMOL, Server

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--keel", default=ROOT / "build/release/keel", help="the program to test")
    parser.addoption("--device", default="cpu", help="the device that it runs on")
    parser.addoption(
        "--speech-references", help="a folder with what each NAME_reference.py wrote, as NAME"
    )
    parser.addoption("--real-gguf", help="a GGUF file of real weights")


def pytest_configure(config):
    config.addinivalue_line("markers", "hub: needs a download from the Hugging Face hub")
    # The openai client says this of /v1/completions.
    config.addinivalue_line("filterwarnings", "ignore:deprecated$:DeprecationWarning")


@pytest.fixture(scope="session")
def keel(pytestconfig):
    path = Path(pytestconfig.getoption("--keel")).resolve()
    assert path.is_file(), f"{path} is not built"
    return path


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("--device")


@pytest.fixture(scope="session")
def run_keel(keel, device):
    """run_keel(command, model, *flags) runs to the end and returns the CompletedProcess."""

    def run(*arguments, stdin="", env=None):
        return subprocess.run(
            [str(part) for part in (keel, *arguments, "--device", device)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            env=env,
        )

    return run


@pytest.fixture
def refusal(run_keel):
    """refusal(model, *flags) is the one line with which `keel serve` fails."""

    def error_line(model, *flags):
        result = run_keel("serve", model, "--port", 0, *flags)
        assert result.returncode == 1, result.stderr
        errors = [line for line in result.stderr.splitlines() if " info: " not in line]
        assert len(errors) == 1, result.stderr
        return errors[0]

    return error_line


@pytest.fixture(scope="session")
def serve(keel, device):
    """`with serve(model, *flags) as server:` gives a test a server of its own."""

    def start(model, *flags, env=None):
        # Several servers share a GPU, so none may size its cache to the whole card.
        sized = {"--kv-cache-memory-bytes", "--gpu-memory-utilization"} & set(flags)
        cache = () if device == "cpu" or sized else ("--kv-cache-memory-bytes", 2**31)
        return Server(keel, model, "--device", device, *cache, *flags, env=env)

    return start


@pytest.fixture(scope="session")
def shared_server(serve):
    """shared_server(model, *flags) starts each distinct server once, for the whole session."""
    servers = {}
    with contextlib.ExitStack() as running:

        def get(*arguments):
            if arguments not in servers:
                servers[arguments] = running.enter_context(serve(*arguments))
            return servers[arguments]

        yield get


@pytest.fixture(scope="session")
def tiny_pipeline(tmp_path_factory):
    """tiny_pipeline(kind) is a folder and its diffusers pipeline, made once."""
    from tiny_pipelines import write_pipeline

    @functools.cache
    def get(kind):
        folder = tmp_path_factory.mktemp("pipelines") / kind
        return folder, write_pipeline(kind, folder)

    return get


@pytest.fixture(scope="session")
def smol(shared_server):
    return shared_server(SMOL)


@pytest.fixture(scope="session")
def gpt2(shared_server):
    return shared_server(GPT2, "--dtype", "float32")
