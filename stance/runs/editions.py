"""A recipe may improve between releases. Work that began under one edition of it goes on under that one."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from stance.config import BEST, MULTILINGUAL, QUICK, RECIPES, Settings, overridden
from stance.errors import InputError
from stance.runs.record import FREE_TO_CHANGE, WorkRecord, read_record, recorded_settings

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
    if name not in EARLIER_EDITIONS or record is None or not record.is_file():
        return None
    try:
        stored = read_record(record, WorkRecord)
    except InputError:  # whoever claims the folder says what is wrong with it
        return None
    recorded = asdict(recorded_settings(stored))

    def fits(recipe: Preset) -> bool:
        with suppress(InputError):
            asked = asdict(overridden(Settings(), {**sample, **recipe, **options}))
            return all(asked[key] == recorded[key] for key in asked if key not in (*FREE_TO_CHANGE, *varying))
        return False

    # Which model a study's runs have is not in its record, but one that does not know of words is an earlier one.
    if "words" in stored["settings"] and fits(todays_edition(name, options)):
        return None
    return next(filter(fits, EARLIER_EDITIONS[name]), None)
