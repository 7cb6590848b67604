"""`audit` and `chunk`: what training would see, without training."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from stance.annotators import ballots_of, disputed_rows, summary_of
from stance.annotators.machines import machine_records
from stance.annotators.people import annotator_records, dawid_skene, group_records, least_certain
from stance.commands import Result, titled
from stance.commands.flags import Audit, Chunk
from stance.console import InputError, note, warn
from stance.files import write_text
from stance.model.hub import model_folder
from stance.paper.documents import Document, split_documents
from stance.reports.blocks import Sentence, as_html, as_text
from stance.reports.predictions import chunk_blocks
from stance.reports.votes import MOST_ROWS, audit_blocks, coder_blocks, disputed_blocks
from stance.runs.presets import sample_preset
from stance.settings import Options, Settings, overridden
from stance.tables.corpus import WHO_VOTED, describe_columns, load_corpus, why_untrainable
from stance.tables.named_sets import NOTICE
from stance.tables.options import read_groups
from stance.tables.writing import columns_of, output_file, write_for_review
from stance.text.chunker import Measure
from stance.text.preview import chunk_texts, count_words, named_texts
from stance.text.tokenizer import Tokenizer

REVIEW_COLUMNS = ["id", "query", "text", "votes", "majority", "consensus", "consensus_probability"]


def audit(given: Options) -> Result:
    flags = overridden(Audit(), {**sample_preset(Audit, given), **given})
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
    flags = Chunk(**given)
    settings = overridden(Settings(data=flags.file), given)
    named = named_texts(settings)
    measure: Measure = len if flags.unit == "chars" else count_words
    if flags.unit == "tokens":
        measure = Tokenizer(model_folder(flags.model, ("tokenizer.json",)) / "tokenizer.json").count
    chunked = zip(named, chunk_texts([text for _, text in named], flags.size, measure, settings), strict=True)

    def lines() -> Iterator[dict[str, object]]:
        for (name, _), chunks in chunked:
            for index, own in enumerate(chunks):
                yield {"document": name, "index": index} | asdict(own)

    blocks = (block for (name, text), chunks in chunked for block in chunk_blocks(name, text, chunks, flags.unit))
    return Result(lines(), lambda: as_text(blocks))
