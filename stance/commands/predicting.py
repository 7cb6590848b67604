"""`eval`, `label` and `explain`: a checkpoint's uses."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from stance.commands import Result
from stance.commands.flags import Evaluate, Explain, Label, Load
from stance.console import InputError, note
from stance.data.formats.suffixes import is_data_file
from stance.data.sample import NOTICE
from stance.data.writing import output_file
from stance.files import model_path, read_text, write_text
from stance.prediction.classifier import Classifier, predictor_of
from stance.prediction.evaluation import evaluate_selection, without_long_queries, without_seen
from stance.prediction.labelled_file import holds_labels, read_labelled, write_labelled
from stance.prediction.labelling import Labeller
from stance.prediction.outcomes import Evaluation
from stance.prediction.predictions_file import holds_predictions, write_predictions
from stance.prediction.predictor import Predictor
from stance.prediction.selection import recorded_split, whole_file
from stance.reports.explanations import explanation_report, show_explanation
from stance.reports.pages import eval_report
from stance.reports.queries import show_queries
from stance.reports.terminal import counted, show_columns, show_scores
from stance.runs.checkpoint import LOG, read_finished_run
from stance.runs.record import recorded_settings
from stance.scoring.ratings import in_reading_order
from stance.scoring.summary import verdict_on
from stance.settings import MAX_CHARACTERS, Dataset, Options, options_for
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
        note("\n".join(show_columns(selection.corpus.columns)))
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


def show_evaluation(evaluation: Evaluation) -> str:
    if evaluation.scores["documents"]:
        return f"{show_scores(evaluation.scores, evaluation.settings)}\n\n{show_queries(evaluation.scores)}".rstrip()
    found = Counter(prediction.label for prediction in evaluation.predictions.values())
    predicted = {label: found[label] for label in in_reading_order(evaluation.record["labels"]) if found[label]}
    unseen = " on new texts" if evaluation.selection.seen else ""
    return f"No votes{unseen} to score against. Predicted: {counted(predicted)}."


def label(given: Options) -> Result:
    flags, predictor = Label(**given), predictor_for({"chunk": True, **given})
    inputs = [Dataset(data=flags.data).source, flags.join, predictor.record["data"]["source"], predictor.folder / LOG]
    out = output_file("--out", flags.out, (".csv", ".jsonl"), [*inputs, predictor.settings.teacher], holds_labels)
    labeller = Labeller(predictor, flags.data, given)
    note("\n".join(show_columns(labeller.pairs.columns)))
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
    if report:
        write_text(report, explanation_report(query or "", text, found))
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return Result(found, lambda: show_explanation(text, found, in_colour), is_coloured=True)
