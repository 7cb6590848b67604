"""A few lines on what was read."""

from collections import Counter

from stance.console import counted, listed
from stance.data.cleaning import Corpus
from stance.data.formats.rows import Columns
from stance.paper.documents import Splits


def show_columns(files: Columns) -> list[str]:
    """A role to a line. Files that are read alike are shown once."""
    alike: dict[str, list[str]] = {}
    for file, roles in files.items():
        lines = "".join(f"\n  {role} = {listed(names)}" for role, names in roles.items() if names)
        alike.setdefault(lines, []).append(file)
    return [
        f"{first} and {len(others):,} more:{lines}" if others else f"{first}:{lines}"
        for lines, (first, *others) in alike.items()
    ]


def show_short_audit(corpus: Corpus, splits: Splits, max_length: int) -> str:
    documents = corpus.documents
    used = {file: {role: own[role] for role in own if role != "unused"} for file, own in corpus.columns.items()}
    long = sum(len(f"{d.query} {d.text}".split()) > 0.75 * max_length for d in documents)
    return "\n".join([
        *show_columns(used),
        f"{len(documents):,} documents ({counted({name: len(own) for name, own in splits.items()})}); "
        f"about {long:,} are too long for one input",
        f"left out: {counted(corpus.dropped, 1000)}; votes not counted: {counted(corpus.ignored_votes, 1000)}",
        f"votes: {counted(Counter(label for d in documents for label in d.labels))}",
        f"ties: {sum(d.majority is None for d in documents):,}",
    ])  # fmt: skip
