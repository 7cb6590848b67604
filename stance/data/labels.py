"""What --map-labels and --several-choices do to the votes, and the labels that look like slips."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from stance.console import InputError, listed, warn
from stance.data.formats.cells import spell
from stance.data.formats.rows import Row, Vote, ticked
from stance.data.formats.votes import SEVERAL_CHOICES
from stance.settings import MAX_LABELS, Reading

LOOKS_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?"}
# What exports put between one person's choices. A space or a line break has become a hyphen by now.
JOINER = re.compile(r"-?[#|,;+/&]-?(?=\D)|-?[#|,;+/&]|-")
SURE_JOINER = re.compile(r"[#|]")


def relabel(rows: list[Row], settings: Reading, optional: Collection[str] = ()) -> tuple[list[Row], Counter[str]]:
    """The rows with their final labels, and the votes that no longer count, by reason."""
    labels = {label for vote in {vote for row in rows for vote in row.votes} for label in vote.labels}
    renames = label_map(settings.map_labels or [])
    joined = joined_labels(labels, renames.keys()) if len(labels) <= 20 * MAX_LABELS else {}
    if joined and not settings.several_choices:
        warn(
            f"{listed(sorted(joined), 3)} look like other labels joined, and are kept as labels of their own. "
            f"If one person ticked several, give {SEVERAL_CHOICES}"
        )
        joined = {}
    unmatched = renames.keys() - labels.union(*joined.values())
    if unmatched and settings.machines:
        unmatched -= {vote.label for row in rows for vote in row.machine_votes}
    if unmatched and labels and "map_labels" not in optional:
        warn(f"--map-labels: no vote is for {listed(sorted(unmatched))}. The labels are {listed(sorted(labels))}")

    ignored = Counter[str]()

    def final(vote: Vote) -> Vote | None:
        parts = (part for label in vote.labels for part in joined.get(label, [label]))
        vote = ticked((renames.get(part, part) for part in parts), vote.annotator)
        if not vote.label:
            ignored["mapped-away"] += 1
        elif vote.also and settings.several_choices == "skip":
            ignored["several-choices"] += 1
        else:
            return vote
        return None

    if renames or settings.several_choices:
        rows = [row._replace(votes=tuple(filter(None, map(final, row.votes)))) for row in rows]
    return rows, ignored


def label_map(rules: Sequence[str]) -> dict[str, str]:
    """All rules apply at once, so two labels can change places."""
    renames: dict[str, str] = {}
    for rule in rules:
        old, _, new = (spell(part) for part in rule.rpartition("="))
        if renames.setdefault(old, new) != new:
            raise InputError(f"--map-labels gives {old!r} two new names, {renames[old]!r} and {new!r}. Keep one")
    return renames


def joined_labels(labels: set[str], kept_whole: Collection[str]) -> dict[str, list[str]]:
    """Each label that is others joined -> those others. 'c#' and 'yes,-but' are none."""
    # A choice may never have been ticked alone. It still shows, by standing in two different combinations.
    pieces = Counter(piece.strip("-") for label in labels for piece in set(re.split("[#|,;]", label)) if piece != label)
    known = labels | {piece for piece, count in pieces.items() if count > 1 and piece}

    @cache
    def parts_of(label: str) -> tuple[str, ...]:
        """Empty where it cannot be made of known labels."""
        for joiner in JOINER.finditer(label):
            first, rest = label[: joiner.start()], label[joiner.end() :]
            if first in known and (others := parts_of(rest)):
                return first, *others
        return (label,) if label in known else ()

    found = {}
    for label in labels.difference(kept_whole):
        parts, marked = list(parts_of(label)), [part.removesuffix("-") for part in SURE_JOINER.split(label)]
        if len(parts) > 1:
            found[label] = parts
        elif len(marked) > 1 and all(marked) and labels.intersection(marked):
            found[label] = marked
    return found


def warn_of_odd_labels(labels: list[str], votes: int) -> None:
    """Labels are whatever the votes say, but these look like slips."""
    words = {label for label in labels if not re.fullmatch(r"[-+]?[\d.]+", label)} - LOOKS_MISSING
    if odd := sorted(
        (LOOKS_MISSING | ({"none"} if words == {"none"} and len(labels) > 2 else set())).intersection(labels)
    ):
        rules = " ".join(shlex.quote(f"{label}=") for label in odd)
        warn(f"{listed(odd)} is taken as a label. If it stands for a missing vote, give --map-labels {rules}")
    letters = {label: "".join(filter(str.isalnum, label)) for label in labels}
    uses = Counter(letters.values())
    if alike := [label for label in labels if uses[letters[label]] > 1 and letters[label][:1].isalpha()]:
        warn(f"the labels {listed(alike)} differ only in punctuation. They stay apart unless --map-labels merges them")
    if len(labels) > 20 and votes < 2 * len(labels):
        warn(f"{len(labels):,} labels in {votes:,} votes look like scores or ids. If so, give --vote-columns")
