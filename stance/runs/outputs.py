"""Checking, before the work, a file that the user asks us to write."""

from pathlib import Path

from stance.data.formats.tables import is_data_file
from stance.errors import InputError
from stance.files import check_writable
from stance.options import AnyPath
from stance.runs.checkpoint import LOG


def output_file(
    flag: str, name: AnyPath | None, suffixes: tuple[str, ...], sources: list[str | None], folder: Path
) -> Path | None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs."""
    if name is None:
        return None
    path = Path(name)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {path}: give a file name that ends in {' or '.join(suffixes)}")
    check_writable(flag, path, path.parent)
    inputs = [folder / LOG, *(Path(source) for source in sources if source)]
    if is_data_file(path):
        inputs += [file for source in inputs if source.is_dir() for file in source.iterdir()]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{flag} {path} would overwrite the data or the checkpoint. Give another name")
    return path
