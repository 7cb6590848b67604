"""A record's text as corpora hold it: in pieces, deleted, or cut, with the whole of it elsewhere."""

import re
from collections.abc import Iterable, Iterator

from stance.data.formats.cells import as_text, decoded, is_words

DELETED = ("[deleted]", "[removed]", "[Removed]", "[deleted by user]", "[ Removed by Reddit ]")
CUT_END = re.compile(r"(\[\+\d+ chars\]|\[?(…|\.\.\.)\]?( *(Read|See) more\W*)?)( +https?://\S+)?\s*$", re.IGNORECASE)
RETWEET = re.compile(r"(RT @\w+: )?")
ELSEWHERE = r"(retweetedstatus|extendedtweet|notetweet|referencedtweets|fulltext)(\..*)?"  # the columns to look in


def joined_pieces(cell: object) -> str | None:
    """Paragraphs that are lists of sentences, or pieces that each have a `text`. None for anything else."""
    if isinstance(cell, dict):
        return joined_pieces(cell.get("text"))
    if not isinstance(cell, list):
        return cell if isinstance(cell, str) else None
    pieces = [piece for piece in map(joined_pieces, cell) if piece is not None]
    if len(pieces) < sum(not isinstance(item, dict) for item in cell) or (cell and not pieces):
        return None
    if is_words(cell):
        return " ".join(pieces)
    # Where marked spans lie among plain ones, or bring their own spaces, they are parts of one running text.
    has_spans = any(isinstance(item, dict) for item in cell)
    runs_on = has_spans and (any(isinstance(item, str) for item in cell) or any(p != p.strip() for p in pieces))
    return ("" if runs_on else "\n\n").join(filter(None, pieces))


def whole_text(text: str, others: Iterable[object]) -> str:
    """The longest of the record's other texts that begins as this one does."""
    retweet = RETWEET.match(text)[0]  # type: ignore[index]
    stem = re.sub(r"\s*https?://\S*$", "", CUT_END.sub("", text[len(retweet) :]))
    stem = stem[: max(len(stem) - 10, 10)]  # its last word may be half a word
    whole = max(
        (own for other in others for own in texts_in(decoded(other)) if own.startswith(stem)), key=len, default=""
    )
    return as_text(retweet + whole) if stem and len(retweet + whole) > len(CUT_END.sub("", text)) else text


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def looks_cut(text: str) -> bool:
    end = text[-80:]
    return ("…" in end or "..." in end or "chars]" in end) and bool(CUT_END.search(end))


def cut_texts_warning(cut: int, total: int) -> str | None:
    if cut < max(2, total / 5):
        return None
    return (
        f"{cut:,} of {total:,} texts seem to be cut: they end in '…' or as in '[+2400 chars]'. Only what is there is "
        "read. If another column has the whole text, give --text-column"
    )
