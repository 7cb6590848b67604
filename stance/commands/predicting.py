"""`eval`, `label` and `explain`: a checkpoint's uses."""

import os
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from stance.commands import Result, titled
from stance.commands.flags import Evaluate, Explain, Label, Load
from stance.console import InputError, counted, note
from stance.files import write_text
from stance.prediction.classifier import Classifier, predictor_of
from stance.prediction.evaluation import (
    holds_predictions,
    recorded_split,
    score_selection,
    whole_file,
    without_long_queries,
    without_seen,
    write_predictions,
)
from stance.prediction.labelled_file import holds_labels, read_labelled, write_labelled
from stance.prediction.labelling import Labeller
from stance.prediction.predictor import Predictor, open_predictor
from stance.prediction.scores import verdict_on
from stance.reports.blocks import as_html, as_text
from stance.reports.predictions import explanation_blocks, scores_blocks
from stance.reports.studies import study_page
from stance.runs.record import LOG
from stance.runs.torchrun import IS_STARTED_BY_TORCHRUN, joined
from stance.settings import MAX_CHARACTERS, AnyPath, Dataset, Options, options_for, overridden
from stance.studies.grid import GridRun
from stance.studies.results import ScoredRun, build_results
from stance.tables.corpus import describe_columns
from stance.tables.formats import is_data_file, read_text
from stance.tables.named_sets import NOTICE
from stance.tables.writing import output_file


def predictor_for(given: Options) -> Predictor:
    checkpoint: Any = given.get("checkpoint")
    if isinstance(checkpoint, Classifier):
        return predictor_of(checkpoint).reconfigured(given)
    return open_predictor(overridden(Load(checkpoint, precision="auto"), given))


def inputs_of(flags: Evaluate | Label, predictor: Predictor) -> list[AnyPath | None]:
    """The command's files and the run's, which no output may replace."""
    of_run = [predictor.record["data"]["source"], predictor.settings.join, predictor.settings.teacher]
    return [Dataset(data=flags.data).source, flags.join, *of_run, predictor.folder / LOG]


def evaluate(given: Options) -> Result:
    flags, predictor = Evaluate(**given), predictor_for(given)
    record, settings = predictor.record, predictor.settings
    inputs = inputs_of(flags, predictor)
    predictions_file = output_file("--predictions", flags.predictions, (".jsonl", ".csv"), inputs, holds_predictions)
    report = output_file("--report", flags.report, (".html", ".htm"), inputs)

    if flags.data is None or flags.split is not None:
        selection = recorded_split(record, flags.split or "test", options_for(Dataset, given))
    else:
        selection = whole_file(record, options_for(Dataset, given))
        note(describe_columns(selection.corpus.columns))
    if record["data"]["source"] is None:
        note(f"this model was trained on the sample; {NOTICE}")
    selection = without_seen(predictor, without_long_queries(predictor, selection))
    if report and not selection.voted:
        raise InputError("--report compares predictions with votes, and there are none to score. Leave it out")

    predictions = predictor.predict(selection.documents)
    scores = score_selection(predictor, selection, predictions)
    if predictions_file:
        write_predictions(predictions_file, selection.entries, predictions, predictor.labels)
        note(f"wrote {len(selection.entries):,} rows to {predictions_file}")
    elif unvoted := sum(not document.votes for document in selection.documents):
        note(f"{unvoted:,} documents have no votes; --predictions FILE.csv writes their labels")
    if report:  # one checkpoint is a study of one run
        run = GridRun(settings.model, settings.chunk, settings.approach, settings.seed, settings.lr)
        results = build_results(record, [ScoredRun(**run.keys, steps=record["steps"], metrics=scores)])
        blocks = study_page(results, selection.corpus.documents, selection.voted, [predictions])
        write_text(report, as_html(titled("Stance report", selection.source), blocks))
        note(f"wrote {report}")

    def text() -> str:
        if scores["documents"]:
            return as_text(scores_blocks(scores, settings.approach, settings.model, settings.chunk))
        predicted = counted(Counter(prediction.label for prediction in predictions.values()))
        return f"No votes{' on new texts' if selection.seen else ''} to score against. Predicted: {predicted}."

    return Result(scores, text, verdict_on(scores))


def label(given: Options) -> Result:
    flags, predictor = Label(**given), predictor_for({"chunk": True, **given})
    out = output_file("--out", flags.out, (".csv", ".jsonl"), inputs_of(flags, predictor), holds_labels)
    labeller = Labeller(predictor, flags.data, given)
    note(describe_columns(labeller.pairs.columns))
    if out:
        with joined(predictor.hardware) if IS_STARTED_BY_TORCHRUN else nullcontext(predictor.hardware) as hardware:
            write_labelled(labeller, out, given, hardware.ranks)
    prefixed = f" The new columns begin with {labeller.prefix}, as the input has such names." if labeller.prefix else ""
    text = f"{out} holds {labeller.total:,} rows.{prefixed} Counting its labels misleads: use the shares command."
    return Result(read_labelled(labeller, out) if out else labeller.rows(flags.quiet), lambda: text)


def explain(given: Options) -> Result:
    flags = Explain(**given)
    file = Path(flags.file)
    report = output_file("--report", flags.report, (".html", ".htm"), [file])
    if is_data_file(file):
        raise InputError(f"{file} is a table, and explain reads one plain text. Save that as a .txt file")
    text = read_text(file, flags.encoding)
    if not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(f"{file} holds no text, or over the limit of {MAX_CHARACTERS:,} characters")
    classifier = Classifier(flags)
    record = predictor_of(classifier).record
    known = record.get("sheet_queries", [record["settings"]["query"]])
    query = known[0] if flags.query is None and len(known) == 1 else flags.query
    if not query and record["has_queries"]:
        raise InputError("the model was trained with queries. Give --query TEXT")
    found = classifier.explain(query or "", text)
    blocks = explanation_blocks(text, found)
    if report:
        write_text(report, as_html(query or "Stance explanation", blocks))
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return Result(found, lambda: as_text(blocks, in_colour), is_coloured=True)
