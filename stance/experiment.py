"""One run, from documents to a checkpoint: the paper's section 3."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stance.checkpoint import Record, describe_run
from stance.config import MODELS, Settings
from stance.console import InputError, note, progress_bar
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.distributed import SOLO, Team
from stance.hardware import Hardware
from stance.hub import commit_of, model_folder
from stance.passages import Passage, encode_documents
from stance.perspectives import Example, targets, training_examples
from stance.pretrained import load_encoder, read_architecture
from stance.resume import begin, best_epoch, claimed, finish, keep_saving, read_state, restore
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer
from stance.training import State, Validation, initial_state, train, validation_steps

EPOCH_LINE = "epoch {epoch}  step {step}  train loss {train_loss:.4f}  val loss {val_loss:.4f}"


@dataclass(frozen=True)
class Encoded:
    """The documents as one model reads them. The runs of a study share it."""

    passages: dict[str, list[list[Passage]]]  # split -> document -> chunks
    splitter: str  # still 'auto' if no document needed one


def check_model(settings: Settings) -> Path:
    """The base model's folder, once it is known to suit the settings."""
    base = model_folder(settings.model)
    shape = read_architecture(base)
    if settings.max_length > (most := shape.positions - shape.first_position):
        raise InputError(f"--max-length {settings.max_length} is over the {most} tokens that {settings.model} reads")
    return base


def encode_splits(splits: Splits, settings: Settings, splitter: Splitter) -> Encoded:
    base = check_model(settings)
    documents = [document for members in splits.values() for document in members]
    encoded = iter(encode_documents(documents, Tokenizer(base / "tokenizer.json"), splitter, settings))
    return Encoded({split: [next(encoded) for _ in members] for split, members in splits.items()}, splitter.name)


def lessons(
    splits: Splits, encoded: Encoded, labels: list[str], settings: Settings
) -> tuple[list[Example], Validation]:
    """What the approach trains and validates on."""
    examples = training_examples(splits["train"], encoded.passages["train"], labels, settings)
    validation = [
        (passages, np.sum(rows, axis=0))
        for document, passages in zip(splits["val"], encoded.passages["val"], strict=True)
        if (rows := targets(document, labels, settings))
    ]
    if not examples or not validation:
        split = "validation" if examples else "training"
        raise InputError(f"the votes tie on every {split} document, so the baseline has none. Give --break-ties")
    return examples, validation


def run_experiment(
    settings: Settings, corpus: Corpus, splits: Splits, out: Path, hardware: Hardware, *,
    overwrite: bool = False, team: Team = SOLO, encoded: Encoded | None = None,
) -> Record:  # fmt: skip
    """Train into `out`, or take up the same run there. Nothing is written until every check has passed."""
    if Path(settings.model).resolve() == out.resolve() and settings.model not in MODELS:
        raise InputError(f"--out {out} is the --model that training starts from. Give another folder")
    record = describe_run(settings, corpus, splits)
    with ExitStack() as held:
        earlier = team.lead(lambda: held.enter_context(claimed(out, record, overwrite)))
        if earlier and earlier["finished"]:
            note(f"the run in {out} is finished already")
            return earlier

        splitter = Splitter(earlier["splitter"] if earlier else settings.splitter, settings.language)
        encoded = encoded or team.lead(lambda: encode_splits(splits, settings, splitter))
        examples, validation = lessons(splits, encoded, corpus.labels, settings)
        base = model_folder(settings.model)
        state = initial_state(load_encoder(base, len(corpus.labels), settings.seed), hardware)
        record |= {
            "base_model": {"name": MODELS.get(settings.model, settings.model), "commit": commit_of(base)},
            "splitter": encoded.splitter,
            "steps": validation_steps(examples, settings)[-1],
            "hardware": {"device": hardware.device.type, "precision": hardware.precision, "processes": team.size},
        }
        if earlier:
            if earlier["base_model"] != record["base_model"]:
                raise InputError(f"{settings.model} has changed since the run in {out} began. Give another --out")
            restore(state, team.lead(lambda: read_state(out)))
        team.lead(lambda: begin(state, record, base, out))
        note(
            f"{settings.approach} on {settings.model}: {len(examples):,} examples, {record['steps']:,} steps, "
            f"{hardware.device.type} in {hardware.precision}" + (f"; resuming after step {state.step}" * bool(earlier))
        )

        steps = train(state, examples, validation, settings, hardware, team)
        keep_saving(with_progress(steps, state.step, record["steps"]), record["steps"], out, team)
        record |= {"finished": True, "best": best_epoch(state.log)}
        team.lead(lambda: finish(record, out))
        return record


def with_progress(steps: Iterator[State], done: int, total: int) -> Iterator[State]:
    """A bar with the loss and the time left, and a line for each epoch."""
    with progress_bar("training", total, "step", done) as bar:
        for state in steps:
            if state.just_validated:
                bar.clear()
                note(EPOCH_LINE.format(**state.log[-1]))
            else:
                bar.set_postfix_str(f"loss {np.mean(state.losses[-20:]):.3f}", refresh=False)
            bar.update()
            yield state
