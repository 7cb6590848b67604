"""A model's name -> the folder that holds its files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stance.config import MODELS
from stance.console import bar_class, note
from stance.errors import InputError
from stance.files import read_json
from stance.options import as_path

KINDS = ("bert", "roberta", "xlm-roberta")
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def is_local(model: str) -> bool:
    return model not in MODELS and Path(model).is_dir()


def model_folder(model: str, files: tuple[str, ...] = MODEL_FILES, commit: str | None = None) -> Path:
    """A local folder, or the hub's cached snapshot, named after its commit. A cached model needs no network."""
    if is_local(model):
        for file in files:
            if not (as_path(model, "--model") / file).is_file():
                raise InputError(f"--model {model} has no {file}. transformers' save_pretrained writes one")
        return Path(model)

    from huggingface_hub import hf_hub_download

    name = MODELS.get(model, model)
    with suppress(OSError, ValueError):
        cached = [Path(hf_hub_download(name, file, revision=commit, local_files_only=True)) for file in files]
        return cached[0].parent
    for file in files:
        try:
            with quiet_hub():
                path = Path(hf_hub_download(name, file, revision=commit, tqdm_class=bar_class()))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            raise InputError(f"cannot get {file} for --model {model}: {hub_problem(error, commit)}") from error
        commit = commit_of(path.parent)  # `main` may move between two files
        if file == "config.json":
            check_kind(read_json(path).get("model_type"), model)  # before the large download
            note(f"fetching {name}")
    return path.parent


def hub_problem(error: Exception, commit: str | None) -> str:
    from huggingface_hub import errors

    known = f"Known names: {', '.join(MODELS)}"
    if isinstance(error, errors.GatedRepoError):  # before the next, of which it is a kind
        return "it is gated. Accept its terms on its page on the hub, and log in with `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"there is no such folder, and the hub has no such model, unless a private one needs a login. {known}"
    if isinstance(error, errors.HFValidationError):
        return f"there is no such folder, and that is no name on the hub. {known}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the hub no longer has the commit {commit}, which this work began from. Start anew, with another --out"
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return "the model has no such file. Save it to a folder with transformers' save_pretrained, and give that"
    # Behind a mirror, a missing file and a dead connection look alike.
    return f"the hub cannot be reached, or lacks the model or that file ({type(error).__name__}). {known}"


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
        raise InputError(f"{model} is of the kind {kind!r}. Give a model of the BERT, RoBERTa or XLM-R kind")
