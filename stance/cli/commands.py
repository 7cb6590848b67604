"""Each command calls its function and prints. It takes the flags that were given, and returns the exit status."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any, Unpack

from stance import api
from stance.config import MAX_CHARACTERS, Settings, overridden
from stance.console import note, say
from stance.data.formats.suffixes import is_data_file
from stance.data.writing import output_file
from stance.errors import InputError
from stance.files import read_text, write_text
from stance.model.hub import model_folder
from stance.options import (
    AuditOptions,
    DrawOptions,
    EvaluateOptions,
    LabelOptions,
    RegressOptions,
    SharesOptions,
    StudyOptions,
    TrainOptions,
)
from stance.reports.explanations import explanation_report, show_explanation
from stance.reports.exports import markdown_report
from stance.reports.machines import show_machines
from stance.reports.people import show_people
from stance.reports.queries import show_queries
from stance.reports.regression_page import show_regression
from stance.reports.shares_page import show_shares
from stance.reports.terminal import counted, show_audit, show_chunks, show_scores
from stance.runs.checkpoint import read_finished_run
from stance.runs.record import recorded_settings
from stance.scoring.ratings import in_reading_order
from stance.scoring.summary import verdict_on
from stance.text.chunker import Measure
from stance.text.preview import chunk_texts, count_words, named_texts
from stance.text.tokenizer import Tokenizer


def say_json(value: object) -> None:
    say(dumps(value, allow_nan=False))


def run_audit(json: bool, data: str | None = None, **options: Unpack[AuditOptions]) -> int:
    found, files, settings = api.audit_in_full(data, options)
    if json:
        say_json(found)
    else:
        say(f"{show_audit(found, files, settings.max_length)}\n\n{show_people(found)}".rstrip())
        if "machines" in found:
            say(show_machines(found))
    return 0


def run_train(out: Path, data: str | None = None, **options: Unpack[TrainOptions]) -> int:
    record = api.train_in_full(data, out, options)
    best = record["best"]
    if folds := record["settings"].get("cross_fit"):
        say(
            f"{out} holds a last layer for each of {folds} folds; eval scores every document by the one that "
            f"never saw it"
        )
        return 0
    kept = f"epoch {best['epoch']}" if best["epoch"] else "epoch 0, the last layer fitted alone"
    say(f"{out} holds {kept}, with validation loss {best['val_loss']:.4f}")
    if "machine_weight" in best:
        say(f"On validation, a machine's vote did best at {best['machine_weight']:g} times the weight of a person's.")
    return 0


def run_eval(
    checkpoint: Path, split: str | None, json: bool, data: str | None = None, **options: Unpack[EvaluateOptions]
) -> int:
    evaluation = api.evaluate_in_full(checkpoint, data, split, options)
    if json:
        say_json(evaluation.scores)
        if sentence := verdict_on(evaluation.scores):
            note(sentence)
    elif evaluation.scores["documents"]:
        say(f"{show_scores(evaluation.scores, evaluation.settings)}\n\n{show_queries(evaluation.scores)}".rstrip())
    else:
        found = Counter(prediction.label for prediction in evaluation.predictions.values())
        predicted = {label: found[label] for label in in_reading_order(evaluation.record["labels"]) if found[label]}
        unseen = " on new texts" if evaluation.selection.seen else ""
        say(f"No votes{unseen} to score against. Predicted: {counted(predicted)}.")
    return 0


def run_study(out: Path, json: bool, data: str | None = None, **options: Unpack[StudyOptions]) -> int:
    results = api.study(data, out, **options)
    if json:
        say_json(results)
    else:
        say(markdown_report(results))
    return 2 if results["failed"] else 0


def run_label(checkpoint: Path, data: str, **options: Unpack[LabelOptions]) -> int:
    labeller, out = api.label_in_full(checkpoint, data, options)
    prefixed = f" The new columns begin with {labeller.prefix}, as the input has such names." if labeller.prefix else ""
    say(f"{out} holds {labeller.total:,} rows.{prefixed} Counting its labels misleads: use the shares command.")
    return 0


def run_shares(data: str, json: bool, by: Sequence[str] = (), **options: Unpack[SharesOptions]) -> int:
    found, finding = api.shares_in_full(data, by, options)
    if json:
        say_json(found)
        note(finding.halving)
    else:
        say(show_shares(found, finding))
    return 0


def run_draw(data: str, size: int, json: bool, **options: Unpack[DrawOptions]) -> int:
    sheet = api.draw(data, size, **options)
    if json:
        say_json(sheet)
    else:
        say(f"{options.get('out')} holds {len(sheet):,} rows to check.")
    return 0


def run_regress(data: str, label: str, on: list[str], json: bool, **options: Unpack[RegressOptions]) -> int:
    found, finding, method = api.regress_in_full(data, label, on, options)
    if json:
        say_json(found)
        note(finding.halving)
    else:
        say(show_regression(found, finding, method))
    return 0


def run_explain(
    checkpoint: Path,
    file: Path,
    json: bool,
    report: Path | None,
    query: str | None = None,
    encoding: str = Settings.encoding,
    **options: Any,
) -> int:
    report = output_file("--report", report, (".html", ".htm"), [file])
    if is_data_file(file):
        raise InputError(f"{file} is a table, and explain reads one plain text. Save that as a .txt file")
    text = read_text(file, encoding)
    if not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(f"{file} holds no text, or over the limit of {MAX_CHARACTERS:,} characters")
    record = read_finished_run(checkpoint)
    query = recorded_settings(record).query if query is None else query
    if not query and record["has_queries"]:
        raise InputError("the model was trained with queries. Give --query TEXT")
    found = api.load(checkpoint, **options).explain(query or "", text)
    if report:
        write_text(report, explanation_report(query or "", text, found))
    if json:
        say_json(found)
    else:
        print(show_explanation(text, found, in_colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
    return 0


def run_chunk(file: str, size: int, unit: str, json: bool, **options: object) -> int:
    settings = overridden(Settings(data=file), options)
    if size < 1:
        raise InputError(f"--size must be at least 1, not {size}")
    named = named_texts(settings)
    measure: Measure = len if unit == "chars" else count_words
    if unit == "tokens":
        measure = Tokenizer(model_folder(settings.model, ("tokenizer.json",)) / "tokenizer.json").count
    chunked = chunk_texts([text for _, text in named], size, measure, settings)
    for (name, text), chunks in zip(named, chunked, strict=True):
        if json:
            for index, chunk in enumerate(chunks):
                say_json({"document": name, "index": index} | asdict(chunk))
        else:
            say(show_chunks(name, text, chunks, unit))
    return 0


COMMANDS: dict[str, Callable[..., int]] = {
    "train": run_train,
    "eval": run_eval,
    "chunk": run_chunk,
    "audit": run_audit,
    "study": run_study,
    "label": run_label,
    "draw": run_draw,
    "shares": run_shares,
    "regress": run_regress,
    "explain": run_explain,
}
