"""What --data names -> a Corpus."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from stance.console import InputError, listed, warn
from stance.data.cleaning import Corpus, clean
from stance.data.formats.cells import plain
from stance.data.formats.columns import OR_COUNTS, named
from stance.data.formats.folders import read_folder
from stance.data.formats.machines import check_machines_are_there, set_machines_apart
from stance.data.formats.memory import table_from_memory
from stance.data.formats.reading import read_file, read_rows
from stance.data.formats.reshaping import skip_lines, split_pattern
from stance.data.formats.rows import SKIPPED, Line, Source, Table
from stance.data.labels import relabel, warn_of_odd_labels
from stance.data.machine_votes import with_machine_votes
from stance.data.named import NAMED_SETS, is_named_set, read_named
from stance.data.sample import sample_rows
from stance.paper.documents import Splits
from stance.settings import MAX_LABELS, Dataset, Reading, dashed, names_in

WHO_VOTED = (
    "needs to know who voted. Give --annotator-column NAME or, "
    "if each column of votes is one person's, --columns-are-annotators"
)


def read_source(settings: Dataset, optional: Collection[str] = ()) -> Source:
    """The settings in `optional` apply only where they fit."""
    if not isinstance(settings.data, str | None):
        source = read_rows(table_from_memory(settings.data, settings.records), settings, optional)
    elif settings.data is None or is_named_set(settings.data):
        source = read_built_in(settings, optional)
    elif not settings.data or not Path(settings.data).exists():
        raise InputError(f"{settings.data!r} does not exist. Give a file, a folder, or one of {', '.join(NAMED_SETS)}")
    elif Path(settings.data).is_dir():
        source = read_folder(Path(settings.data), settings, optional)
    else:
        source = read_file(Path(settings.data), settings, optional)
    if settings.machines and "machines" not in optional:
        check_machines_are_there(source, settings.machines)
    idle = [rule for rule in settings.skip or [] if rule not in source.skipped_by]
    if idle and "skip" not in optional:
        warn(f"--skip {listed(idle)} matches no row. A pattern must match the whole cell, in the same case")
    return source


def read_built_in(settings: Dataset, optional: Collection[str]) -> Source:
    """A named set or the sample. --skip takes a row's id, query, text or split, and a set's own columns."""
    name = settings.data or "the sample"
    for setting in set(names_in(Reading)) - {"skip", "map_labels", "machines", *optional}:
        if getattr(settings, setting) != getattr(Dataset, setting):
            raise InputError(f"{dashed(setting)} is for your own files, not for {name}")
    header, rules = ["id", "query", "text", "split"], settings.skip or []
    on_own_columns = [rule for rule in rules if plain(split_pattern(rule)[0]) not in header and "skip" not in optional]
    source = Source(sample_rows(), {}) if settings.data is None else read_named(settings.data, on_own_columns)

    lines = [Line(place, row.where, [row.id, row.query, row.text, row.split]) for place, row in enumerate(source.rows)]
    table = Table(name, header, lines)
    if settings.data is None:
        named(table, [split_pattern(rule)[0] for rule in on_own_columns], "skip")  # refuses them: it has no others
    _, skipped, matched = skip_lines(table, rules)
    rows = set_machines_apart(list(source.rows), settings.machines or [])
    for line in skipped:
        rows[line.number] = rows[line.number]._replace(votes=(), machine_votes=(), no_vote=SKIPPED)
    return replace(source, rows=rows, skipped_by=source.skipped_by | matched)


def load_corpus(settings: Dataset, *, keep_unvoted: bool = False, optional: Collection[str] = ()) -> Corpus:
    source = read_source(settings, optional)
    has_votes = not source.columns or any("votes" in roles or "counts" in roles for roles in source.columns.values())
    if not has_votes and not keep_unvoted:
        file, roles = next(iter(source.columns.items()))
        raise InputError(
            f"{file}: found no column of votes among {listed(sum(roles.values(), []), width=400)}. Name them with "
            f"--vote-columns{OR_COUNTS}; if they are in another table, give that as the data, and this as --join FILE"
        )
    rows, ignored = relabel(source.rows, settings, optional)
    corpus = clean(replace(source, rows=rows), settings.max_doc_words, keep_unvoted, ignored)
    if len(corpus.labels) > MAX_LABELS:
        raise InputError(
            f"{settings.source} has {len(corpus.labels):,} different labels and the limit is {MAX_LABELS:,}. "
            "Name the columns that hold the votes with --vote-columns"
        )
    if settings.machines:
        corpus = with_machine_votes(corpus, settings)
    warn_of_odd_labels(corpus.labels, sum(len(document.votes) for document in corpus.documents))
    return corpus


def why_untrainable(corpus: Corpus, splits: Splits, settings: Dataset, fold: str | None = None) -> str | None:
    if not corpus.documents:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items())
        ways = {
            "too-long": "--max-doc-words",
            "no-text": "--text-column",
            "no-votes": "--vote-columns",
            SKIPPED: "--skip",
        }
        flags = " and ".join(ways[reason] for reason in corpus.dropped if reason in ways) or "the file"
        return f"every document of {settings.source or 'the sample'} is left out ({reasons}). Check {flags}"
    if len(corpus.labels) < 2:
        return (
            f"{settings.source or 'the sample'} has only one label, {listed(corpus.labels)}; training needs two. "
            f"Check --vote-columns{OR_COUNTS}"
        )
    for split, documents in splits.items():
        if not documents:
            units = "queries that share no text" if settings.split_by == "query" else "different texts"
            if fold:
                return f"{settings.source or 'the sample'} has too few {units}: fold {fold} has no {split} split"
            return (
                f"{settings.source or 'the sample'} leaves the {split} split empty: three splits need at least three "
                f"{units}, and splits that the data gives need a train split. --ignore-columns can set those aside"
            )
    return None
