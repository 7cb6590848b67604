"""The keys and columns that each command gives, on fixed inputs. tests/release-*/surface.json stores a release's."""

import contextlib
import csv
import io
import json
from pathlib import Path

from stance.cli import main


def key_paths(value, path=""):
    """As in 'runs[].metrics.f1'. Of keys that are the user's own names, such as labels, the first stands for all."""
    if isinstance(value, list):
        return set().union(*(key_paths(item, f"{path}[]") for item in value))
    if not isinstance(value, dict):
        return set()
    if path.endswith(("by_query", "per_class", "annotators", "groups")):
        value = dict(sorted(value.items())[:1])
    return set().union(*({f"{path}.{key}"} | key_paths(item, f"{path}.{key}") for key, item in value.items()))


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(out.getvalue().partition("\n")[0])


def first_row(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return next(csv.DictReader(file)) if path.suffix == ".csv" else json.loads(next(file))


def released_outputs(scratch):
    """It is run in a copy of a release's folder, beside one of format-3."""
    scratch, run, data = Path(scratch), "../format-3/deberta/finished", "../format-3/data.jsonl"
    (scratch / "people.csv").write_text("id,side\nx,left\ny,left\nz,right\n")
    (scratch / "a.txt").write_text("The toll is good. We plan.")
    groups = ["--annotators", scratch / "people.csv", "--group-by", "side"]
    study = ["--model", "../format-3/deberta/encoder", "--recipe", "quick", "--max-length", 32, "--splitter", "rules"]
    found = {
        "audit": printed("audit", data, *groups, "--documents", scratch / "documents.csv"),
        "eval": printed(
            "eval", run, "--data", data, "--split", "train", "--predictions", scratch / "predictions.jsonl"
        ),
        "study": printed("study", "--data", data, *study, "--folds", 3, "--out", scratch / "study"),
        "chunk": printed("chunk", scratch / "a.txt", "--unit", "words"),
        "explain": printed("explain", run, scratch / "a.txt", "--query", "plan 1?"),
        "shares": printed("shares", "labelled.csv", "--by", "outlet", "--checked", "check.csv"),
        "--documents": first_row(scratch / "documents.csv"),
        "--predictions": first_row(scratch / "predictions.jsonl"),
        "review.csv": first_row(scratch / "study/review.csv"),
    }
    return {name: " ".join(sorted(path.lstrip("[].") for path in key_paths(value))) for name, value in found.items()}
