"""The model that a run starts from, and whether it is still the one that earlier work started from."""

from pathlib import Path

from stance.files import sha256_of
from stance.model.hub import commit_of, hub_name, is_local, weights_file
from stance.runs.record import BaseModelRecord


def describe_base(model: str, folder: Path) -> BaseModelRecord:
    """The hub's commit says which weights they are. A folder has only its files to say so."""
    record = BaseModelRecord(name=hub_name(model), commit=commit_of(folder))
    if is_local(model):
        paths = [folder / "config.json", folder / "tokenizer.json", weights_file(folder)]
        record["files"] = {path.name: sha256_of(path) for path in paths if path.is_file()}
    return record


def base_differences(model: str, earlier: BaseModelRecord) -> list[str]:
    """A model from the hub is fetched at its recorded commit, so only a folder can differ."""
    if not is_local(model):
        return []
    now = describe_base(model, Path(model))
    if "files" not in earlier:  # release 1.0.0 recorded none
        return [] if now["commit"] == earlier["commit"] else [f"--model {model} was the commit {earlier['commit']}"]
    changed = [name for name, checksum in earlier["files"].items() if now["files"].get(name) != checksum]
    return [f"--model {model} has changed since, in {' and '.join(changed)}"] if changed else []
