"""Machines' answers -> votes for the labels that people use, beside the people's documents."""

from collections import Counter
from dataclasses import replace

from stance.console import listed, warn
from stance.data.cleaning import Corpus, id_order
from stance.data.labels import label_map
from stance.paper.documents import Document, Vote
from stance.settings import MAX_CHARACTERS, Dataset

OTHER_ANSWER = "machine-answer-is-no-label"


def with_machine_votes(corpus: Corpus, settings: Dataset) -> Corpus:
    """The people's documents, their ids and their order stay as they are."""
    unvoted = {entry.document.id: entry.document for entry in corpus.entries if entry.reason == "no-votes"}
    further = [
        unvoted[id]
        for id in sorted(unvoted, key=id_order)
        if id in corpus.answers and fits_training(unvoted[id], settings)
    ]
    renames, labels = label_map(settings.map_labels or []), set(corpus.labels)
    uses = Counter(
        corpus.answers.get(document.id, ()) for document in corpus.documents + further
    )  # of which few differ
    final, others, examples = {}, dict.fromkeys(settings.machines or [], 0), set()
    for votes, count in uses.items():
        renamed = [vote._replace(label=renames.get(vote.label, vote.label)) for vote in votes]
        final[votes] = tuple(Vote(vote.label, vote.machine) for vote in renamed if vote.label in labels)
        for vote in renamed:
            if vote.label and vote.label not in labels:
                others[vote.machine] += count
                examples.add(vote.label)
    if examples:
        warn(
            f"{sum(others.values()):,} answers of machines are no label that people use, and are no votes: "
            f"{listed(sorted(examples), 3)}. --map-labels OLD=NEW can make them one"
        )

    taught = [replace(d, votes=final[corpus.answers.get(d.id, ())]) for d in corpus.documents + further]
    return replace(
        corpus,
        taught=[document for document in taught if document.votes],
        other_answers=others,
        ignored_votes=corpus.ignored_votes | ({OTHER_ANSWER: sum(others.values())} if examples else {}),
    )


def fits_training(document: Document, settings: Dataset) -> bool:
    return len(document.text) <= MAX_CHARACTERS and len(document.text.split()) <= settings.max_doc_words
