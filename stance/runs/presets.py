"""What was asked for -> the settings: the paper's defaults, the sample's preset, a recipe, and the options."""

import textwrap
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from stance.console import note, warn
from stance.runs.editions import MULTILINGUAL, SAMPLE_PRESET, Preset, edition_in, is_english, todays_edition
from stance.settings import MODELS, Flags, Options, Settings, dashed, options_for, overridden, spelled
from stance.tables.named_sets import NOTICE


def sample_preset(flags: type[Flags], given: Options) -> Preset:
    if "data" in given:
        return {}
    shown = spelled({key: value for key, value in options_for(flags, SAMPLE_PRESET).items() if key not in given})
    note(f"no data is given: using the sample, with the preset {shown or '(all overridden)'}\n{NOTICE}")
    return SAMPLE_PRESET


def settings_for(
    options: Options, record: Path | None = None, varying: Collection[str] = ()
) -> tuple[Settings, Preset]:
    """The paper's defaults under the options. In between is the preset: the sample's, and over that the recipe.

    `record` is the run.json or study.json that may hold earlier work, and `varying` what differs between its runs.
    """
    name = str(options.get("recipe", "paper"))
    earlier = edition_in(record, name, {} if "data" in options else SAMPLE_PRESET, options, varying)
    recipe = earlier or todays_edition(name, options)
    sample = sample_preset(Settings, {**recipe, **options})
    if earlier:
        note(
            f"the work in --out began under an earlier --recipe {name}, which it keeps. For today's, give another --out"
        )
    if recipe:
        flags = spelled({key: value for key, value in recipe.items() if key not in options})
        note(textwrap.fill(f"--recipe {name} sets {flags}", 110, break_on_hyphens=False))
    preset = {**sample, **recipe}
    return overridden(Settings(), {**preset, **options}), preset


def warn_of_idle_options(settings: Settings, options: Mapping[str, object]) -> None:
    idle = [dashed(name) for name in ("epochs", "max_steps", "batch_size", "lr", "lrs") if name in options]
    if idle and not settings.fine_tune:
        warn(f"without --fine-tune there are no steps, so these do nothing: {' '.join(idle)}")


def warn_of_language(settings: Settings, models: Iterable[str]) -> None:
    english = [name for name in models if name in MODELS and name != MULTILINGUAL]
    if english and not is_english(settings.language):
        warn(f"{english[0]} knows English alone. For the language {settings.language!r}, give --model {MULTILINGUAL}")
