from collections import Counter

import pytest

from stance.tables.folds import fold_splits
from tests.helpers import voted

DOCUMENTS = [
    voted(f"d{n}", f"query {n // 20}", f"text {n // 2}", ("a" if n % 8 < 2 else "b",), "test") for n in range(400)
]


@pytest.mark.parametrize("by", ["text", "query"])
def test_every_document_is_tested_once_and_nothing_straddles_two_splits(by):
    folds = [fold_splits(DOCUMENTS, f"{k}/5", 0, by) for k in range(1, 6)]
    assert Counter(d.id for splits in folds for d in splits["test"]) == Counter(d.id for d in DOCUMENTS)
    for splits in folds:
        units = [{getattr(document, by) for document in documents} for documents in splits.values()]
        assert sum(map(len, units)) == len(set().union(*units))
        assert [len(documents) for documents in splits.values()] == pytest.approx([264, 56, 80], abs=5)


def test_folds_share_labels_evenly_and_another_seed_gives_others():
    first, second = (fold_splits(DOCUMENTS, "2/5", seed, "text")["test"] for seed in (0, 1))
    assert first != second and Counter(d.majority for d in first) == {"a": 20, "b": 60}
