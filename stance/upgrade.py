"""Stored work, brought to today's form as it is read. No other file knows of formats.

CHANGELOG.md says what each release wrote, and tests/format-* has work of each.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stance.console import InputError
from stance.files import read_json
from stance.typed import conformed

FORMAT = 5
EARLIER_HEAD_FILES = {"cross_fit": "folds.safetensors", "words": "words.safetensors"}  # by the setting that wrote each


def read_record(path: Path, kind: Any) -> Any:
    """`kind` is a TypedDict."""
    stored = dict(read_json(path))
    if isinstance(stored.get("format"), int) and stored["format"] > FORMAT:
        raise InputError(f"{path} has format {stored['format']}; this release reads up to {FORMAT}. Upgrade stance")
    try:
        return conformed(upgrade(stored), kind, "the record")
    except (InputError, KeyError, TypeError, AttributeError) as error:
        problem = error if isinstance(error, InputError) else repr(error)
        raise InputError(
            f"{path} is damaged, or stance did not write it: {problem}. Restore it, or give another folder"
        ) from error


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """That of a run, a study or a labelling, or the progress in a run's state."""
    if "job" in record:
        # Release 1.2.0 had no column `seen`, and misread some files.
        return record | dict.fromkeys(["lacks_seen", "may_be_misread"], True) if "release" not in record else record
    if "losses" in record:  # 1.3.0 kept the log of each weight of machines' votes apart
        weight = {"machine_weight": record["machine_weight"]} if record.get("machine_weight") else {}
        return {"tags": weight} | record | {"log": record.get("earlier", []) + record["log"]}
    if "settings" not in record or record["format"] == FORMAT:
        return record

    settings, preset = record["settings"], {}
    is_before_1_3 = "words" not in settings
    if is_before_1_3 and settings.get("recipe") in ("best", "quick"):
        preset = {"words": False, "model": "deberta-nli"}
        if settings["recipe"] == "best" and "freeze_lower_half" not in settings:  # 1.1.0's
            preset |= {"pool_logits": True, "lr": 2e-5, "freeze_lower_half": False}
    return {
        "temperature": 1.0,
        "seen_exactly": {},
        "seen": [],
        "folds": None,
        **record,
        "format": FORMAT,
        "preset": preset,
        "data": {"machines": "", "may_be_misread": is_before_1_3, **record["data"]},
        "head_files": [name for setting, name in EARLIER_HEAD_FILES.items() if settings.get(setting)],
        "knows_seen": "seen" in record,
        "always_two_segments": record["format"] == 1,  # whatever its tokenizer marks
    }


def earlier_heads(folder: Path, record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Up to format 4, each fold had a last layer, a temperature T, and perhaps a bag of words with the logits z:

        logits = ln u + a (ln pooled / T - ln u) + b (z - ln u)

    That is linear too. These are each fold's tensors, as recipes/head.py stores them.
    """
    import numpy as np
    from safetensors.numpy import load_file

    stored = {key: tensor for name in record["head_files"] for key, tensor in load_file(folder / name).items()}
    heads, only = [], record["temperature"] if record["settings"].get("calibrate") else 1.0
    for fold, temperature in enumerate(stored.get("temperature", [only])):
        head = {"temperature": temperature, "model/scale": 1 / temperature}
        if "weight" in stored:
            head |= {"classifier": stored["weight"][fold], "classifier_bias": stored["bias"][fold]}
            head["before_voters"] = f"fold {fold + 1}: "  # in annotators.json
        if record["settings"].get("words"):
            own = {name: stored[f"{fold}/{name}"] for name in ("slots", "rarity", "weight", "bias", "shares", "blend")}
            a, b = own["blend"]
            head |= {"slots": own["slots"], "rarity": own["rarity"]}
            head |= {"rival/words": own["weight"], "rival/bias": own["bias"], "model/words": b * own["weight"]}
            head |= {
                "model/scale": a / temperature,
                "model/bias": (1 - a - b) * np.log(own["shares"]) + b * own["bias"],
            }
        heads.append(head)
    return heads
