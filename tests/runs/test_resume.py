import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from itertools import count

import pytest

from stance.jobs import locked
from stance.paper import loop
from stance.runs.run import read_state
from tests.helpers import TRAIN, python, snapshot, tiny_rows, write_jsonl

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@posix
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(flags, checkpoint, tmp_path, run):
    command = ["train", *flags, "--chunk", "--out", tmp_path]
    for name, point, nth, status in [
        ("SIGKILL", "step", 2, -signal.SIGKILL),  # before anything is saved
        ("SIGKILL", "mid-save", 2, -signal.SIGKILL),
        ("SIGINT", "step", 1, 130),
        ("SIGTERM", "step", 1, 143),
        ("SIGKILL", "validation", 1, -signal.SIGKILL),
        ("SIGKILL", "before-weights", 1, -signal.SIGKILL),
        ("SIGKILL", "before-finish", 1, -signal.SIGKILL),
    ]:
        killed = python("-m", "tests.faults", name, point, nth, *command)
        assert killed.returncode == status and "Traceback" not in killed.stderr, killed.stderr
        if status > 0:
            assert f"saved after step {4 if name == 'SIGINT' else 5};" in killed.stderr
        assert "unfinished" in run("eval", tmp_path, status=2).err
    assert python(TRAIN, *command[1:]).returncode == 0
    assert snapshot(tmp_path) == snapshot(checkpoint)  # no state, lock or scratch file is left either


def test_a_disk_that_fills_at_any_write_loses_nothing(flags, checkpoint, tmp_path, run, monkeypatch):
    real = os.fsync
    for nth in range(1, 12):  # four files to begin, three for each epoch, and run.json
        writes = count(1)

        def fsync(descriptor, nth=nth, writes=writes):
            if next(writes) == nth:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(descriptor)

        monkeypatch.setattr(os, "fsync", fsync)
        command = ["train", *flags, "--chunk", "--out", tmp_path / str(nth)]
        assert "No space left" in run(*command, status=2).err
        run(*command)
        assert snapshot(tmp_path / str(nth)) == snapshot(checkpoint)


@posix
def test_a_write_that_really_fails_half_way_is_reported_and_resumed(flags, checkpoint, tmp_path, run):
    import resource

    command = ["train", *flags, "--chunk", "--out", tmp_path]
    failed = python(TRAIN, *command[1:], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2))
    assert failed.returncode == 2 and "cannot write" in failed.stderr and "Traceback" not in failed.stderr
    run(*command)
    assert snapshot(tmp_path) == snapshot(checkpoint)


@pytest.mark.parametrize("first, second", [("fp32", "fp16"), ("fp16", "bf16"), ("fp16", "fp16"), ("bf16", "bf16")])
def test_a_run_resumes_with_or_without_loss_scaling(flags, tmp_path, run, monkeypatch, first, second):
    command = ["train", *flags, "--out", tmp_path / "broken"]
    with monkeypatch.context() as patch:
        real, calls = loop.validation_loss, count()
        patch.setattr(loop, "validation_loss", lambda *a: real(*a) if next(calls) == 0 else float("nan"))
        assert "NaN" in run(*command, "--precision", first, status=2).err
    assert {"state.safetensors", "model.safetensors"} <= set(os.listdir(tmp_path / "broken"))  # the last good state
    assert "resuming after step 6" in run(*command, "--precision", second).err
    if first == second:
        run("train", *flags, "--precision", first, "--out", tmp_path / "whole")
        assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")


def test_a_finished_run_is_reported_and_not_trained_again(flags, checkpoint, tmp_path, run, monkeypatch):
    out = shutil.copytree(checkpoint, tmp_path / "ckpt")
    monkeypatch.delattr("stance.runs.run.Run.begin")
    assert "finished already" in run("train", *flags, "--chunk", "--out", out).err
    assert snapshot(out) == snapshot(checkpoint)


def test_changed_settings_or_data_are_refused_with_what_differs(flags, checkpoint, tmp_path, refused):
    out = shutil.copytree(checkpoint, tmp_path / "ckpt")
    message = refused("train", *flags, "--lr", 0.02, "--out", out)
    assert "--lr was 0.01, now 0.02" in message and "--chunk was True, now False" in message
    fewer = write_jsonl(tmp_path / "fewer.jsonl", tiny_rows()[1:])
    assert "the data differs" in refused("train", *flags, "--chunk", "--data", fewer, "--out", out)


def test_overwrite_replaces_a_run_but_not_other_files_and_not_on_a_mistake(flags, checkpoint, tmp_path, run, refused):
    out = shutil.copytree(checkpoint, tmp_path / "ckpt")
    (out / "notes.txt").write_text("mine")
    assert "--max-length 65" in refused("train", *flags, "--max-length", 65, "--out", out, "--overwrite")
    run("train", *flags, "--seed", 7, "--out", out, "--overwrite")
    assert (out / "notes.txt").read_text() == "mine"
    now, before = (json.loads((folder / "run.json").read_text()) for folder in (out, checkpoint))
    assert now["settings"]["seed"] == 7 and now["splits"] == before["splits"]  # --seed moves no document


def test_a_second_process_on_one_folder_is_refused(flags, tmp_path):
    with locked(tmp_path):
        second = python(TRAIN, *flags, "--out", tmp_path)
    assert second.returncode == 2 and "another process" in second.stderr
    assert not os.listdir(tmp_path)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_the_state_is_saved_though_nothing_can_be_printed(flags, tmp_path, name):
    """Ctrl-C ends `tee` too, and a hang-up takes the terminal away."""
    import pty

    reader, writer = os.pipe() if name == "SIGINT" else pty.openpty()
    command = ["-m", "tests.faults", name, "step", 2, "train", *flags, "--out", tmp_path]
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=writer, stderr=writer, preexec_fn=heed)
    os.close(writer)
    os.read(reader, 1)
    os.close(reader)
    assert process.wait(120) == 128 + getattr(signal, name)
    assert read_state(tmp_path)[1]["step"] == 2


@posix
def test_under_nohup_a_hang_up_stops_nothing(flags, tmp_path):
    ignore = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    result = python("-m", "tests.faults", "SIGHUP", "step", 2, "train", *flags, "--out", tmp_path, preexec_fn=ignore)
    assert result.returncode == 0 and "holds epoch" in result.stdout
