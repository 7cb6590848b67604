"""--teacher: the rows of a file that `label` wrote, as documents that a machine voted on."""

from dataclasses import replace

from stance.console import InputError, listed, warn
from stance.findings.corpus import SEEN, labelled_rows, receipt_beside
from stance.paper.documents import Document, Vote
from stance.recipes.settings import Settings
from stance.tables import text_mark
from stance.tables.corpus import Corpus
from stance.tables.options import fits_training, label_map
from stance.tables.votes import as_label


def with_teacher(corpus: Corpus, settings: Settings) -> Corpus:
    rows = list(labelled_rows(settings.teacher, settings.encoding))
    if not rows:
        raise InputError(f"--teacher {settings.teacher} lacks its 'p_' columns. Give a file that label wrote")
    renames = label_map(settings.map_labels or [])
    labels = [own if own in corpus.labels else renames.get(own, own) for own in map(as_label, rows[0].probabilities)]
    if unknown := set(labels) - {"", *corpus.labels}:
        raise InputError(
            f"--teacher has the label {listed(sorted(unknown))}, and the people use {listed(corpus.labels)}. "
            "Give --map-labels OLD=NEW, or OLD= to leave it out"
        )
    learnt = receipt_beside(settings.teacher).get("learnt")
    if learnt is None:
        warn(
            "--teacher lacks the hidden file in which label says what its model was trained on. So the student "
            f"marks as {SEEN!r} only the rows that this file does; label them again, where the file is to stay"
        )

    documents, marks = {}, set(learnt or [])
    for row in rows:
        shares = zip(labels, row.probabilities.values(), strict=True)
        votes = tuple(Vote(label, "teacher", share) for label, share in shares if label)
        document = Document("", row.query, row.text, where=f"{settings.teacher} row {row.number}", votes=votes)
        if row.text.strip() and votes and fits_training(document, settings):
            documents[document.key] = replace(document, id=f"teacher-{document.key}")
        if row.seen:
            marks.add(text_mark(row.text))
    if not documents:
        raise InputError(f"--teacher {settings.teacher} has no row with a prediction")
    if new := {d.query for d in documents.values()} - {d.query for d in corpus.documents}:
        warn(
            f"--teacher has queries that no person voted on, so validation cannot judge them: {listed(sorted(new), 3)}"
        )
    taught = [documents[key] for key in sorted(documents)]
    return replace(corpus, taught=corpus.taught + taught, seen_by_teacher=frozenset(marks))
