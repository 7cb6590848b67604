"""Warnings that go with predictions and their scores: what a reader would otherwise take for granted."""

from collections import Counter
from collections.abc import Collection

from stance.console import listed, warn
from stance.paper.documents import Document, digest
from stance.runs.record import WorkRecord
from stance.scoring.intervals import rare_labels
from stance.scoring.summary import Scores
from stance.settings import Recipe
from stance.tables import as_key
from stance.text.passages import Passage

FEW_GROUPS = 30


def cut_texts(documents: list[Document], passages: list[list[Passage]]) -> list[tuple[int, int]]:
    """For each that was not read to its end: the characters read, and all of them."""
    ends = [(chunks[-1].end, len(document.text.rstrip())) for document, chunks in zip(documents, passages, strict=True)]
    return [(read, whole) for read, whole in ends if read < whole]


def warn_of_cut_texts(documents: list[Document], passages: list[list[Passage]], settings: Recipe) -> None:
    cut = cut_texts(documents, passages)
    if cut and not settings.chunk:
        percent = 100 * sum(read for read, _ in cut) // sum(whole for _, whole in cut)
        warn(
            f"{len(cut):,} of {len(documents):,} documents were cut at {settings.max_length} tokens, so the model read "
            f"{percent}% of their text. --chunk reads all of it"
        )


def warn_of_new_queries(record: WorkRecord, documents: list[Document], known: Collection[str] | None = None) -> None:
    """`known` has the hashes of training's queries, for a record that lacks them."""
    queries = Counter(document.query for document in documents)
    if record["has_queries"] and queries.keys() == {""}:
        warn("the model was trained with queries and these documents have none; give --query or --query-column")
        return
    known = record.get("queries", known) if record["has_queries"] else [digest("")]
    seen = set(known or [])
    new = [query for query in queries if known is not None and digest(query) not in seen]
    if new:
        warn(
            f"{sum(queries[query] for query in new):,} of {len(documents):,} documents have a query that training "
            f"never saw ({len(new):,} such: {listed(new, 2)}). Expect worse labels for them"
        )


def weak_intervals(scores: Scores, groups: list[str], split_by: str) -> tuple[list[str], str]:
    """The figures whose intervals are too narrow, and why: six right answers in six get the interval 100 to 100."""
    count = len(set(groups))
    if 0 < count < FEW_GROUPS:
        unit = "queries" if split_by == "query" else "texts"
        return list(scores["intervals"]), f"the intervals rest on only {count} {unit}, and need {FEW_GROUPS}"
    if rare := rare_labels({label: found["n"] for label, found in scores["per_class"].items() if found["n"]}):
        return ["precision", "recall", "f1"], (
            f"too rare for the intervals of precision, recall and F1: {listed(rare)}, the majority of at most "
            f"{max(rare.values())} documents"
        )
    return [], ""


def warn_of_new_annotators(documents: list[Document], known: Collection[str]) -> None:
    people = Counter(as_key(person) for document in documents for person in document.voters)
    votes = sum(len(document.votes) for document in documents)
    if unknown := votes - sum(people[person] for person in known):
        warn(f"{unknown:,} of {votes:,} votes are by nobody whom the model knows, and get the shared prediction")
