"""What was asked for -> the settings: the paper's defaults, the sample's preset, a recipe, and the options."""

import os
import textwrap
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from stance.config import (
    IN_MEMORY,
    MODELS,
    MULTILINGUAL,
    SAMPLE_PRESET,
    Settings,
    dashed,
    names_in,
    overridden,
    spelled,
)
from stance.console import note
from stance.data.formats.memory import table_from_memory
from stance.data.formats.rows import Table
from stance.data.sample import NOTICE
from stance.errors import warn
from stance.options import Data, SplittingOptions
from stance.runs.editions import Preset, edition_in, is_english, todays_edition


def source_of(data: Data, records: str | None) -> tuple[str | None, Table | None]:
    """What --data would say, and the rows if they are in memory."""
    if data is None:
        return None, None
    if isinstance(data, str | os.PathLike):
        return os.fspath(data), None
    return IN_MEMORY, table_from_memory(data, records)


def settings_for(
    data: Data,
    options: SplittingOptions,
    takes: Collection[str] = tuple(names_in(Settings)),
    record: Path | None = None,
    varying: Collection[str] = (),
) -> tuple[Settings, Table | None, Preset]:
    """The paper's defaults under the options. In between is the preset: the sample's, and over that the recipe.

    `record` is the run.json or study.json that may hold earlier work, and `varying` what differs between its runs.
    """
    source, table = source_of(data, options.get("records"))
    name, sample = str(options.get("recipe", "paper")), SAMPLE_PRESET if source is None else {}
    earlier = edition_in(record, name, sample, options, varying)
    recipe = earlier or todays_edition(name, options)
    if source is None:
        flags = spelled({key: sample[key] for key in sample if key in takes and key not in {**options, **recipe}})
        note(f"no data is given: using the sample, with the preset {flags or '(all overridden)'}\n{NOTICE}")
    if earlier:
        note(
            f"the work in --out began under an earlier --recipe {name}, which it keeps. For today's, give another --out"
        )
    if recipe:
        flags = spelled({key: value for key, value in recipe.items() if key not in options})
        note(textwrap.fill(f"--recipe {name} sets {flags}", 110, break_on_hyphens=False))
    preset = {**sample, **recipe}
    return overridden(Settings(data=source), {**preset, **options}), table, preset


def warn_of_idle_options(settings: Settings, options: Mapping[str, object]) -> None:
    idle = [dashed(name) for name in ("epochs", "max_steps", "batch_size", "lr", "lrs") if name in options]
    if idle and not settings.fine_tune:
        warn(f"without --fine-tune there are no steps, so these do nothing: {' '.join(idle)}")


def warn_of_language(settings: Settings, models: Iterable[str]) -> None:
    english = [name for name in models if name in MODELS and name != MULTILINGUAL]
    if english and not is_english(settings.language):
        warn(f"{english[0]} knows English alone. For the language {settings.language!r}, give --model {MULTILINGUAL}")
