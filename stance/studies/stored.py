"""The runs that a study's folder holds already, whether or not this command asks for them."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from stance.config import MODELS
from stance.errors import InputError, warn
from stance.model.hub import is_local
from stance.runs.base_model import base_differences
from stance.runs.checkpoint import RUN
from stance.runs.experiment import Precedent
from stance.runs.record import RunRecord, read_record
from stance.studies.folder import RESULT, read_result
from stance.studies.grid import Run

RUN_NAME = re.compile(
    r"(?P<model>.+)_(?P<chunk>chunked|cut)_(?P<approach>[a-z-]+)_seed(?P<seed>\d+)_lr(?P<lr>[\d.e+-]+)"
    r"(_fold(?P<fold>\d+)of(?P<folds>\d+))?"
)


def stored_runs(out: Path) -> dict[Run, Precedent]:
    """Finished or not."""
    found = {}
    for folder in sorted((out / "runs").glob("*")):
        name = RUN_NAME.fullmatch(folder.name)
        if name and (folder / RESULT).exists():
            result = read_result(folder)
            precedent = Precedent(base_model=result["base_model"], format=result.get("format", 1))
        elif name and (folder / RUN).exists():
            try:
                precedent = read_record(folder / RUN, RunRecord)
            except InputError as error:
                raise InputError(f"{error}. To repeat that one run, remove {folder}") from error
        else:
            continue
        model = name["model"] if name["model"] in MODELS else precedent["base_model"]["name"]
        run = Run(model, name["chunk"] == "chunked", name["approach"], int(name["seed"]), float(name["lr"]))
        found[replace(run, fold=int(name["fold"]), folds=int(name["folds"])) if name["fold"] else run] = precedent
    return found


def precedents_of(stored: dict[Run, Precedent]) -> dict[str, Precedent]:
    """For each model, a run that recorded its files, if any did."""
    in_order = sorted(stored, key=lambda run: "files" in stored[run]["base_model"])
    return {run.model: stored[run] for run in in_order}


def changed_models(to_make: list[Run], precedents: dict[str, Precedent]) -> list[str]:
    """In words, each model that new runs would start from, and that is not what its stored runs started from."""
    changes = []
    for model in sorted({run.model for run in to_make} & precedents.keys()):
        earlier = precedents[model]["base_model"]
        folders = "runs/" + Run(model, False, "", 0, 0).name.rpartition("_cut_")[0] + "_*"
        changes += [
            f"{change} (to keep the other models' runs, remove {folders})"
            for change in base_differences(model, earlier)
        ]
        if is_local(model) and "files" not in earlier:
            warn(f"the stored runs do not record which weights {model} held. Make sure that they are the same")
    return changes


def warn_of_runs_left_out(stored: Iterable[Run], grid: list[Run], out: Path) -> None:
    left_out = [run for run in stored if run not in grid and (out / "runs" / run.name / RESULT).exists()]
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
