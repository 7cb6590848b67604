import os
import socket
import subprocess
import sys

import pytest
import torch

import stance
from stance.jobs import locked
from tests.helpers import ROOT, TRAIN, python, read_jsonl, snapshot, tiny_flags, tiny_model, tiny_rows, write_jsonl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="binds gloo to Linux's loopback interface")
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"))


def launcher(*options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    return ["-m", "torch.distributed.run", *address, *options]


def torchrun(*arguments):
    return python(*launcher("--nproc-per-node", 2), *arguments, env=LOOPBACK)


def test_two_ranks_give_one_ranks_gradient_and_count_each_document_once(still_model, tmp_path):
    result = torchrun("-m", "tests.ranks", still_model, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["agrees-0", "agrees-1"], result.stderr


def test_two_ranks_resume_to_the_same_weights_and_one_prints(flags, tmp_path):
    whole = torchrun(TRAIN, *flags, "--out", tmp_path / "whole")
    assert whole.returncode == 0, whole.stderr
    assert whole.stdout.count("holds epoch") == whole.stderr.count("epoch 1 ") == whole.stderr.count("votes: ") == 1

    stopped = torchrun("-m", "tests.faults", "SIGTERM", "step", 4, "train", *flags, "--out", tmp_path / "broken")
    assert stopped.stderr.count("saved after step 4") == 1  # only the second rank got the signal
    assert "resuming after step 4" in torchrun(TRAIN, *flags, "--out", tmp_path / "broken").stderr
    assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")


def test_a_refusal_is_said_once(flags, tmp_path):
    with locked(tmp_path):
        result = torchrun(TRAIN, *flags, "--out", tmp_path)
    assert result.stderr.count("error: another process") == 1 and "[rank1]" not in result.stderr


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_two_nodes_need_no_common_disk_and_keep_the_global_batch(still_model, data, tmp_path, run, device):
    start, flags = launcher("--nnodes", 2, "--nproc-per-node", 1), [*tiny_flags(still_model, data), "--device", device]
    own = [["--out", tmp_path / "first"], ["--out", tmp_path / "second", "--data", tmp_path / "not-there.jsonl"]]
    commands = [[sys.executable, *start, "--node-rank", n, TRAIN, *flags, *own[n]] for n in range(2)]
    # NCCL lets two ranks share one GPU only if it takes them for two machines.
    hosts = [LOOPBACK | {"NCCL_HOSTID": f"node{n}", "NCCL_NET": "Socket"} for n in range(2)]
    nodes = [subprocess.Popen(list(map(str, commands[n])), env=hosts[n]) for n in range(2)]
    try:
        assert [node.wait(120) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    run("train", *flags, "--out", tmp_path / "alone")
    assert not (tmp_path / "second").exists()
    alone = [pytest.approx(line, abs=2e-3) for line in read_jsonl(tmp_path / "alone" / "log.jsonl")]
    assert read_jsonl(tmp_path / "first" / "log.jsonl") == alone


SLOW_STEP = """
import os, signal, sys, time
from stance.cli import main
from stance.paper import loop
from stance.runs import run

def late(defer=run.deferred_signals):
    time.sleep(int(os.environ["RANK"]))  # the first rank is ready for a signal a second before the other
    return defer()

def slow(*arguments, update=loop.add_gradient):
    if os.environ["RANK"] == "0":
        os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(3)
    return update(*arguments)

loop.add_gradient, run.deferred_signals = slow, late
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("seconds, is_saved", [(1, False), (60, True)])
def test_the_documented_flag_lets_a_long_step_end_before_torchrun_kills_it(flags, tmp_path, seconds, is_saved):
    assert "--shutdown-timeout" in (ROOT / "docs/usage.md").read_text(encoding="utf-8")
    script = ["--no-python", sys.executable, "-c", SLOW_STEP]
    result = torchrun("--shutdown-timeout", seconds, *script, "train", *flags, "--out", tmp_path)
    assert (tmp_path / "run.json").exists() and (tmp_path / "state.safetensors").exists() == is_saved, result.stderr


@pytest.mark.parametrize("kind, pooling", [("deberta-v2", "--no-pool-logits"), ("modernbert", "--pool-logits")])
def test_two_ranks_follow_one_through_the_best_recipe(kind, pooling, run, tmp_path):
    data = write_jsonl(tmp_path / "d.jsonl", [row | {"annotators": list("xyz")} for row in tiny_rows()])
    flags = [*tiny_flags(tiny_model(tmp_path / "base", kind), data), "--recipe", "best", "--lr", 1e-4]
    flags += ["--approach", "personal", pooling]
    flags += ["--batch-size", 9, "--micro-batch-tokens", 40, "--no-freeze-words"]  # the last batch leaves a rank empty
    result = torchrun(TRAIN, *flags, "--out", tmp_path / "two")
    assert result.returncode == 0, result.stderr
    run("train", *flags, "--out", tmp_path / "one")
    assert read_jsonl(tmp_path / "two/log.jsonl") == [
        pytest.approx(line, abs=2e-3) for line in read_jsonl(tmp_path / "one/log.jsonl")
    ]
    two, one = (stance.evaluate(tmp_path / name)["vote_cross_entropy"] for name in ("two", "one"))
    assert two == pytest.approx(one, abs=0.01) and stance.load(tmp_path / "two").annotators == list("xyz")


LIST_THREADS = """
import sys
from pathlib import Path
from stance.cli import main

main(sys.argv[1:])
print("threads:", *(name.read_text().strip() for name in Path("/proc/self/task").glob("*/comm")))
"""


def test_no_thread_of_the_process_group_outlives_the_run(flags, tmp_path):
    """One that drops a tensor while Python shuts down aborts the process, and torchrun calls the run failed."""
    result = torchrun("--no-python", sys.executable, "-c", LIST_THREADS, "train", *flags, "--out", tmp_path)
    assert result.stdout.count("threads:") == 2 and "gloo" not in result.stdout, result.stdout + result.stderr
