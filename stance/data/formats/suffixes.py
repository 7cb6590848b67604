"""What kind of file a name says that it is."""

from pathlib import Path

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
PANDAS_SUFFIXES = (".xlsx", ".parquet", ".dta")
ARTICLE_SUFFIXES = (".txt", ".md")
UNREAD_SUFFIXES = (".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", *PANDAS_SUFFIXES)  # those too, where gzipped


def kind_of(path: Path) -> str:
    """Its suffix, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_data_file(path: Path) -> bool:
    return kind_of(path) in TEXT_SUFFIXES or path.suffix.lower() in PANDAS_SUFFIXES
