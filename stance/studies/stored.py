"""The runs that a study's folder holds already, whether or not this command asks for them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stance.console import InputError, warn
from stance.model.hub import hub_name, is_local
from stance.runs.base_model import base_differences
from stance.runs.checkpoint import RUN
from stance.runs.encoding import Origin
from stance.runs.record import RunRecord, read_record
from stance.settings import MODELS
from stance.studies.folder import RESULT, read_result, run_folders
from stance.studies.grid import Run

OLD_RUN_NAME = re.compile(r"(.+)_(chunked|cut)_([a-z-]+)_seed(\d+)_lr([\d.e+-]+)(?:_fold(\d+)of(\d+))?")


def stored_origins(out: Path) -> dict[str, Origin]:
    """By `hub_name`, what each model's runs began from, finished or not. One that recorded the model's files wins."""
    origins: list[Origin] = []
    for folder in run_folders(out):
        if (folder / RESULT).exists():
            result = read_result(folder)
            origins.append(Origin(base_model=result["base_model"], format=result.get("format", 1)))
        elif (folder / RUN).exists():
            try:
                origins.append(read_record(folder / RUN, RunRecord))
            except InputError as error:
                raise InputError(f"{error}. To repeat that one run, remove {folder}") from error
    origins.sort(key=lambda origin: "files" in origin["base_model"])
    return {origin["base_model"]["name"]: origin for origin in origins}


def finished_runs(out: Path) -> Iterator[Run]:
    for folder in run_folders(out):
        if (folder / RESULT).exists():
            result = read_result(folder)
            if "run" in result:
                yield Run(**result["run"])
            elif name := OLD_RUN_NAME.fullmatch(folder.name):
                yield migrated_run(name, result["base_model"]["name"])


def migrated_run(name: re.Match[str], base_model: str) -> Run:
    """Of a result that does not say which run it is."""
    model, chunk, approach, seed, lr, *folds = name.groups()
    run = Run(model if model in MODELS else base_model, chunk == "chunked", approach, int(seed), float(lr))
    return replace(run, fold=int(folds[0]), folds=int(folds[1])) if folds[0] else run


def changed_models(to_make: list[Run], origins: dict[str, Origin]) -> list[str]:
    """In words, each model that new runs would start from, and that is not what its stored runs started from."""
    changes = []
    for model in sorted({run.model for run in to_make if hub_name(run.model) in origins}):
        earlier = origins[hub_name(model)]["base_model"]
        folders = "runs/" + Run(model, False, "", 0, 0).name.rpartition("_cut_")[0] + "_*"
        changes += [
            f"{change} (to keep the other models' runs, remove {folders})"
            for change in base_differences(model, earlier)
        ]
        if is_local(model) and "files" not in earlier:
            warn(f"the stored runs do not record which weights {model} held. Make sure that they are the same")
    return changes


def warn_of_runs_left_out(grid: list[Run], out: Path) -> None:
    left_out = [run for run in finished_runs(out) if run not in grid]
    lacking, flags = [], []
    for flag, value_of in {
        "seeds": lambda run: run.seed,
        "approaches": lambda run: run.approach,
        "models": lambda run: run.model,
        "chunking": lambda run: "yes" if run.chunk else "no",
        "lrs": lambda run: run.lr,
    }.items():
        asked = set(map(value_of, grid))
        if others := set(map(value_of, left_out)) - asked:
            lacking.append(f"{flag} {', '.join(map(str, sorted(others)))}")
            flags.append(f"--{flag} {shlex.join(map(str, sorted(asked | others)))}")
    if lacking:
        warn(
            f"{len(left_out)} stored runs are left out of these results ({'; '.join(lacking)}). They are kept: "
            f"to include them, give {' '.join(flags)}"
        )
