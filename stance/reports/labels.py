"""The chart of labels, which every report has."""

from collections import Counter

from stance.data.cleaning import Corpus
from stance.reports.markup import Markup, bars, colour, panels, section

MOST_LABELS = 20


def labels_section(corpus: Corpus, labels: list[str]) -> Markup:
    def distribution(counts: Counter[str | None]) -> Markup:
        total, most = counts.total(), max(counts.values())
        common = {label for label, _ in counts.most_common(MOST_LABELS)}
        shown: list[tuple[str | None, str, str]] = [
            (label, label, colour(k)) for k, label in enumerate(labels) if label in common
        ]
        if None in counts:
            shown.append((None, "(tie)", "#444"))
        return bars(
            (name, counts[key] / most, f"{counts[key]:,} ({counts[key] / total:.0%})", fill)
            for key, name, fill in shown
        )

    voted = [document for document in corpus.documents if document.votes]
    return section(
        "Labels",
        f"The paper's two distributions, over all {len(voted):,} documents with votes.",
        panels([
            ("All votes", distribution(Counter(vote for document in voted for vote in document.labels))),
            ("Majority label", distribution(Counter(document.majority for document in voted))),
        ]),
    )  # fmt: skip
