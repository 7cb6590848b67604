"""--teacher: the rows of a file that `label` wrote, as documents that a machine voted on."""

from dataclasses import replace

import numpy as np

from stance.console import InputError, listed, warn
from stance.findings.corpus import open_corpus, read_corpus
from stance.findings.labelled import SEEN, labelling_options
from stance.paper.documents import Document, Vote
from stance.recipes.settings import Settings
from stance.settings import Reading
from stance.tables import as_label, text_mark
from stance.tables.columns import names_of
from stance.tables.corpus import Corpus
from stance.tables.options import fits_training, label_map


def with_teacher(corpus: Corpus, settings: Settings) -> Corpus:
    layout = open_corpus(settings.teacher, Reading(encoding=settings.encoding))
    if not layout.ours or not layout.text_names:
        raise InputError(
            f"--teacher {settings.teacher} lacks its texts or its 'p_' columns. Give a file that the label "
            f"command wrote"
        )
    seen = names_of(layout.table, [layout.ours[SEEN]]) if SEEN in layout.ours else []
    rows, renames = read_corpus(layout, seen), label_map(settings.map_labels or [])
    labels = [label if label in corpus.labels else renames.get(label, label) for label in map(as_label, rows.labels)]
    if unknown := set(labels) - {"", *corpus.labels}:
        raise InputError(
            f"--teacher has the label {listed(sorted(unknown))}, and the people use {listed(corpus.labels)}. "
            "Give --map-labels OLD=NEW, or OLD= to leave it out"
        )
    learnt = labelling_options(settings.teacher).get("learnt")
    if learnt is None:
        warn(
            "--teacher lacks the hidden file in which label says what its model was trained on. So the student "
            f"marks as {SEEN!r} only the rows that this file does; label them again, where the file is to stay"
        )

    documents, marks = {}, set(learnt or [])
    has_seen = rows.columns[seen[0]].where(bool) if seen else np.zeros(len(rows), dtype=bool)
    for row, text in enumerate(layout.texts()):
        votes = tuple(
            Vote(label, "teacher", p)
            for label, p in zip(labels, rows.probabilities[row].tolist(), strict=True)
            if label
        )
        document = Document(
            "",
            rows.query.values[rows.query.codes[row]],
            text,
            where=f"{settings.teacher} row {row + 1}",
            votes=votes,
        )
        if rows.is_usable[row] and text.strip() and votes and fits_training(document, settings):
            documents[document.key] = replace(document, id=f"teacher-{document.key}")
        if has_seen[row]:
            marks.add(text_mark(text))
    if not documents:
        raise InputError(f"--teacher {settings.teacher} has no row with a prediction")
    if new := {d.query for d in documents.values()} - {d.query for d in corpus.documents}:
        warn(
            f"--teacher has queries that no person voted on, so validation cannot judge them: {listed(sorted(new), 3)}"
        )
    taught = [documents[key] for key in sorted(documents)]
    return replace(corpus, taught=corpus.taught + taught, seen_by_teacher=frozenset(marks))
