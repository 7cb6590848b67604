"""A model's name -> the folder that holds its files."""

import errno
from contextlib import suppress
from pathlib import Path

from stance.console import InputError, bar_class, note
from stance.files import model_path, read_json
from stance.settings import MODELS

KIND_NAMES = {  # those of kinds.py, which needs torch
    "bert": "BERT",
    "roberta": "RoBERTa",
    "xlm-roberta": "XLM-R",
    "camembert": "CamemBERT",
    "distilbert": "DistilBERT",
    "deberta-v2": "DeBERTa-v3",
    "modernbert": "ModernBERT",
}
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
JOIN_SHARDS = (
    "Weights in shards are not read: join them with transformers' save_pretrained(folder, max_shard_size='100GB')"
)
STAND_INS = {"model.safetensors": "pytorch_model.bin"}


def hub_name(model: str) -> str:
    """A short name in full. Any other name, or a folder, stays as it is."""
    return MODELS.get(model, model)


def is_local(model: str) -> bool:
    return model not in MODELS and Path(model).is_dir()


def names_for(file: str) -> list[str]:
    return [file, STAND_INS[file]] if file in STAND_INS else [file]


def weights_file(folder: Path) -> Path:
    candidates = [folder / name for name in names_for("model.safetensors")]
    return next((path for path in candidates if path.is_file()), candidates[0])


def model_folder(model: str, files: tuple[str, ...] = MODEL_FILES, commit: str | None = None) -> Path:
    """A local folder, or the hub's cached snapshot, named after its commit. A cached model needs no network."""

    def lacking(folder: Path) -> list[str]:
        return [file for file in files if not any((folder / name).is_file() for name in names_for(file))]

    if is_local(model):
        for file in lacking(model_path(model, "--model")):
            names = " or ".join(names_for(file))
            way_out = (
                JOIN_SHARDS
                if any(Path(model).glob("*.index.json")) and file in STAND_INS
                else "transformers' save_pretrained writes one"
            )
            raise InputError(f"--model {model} has no {names}. {way_out}")
        return Path(model)

    from huggingface_hub import hf_hub_download

    with suppress(OSError, ValueError):
        cached = Path(hf_hub_download(hub_name(model), files[0], revision=commit, local_files_only=True))
        if not lacking(cached.parent):
            return cached.parent
    for file in files:
        path = fetch_file(model, names_for(file), commit)
        commit = commit_of(path.parent)  # `main` may move between two files
        if file == "config.json":
            check_kind(read_json(path).get("model_type"), model)  # before the large download
            note(f"fetching {hub_name(model)}")
    return path.parent


def fetch_file(model: str, names: list[str], commit: str | None) -> Path:
    """The first of these that the model has. The hub's client retries by itself, and logs that it does."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

    for name in names:
        try:
            return Path(hf_hub_download(hub_name(model), name, revision=commit, tqdm_class=bar_class()))
        except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
            cause = error
        if not (isinstance(cause, EntryNotFoundError) and status_of(cause) == 404):  # as the hub or a mirror says it
            raise InputError(f"cannot get {name} for --model {model}: {hub_problem(cause, commit)}") from cause
    problem = hub_problem(cause, commit)
    if len(names) > 1 and isinstance(cause, RemoteEntryNotFoundError):
        problem = f"the model has no such file. {JOIN_SHARDS}"
    raise InputError(f"cannot get {' or '.join(names)} for --model {model}: {problem}") from cause


def status_of(error: Exception) -> int:
    """Of the answer behind it, or 0 if none came."""
    from huggingface_hub.errors import HfHubHTTPError

    return next((own.response.status_code for own in (error, error.__cause__) if isinstance(own, HfHubHTTPError)), 0)


def hub_problem(error: Exception, commit: str | None) -> str:
    from huggingface_hub import constants, errors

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
    if isinstance(error, errors.OfflineModeIsEnabled) or isinstance(error.__cause__, errors.OfflineModeIsEnabled):
        return "it is not in the cache, and HF_HUB_OFFLINE is set. Unset that for one run, or give a folder"
    status = status_of(error)
    if status == 401:
        return "the hub refused the login (401). Log in again with `hf auth login`, or unset an outdated HF_TOKEN"
    if "No space left" in str(error) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk that holds {constants.HF_HUB_CACHE} is full. Free some space, or set HF_HOME to another disk"
    if isinstance(error, OSError) and error.filename:
        return f"the cache cannot be used ({error.filename}: {error.strerror}). Set HF_HOME to a folder of your own"
    if status and status != 404:
        return f"the hub, or a mirror, answered with the status {status}. Try again later, or check the name. {known}"
    # Behind a mirror, a missing file and a dead connection look alike.
    return f"the hub cannot be reached, or lacks the model or that file ({type(error).__name__}). {known}"


def commit_of(folder: Path) -> str | None:
    return folder.name if folder.parent.name == "snapshots" else None


def check_kind(kind: object, model: object) -> None:
    if not isinstance(kind, str) or kind not in KIND_NAMES:
        raise InputError(f"{model} is of the kind {kind!r}. Give one of these kinds: {', '.join(KIND_NAMES.values())}")
