"""A recipe may improve between releases. Work goes on as it began."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stance.console import InputError
from stance.runs.record import FREE_TO_CHANGE, WorkRecord, read_record, recorded_settings
from stance.settings import Dataset, Settings, overridden
from stance.tables.corpus import Corpus, load_corpus

MULTILINGUAL = "multilingual-nli"  # the others know English alone
SAMPLE_PRESET = {"model": "minilm", "max_length": 64, "epochs": 2, "lr": 1e-4}

# docs/models.md has the reason for each part of a recipe.
QUICK = {
    "model": "deberta-nli",
    "approach": "soft",
    "chunk": True,
    "chunk_size": 110,
    "text_first": True,
    "pool_logits": True,
    "fit_head": True,
    "soften_head": True,
    "fine_tune": False,
    "epochs": 2,
    "batch_size": 16,
    "batch_by": "chunks",
    "lr": 2e-5,
    "dropout": False,
    "freeze_words": True,
    "calibrate": True,
    "words": True,
}
BEST = QUICK | {"fine_tune": True, "pool_logits": False, "lr": 4e-5, "freeze_lower_half": True}
RECIPES: dict[str, Mapping[str, object]] = {"paper": {}, "best": BEST, "quick": QUICK}

Preset = Mapping[str, object]
WITHOUT_WORDS = {"words": False}
EARLIER_EDITIONS: dict[str, list[Preset]] = {
    "best": [QUICK | WITHOUT_WORDS | {"fine_tune": True}, BEST | WITHOUT_WORDS],  # release 1.1.0's, and 1.2.0's
    "quick": [QUICK | WITHOUT_WORDS],
}


def is_english(language: object) -> bool:
    return str(language).lower() in ("en", "english")


def todays_edition(name: str, options: Mapping[str, object]) -> Preset:
    if RECIPES[name] and not is_english(options.get("language", "en")):
        return {**RECIPES[name], "model": MULTILINGUAL}
    return RECIPES[name]


def edition_in(
    record: Path | None, name: str, sample: Preset, options: Mapping[str, object], varying: Collection[str]
) -> Preset | None:
    """The earlier edition under which these options ask for the very work on record."""
    stored = record_at(record) if name in EARLIER_EDITIONS else None
    if stored is None:
        return None
    recorded = asdict(recorded_settings(stored))

    def fits(recipe: Preset) -> bool:
        with suppress(InputError):
            asked = vars(overridden(Settings(), {**sample, **recipe, **options}))
            return all(asked[key] == recorded[key] for key in asked if key not in (*FREE_TO_CHANGE, *varying))
        return False

    # Which model a study's runs have is not in its record, but one that does not know of words is an earlier one.
    if "words" in stored["settings"] and fits(todays_edition(name, options)):
        return None
    return next(filter(fits, EARLIER_EDITIONS[name]), None)


def load_as_recorded(settings: Dataset, record: WorkRecord | None) -> Corpus:
    return load_corpus(settings)


def record_at(path: Path | None) -> WorkRecord | None:
    """None where it is missing or damaged: whoever claims the folder says what is wrong with it."""
    with suppress(InputError):
        return read_record(path, WorkRecord) if path else None
    return None


def began_by_sequence(record: WorkRecord | None) -> bool:
    """Whether it drew its dropout as releases up to 1.2.0 did, which knew nothing of words."""
    hardware: Any = dict(record or {}).get("hardware", {})
    return record is not None and ("words" not in record["settings"] or hardware.get("by_sequence", False))
