"""`eval`, `label` and `explain`: a checkpoint's uses."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from stance.commands import Result, titled
from stance.commands.flags import Evaluate, Explain, Label, Load
from stance.console import InputError, counted, note
from stance.files import model_path, write_text
from stance.prediction.classifier import Classifier, predictor_of
from stance.prediction.evaluation import evaluate_selection, without_long_queries, without_seen
from stance.prediction.labelled_file import holds_labels, read_labelled, write_labelled
from stance.prediction.labelling import Labeller
from stance.prediction.outcomes import Evaluation
from stance.prediction.predictions_file import holds_predictions, write_predictions
from stance.prediction.predictor import Predictor
from stance.prediction.selection import recorded_split, whole_file
from stance.reports.blocks import as_html, as_text
from stance.reports.predictions import explanation_blocks, scores_blocks
from stance.reports.studies import study_page
from stance.runs.checkpoint import LOG, read_finished_run
from stance.runs.record import recorded_settings
from stance.scoring.summary import verdict_on
from stance.settings import MAX_CHARACTERS, Dataset, Options, options_for
from stance.studies.results import ScoredRun, build_results
from stance.tables.corpus import describe_columns
from stance.tables.formats import is_data_file, read_text
from stance.tables.named_sets import NOTICE
from stance.tables.writing import output_file
from stance.training.distributed import join_ranks


def predictor_for(given: Options) -> Predictor:
    checkpoint: Any = given.get("checkpoint")
    if not isinstance(checkpoint, Classifier):
        checkpoint = Classifier(Load(checkpoint, device=given.get("device", "auto"), precision="auto"))
    return predictor_of(checkpoint).reconfigured(given)


def evaluate(given: Options) -> Result:
    flags = Evaluate(**given)
    if isinstance(flags.checkpoint, Classifier):
        folder, record = predictor_of(flags.checkpoint).folder, predictor_of(flags.checkpoint).record
    else:
        folder = model_path(flags.checkpoint)
        record = read_finished_run(folder)
    joined = flags.join or recorded_settings(record).join
    inputs = [Dataset(data=flags.data).source, record["data"]["source"], joined, folder / LOG]
    predictions = output_file("--predictions", flags.predictions, (".jsonl", ".csv"), inputs, holds_predictions)
    report = output_file("--report", flags.report, (".html", ".htm"), inputs)

    reading = options_for(Dataset, given)
    if flags.data is None or flags.split is not None:
        selection = recorded_split(record, flags.split or "test", reading)
    else:
        selection = whole_file(record, reading)
        note(describe_columns(selection.corpus.columns))
    if record["data"]["source"] is None:
        note(f"this model was trained on the sample; {NOTICE}")

    predictor = predictor_for(given)
    selection = without_seen(predictor, without_long_queries(predictor, selection))
    if report and not selection.voted:
        raise InputError("--report compares predictions with votes, and there are none to score. Leave it out")
    evaluation = evaluate_selection(predictor, selection)
    if predictions:
        write_predictions(predictions, selection.entries, evaluation.predictions, record["labels"])
        note(f"wrote {len(selection.entries):,} rows to {predictions}")
    elif unvoted := sum(not document.votes for document in selection.documents):
        note(f"{unvoted:,} documents have no votes; --predictions FILE.csv writes their labels")
    if report:
        write_text(report, eval_report(evaluation))
        note(f"wrote {report}")
    return Result(evaluation.scores, lambda: show_evaluation(evaluation), verdict_on(evaluation.scores) or "")


def eval_report(evaluation: Evaluation) -> str:
    """One checkpoint is a study of one run."""
    settings, selection = evaluation.settings, evaluation.selection
    run = ScoredRun(
        model=settings.model,
        chunk=settings.chunk,
        approach=settings.approach,
        seed=settings.seed,
        lr=settings.lr,
        steps=evaluation.record["steps"],
        metrics=evaluation.scores,
    )
    results = build_results(evaluation.record, [run])
    blocks = study_page(results, selection.corpus.documents, selection.voted, [evaluation.predictions])
    return as_html(titled("Stance report", selection.source), blocks)


def show_evaluation(evaluation: Evaluation) -> str:
    settings = evaluation.settings
    if evaluation.scores["documents"]:
        return as_text(scores_blocks(evaluation.scores, settings.approach, settings.model, settings.chunk))
    predicted = Counter(prediction.label for prediction in evaluation.predictions.values())
    unseen = " on new texts" if evaluation.selection.seen else ""
    return f"No votes{unseen} to score against. Predicted: {counted(predicted)}."


def label(given: Options) -> Result:
    flags, predictor = Label(**given), predictor_for({"chunk": True, **given})
    inputs = [Dataset(data=flags.data).source, flags.join, predictor.record["data"]["source"], predictor.folder / LOG]
    out = output_file("--out", flags.out, (".csv", ".jsonl"), [*inputs, predictor.settings.teacher], holds_labels)
    labeller = Labeller(predictor, flags.data, given)
    note(describe_columns(labeller.pairs.columns))
    if out:
        with join_ranks(predictor.hardware.device) as ranks:
            write_labelled(labeller, out, given, ranks)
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
    record = read_finished_run(Path(flags.path))
    query = recorded_settings(record).query if flags.query is None else flags.query
    if not query and record["has_queries"]:
        raise InputError("the model was trained with queries. Give --query TEXT")
    found = Classifier(flags).explain(query or "", text)
    blocks = explanation_blocks(text, found)
    if report:
        write_text(report, as_html(query or "Stance explanation", blocks))
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return Result(found, lambda: as_text(blocks, in_colour), is_coloured=True)
