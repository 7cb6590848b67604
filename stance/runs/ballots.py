"""Documents -> the list of who voted what."""

from pathlib import Path

import numpy as np

from stance.data.cleaning import id_order
from stance.data.documents import Document, vote_counts
from stance.data.formats.reshaping import as_key
from stance.errors import InputError
from stance.files import read_json
from stance.runs.checkpoint import ANNOTATORS
from stance.scoring.annotators import Ballots
from stance.scoring.personal import Departure
from stance.typecheck import mismatch


def ballots_of(documents: list[Document], labels: list[str]) -> Ballots:
    """The ids 7 and 7.0 are one annotator."""
    given = {person: as_key(person) for person in {person for d in documents for person in d.annotators} - {""}}
    names = sorted(set(given.values()), key=id_order)
    number_of = {name: number for number, name in enumerate(names)}
    place = {person: number_of[name] for person, name in given.items()} | {"": len(names)}
    column = {label: k for k, label in enumerate(labels)}
    return Ballots(
        document=np.repeat(np.arange(len(documents)), [len(document.votes) for document in documents]),
        annotator=np.fromiter((place[p] for d in documents for p in d.annotators or [""] * len(d.votes)), int),
        label=np.fromiter((column[vote] for document in documents for vote in document.votes), int),
        names=names,
        counts=vote_counts(documents, labels),
    )


def read_departures(folder: Path, labels: list[str]) -> dict[str, Departure]:
    """None are there unless the approach was `personal`; the file may also be removed, to share the model."""
    if not (folder / ANNOTATORS).exists():
        return {}
    stored = read_json(folder / ANNOTATORS)
    problem = mismatch(stored, dict[str, Departure], "the file")
    for departure in [] if problem else stored.values():
        if len(departure["offset"]) != len(labels) or not np.isfinite([departure["scale"], *departure["offset"]]).all():
            problem = "an annotator's numbers do not fit the labels"
    if problem:
        raise InputError(f"{folder / ANNOTATORS} is damaged: {problem}. Restore it, or remove it for the shared model")
    return dict(stored)
