"""Documents -> one fold's train, validation and test. Over the folds of one seed, every document is tested once.

A stored study finds its folds again by these rules, so they must not change.
"""

import re

from stance.console import InputError
from stance.paper.documents import SHARES, Document, Splits, by_text, draw
from stance.settings import MAX_FOLDS, SPLITS


def fold_numbers(fold: str) -> tuple[int, int]:
    """'2/5' -> (2, 5)"""
    given = re.fullmatch(r"([0-9]{1,2})/([0-9]{1,2})", fold)
    if not given or not 1 <= int(given[1]) <= int(given[2]) or not 2 <= int(given[2]) <= MAX_FOLDS:
        raise InputError(f"--fold takes K/N, such as 1/5, with N from 2 to {MAX_FOLDS}, not {fold!r}")
    return int(given[1]), int(given[2])


def fold_splits(documents: list[Document], fold: str, seed: int, by: str) -> Splits:
    """A text, or a query, stays whole. The other folds are shared out as the paper's train and validation are."""
    number, count = fold_numbers(fold)
    texts = by_text(documents)
    fold_of = draw(texts, by, {str(k): 1.0 for k in range(1, count + 1)}, seed)
    others = {text: group for text, group in texts.items() if fold_of[text] != str(number)}
    place = draw(others, by, {split: SHARES[split] for split in ("train", "val")}, f"{seed} {fold}")
    split_of = {document.id: place.get(text, "test") for text, group in texts.items() for document in group}
    return {split: [d for d in documents if split_of[d.id] == split] for split in SPLITS}
