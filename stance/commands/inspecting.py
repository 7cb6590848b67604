"""`audit` and `chunk`: what training would see, without training."""

from dataclasses import asdict
from pathlib import Path

from stance.annotators import ballots_of, disputed_rows, summary_of
from stance.annotators.machines import machine_records
from stance.annotators.people import annotator_records, dawid_skene, group_records, least_certain
from stance.commands import Result, titled
from stance.commands.flags import Audit, Chunk
from stance.console import InputError, note, warn
from stance.files import write_text
from stance.paper.chunker import Chunk as TextChunk
from stance.paper.chunker import Measure, chunk_text
from stance.paper.documents import Document, digest, split_documents, squeeze
from stance.paper.downloads import download_model
from stance.paper.passages import Tokenizer
from stance.paper.sentences import Splitter
from stance.reports.blocks import Sentence, as_html, as_text
from stance.reports.predictions import chunk_blocks
from stance.reports.votes import MOST_ROWS, audit_blocks, coder_blocks, disputed_blocks
from stance.settings import MAX_CHARACTERS, MODELS, SAMPLE_PRESET, Dataset, Method, Options, overridden
from stance.tables import as_shown, plain
from stance.tables.columns import usually
from stance.tables.corpus import WHO_VOTED, describe_columns, load_corpus, why_untrainable
from stance.tables.formats import is_data_file, read_text
from stance.tables.named_sets import NOTICE
from stance.tables.options import read_groups
from stance.tables.reading import Pairs, open_table, tables_in
from stance.tables.writing import columns_of, output_file, write_for_review

REVIEW_COLUMNS = ["id", "query", "text", "votes", "majority", "consensus", "consensus_probability"]


def audit(given: Options) -> Result:
    flags = overridden(Audit(), given if "data" in given else {**SAMPLE_PRESET, **given})
    if "data" not in given:
        note(f"no data is given: using the sample, with --max-length {flags.max_length}\n{NOTICE}")
    if (flags.annotators is None) != (flags.group_by is None):
        raise InputError("give --annotators FILE and --group-by COLUMN together")
    if "epsilon" in given and not (flags.machines and 0 <= flags.epsilon < 1):
        raise InputError("--epsilon goes with --machines, and is at least 0 and under 1")
    inputs = [flags.source, flags.join, flags.annotators]
    review = output_file("--documents", flags.documents, (".jsonl", ".csv"), inputs, holds_review)
    report = output_file("--report", flags.report, (".html", ".htm"), inputs)
    corpus = load_corpus(flags)
    splits = split_documents(corpus.documents, flags.split_seed, flags.split_by)
    if problem := why_untrainable(corpus, splits, flags):
        warn(f"training would refuse this: {problem}")

    ballots = ballots_of(corpus.documents, corpus.labels)
    found = summary_of(corpus, ballots.counts, splits, flags.max_length)
    consensus = dawid_skene(ballots) if corpus.documents and (ballots.names or review or report) else None
    found["annotators"] = annotator_records(ballots, consensus, corpus.labels) if consensus else {}
    if flags.annotators is not None and flags.group_by is not None:
        if not ballots.names:
            raise InputError(f"--group-by {WHO_VOTED}")
        group_of = read_groups(Path(flags.annotators), flags.group_by, ballots.names, flags.encoding)
        found["groups"] = group_records(ballots, corpus.labels, group_of)
        found["annotators_without_group"] = [name for name in ballots.names if name not in group_of]
    if flags.machines and corpus.documents:
        found["machines"], found["machine_control"] = machine_records(corpus, ballots, flags.epsilon)
    if corpus.notes:
        found["disputed"] = disputed_rows(corpus)

    ranked = least_certain(corpus.documents, corpus.labels, consensus) if consensus and (review or report) else []
    if review:
        write_review(review, ranked)
    blocks = audit_blocks(found, flags.max_length, flags.group_by)
    if report:
        notice = Sentence(None if flags.source else f"Note: {NOTICE}.", "warning")
        quotes = coder_blocks(found["disputed"], len(corpus.entries)) if corpus.notes else disputed_blocks(ranked)
        write_text(report, as_html(titled("Audit", flags.source), [notice, *blocks, *quotes]))
        note(f"wrote {report}")
    if corpus.notes:
        blocks += coder_blocks(found["disputed"], MOST_ROWS)
    return Result(found, lambda: f"{describe_columns(corpus.columns)}\n\n{as_text(blocks)}")


def holds_review(path: Path) -> bool:
    return columns_of(path) == REVIEW_COLUMNS


def write_review(path: Path, ranked: list[tuple[Document, str, float]]) -> None:
    if not ranked:
        raise InputError("there is no consensus on this data for --documents to write. Leave it out")
    cells = ((d.id, d.query, d.text, d.labels, d.majority, label, chance) for d, label, chance in ranked)
    write_for_review(path, REVIEW_COLUMNS, (dict(zip(REVIEW_COLUMNS, row, strict=True)) for row in cells))
    note(f"wrote {len(ranked):,} rows to {path}")


def chunk(given: Options) -> Result:
    flags, method = Chunk(**given), overridden(Method(), given)
    named = named_texts(overridden(Dataset(data=flags.file), given))
    measure: Measure = len if flags.unit == "chars" else lambda text: len(text.split())
    if flags.unit == "tokens":
        is_folder = flags.model not in MODELS and Path(flags.model).is_dir()
        measure = Tokenizer(
            Path(flags.model) if is_folder else download_model(flags.model, files=[["tokenizer.json"]])
        ).count

    # A text that fits is one chunk, untouched.
    chunks = {text: [TextChunk(text, 0, len(text), measure(text))] for _, text in named}
    long = [text for text, [whole] in chunks.items() if whole.size > flags.size]
    for text, sentences in zip(long, Splitter(method.splitter, method.language).sentences(long), strict=True):
        chunks[text] = chunk_text(text, sentences, flags.size, method.overlap, measure)
    lines = (
        {"document": name, "index": index} | asdict(own)
        for name, text in named
        for index, own in enumerate(chunks[text])
    )
    blocks = (block for name, text in named for block in chunk_blocks(name, text, chunks[text], flags.unit))
    return Result(lines, lambda: as_text(blocks))


def named_texts(settings: Dataset) -> list[tuple[str, str]]:
    """A plain text under its file's name, or a data file's texts under their ids."""
    path, texts = Path(settings.data), []
    if not is_data_file(path) and not path.is_dir():
        texts = [(settings.data, read_text(path, settings.encoding))]
    for data in [] if texts else (path.is_dir() and tables_in(path, settings)) or [path]:
        table = open_table(data, settings, whole=True)
        pairs = Pairs(table, settings)
        ids = pairs.roles.get("id") or usually("id", dict(enumerate(map(plain, table.header))))
        for line in pairs.table.lines:
            query, text = pairs.reader.query_and_text(line.cells)
            texts.append(((as_shown(line.cells[ids[0]]) if ids else "") or digest(query, squeeze(text)), text))
    usable = [(name, text) for name, text in dict.fromkeys(texts) if text.strip() and len(text) <= MAX_CHARACTERS]
    if not usable:
        raise InputError(f"{path} holds no text, or only text over the limit of {MAX_CHARACTERS:,} characters")
    if left_out := len(set(texts)) - len(usable):
        warn(f"{left_out:,} documents are empty or over {MAX_CHARACTERS:,} characters: left out")
    return usable
