"""What --data names -> a Corpus."""

from dataclasses import replace
from pathlib import Path

from stance.config import MAX_LABELS, READING, Settings, dashed
from stance.data.cleaning import Corpus, clean
from stance.data.formats.reading import read_file, read_rows, read_split_files, split_files
from stance.data.formats.rows import Source, Table
from stance.data.named import NAMED_SETS, read_named
from stance.data.sample import sample_rows
from stance.data.splits import Splits
from stance.errors import InputError, listed


def read_source(settings: Settings, table: Table | None = None, strict: bool = True) -> Source:
    """`table` has the rows, where they came from memory."""
    if table is not None:
        return read_rows(table, settings, strict)
    if settings.data is None or settings.data in NAMED_SETS:
        for name in READING:
            if strict and getattr(settings, name) != getattr(Settings, name):
                raise InputError(f"{dashed(name)} is for your own files, not for {settings.data or 'the sample'}")
        return Source(sample_rows(), {}) if settings.data is None else read_named(settings.data)
    path = Path(settings.data)
    if not settings.data or not path.exists():
        raise InputError(f"{settings.data!r} does not exist. Give a file, a folder, or one of {', '.join(NAMED_SETS)}")
    return read_split_files(split_files(path), settings, strict) if path.is_dir() else read_file(path, settings, strict)


def load_corpus(
    settings: Settings, table: Table | None = None, *, keep_unvoted: bool = False, strict: bool = True
) -> Corpus:
    source = read_source(settings, table, strict)
    if not keep_unvoted and source.columns and not any("votes" in roles for roles in source.columns.values()):
        file, roles = next(iter(source.columns.items()))
        raise InputError(
            f"{file}: found no column of votes among {listed(sum(roles.values(), []))}. Name them with --vote-columns"
        )
    corpus = replace(clean(source.rows, settings.max_doc_words, keep_unvoted), columns=source.columns)
    if len(corpus.labels) > MAX_LABELS:
        raise InputError(
            f"{settings.data} has {len(corpus.labels):,} different labels and the limit is {MAX_LABELS:,}. "
            "Name the columns that hold the votes with --vote-columns"
        )
    return corpus


def why_untrainable(corpus: Corpus, splits: Splits, settings: Settings) -> str | None:
    if not corpus.documents:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items())
        return f"every document of {settings.data or 'the sample'} is left out ({reasons})"
    if len(corpus.labels) < 2:
        return f"{settings.data} has only one label, {listed(corpus.labels)}; training needs at least two"
    for split, documents in splits.items():
        if not documents:
            units = "queries that share no text" if settings.split_by == "query" else "different texts"
            return f"{settings.data} leaves the {split} split empty; three splits need at least three {units}"
    return None
