"""Documents -> the list of who voted what."""

import numpy as np

from stance.data.cleaning import id_order
from stance.data.formats.reshaping import as_key
from stance.paper.documents import Document, vote_counts
from stance.scoring.annotators import Ballots


def ballots_of(documents: list[Document], labels: list[str]) -> Ballots:
    """The ids 7 and 7.0 are one annotator."""
    given = {person: as_key(person) for person in {person for d in documents for person in d.voters} - {""}}
    names = sorted(set(given.values()), key=id_order)
    number_of = {name: number for number, name in enumerate(names)}
    place = {person: number_of[name] for person, name in given.items()} | {"": len(names)}
    column = {label: k for k, label in enumerate(labels)}
    return Ballots(
        document=np.repeat(np.arange(len(documents)), [len(document.votes) for document in documents]),
        annotator=np.fromiter((place[p] for d in documents for p in d.voters), int),
        label=np.fromiter((column[vote.label] for document in documents for vote in document.votes), int),
        names=names,
        counts=vote_counts(documents, labels),
    )
