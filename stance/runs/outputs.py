"""Checking, before the work, a file that the user asks us to write."""

from pathlib import Path

from stance.data.formats.reading import DATA_SUFFIXES
from stance.errors import InputError
from stance.options import AnyPath


def output_file(
    flag: str, name: AnyPath | None, suffixes: tuple[str, ...], sources: list[str | None], folder: Path
) -> Path | None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs."""
    if name is None:
        return None
    path = Path(name)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {path}: give a file name that ends in {' or '.join(suffixes)}")
    place = next(parent for parent in path.absolute().parents if parent.exists())
    if not place.is_dir():
        raise InputError(f"{flag} {path}: {place} is a file, not a folder")
    inputs = [folder / "log.jsonl", *(Path(source) for source in sources if source)]
    if path.suffix.lower() in DATA_SUFFIXES:
        inputs += [file for source in inputs if source.is_dir() for file in source.iterdir()]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{flag} {path} would overwrite the data or the checkpoint. Give another name")
    return path
