"""stanza's sentence model: from disk with no network, or fetched once without harm to the user's other models."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from stance.console import note
from stance.files import read_json, replacing, write_json

DOWNLOAD_SECONDS = 120
DOWNLOAD = """
import stanza, sys
stanza.Pipeline(sys.argv[1], sys.argv[2], processors="tokenize", download_method="reuse_resources", use_gpu=False)
"""


def stanza_pipeline(language: str) -> Any:
    import stanza
    import torch
    from stanza.resources.common import DEFAULT_MODEL_DIR

    folder = os.environ.get("STANZA_RESOURCES_DIR", DEFAULT_MODEL_DIR)

    def from_disk() -> Any:
        with torch.random.fork_rng(devices=[]):
            return stanza.Pipeline(
                language, dir=folder, processors="tokenize", download_method=None, use_gpu=False, verbose=False
            )

    try:
        return from_disk()
    except (OSError, ValueError):
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise
    note(f"fetching stanza's sentence model for {language!r} (at most {DOWNLOAD_SECONDS} s)")
    download(language, Path(folder))
    return from_disk()


def download(language: str, folder: Path) -> None:
    """In a child process, as stanza sets no timeout; and into a scratch folder, as it replaces resources.json."""
    index = folder / "resources.json"
    installed = read_json(index) if index.exists() else {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if language in installed:  # then its other models must keep the tokenizer that they were listed with
            shutil.copyfile(index, scratch / index.name)
        command = [sys.executable, "-c", DOWNLOAD, language, name]
        try:
            subprocess.run(command, timeout=DOWNLOAD_SECONDS, capture_output=True, check=True)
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
