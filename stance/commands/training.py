"""`train`: from the data to a checkpoint."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from stance.commands import Result
from stance.console import InputError, note, warn
from stance.files import model_path
from stance.jobs import Job, claimed
from stance.paper.documents import Splits, split_documents
from stance.paper.hardware import Hardware, choose_hardware
from stance.paper.sentences import Splitter
from stance.recipes.settings import BEYOND_THE_PAPER, Settings, check_recipe, recipe_flags
from stance.runs.recipe import fit_recipe
from stance.runs.record import RUN, STATE, RunRecord
from stance.runs.resuming import recorded_splits
from stance.runs.run import Run, encode_corpus, fit_as_the_paper, holds_this_run
from stance.runs.teacher import with_teacher
from stance.runs.torchrun import IS_STARTED_BY_TORCHRUN, joined
from stance.settings import SAMPLE_PRESET, Options, overridden, spelled
from stance.tables.corpus import WHO_VOTED, Corpus, describe, load_corpus, why_untrainable
from stance.tables.folds import fold_splits
from stance.tables.named_sets import NOTICE


def train(given: Options) -> Result:
    out, hardware = model_path(given.get("out", "ckpt")), choose_hardware(overridden(Settings(), given))
    with ExitStack() as held:
        if IS_STARTED_BY_TORCHRUN:
            hardware = held.enter_context(joined(hardware))
        on_first = hardware.ranks.on_first  # of several processes, one reads the data and writes the folder
        folder = claimed(out / RUN, RunRecord, given.get("overwrite", False))  # locked until training ends
        job = on_first(lambda: held.enter_context(folder))
        run = on_first(lambda: open_run(job, given, hardware))
        if run:
            run = replace(run, hardware=hardware)
            if goes_beyond_the_paper(run.settings):
                fit_recipe(run)
            else:
                fit_as_the_paper(run)
        record = on_first(lambda: run.record if run else job.earlier)
    return Result(out, lambda: what_it_holds(record, out))


def open_run(job: Job, given: Options, hardware: Hardware) -> Run | None:
    """None where the folder holds this very run, finished."""
    settings, preset, corpus = settings_and_corpus(job, given, sheets_recipe="quick")
    if settings.break_ties and settings.approach != "baseline":
        warn("--break-ties does nothing without --approach baseline")
    if not settings.chunk and given.keys() & {"overlap", "chunk_size"}:
        warn("--overlap and --chunk-size do nothing in training without --chunk")
    learns_all = not settings.fine_tune and not settings.fold and bool(settings.cross_fit or corpus.is_sheet)
    splits = splits_for(settings, corpus, learns_all)
    if holds_this_run(job, settings, corpus):
        if job.earlier["finished"]:
            (job.folder / STATE).unlink(missing_ok=True)  # where a kill came just before this, the last act of a run
            note(f"the run in {job.folder} is finished already. To train it again, give another --out")
            return None
        splits = recorded_splits(job.earlier, corpus) if settings.fine_tune else splits
    if "data" in given and "recipe" not in given and not goes_beyond_the_paper(settings):
        note("this is the paper's recipe; --recipe best starts from an entailment model, and can be more accurate")
    splitter = Splitter(job.earlier["splitter"] if job.earlier else settings.splitter, settings.language)
    return Run(job, settings, preset, corpus, splits, encode_corpus(corpus, settings, splitter, job.earlier), hardware)


def settings_and_corpus(job: Job, given: Options, sheets_recipe: str = "paper") -> tuple[Settings, Options, Corpus]:
    """The paper's defaults, under the sample's preset, under a recipe, under the options. And the documents."""
    corpus = load_corpus(overridden(Settings(), given))
    begun = job.earlier["settings"].get("recipe", "paper") if job.earlier and not job.overwrite else None
    name = given.get("recipe", "paper")
    if corpus.is_sheet and not given.keys() & {"recipe", "approach"}:  # a sample that `draw` made has few labels
        name = begun or sheets_recipe
    preset = {} if name == "paper" else recipe_flags(name, given, job.earlier["preset"] if begun == name else {})
    sample = (
        {} if "data" in given else {key: value for key, value in SAMPLE_PRESET.items() if key not in {*given, *preset}}
    )
    if "data" not in given:
        note(f"no data is given: using the sample, with the preset {spelled(sample) or '(all overridden)'}\n{NOTICE}")
    settings = overridden(Settings(), {**sample, **preset, **given, "recipe": name})
    if goes_beyond_the_paper(settings) or settings.language != "en":
        check_recipe(settings, given)
    return settings, preset, with_teacher(corpus, settings) if settings.teacher and corpus.documents else corpus


def goes_beyond_the_paper(settings: Settings) -> bool:
    return settings.approach == "personal" or any(
        getattr(settings, name) != getattr(Settings, name) for name in BEYOND_THE_PAPER
    )


def splits_for(settings: Settings, corpus: Corpus, learns_all: bool = False) -> Splits:
    if learns_all:  # and each document is tested by a prediction that left it out
        splits = {"train": [], "val": [], "test": corpus.documents}
    elif settings.fold:
        splits = fold_splits(corpus.documents, settings.fold, settings.split_seed, settings.split_by)
    else:
        splits = split_documents(corpus.documents, settings.split_seed, settings.split_by)
    if problem := why_untrainable(corpus, {} if learns_all else splits, settings, settings.fold):
        raise InputError(problem)
    if settings.approach == "personal" and not any(any(own.voters) for own in splits["train"] or splits["test"]):
        raise InputError(f"--approach personal {WHO_VOTED}")
    note(describe(corpus, {"learnt from": corpus.documents} if learns_all else splits, settings.max_length))
    if further := len({document.id for document in corpus.taught} - {document.id for document in corpus.documents}):
        note(f"{further:,} further documents have only machines' votes, and are for training alone")
    if (settings.fold or learns_all) and any(document.split for document in corpus.documents):
        warn("the data's own splits are set aside: every document is tested")
    return splits


def what_it_holds(record: RunRecord, out: Path) -> str:
    best = record["best"]
    kept = f"epoch {best['epoch']}" if best["epoch"] else "epoch 0, a head on the frozen encoder"
    lines = [f"{out} holds {kept}, with validation loss {best['val_loss']:.4f}"]
    if "left_out" in best:
        lines = [f"{out} has learnt from every document. Leaving each out in turn gives:", f"{'':14}Cross-entropy  F1"]
        lines += [
            f"{name:14}{own['cross_entropy']:<15.3f}{100 * (own['f1'] or 0):.1f}"
            for name, own in best["left_out"].items()
        ]
    if "machine_weight" in best:
        lines.append(f"A machine's vote weighs {best['machine_weight']:.2g} times as much as a person's.")
    return "\n".join(lines)
