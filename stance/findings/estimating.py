"""A labelled corpus and its checked rows -> each label's share, for each query and group."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from typing import TypedDict

import numpy as np

from stance.config import Reading, overridden
from stance.console import note
from stance.data.cleaning import id_order
from stance.data.formats.columns import called, named, names_of, refuse
from stance.data.formats.reshaping import skip_lines, split_pattern
from stance.errors import InputError, listed, warn
from stance.findings.labelled_corpus import LabelledCorpus, read_labelled_corpus
from stance.findings.sheets import Checked, draw_rows, read_checked, votes_in, write_rows_to_check
from stance.options import SharesOptions
from stance.scoring.prevalence import combine_strata, estimate_shares, sampling_gap

FALSE_ALARMS = 0.01  # how often a random sample is said not to look like one


class Share(TypedDict):
    query: str
    group: dict[str, str]
    label: str
    documents: int
    checked: int
    model_share: float
    share: float | None
    interval: list[float] | None


def find_shares(
    data: object, by: Sequence[str], options: SharesOptions, out: Path | None
) -> tuple[list[Share], list[str]]:
    """With what a reader must know of them. If there is an `out`, rows to check are drawn into it."""
    settings = overridden(Reading(), options)
    corpus = read_labelled_corpus(data, settings)
    columns = [column_called(corpus, name) for name in dict.fromkeys(by)]
    skipped = {line.number for line in skip_lines(corpus.table, settings.skip or [])[1]}
    named(corpus.table, [split_pattern(rule)[0] for rule in settings.skip or []], "skip")
    if settings.skip and not skipped:
        warn(f"--skip {listed(settings.skip)} matches no row. A pattern must match the whole cell")
    rows = [row for row, line in enumerate(corpus.table.lines) if line.number not in skipped]
    if not rows:
        raise InputError("--skip leaves no row")
    values = {column: corpus.values(column) for column in (corpus.query_column, *columns)}
    groups = grouped(rows, [values[column] for column in (corpus.query_column, *columns)])

    files = [Path(path) for path in options.get("checked") or []]
    if (files or out) and not corpus.keys:
        refuse(corpus.table, "found no one column for the text", "text")
    if files:
        checked = read_checked(files, corpus, settings)
    else:
        without_groups = replace(corpus.table, hidden=corpus.table.hidden | set(columns))
        checked = Checked({} if out else votes_in(without_groups, corpus.labels, settings), [])

    if out:
        chosen = draw_rows(corpus, groups.values(), options.get("draw") or 0, options.get("seed", 0))
        drawn = [row for row in chosen if row not in checked.votes]
        drawn_by = names_of(corpus.table, [c for c in (corpus.query_column, *columns) if c is not None])
        if files and drawn_by != checked.drawn_by:
            raise InputError(f"the rows of --checked were drawn by {listed(checked.drawn_by)}. Give the same --by")
        write_rows_to_check(out, corpus, drawn, drawn_by)
        note(
            f"wrote {len(drawn):,} random rows to {out}. Put a label under vote1 in each, and others' beside it. "
            f"Then give --checked {shlex.join(map(str, [*files, out]))} in place of --draw and --out"
        )
    return shares_of(corpus, groups, names_of(corpus.table, columns), checked)


def shares_of(
    corpus: LabelledCorpus, groups: dict[tuple[str, ...], list[int]], by: list[str], checked: Checked
) -> tuple[list[Share], list[str]]:
    """`groups` has the rows of each query and values of `by`."""
    # Rows that were drawn group by group are no random sample of several groups together.
    strata = [corpus.values(column_called(corpus, name)) for name in checked.drawn_by]
    shares, gaps = [], []
    for (query, *group), members in groups.items():
        parts = [sample_of(corpus, checked, part) for part in grouped(members, strata).values()]
        estimates = [found for part in parts if (found := estimate_shares(*part))]
        estimate = combine_strata(estimates, [len(part[0]) for part in parts]) if len(estimates) == len(parts) else None
        gaps += [(sampling_gap(*part[:2]), ", ".join(filter(None, [query, *group]))) for part in parts if estimate]
        counted = np.bincount(corpus.predicted[members], minlength=len(corpus.labels)) / len(members)
        shares += [
            Share(
                query=query,
                group=dict(zip(by, group, strict=True)),
                label=label,
                documents=len(members),
                checked=sum(len(part[1]) for part in parts),
                model_share=float(counted[k]),
                share=float(estimate.share[k]) if estimate else None,
                interval=[float(estimate.low[k]), float(estimate.high[k])] if estimate else None,
            )
            for k, label in enumerate(corpus.labels)
        ]
    return shares, sampling_cautions(gaps, len(corpus.labels))


def column_called(corpus: LabelledCorpus, name: str) -> int:
    if not (columns := called(corpus.table, name)):
        table = corpus.table
        raise InputError(f"{table.name} has no column {name!r} for --by. It has {listed(names_of(table), width=400)}")
    return columns[0]


def grouped(rows: list[int], columns: list[list[str]]) -> dict[tuple[str, ...], list[int]]:
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in rows:
        groups.setdefault(tuple(values[row] for values in columns), []).append(row)
    return {key: groups[key] for key in sorted(groups, key=lambda key: list(map(id_order, key)))}


def sample_of(corpus: LabelledCorpus, checked: Checked, rows: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """These rows' probabilities, the places of the checked ones among them, and their votes."""
    places = [place for place, row in enumerate(rows) if row in checked.votes]
    return corpus.probabilities[rows], np.array(places, dtype=int), np.array([checked.votes[rows[p]] for p in places])


def sampling_cautions(gaps: list[tuple[float, str]], labels: int) -> list[str]:
    """The limit allows for the number of groups and labels that were looked at."""
    limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * max(len(gaps), 1) * (labels + 1)))
    odd = dict.fromkeys(name or "all rows" for gap, name in gaps if gap > limit)
    if not odd:
        return []
    return [
        f"The checked rows do not look like a random sample: their predictions differ from the rest's, for "
        f"{listed(odd, 3)}. If they were picked by hand or by the model's label, those shares and intervals are wrong. "
        "--draw picks rows at random"
    ]
