"""Documents -> one fold's train, validation and test. Over the folds of one seed, every document is tested once.

A stored study finds its folds again by these rules, so they must not change.
"""

from stance.console import InputError
from stance.paper.documents import SHARES, Document, Splits, by_text, draw
from stance.settings import SPLITS, fold_numbers
from stance.tables import text_mark


def fold_splits(documents: list[Document], fold: str, seed: int, by: str) -> Splits:
    """A text, or a query, stays whole. The other folds are shared out as the paper's train and validation are."""
    number, count = fold_numbers(fold)
    texts = by_text(documents)
    fold_of = draw(texts, by, {str(k): 1.0 for k in range(1, count + 1)}, seed)
    others = {text: group for text, group in texts.items() if fold_of[text] != str(number)}
    place = draw(others, by, {split: SHARES[split] for split in ("train", "val")}, f"{seed} {fold}")
    split_of = {document.id: place.get(text, "test") for text, group in texts.items() for document in group}
    return {split: [d for d in documents if split_of[d.id] == split] for split in SPLITS}


def fold_by_mark(text: str, count: int) -> int:
    """From 0. Under --cross-fit any text has a fold, so checked rows are predicted just as the others are."""
    return int(text_mark(text), 16) % count


def cross_fit_splits(documents: list[Document], count: int, seed: int) -> list[Splits]:
    """For each fold: its own documents as the test split, and the others' as training and validation."""
    folds, each = [fold_by_mark(document.text, count) for document in documents], []
    for number in range(count):
        others = by_text([document for document, fold in zip(documents, folds, strict=True) if fold != number])
        place = draw(others, "text", {split: SHARES[split] for split in ("train", "val")}, f"{seed} {number}")
        each.append({split: [d for d in documents if place.get(d.text_key, "test") == split] for split in SPLITS})
        if not (each[-1]["train"] and each[-1]["val"]):
            raise InputError(f"{len(documents)} documents are too few for {count} cross-fitted folds. Label more")
    return each
