"""What we assume of the hub, against the real client and a stand-in on loopback."""

import errno
import hashlib
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from stance.console import InputError
from stance.paper.downloads import MODEL_FILES, fetch_file, hub_problem
from stance.paper.pretrained import model_folder
from tests.helpers import stop_after_first_epoch, tiny_flags, tiny_model

FIRST, SECOND = "a" * 40, "b" * 40


@pytest.fixture
def hub(serve, model, tmp_path, monkeypatch):
    """`lab/tiny` has two commits with different weights, and `hub.main` is the one that main stands at."""
    hub = SimpleNamespace(main=FIRST, cache=tmp_path / "cache", mirror=False, asked=[], moves_after=None)
    hub.commits = {FIRST: model, SECOND: tiny_model(tmp_path / "second", dropout=0.2, width=32)}

    def answer(path):
        hub.asked.append(path)
        _, _, name, _, revision, file = path.partition("?")[0].split("/", 5)
        commit = hub.main if revision == "main" else revision
        if file == hub.moves_after:
            hub.main = SECOND
        if name in ("gated", "absent"):
            return 401, {"X-Error-Code": "GatedRepo" if name == "gated" else "RepoNotFound"}, b""
        if name == "expired":
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        if name == "busy" and file == "model.safetensors":
            return 503, {}, b""
        if name == "pickled" and file == "pytorch_model.bin":
            return 200, {"X-Repo-Commit": FIRST, "ETag": "c" * 40}, b"weights"
        if name == "pickled":
            name = "no-model"
        if name == "half":
            return (
                (404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": FIRST}, b"")
                if "safet" in file
                else (403, {}, b"")
            )
        if commit not in hub.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if Path(file).stem.endswith(name.removeprefix("no-")):
            return 404, {} if hub.mirror else {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        body = (hub.commits[commit] / file).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}, body

    real, address = huggingface_hub.hf_hub_download, serve(answer)

    def download(*arguments, **options):
        return real(*arguments, endpoint=address, cache_dir=hub.cache, token=False, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


@pytest.mark.parametrize(
    "name, words",
    [
        ("lab/gated", "gated.*hf auth login"),
        ("lab/expired", "401.*hf auth login"),
        ("lab/absent", "the hub has no such model"),
        ("./models/mistyped/path", "no such folder, and that is no name on the hub"),
        ("lab/no-tokenizer", "cannot get tokenizer.json.*no such file"),
        ("lab/no-model", "cannot get model.safetensors or pytorch_model.bin.*no such file"),
    ],
)
def test_each_of_the_hubs_errors_gets_its_own_way_out(hub, name, words):
    with pytest.raises(InputError, match=words):
        model_folder(name)


def test_behind_a_mirror_a_missing_file_is_not_blamed_on_the_connection_alone(hub):
    hub.mirror = True
    with pytest.raises(InputError, match="cannot get tokenizer.json.*or lacks the model or that file"):
        model_folder("lab/no-tokenizer")


def test_all_files_come_from_one_commit_and_are_then_found_offline(hub):
    hub.moves_after = "tokenizer.json"
    folder = model_folder("lab/tiny")
    assert folder.name == FIRST and sorted(os.listdir(folder)) == sorted(names[0] for names in MODEL_FILES)
    hub.asked.clear()
    assert model_folder("lab/tiny") == model_folder("lab/tiny", commit=FIRST) == folder and not hub.asked
    with pytest.raises(InputError, match="no longer has the commit"):
        model_folder("lab/tiny", commit="c" * 40)


def test_a_run_resumes_from_its_recorded_commit_after_main_has_moved(
    hub, flags, checkpoint, run, tmp_path, monkeypatch
):
    command = ["train", *flags, "--chunk", "--model", "lab/tiny", "--out", tmp_path / "ckpt"]
    stop_after_first_epoch(run, monkeypatch, command)
    hub.main, hub.cache = SECOND, tmp_path / "another-machine"
    assert model_folder("lab/tiny").name == SECOND
    assert "resuming after" in run(*command).err
    assert (tmp_path / "ckpt/model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()


def test_a_seed_added_after_main_has_moved_starts_from_the_studys_commit(hub, data, run, tmp_path):
    command = [
        "study",
        *tiny_flags("lab/tiny", data),
        "--approach",
        "soft",
        "--chunking",
        "no",
        "--out",
        tmp_path / "s",
    ]
    run(*command, "--seeds", 1)
    hub.main, hub.cache = SECOND, tmp_path / "another-machine"
    run(*command, "--seeds", 1, 2)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("s/runs/*/result.json")]
    assert [result["base_model"]["commit"] for result in results] == [FIRST, FIRST]


def test_a_failed_download_of_the_stand_in_is_no_missing_file(hub):
    with pytest.raises(InputError, match="status 403"):
        fetch_file("lab/half", ["model.safetensors", "pytorch_model.bin"], None)


@pytest.mark.parametrize("mirror", [False, True])
def test_a_missing_file_leads_to_its_stand_in(hub, mirror):
    hub.mirror = mirror
    assert fetch_file("lab/pickled", ["model.safetensors", "pytorch_model.bin"], None).read_bytes() == b"weights"


def test_the_hubs_retries_are_seen_and_their_failure_leads_to_no_other_file(hub, monkeypatch, caplog):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(InputError, match="cannot get model.safetensors for.*status 503"):
        model_folder("lab/busy")
    assert "Retrying in" in caplog.text and not [path for path in hub.asked if "pytorch_model" in path]


def test_what_is_wrong_on_this_machine_is_not_blamed_on_the_hub(hub, monkeypatch, model, tmp_path):
    hub.cache.write_text("a file")
    with pytest.raises(InputError, match="the cache cannot be used"):
        model_folder("lab/tiny")
    hub.cache = tmp_path / "other"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE is set"):
        model_folder("lab/tiny")
    assert "is full" in hub_problem(OSError(errno.ENOSPC, "No space left on device"), 0)

    sharded = shutil.copytree(model, tmp_path / "sharded")
    (sharded / "model.safetensors").rename(sharded / "model.safetensors.index.json")
    with pytest.raises(InputError, match="max_shard_size"):
        model_folder(str(sharded))
