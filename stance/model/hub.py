"""A model's name -> the folder that holds its files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stance.config import MODELS
from stance.console import bar_class, note
from stance.errors import InputError
from stance.files import read_json

KINDS = ("bert", "roberta", "xlm-roberta")
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def model_folder(model: str, files: tuple[str, ...] = MODEL_FILES) -> Path:
    """A local folder, or the hub's cached snapshot, named after its commit. A cached model needs no network."""
    if model not in MODELS and Path(model).is_dir():
        for file in files:
            if not (Path(model) / file).is_file():
                raise InputError(f"--model {model} has no {file}. transformers' save_pretrained writes one")
        return Path(model)

    from huggingface_hub import hf_hub_download

    name = MODELS.get(model, model)
    with suppress(OSError, ValueError):
        return [Path(hf_hub_download(name, file, local_files_only=True)) for file in files][0].parent
    for file in files:
        try:
            with quiet_hub():
                path = Path(hf_hub_download(name, file, tqdm_class=bar_class()))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            # Behind a mirror, a missing file and a dead connection look alike.
            raise InputError(
                f"cannot get {file} for --model {model}: there is no such folder, and the hub has no such model or "
                f"file, or cannot be reached ({type(error).__name__}). Known names: {', '.join(MODELS)}"
            ) from error
        if file == "config.json":
            check_kind(read_json(path).get("model_type"), model)  # before the large download
            note(f"fetching {name}")
    return path.parent


@contextmanager
def quiet_hub() -> Iterator[None]:
    """The hub logs each retry, and advice on tokens."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def commit_of(folder: Path) -> str | None:
    return folder.name if folder.parent.name == "snapshots" else None


def check_kind(kind: object, model: object) -> None:
    if kind not in KINDS:
        raise InputError(f"{model} is of the kind {kind!r}. Give a --model of the BERT, RoBERTa or XLM-R kind")
