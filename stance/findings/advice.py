"""What to draw next, as a command that works."""

import math
import os
import shlex
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from stance.findings.evidence import Evidence
from stance.findings.frames import Frame
from stance.settings import spelled


class Finding(NamedTuple):
    """What a page says beside the figures."""

    cautions: list[str]
    halving: str  # how many more rows would halve the intervals
    documents: int
    checked: int
    uses_model: bool
    frames: list[Frame]
    periods: list[str]  # the terms that are periods of dates
    passed_over: int  # rows of the sample that have no vote
    first_votes: int | None  # as in Evidence
    clusters_texts: bool = False  # these two are a regression's
    is_penalised: bool = False


def finding_of(evidence: Evidence, cautions: list[str], more_rows: float | None) -> Finding:
    """`more_rows` would halve the intervals: infinite where no number would, and None where there are none."""
    documents, checked = len(evidence.predicted), evidence.checked
    if more_rows is None or checked == documents:
        halving = "Every row is checked." if checked == documents else ""
    elif more_rows > documents - checked:
        halving = (
            "Checking every row would not halve the intervals: too much of the doubt comes from the corpus's own size."
        )
    else:
        halving = (
            f"About {min(float(f'{max(more_rows, 1):.2g}'), documents - checked):,.0f} more checked rows would halve "
            f"the intervals."
        )
    periods = [term.name for term, _ in evidence.terms if term.period not in ("", "trend")]
    return Finding(
        evidence.cautions + cautions,
        halving,
        documents,
        checked,
        evidence.uses_model,
        evidence.frames,
        periods,
        len(evidence.sample) - checked,
        evidence.first_votes,
    )


def size_to_draw(evidence: Evidence) -> int:
    """More than any sheet's, so that some row is new."""
    return max([100, *(math.ceil(1.5 * frame.size) for frame in evidence.frames)])


def new_sheet_name() -> str:
    return next(name for n in count(1) if not Path(name := f"check{n if n > 1 else ''}.csv").exists())


def uncovered_cautions(evidence: Evidence, how_to_draw: str) -> list[str]:
    outside = int((~evidence.is_covered).sum())
    if not outside or not evidence.frames:
        return []
    skip = [rule for frame in evidence.frames for rule in frame.skip]
    cause = f"the draw had --skip {shlex.join(dict.fromkeys(skip))}, or " if skip else ""
    return [
        f"{outside:,} rows could not have been checked, so nothing is estimated that includes them: {cause}their "
        f"query or group has no voted row in the sheet, or its texts have changed since the draw. {how_to_draw}"
    ]


def draw_command(source: str | None, by: list[str], size: int, queries: list[str], options: Mapping[str, Any]) -> str:
    """For the same corpus, read in the same way."""
    sheets = [
        os.fspath(sheet) if isinstance(sheet, str | os.PathLike) else "SHEET" for sheet in options.get("checked") or []
    ]
    same = {
        name: options[name]
        for name in (
            "query_column",
            "text_column",
            "text_columns",
            "records",
            "vote_columns",
            "machines",
            "map_labels",
            "ignore_columns",
            "skip",
            "encoding",
            "date_format",
        )
        if options.get(name)
    }
    if sheets and options.get("predicted"):  # the sheets may have that column too
        same["ignore_columns"] = [*same.get("ignore_columns", []), options["predicted"]]
    flags = {"size": size, "by": by, "query": queries, "checked": sheets} | same | {"out": new_sheet_name()}
    return f"python -m stance draw {shlex.quote(source or 'FILE')} {spelled({k: v for k, v in flags.items() if v})}"
