"""`train`: from the data to a checkpoint."""

import threading
from pathlib import Path

from stance.commands import Result
from stance.console import InputError, is_rank_zero, note, warn
from stance.files import model_path
from stance.model.hardware import choose_hardware
from stance.paper.documents import Splits, split_documents
from stance.runs.checkpoint import RUN, check_ours
from stance.runs.editions import load_as_recorded, record_at
from stance.runs.experiment import run_experiment
from stance.runs.presets import settings_for, warn_of_idle_options, warn_of_language
from stance.runs.record import RunRecord, goes_beyond_the_paper
from stance.runs.teacher import with_teacher
from stance.settings import Options, Settings
from stance.tables.corpus import WHO_VOTED, Corpus, describe, why_untrainable
from stance.tables.folds import cross_fit_splits, fold_splits
from stance.tables.rows import is_named_set
from stance.training.distributed import join_ranks

TRAINING = threading.RLock()  # dropout draws from the process's one generator, so threads train in turn


def train(given: Options) -> Result:
    out, overwrite = model_path(given.get("out", "ckpt")), given.get("overwrite", False)
    if is_rank_zero():
        check_ours(out, RUN)
    settings, _ = settings_for(given, record=out / RUN)
    if settings.break_ties and settings.approach != "baseline":
        warn("--break-ties does nothing without --approach baseline")
    if not settings.chunk and given.keys() & {"overlap", "chunk_size"}:
        warn("--overlap and --chunk-size do nothing in training without --chunk")
    warn_of_idle_options(settings, given)
    warn_of_language(settings, [settings.model])

    hardware = choose_hardware(settings)
    with TRAINING, join_ranks(hardware.device) as ranks:
        settings = ranks.on_rank_zero(lambda: settings)  # another node cannot see which edition of a recipe it is
        corpus, splits = ranks.on_rank_zero(lambda: training_data(settings, None if overwrite else out / RUN))
        record = run_experiment(settings, corpus, splits, out, hardware, overwrite, ranks)
    is_own_data = settings.source is not None and not is_named_set(settings.source)
    if is_own_data and "recipe" not in given and not goes_beyond_the_paper(settings):
        note("this was the paper's recipe; --recipe best starts from an entailment model, and can be more accurate")
    return Result(out, lambda: what_it_holds(record, out))


def what_it_holds(record: RunRecord, out: Path) -> str:
    best = record["best"]
    if folds := record["settings"].get("cross_fit"):
        return f"{out} holds a last layer for each of {folds} folds; eval scores each document by one that never saw it"
    kept = f"epoch {best['epoch']}" if best["epoch"] else "epoch 0, the last layer fitted alone"
    text = f"{out} holds {kept}, with validation loss {best['val_loss']:.4f}"
    if "machine_weight" in best:
        text += (
            f"\nOn validation, a machine's vote did best at {best['machine_weight']:g} times the weight of a person's."
        )
    return text


def training_data(settings: Settings, record: Path | None) -> tuple[Corpus, Splits]:
    corpus = load_as_recorded(settings, record_at(record))
    if settings.teacher and corpus.documents:
        corpus = with_teacher(corpus, settings)
    if settings.cross_fit:
        splits = (
            cross_fit_splits(corpus.documents, settings.cross_fit, settings.split_seed)[0] if corpus.documents else {}
        )
    elif settings.fold:
        splits = fold_splits(corpus.documents, settings.fold, settings.split_seed, settings.split_by)
    else:
        splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, {} if settings.cross_fit else splits, settings, settings.fold):
        raise InputError(problem)
    if settings.learns_annotators and not any(any(document.voters) for document in splits["train"]):
        raise InputError(f"--approach {settings.approach} {WHO_VOTED}")
    shown = {"cross-fitted": corpus.documents} if settings.cross_fit else splits
    note(describe(corpus, shown, settings.max_length))
    if further := len({document.id for document in corpus.taught} - {document.id for document in corpus.documents}):
        note(f"{further:,} further documents have only machines' votes, and are for training alone")
    if (settings.fold or settings.cross_fit) and any(document.split for document in corpus.documents):
        warn("the data's own splits are set aside: the folds are drawn from all its documents")
    return corpus, splits
