"""Ranks that mpirun starts, on one host and on two network namespaces."""

import contextlib
import ctypes
import os
import shlex
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launch import Server, left_in_shared_memory
from parity import check_float32, observe
from qwen_models import HYBRID_MOE
from tiny_models import random_prompt, write_folder

PROMPT = random_prompt(150)
FLAGS = ("--device", "cpu", "--dtype", "float32", "--threads", 1)
CLONE_NEWNET = 0x40000000
HERE, THERE = "10.9.0.1", "10.9.0.2"

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("model"), HYBRID_MOE)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def under_mpirun(keel, folder, *options):
    """A program to start in keel's place."""
    usual = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
    command = shlex.join(map(str, ("mpirun", *usual, *options, keel)))
    return script(folder / "keel", f'exec {command} "$@"')


def logprobs_of_own_ranks(keel, model, ranks):
    with Server(keel, model, *FLAGS, "-tp", ranks) as server:
        return observe(server, PROMPT).logprobs


def test_one_host_gives_the_bits_of_keels_own_ranks(keel, model, tmp_path):
    shared_before = set(os.listdir("/dev/shm"))
    with Server(under_mpirun(keel, tmp_path, "-n", 2), model, *FLAGS, "-tp", 2) as server:
        seen = observe(server, PROMPT)
    check_float32(seen, model)
    assert (seen.logprobs == logprobs_of_own_ranks(keel, model, 2)).all()
    assert not left_in_shared_memory(shared_before)


def test_a_command_that_ends_takes_its_ranks_along(keel, model, tmp_path):
    def generate(processes):
        command = (under_mpirun(keel, tmp_path, "-n", processes), "generate", model, "Hi", *FLAGS)
        command += ("-pp", 2, "--max-tokens", 3)
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)

    assert (done := generate(2)).returncode == 0, done.stderr
    assert (done := generate(3)).returncode != 0 and "mpirun started 3 processes" in done.stderr


def test_a_dead_rank_ends_the_job(keel, model, tmp_path):
    shared_before = set(os.listdir("/dev/shm"))
    with Server(under_mpirun(keel, tmp_path, "-n", 2), model, *FLAGS, "-tp", 2) as server:
        pid = server.process.pid
        os.kill(
            int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[1]), signal.SIGKILL
        )
        assert server.process.wait(30) != 0
        server.wait_for_log("rank 1 .*exited on signal 9")
    assert not left_in_shared_memory(shared_before)


@contextlib.contextmanager
def two_hosts():
    """Moves this thread to a network of its own, wired to a second. Gives the way into that."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        pytest.skip("network namespaces need privileges")
    holder = ["unshare", "--net", "--uts", "sh", "-c", "hostname there && echo && exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as there:
        there.stdout.readline()
        enter = f"nsenter --target {there.pid} --net --uts"
        wire = f"ip link add wire type veth peer name wire netns {there.pid}"
        if subprocess.run(wire.split(), check=False).returncode != 0:
            pytest.skip("this system has no veth devices")
        for way, address in (("", HERE), (enter, THERE)):
            for change in (
                f"address add {address}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                subprocess.run(f"{way} ip {change}".split(), check=True)
        yield enter


@pytest.mark.parametrize("each", [1, 2])
def test_two_hosts_give_the_same_bits(keel, model, tmp_path, each):
    def across():
        with two_hosts() as enter:
            shell = script(tmp_path / "remote", f'shift; exec {enter} sh -c "$*"')
            hosts = ("--host", f"{HERE}:{each},{THERE}:{each}", "--mca", "plm_rsh_agent", shell)
            with Server(
                under_mpirun(keel, tmp_path, *hosts), model, *FLAGS, "-tp", 2 * each
            ) as server:
                seen = observe(server, PROMPT)
            wire = Path("/proc/thread-self/net/dev").read_text().partition("wire:")[2]
            assert int(wire.split()[0]) > 4 * HYBRID_MOE["hidden_size"] * len(PROMPT), (
                "bytes received"
            )
            return seen

    with ThreadPoolExecutor(1) as thread:
        seen = thread.submit(across).result()
    check_float32(seen, model)
    assert (seen.logprobs == logprobs_of_own_ranks(keel, model, 2 * each)).all()
