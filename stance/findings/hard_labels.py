"""--predicted: labels from any source -> probabilities, learnt from the checked rows.

A row's probabilities are the mean votes of checked rows that were given its label. Those of its own fold are left
out, for checked and other rows alike, so that no row's prediction has seen its votes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stance.console import InputError, listed
from stance.findings.columns import Column, getter
from stance.findings.corpus import CorpusRows, Layout, labelled_layout, reading_of, unlabelled_layout
from stance.findings.labelled import labelling_options, our_columns
from stance.numerics import sums_by
from stance.scoring.prevalence import rows_in
from stance.scoring.sampling import Sample
from stance.settings import MAX_LABELS, Reading
from stance.tables import MAX_LABEL_CHARACTERS, plain, spell
from stance.tables.columns import called, flagged_names, usual_role
from stance.tables.options import label_map
from stance.tables.reading import open_table

TABLE_FOLDS = 20
PRIOR_ROWS = 2  # that say a label tells nothing


def open_predicted(
    data: object, settings: Reading, column: str, queries: Sequence[str], text_names: Sequence[str]
) -> Layout:
    """A corpus with a column of labels from any source. `queries` are those that its sheets were drawn for."""
    data = list(data) if isinstance(data, Iterator) else data
    settings = reading_of(data, settings)
    stream = open_table(data, settings, {plain(column)})
    if not getter(stream, column):
        raise InputError(
            f"{stream.name} has no column {column!r} for --predicted. It has {listed(stream.header, width=400)}"
        )
    prefix, ours = our_columns(stream)
    has_text = (
        text_names or flagged_names(settings, "text") or any(usual_role(name) == "text" for name in stream.header)
    )
    if ours or not has_text:
        layout = labelled_layout(stream, prefix, ours, settings, labelling_options(data), text_names)
    elif len(queries) > 1:
        raise InputError(f"the sheets have several queries, and {column!r} can answer only one. Give one query's sheet")
    else:
        layout = unlabelled_layout(stream, settings, queries, text_names)
    hidden = layout.table.hidden | set(called(layout.table, column))
    return replace(layout, table=replace(layout.table, hidden=hidden), predicted=column)


def given_labels(rows: CorpusRows, settings: Reading) -> Column:
    renames = label_map(settings.map_labels or [])
    spelled = rows.columns[str(rows.layout.predicted)].renamed(lambda cell: spell(cell[:MAX_LABEL_CHARACTERS]))
    return spelled.renamed(lambda label: renames.get(label, label))


def own_labels(rows: CorpusRows, settings: Reading) -> list[str]:
    """None where there is no such column."""
    if not rows.layout.predicted:
        return []
    labels = sorted(set(given_labels(rows, settings).values) - {""})
    if not 0 < len(labels) <= MAX_LABELS:
        raise InputError(
            f"--predicted {rows.layout.predicted} has {len(labels):,} different values, and labels are 1 to "
            f"{MAX_LABELS:,}. Give another column"
        )
    return labels


def probabilities_of(
    predicted: np.ndarray, query: np.ndarray, hashes: np.ndarray, sample: Sample, votes: np.ndarray
) -> np.ndarray:
    """(N, K). `predicted` is (N,), with -1 for no label; `query` and `hashes` too, and `votes` (n, K)."""
    labels, count = votes.shape[1], query.max() + 1
    probabilities, fold = np.zeros((len(predicted), labels)), hashes % TABLE_FOLDS
    for rows, places in zip(rows_in(query, count), rows_in(query[sample.rows], count), strict=True):
        checked, y = sample.rows[places], votes[places]
        for number in range(TABLE_FOLDS):
            others, own = fold[checked] != number, rows[fold[rows] == number]
            if others.any() and len(own):
                weight = 1 / sample.chance[places][others]
                weight /= weight.mean()
                given, gaps = predicted[checked[others]] + 1, y[others] - weight @ y[others] / len(weight)
                table = (
                    sums_by(given, weight[:, None] * gaps, labels + 1)
                    / (np.bincount(given, weight, labels + 1) + PRIOR_ROWS)[:, None]
                )
                table[0] = 0
                probabilities[own] = table[predicted[own] + 1]
        probabilities[rows] += y.mean(0) if len(y) else 1 / labels
    return probabilities
