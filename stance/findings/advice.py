"""What to check next, as a `draw` command that can be pasted."""

import math
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import chain, count

import numpy as np

from stance.commands.flags import Checking
from stance.findings.design import Frame, ranks_within, strata_of
from stance.findings.evidence import Evidence
from stance.findings.intervals import LEAST_CHECKED
from stance.settings import options_for, spelled

HOW = "Put votes on the rows that this draws, and add its sheet to --checked:"
ONE_VOTE = "One vote on more rows beats three on fewer, but have a part voted on twice, to measure agreement."


def draw_command(evidence: Evidence, by: Sequence[str], size: int) -> str:
    """For the same corpus, read in the same way."""
    given, same = evidence.given, options_for(Checking, evidence.given)
    sheets = [os.fspath(own) if isinstance(own, str | os.PathLike) else "SHEET" for own in Checking(**same).sheets]
    out = next(name for n in count(1) if not os.path.exists(name := f"check{n if n > 1 else ''}.csv"))
    ignored = same.get("ignore_columns", []) + (given.get("predicted", []) if sheets else [])  # they may have those too
    flags = {"size": size, "by": list(by)} | same | {"checked": sheets, "ignore_columns": ignored, "out": out}
    source = given["data"] if isinstance(given["data"], str) else "FILE"
    return f"python -m stance draw {shlex.quote(source)} {spelled({name: own for name, own in flags.items() if own})}"


def ask_for_rows(evidence: Evidence, problem: str, by: Sequence[str]) -> None:
    """Some figures lack checked rows, which a draw `by` these columns would give."""
    frames = evidence.sheets.frames
    size = max([100, *(math.ceil(1.5 * frame.size) for frame in frames)])  # so that some row is new
    if frames and not evidence.is_covered.all() and (evidence.sample.checked or not rows_waiting(evidence)):
        skip = shlex.join(dict.fromkeys(chain(*(frame.skip for frame in frames))))
        problem = (
            f"{(~evidence.is_covered).sum():,} rows could not have been checked, so nothing is estimated that includes "
            f"them: {skip and f'the draw had --skip {skip}, or '}their query or group has no voted row in the sheet, "
            "or its texts have changed since the draw."
        )
    elif by and frames and all(frame.by != tuple(by) for frame in frames):
        size = LEAST_CHECKED
    if rows_waiting(evidence):
        problem += " Fill in the rest of the sheet, and see if that is enough."
    if len(evidence.query.values) > 20:
        problem += " To count all queries as one, name their column in --ignore-columns."
    evidence.remarks.cautions.append(f"{problem} {HOW} {draw_command(evidence, by, size)}")


def rows_waiting(evidence: Evidence) -> int:
    """They are in a sheet, and have no vote."""
    return len({entry.row for entry in evidence.sheets.entries}.difference(evidence.sheets.votes, [-1]))


def say_what_halves(evidence: Evidence, more_rows: list[float]) -> None:
    """`more_rows` would halve each part's intervals, and are infinite where no number would."""
    remarks, more, unchecked = evidence.remarks, max(sum(more_rows), 1), len(evidence.texts) - evidence.sample.checked
    if not unchecked:
        remarks.advice = "Every row is checked."
    elif more > unchecked:
        remarks.advice = "Checking every row would not halve the intervals: the corpus is too small."
    elif more_rows:
        more, waiting = min(int(float(f"{more:.2g}")), unchecked), rows_waiting(evidence)
        remarks.advice = f"About {more:,} more checked rows would halve the intervals. {ONE_VOTE}"
        if waiting:
            remarks.advice += f" Begin with the {waiting:,} that have no vote in the sheet."
        if more > waiting:
            remarks.advice += f" {HOW}"
            remarks.command = draw_command(evidence, *draw_that_adds(evidence, more - waiting))


def draw_that_adds(evidence: Evidence, more: int) -> tuple[Sequence[str], int]:
    """Its --by and its --size, which is for each stratum and counts the rows that sheets have already."""
    sheets, corpus = evidence.sheets, evidence.sheets.corpus
    if not sheets.frames:  # the new sheet will stand alone
        return [], math.ceil((evidence.sample.checked + more) / len(evidence.query.values))
    [(frame, _)] = Counter(entry.frame for entry in sheets.entries if entry.frame).most_common(1)
    skip, date_format = corpus.settings.skip or (), evidence.given.get("date_format")
    frame = Frame(0, 0, frame.by, tuple(skip), date_format=date_format, pools_queries=corpus.pools_queries)
    strata = strata_of(frame, corpus, corpus.is_usable)[0]
    is_new = strata >= 0
    is_new[[entry.row for entry in sheets.entries if entry.row >= 0]] = False
    return frame.by, int(np.sort(ranks_within(strata, sheets.lots)[is_new])[:more].max(initial=1))
