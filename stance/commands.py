"""What each command does. `given` holds the settings that its flags set.

torch is imported late, because `audit` never needs it.
"""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stance import display
from stance.audit import audit
from stance.checkpoint import RUN, check_ours, read_finished_run, recorded_settings
from stance.chunker import Chunk, chunk_text
from stance.config import MAX_CHARACTERS, READING, SAMPLE_PRESET, Settings, dashed
from stance.console import InputError, note, say, speaks, warn
from stance.data import load_corpus, read_source, why_untrainable
from stance.data.cleaning import Corpus
from stance.data.documents import digest, squeeze
from stance.data.reading import DATA_SUFFIXES
from stance.data.sample import NOTICE
from stance.data.splits import Splits, split_documents
from stance.files import read_text, write_text
from stance.hub import model_folder
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer

Given = dict[str, Any]


def with_preset(given: Given) -> Given:
    if given.get("data") is not None:
        return given
    preset = {name: value for name, value in SAMPLE_PRESET.items() if name not in given}
    flags = " ".join(f"{dashed(name)} {value}" for name, value in preset.items())
    note(f"no --data: using the sample, with the preset {flags or '(all overridden)'}\n{NOTICE}")
    return preset | given


def training_data(settings: Settings) -> tuple[Corpus, Splits]:
    corpus = load_corpus(settings)
    splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, splits, settings):
        raise InputError(problem)
    note(display.show_short_audit(audit(corpus, splits, settings.max_length), corpus.columns))
    return corpus, splits


def run_train(arguments: Namespace, given: Given) -> None:
    if speaks():
        check_ours(arguments.out, RUN)
    settings = Settings(**with_preset(given))

    from stance.distributed import join_team
    from stance.experiment import run_experiment
    from stance.hardware import choose_hardware

    hardware = choose_hardware(settings)
    with join_team(hardware.device) as team:
        corpus, splits = team.lead(lambda: training_data(settings))
        run = run_experiment(
            settings, corpus, splits, arguments.out, hardware, overwrite=arguments.overwrite, team=team
        )
    say(f"{arguments.out} holds epoch {run['best']['epoch']}, with validation loss {run['best']['val_loss']:.4f}")


def run_eval(arguments: Namespace, given: Given) -> None:
    record = read_finished_run(arguments.checkpoint)
    settings = recorded_settings(record)
    reading = {name: given[name] for name in ("data", *READING) if name in given}
    sources = [given.get("data"), record["data"]["source"]]
    check_output("--predictions", arguments.predictions, (".jsonl", ".csv"), sources, arguments.checkpoint)
    check_output("--report", arguments.report, (".html", ".htm"), sources, arguments.checkpoint)

    from stance.classifier import load, predict_documents
    from stance.evaluation import outcomes_of, recorded_split, score, warn_of_few_groups, whole_file
    from stance.predictions_file import write_predictions

    split = arguments.split or (None if "data" in given else "test")
    corpus, entries = recorded_split(record, split, reading) if split else whole_file(record, reading)
    if not split:
        note("\n".join(display.show_columns(corpus.columns)))
    documents = list({entry.document.id: entry.document for entry in entries if not entry.reason}.values())
    voted = [document for document in documents if document.votes]
    if arguments.report and not voted:
        raise InputError("--report compares predictions with votes, and these documents have none. Leave it out")
    if settings.data is None:
        note(f"this model was trained on the sample; {NOTICE}")

    options = {name: given.get(name, "auto") for name in ("device", "precision")}
    classifier = load(arguments.checkpoint, splitter=given.get("splitter"), pool=arguments.pool, **options)
    predictions = dict(zip((d.id for d in documents), predict_documents(classifier, documents), strict=True))
    scored = [predictions[document.id] for document in voted]
    outcomes = outcomes_of(voted, scored, classifier.labels)
    metrics = score(outcomes, voted, classifier.labels, settings.split_by)
    warn_of_few_groups(voted, settings.split_by)

    if arguments.predictions:
        write_predictions(arguments.predictions, entries, predictions)
        note(f"wrote {len(entries):,} rows to {arguments.predictions}")
    if arguments.report:
        from stance.report.pages import eval_report

        source = given.get("data", settings.data)
        write_text(arguments.report, eval_report(record, source, corpus, voted, scored, metrics))
        note(f"wrote {arguments.report}")
    if arguments.json:
        say(json.dumps(metrics, allow_nan=False))
    elif voted:
        say(display.show_scores(metrics, settings))
    else:
        found = {label: sum(p.label == label for p in predictions.values()) for label in classifier.labels}
        say(f"No votes to score against. Predicted: {display.counted(found)}.")
    if len(voted) < len(documents) and not arguments.predictions:
        note(f"{len(documents) - len(voted):,} documents have no votes; --predictions FILE.csv writes their labels")


def check_output(flag: str, path: Path | None, suffixes: tuple[str, ...], sources: list[Any], folder: Path) -> None:
    """Before the work: the file must be of a kind that we write, in a place that we can, and none of our inputs."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {path}: give a file name that ends in {' or '.join(suffixes)}")
    if not (place := next(parent for parent in path.absolute().parents if parent.exists())).is_dir():
        raise InputError(f"{flag} {path}: {place} is a file, not a folder")
    inputs = [folder / "log.jsonl", *(Path(source) for source in sources if source)]
    if path.suffix.lower() in DATA_SUFFIXES:
        inputs += [file for source in inputs if source.is_dir() for file in source.iterdir()]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{flag} {path} would overwrite the data or the checkpoint. Give another name")


def run_chunk(arguments: Namespace, given: Given) -> None:
    settings, path, size = Settings(data=arguments.file, **given), Path(arguments.file), arguments.size
    if size < 1:
        raise InputError(f"--size must be at least 1, not {size}")
    if path.suffix.lower() in DATA_SUFFIXES or path.is_dir():
        rows = read_source(settings).rows
        named = dict.fromkeys((row.id or digest(row.query, squeeze(row.text)), row.text) for row in rows)
    else:
        named = {(arguments.file, read_text(path, settings.encoding)): None}
    documents = [(name, text) for name, text in named if text.strip() and len(text) <= MAX_CHARACTERS]
    if not documents:
        raise InputError(f"{path} holds no text, or only text over the limit of {MAX_CHARACTERS:,} characters")
    if len(documents) < len(named):
        warn(f"{len(named) - len(documents):,} documents are empty or over {MAX_CHARACTERS:,} characters: left out")

    measure: Callable[[str], int] = len if arguments.unit == "chars" else lambda text: len(text.split())
    if arguments.unit == "tokens":
        measure = Tokenizer(model_folder(settings.model, ("tokenizer.json",)) / "tokenizer.json").count
    sizes = {text: measure(text) for _, text in documents}
    long = [text for text in sizes if sizes[text] > size]
    sentences = dict(zip(long, Splitter(settings.splitter, settings.language).sentences(long), strict=True))
    for name, text in documents:
        chunks = [Chunk(text, 0, len(text), sizes[text])]
        if text in sentences:
            chunks = chunk_text(text, sentences[text], size, settings.overlap, measure)
        if arguments.json:
            say("\n".join(json.dumps({"document": name, "index": i} | asdict(c)) for i, c in enumerate(chunks)))
        else:
            say(display.show_chunks(name, text, chunks, arguments.unit))


def run_audit(arguments: Namespace, given: Given) -> None:
    settings = Settings(**with_preset(given))
    corpus = load_corpus(settings)
    splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, splits, settings):
        warn(f"training would refuse this: {problem}")
    found = audit(corpus, splits, settings.max_length)
    say(json.dumps(found) if arguments.json else display.show_audit(found, corpus.columns, settings.max_length))


def run_study(arguments: Namespace, given: Given) -> int:
    from stance.report.tables import markdown_tables
    from stance.study.conduct import conduct_study
    from stance.study.grid import make_grid

    if "LOCAL_RANK" in os.environ:
        raise InputError("a study runs in one process. Start it without torchrun")
    with_defaults = with_preset(given)
    settings = Settings(**with_defaults)
    grid = make_grid(vars(arguments), with_defaults)
    results = conduct_study(settings, grid, *training_data(settings), arguments.out, arguments.overwrite)
    say(json.dumps(results) if arguments.json else markdown_tables(results))
    note(f"wrote results.json, results.md and report.html in {arguments.out}")
    return 2 if results["failed"] else 0
