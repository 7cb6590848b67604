"""Whether the work on record is the work that is asked for, and is whole."""

import json
from collections.abc import Collection
from pathlib import Path

from safetensors import SafetensorError, safe_open

from stance.console import warn
from stance.files import read_json
from stance.paper.documents import Splits
from stance.recipes.settings import Settings
from stance.runs.record import LOG, MODEL_FILES, RUN, STATE, WEIGHTS, RunRecord, WorkRecord
from stance.settings import Compute, dashed, names_in
from stance.tables.corpus import Corpus

# A run may resume on other hardware, and its data may have moved: the fingerprint vouches for that.
# So it does for which columns hold the votes. A recipe is only a name for other settings.
FREE_TO_CHANGE = ("recipe", "data", "join", "teacher", "encoding", "vote_columns", "ignore_columns", *names_in(Compute))


def differences(earlier: WorkRecord, settings: Settings, corpus: Corpus, varying: Collection[str] = ()) -> list[str]:
    """In words, how the work that is asked for differs from the work on record."""
    found, data = [], earlier["data"]
    for name in names_in(Settings):
        before, now = earlier["settings"].get(name, getattr(Settings, name)), getattr(settings, name)
        if name not in (*FREE_TO_CHANGE, *varying) and before != now:
            found.append(f"{dashed(name)} was {before}, now {now}")
    source = data["source"] or "the sample"
    if data["fingerprint"] == corpus.fingerprint:
        if data["machines"] != corpus.machines:
            found.append("the machines' votes, or the teacher's, have changed")
        if settings.approach == "personal" and data.get("voters", corpus.voters) != corpus.voters:
            found.append("who gave which vote has changed")
    elif found or not data.get("may_be_misread") or earlier.get("finished") or earlier["labels"] != corpus.labels:
        found.append(f"the data differs from what was read from {source} then")
    else:
        warn(f"{source} has changed, or the release that began this work misread it. It goes on with today's reading")
    return found


def recorded_splits(record: WorkRecord, corpus: Corpus) -> Splits:
    """A document that the record does not know, or that was trained on under another id, is for training."""
    split_of = {id: split for split, ids in record["splits"].items() for id in ids}
    splits: Splits = {"train": [], "val": [], "test": []}
    trained_on = set(record["trained_on"])
    for document in corpus.documents:
        splits["train" if document.key in trained_on else split_of.get(document.id, "train")].append(document)
    return splits


def damage(folder: Path, record: RunRecord) -> list[str]:
    """The first of the run's files that is missing, cut short, or at odds with run.json."""
    needed = MODEL_FILES + record["head_files"]
    if not record["finished"]:  # its other files are written again as it resumes; the log follows the first weights
        needed = [STATE, *([WEIGHTS] if (folder / LOG).exists() else [])] if (folder / STATE).exists() else []
    for path in (folder / name for name in needed):
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")  # checks the header against the file's length
        except (SafetensorError, ValueError, FileNotFoundError) as error:
            return [f"{path} is damaged ({error})"]
    if record["finished"] and list(read_json(folder / "config.json").get("id2label", {}).values()) != record["labels"]:
        return [f"the labels in {folder / RUN} disagree with id2label in config.json, so one of the two was edited"]
    return []
