"""Documents -> train, validation and test, 70/15/15 (paper, section 3.1), before any chunking or repetition."""

from collections import Counter

from stance.config import SPLITS
from stance.data.documents import Document
from stance.data.formats.marks import digest
from stance.errors import warn

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}
Splits = dict[str, list[Document]]


def split_documents(documents: list[Document], seed: int, by: str) -> Splits:
    """Keep the splits that the data gives and draw the others. With too few documents, a split stays empty."""
    texts = by_text(documents)
    place: dict[str, str] = {}  # text -> split. Placing texts, not documents, is what rules out a leak.
    named = {document.split for document in documents}
    if len(named) == 1 and None not in named:
        warn(f"every row names the split {named.pop()!r}, so that is ignored and all three are drawn")
    else:
        given = {text: {d.split for d in group if d.split} for text, group in texts.items()}
        place = {text: max(splits, key=SPLITS.index) for text, splits in given.items() if splits}
        if moved := sum(len(splits) > 1 for splits in given.values()):
            warn(f"{moved:,} texts are given in two splits; each goes to the later of train, val and test")

    pool = {text: group for text, group in texts.items() if place.get(text, "train") == "train"}
    wanted = ["train", *(split for split in ("val", "test") if split not in place.values())]
    if seed and len(wanted) == 1:
        warn(
            "--split-seed does nothing, as the data gives all three splits. To draw new ones, name their column in "
            "--ignore-columns, or give the files as one"
        )
    elif seed and "test" not in wanted:
        warn("--split-seed draws the validation set alone, as the data gives the test set")
    place |= draw(pool, by, {split: SHARES[split] for split in wanted}, seed)

    split_of = {document.id: place[text] for text, group in texts.items() for document in group}
    splits = {split: [d for d in documents if split_of[d.id] == split] for split in SPLITS}
    if by == "query" and {d.query for d in splits["train"]} & {d.query for d in splits["test"]}:
        warn("the data's own splits are kept, and they share queries: remove them to test on unseen queries")
    return splits


def by_text(documents: list[Document]) -> dict[str, list[Document]]:
    texts: dict[str, list[Document]] = {}
    for document in documents:
        texts.setdefault(document.text_key, []).append(document)
    return texts


def linked_by_query(texts: dict[str, list[Document]]) -> list[list[str]]:
    """Groups of texts that must stay together: those of one query, and of queries that share a text."""
    parent: dict[str, str] = {}

    def root(query: str) -> str:
        while parent.setdefault(query, query) != query:
            parent[query] = parent[parent[query]]  # halve the path, so that the next search is short
            query = parent[query]
        return query

    for first, *others in texts.values():
        for other in others:
            parent[root(other.query)] = root(first.query)
    groups: dict[str, list[str]] = {}
    for text, documents in texts.items():
        groups.setdefault(root(documents[0].query), []).append(text)
    return list(groups.values())


def draw(texts: dict[str, list[Document]], by: str, shares: dict[str, float], seed: object) -> dict[str, str]:
    """Deal groups out like cards, one majority label after another, each to the split furthest below its share."""

    def order(group: list[str]) -> tuple[str, str]:
        majorities = Counter(document.majority or "" for text in group for document in texts[text])
        return max(sorted(majorities), key=majorities.__getitem__), digest(seed, min(group))

    groups = linked_by_query(texts) if by == "query" else [[text] for text in texts]
    wanted, total = list(shares), sum(shares.values())
    hands: dict[str, list[list[str]]] = {split: [] for split in wanted}
    owed = dict.fromkeys(wanted, 0.0)
    for group in sorted(groups, key=order):
        size = sum(len(texts[text]) for text in group)
        owed = {split: owed[split] + size * shares[split] / total for split in wanted}
        split = max(wanted, key=owed.__getitem__)
        owed[split] -= size
        hands[split].append(group)
    for hand in hands.values():  # in a tiny set, every split still gets something
        if not hand and len(fullest := max(hands.values(), key=len)) > 1:
            hand.append(fullest.pop())
    return {text: split for split, hand in hands.items() for group in hand for text in group}
