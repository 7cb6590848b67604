"""One run, from documents to a checkpoint: the paper's section 3."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stance.checkpoint import RUN, RUN_FILES, RUN_KEYS, STATE, Record, check_ours, describe_run, read_record, same_work
from stance.config import MODELS, Settings
from stance.console import InputError, note, progress_bar
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.distributed import SOLO, Team
from stance.files import locked, write_json
from stance.hardware import Hardware
from stance.hub import model_folder
from stance.passages import Passage, encode_documents
from stance.perspectives import Example, targets, training_examples
from stance.pretrained import load_encoder, read_architecture, save_description
from stance.resume import best_epoch, deferred_signals, publish, read_state, restore, save_state
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer
from stance.training import State, Validation, initial_state, train, validation_steps

SAVE_EVERY_SECONDS = 300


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
    team.lead(lambda: check_ours(out, RUN))
    if Path(settings.model).resolve() == out.resolve() and settings.model not in MODELS:
        raise InputError(f"--out {out} is the --model that training starts from. Give another folder")
    with locked(out) if team.rank == 0 else nullcontext():
        record = describe_run(settings, corpus, splits)
        earlier = team.lead(lambda: same_run(out, record, overwrite))
        if earlier and earlier["finished"]:
            note(f"the run in {out} is finished already")
            team.lead(lambda: (out / STATE).unlink(missing_ok=True))
            return earlier

        splitter = Splitter(earlier["splitter"] if earlier else settings.splitter, settings.language)
        encoded = encoded or team.lead(lambda: encode_splits(splits, settings, splitter))
        examples, validation = lessons(splits, encoded, corpus.labels, settings)
        base = model_folder(settings.model)
        state = initial_state(load_encoder(base, len(corpus.labels), settings.seed), hardware)
        commit = base.name if base.parent.name == "snapshots" else None
        if earlier and earlier["base_model"]["commit"] != commit:
            raise InputError(f"{settings.model} has changed since the run in {out} began. Give another --out")
        record |= {
            "base_model": {"name": MODELS.get(settings.model, settings.model), "commit": commit},
            "splitter": encoded.splitter,
            "steps": validation_steps(examples, settings)[-1],
            "hardware": {"device": hardware.device.type, "precision": hardware.precision, "processes": team.size},
        }
        if earlier:
            restore(state, team.lead(lambda: read_state(out)))
        team.lead(lambda: begin(state, record, base, out))
        note(
            f"{settings.approach} on {settings.model}: {len(examples):,} examples, {record['steps']:,} steps, "
            f"{hardware.device.type} in {hardware.precision}" + (f"; resuming after step {state.step}" * bool(earlier))
        )

        with deferred_signals() as signals, progress_bar("training", record["steps"], "step", state.step) as bar:
            saved = time.monotonic()
            for _ in train(state, examples, validation, settings, hardware, team):
                validated, last = not state.losses, state.step == record["steps"]
                if validated:
                    bar.clear()
                    note("epoch {epoch}  step {step}  train loss {train_loss:.4f}  val loss {val_loss:.4f}".format(
                        **state.log[-1]))  # fmt: skip
                else:
                    bar.set_postfix_str(f"loss {np.mean(state.losses[-20:]):.3f}", refresh=False)
                bar.update()
                stopping = team.sum(len(signals)) > 0 and not last
                if team.rank == 0 and (validated or stopping or time.monotonic() - saved > SAVE_EVERY_SECONDS):
                    save_state(state, out, with_optimizer=not last)
                    saved = time.monotonic()
                if stopping:
                    team.lead(lambda: note(f"\nsaved after step {state.step}; the same command resumes"))
                    raise SystemExit(128 + max(signals, default=15))
            record |= {"finished": True, "best": best_epoch(state.log)}
            team.lead(lambda: finish(record, out))
            if signals:
                raise SystemExit(128 + signals[0])
        return record


def same_run(out: Path, record: Record, overwrite: bool) -> Record | None:
    """What the folder records, if that is this very run."""
    if not (out / RUN).exists():
        return None
    earlier = read_record(out / RUN, RUN_KEYS)
    return earlier if same_work(out, earlier, record, overwrite) else None


def begin(state: State, record: Record, base: Path, out: Path) -> None:
    """In this order, a kill at any point leaves a folder that says truly what it holds."""
    if state.step == 0:
        (out / STATE).unlink(missing_ok=True)
    write_json(out / RUN, record)
    for name in RUN_FILES if state.step == 0 else ():
        (out / name).unlink(missing_ok=True)
    save_description(base, Tokenizer(base / "tokenizer.json"), record["labels"], record["settings"]["max_length"], out)
    publish(state, out)


def finish(record: Record, out: Path) -> None:
    write_json(out / RUN, record)
    (out / STATE).unlink()
