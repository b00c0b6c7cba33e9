"""The ways between cards, with ranks that share one. All must give the bits of the slowest."""

import os
import re
import shlex
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launch import Server, left_in_shared_memory
from parity import check_float32, observe
from qwen_models import HYBRID_MOE
from test_mpi import script, under_mpirun
from tiny_models import random_prompt, write_folder

# Its rows are more than one round of a window, and than what NCCL sums at once.
PROMPT = random_prompt(700)
LAYOUTS = [(4, 1), (2, 2)]
WINDOWS = ("card_windows", "host_windows")


@pytest.fixture(scope="module")
def model(tmp_path_factory, device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    return write_folder(tmp_path_factory.mktemp("model"), HYBRID_MOE)


def start(program, model, device, layout, skipped):
    shares, stages = layout
    flags = ("--device", f"{device}:0,0,0,0", "--dtype", "float32", "-tp", shares, "-pp", stages)
    flags += ("--kv-cache-memory-bytes", 1 << 26, "--no-enable-prefix-caching")
    return Server(program, model, *flags, *(("--skip-kernels", *skipped) if skipped else ()))


@pytest.fixture(scope="module", params=LAYOUTS, ids=str)
def slowest(request, keel, model, device):
    with start(keel, model, device, request.param, (*WINDOWS, "nccl")) as server:
        assert "with no graphs" in server.log
        seen = observe(server, PROMPT)
    check_float32(seen, model)
    return request.param, seen.logprobs


def check_with_a_late_rank(server, expected):
    assert (observe(server, PROMPT).logprobs == expected).all()
    pid = server.process.pid
    rank = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])
    os.kill(rank, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(observe, server, PROMPT)
        time.sleep(5)
        was_waiting = not late.done()
        os.kill(rank, signal.SIGCONT)
        assert was_waiting and (late.result().logprobs == expected).all()


@pytest.mark.parametrize("where", ["card", "host"])
def test_windows(keel, model, device, slowest, where):
    layout, expected = slowest
    shared_before = set(os.listdir("/dev/shm"))
    with start(keel, model, device, layout, ("card_windows",) * (where == "host")) as server:
        assert f"pass through windows in {where} memory\n" in server.log
        assert "the ranks do without nccl" in server.log
        check_with_a_late_rank(server, expected)
    assert not left_in_shared_memory(shared_before)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
@pytest.mark.parametrize("skipped", [WINDOWS, ()], ids=["alone", "beyond-windows"])
def test_nccl(keel, model, device, slowest, tmp_path, skipped):
    """It takes ranks on one card only if each says that it is another host."""
    layout, expected = slowest
    apart = "NCCL_HOSTID=$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1"
    rank = script(tmp_path / "rank", f'{apart} exec {shlex.quote(str(keel))} "$@"')
    with start(under_mpirun(rank, tmp_path, "-n", 4), model, device, layout, skipped) as server:
        if "cannot open shared object" in server.log:
            pytest.skip("neither NCCL nor RCCL is installed")
        way = ".CCL" if skipped else "windows in card memory up to .*, and .CCL beyond"
        assert re.search(f"pass through {way}", server.log)
        check_with_a_late_rank(server, expected)
