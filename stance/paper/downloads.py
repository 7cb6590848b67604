"""Fetching a model from the Hugging Face hub, and stanza's sentence model. A student can skip this file."""

import errno
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stance.console import InputError, bar_class, note
from stance.files import read_json, replacing, write_json
from stance.settings import MODELS

# Each file that a model needs, under the names that it may have.
MODEL_FILES = [["config.json"], ["tokenizer.json"], ["model.safetensors", "pytorch_model.bin"]]


def download_model(model: str, commit: str | None = None, files: Sequence[list[str]] = MODEL_FILES) -> Path:
    """The hub's cached snapshot, which is named after its commit. A cached model needs no network."""
    from huggingface_hub import hf_hub_download

    with suppress(OSError, ValueError):
        cached = Path(hf_hub_download(MODELS.get(model, model), files[0][0], revision=commit, local_files_only=True))
        if all(any(cached.with_name(name).is_file() for name in names) for names in files):
            return cached.parent
    note(f"fetching {MODELS.get(model, model)}")
    for names in files:
        folder = fetch_file(model, names, commit).parent
        commit = commit_of(folder)  # `main` may move between two files
    return folder


def commit_of(folder: Path) -> str | None:
    return folder.name if folder.parent.name == "snapshots" else None


def fetch_file(model: str, names: list[str], commit: str | None) -> Path:
    """The first of these that the model has. The hub's client retries by itself, and logs that it does."""
    from huggingface_hub import errors, hf_hub_download

    for tried, name in enumerate(names, 1):
        try:
            return Path(hf_hub_download(MODELS.get(model, model), name, revision=commit, tqdm_class=bar_class()))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            answers = [own.response for own in (error, error.__cause__) if isinstance(own, errors.HfHubHTTPError)]
            status = answers[0].status_code if answers else 0
            problem = f"cannot get {' or '.join(names[:tried])} for --model {model}: {hub_problem(error, status)}"
            if not (isinstance(error, errors.EntryNotFoundError) and status == 404):  # as the hub or a mirror says it
                break
    raise InputError(problem)


def hub_problem(error: Exception, status: int) -> str:
    from huggingface_hub import errors

    known = f"Known names: {', '.join(MODELS)}"
    ways_out = {  # an error stands before those of which it is a kind
        errors.GatedRepoError: "it is gated. Accept its terms on its page on the hub, and log in with `hf auth login`",
        errors.RepositoryNotFoundError: f"there is no such folder, and the hub has no such model in public. {known}",
        errors.HFValidationError: f"there is no such folder, and that is no name on the hub. {known}",
        errors.RevisionNotFoundError: "the hub no longer has the commit that this work began from. Give another --out",
        errors.RemoteEntryNotFoundError: "the model has no such file. Save it to a folder with transformers' "
        "save_pretrained(folder, max_shard_size='100GB'), and give that",
        errors.OfflineModeIsEnabled: "it is not in the cache, and HF_HUB_OFFLINE is set. Unset that for one run",
    }
    for kind, way_out in ways_out.items():
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return way_out
    if status == 401:
        return "the hub refused the login (401). Log in again with `hf auth login`, or unset an outdated HF_TOKEN"
    if "No space left" in str(error) or getattr(error, "errno", None) == errno.EDQUOT:
        return "the disk that holds the cache is full. Free some space, or set HF_HOME to another disk"
    if isinstance(error, OSError) and error.filename:
        return f"the cache cannot be used ({error.filename}: {error.strerror}). Set HF_HOME to a folder of your own"
    if status not in (0, 404):
        return f"the hub, or a mirror, answered with the status {status}. Try again later, or check the name. {known}"
    # Behind a mirror, a missing file and a dead connection look alike.
    return f"the hub cannot be reached, or lacks the model or that file ({type(error).__name__}). {known}"


STANZA_SECONDS = 120
STANZA_DOWNLOAD = """
import stanza, sys
stanza.Pipeline(sys.argv[1], sys.argv[2], processors="tokenize", download_method="reuse_resources", use_gpu=False)
"""


def download_stanza(language: str, folder: Path) -> None:
    """In a child process, as stanza sets no timeout; and into a scratch folder, as it replaces resources.json."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        raise OSError("it is not on disk, and HF_HUB_OFFLINE is set")
    note(f"fetching stanza's sentence model for {language!r} (at most {STANZA_SECONDS} s)")
    index = folder / "resources.json"
    installed = read_json(index) if index.exists() else {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if language in installed:  # then its other models must keep the tokenizer that they were listed with
            shutil.copyfile(index, scratch / index.name)
        command = [sys.executable, "-c", STANZA_DOWNLOAD, language, name]
        try:
            subprocess.run(command, timeout=STANZA_SECONDS, capture_output=True, check=True)
        except subprocess.TimeoutExpired as error:
            raise OSError("it is not on disk, and the download stalled") from error
        except subprocess.CalledProcessError as error:
            reason = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"it is not on disk, and the download failed: {reason[:300]}") from error

        for model in scratch.glob("*/*/*.pt"):
            with replacing(folder / model.relative_to(scratch)) as copy:
                shutil.copyfile(model, copy)
        if language not in installed:
            write_json(index, {**read_json(scratch / index.name), **installed})
