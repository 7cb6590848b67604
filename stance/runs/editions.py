"""A recipe may improve between releases. Work that began under one edition of it goes on under that one."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

from stance.config import QUICK, RECIPES, Settings, overridden
from stance.errors import InputError
from stance.runs.record import FREE_TO_CHANGE, WorkRecord, read_record, recorded_settings

Preset = Mapping[str, object]
EARLIER_EDITIONS: dict[str, list[Preset]] = {"best": [QUICK | {"fine_tune": True}]}  # release 1.1.0's


def edition_in(
    record: Path | None, name: str, sample: Preset, options: Mapping[str, object], varying: Collection[str]
) -> Preset | None:
    """The earlier edition under which these options ask for the very work on record, if today's does not."""
    if name not in EARLIER_EDITIONS or record is None or not record.is_file():
        return None
    try:
        recorded = asdict(recorded_settings(read_record(record, WorkRecord)))
    except InputError:  # whoever claims the folder says what is wrong with it
        return None

    def fits(recipe: Preset) -> bool:
        asked = asdict(overridden(Settings(), {**sample, **recipe, **options}))
        return all(asked[key] == recorded[key] for key in asked if key not in (*FREE_TO_CHANGE, *varying))

    return None if fits(RECIPES[name]) else next(filter(fits, EARLIER_EDITIONS[name]), None)
