"""`audit` and `chunk`: what training would see, without training."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from stance.auditing.crowd import Crowd, holds_documents, write_documents
from stance.auditing.machines import audit_machines
from stance.auditing.summary import audit_corpus
from stance.commands import Result
from stance.commands.flags import Audit, Chunk
from stance.console import InputError, note, warn
from stance.data.loading import WHO_VOTED, load_corpus, why_untrainable
from stance.data.people import read_groups
from stance.data.writing import output_file
from stance.files import write_text
from stance.model.hub import model_folder
from stance.paper.documents import split_documents
from stance.reports.audit_page import audit_report
from stance.reports.machines import show_machines
from stance.reports.people import show_people
from stance.reports.terminal import show_audit, show_chunks
from stance.runs.presets import sample_preset
from stance.settings import Options, Settings, overridden
from stance.text.chunker import Measure
from stance.text.preview import chunk_texts, count_words, named_texts
from stance.text.tokenizer import Tokenizer


def audit(given: Options) -> Result:
    flags = overridden(Audit(), {**sample_preset(Audit, given), **given})
    if (flags.annotators is None) != (flags.group_by is None):
        raise InputError("give --annotators FILE and --group-by COLUMN together")
    if "epsilon" in given and not (flags.machines and 0 <= flags.epsilon < 1):
        raise InputError("--epsilon goes with --machines, and is at least 0 and under 1")
    inputs = [flags.source, flags.join, flags.annotators]
    documents = output_file("--documents", flags.documents, (".jsonl", ".csv"), inputs, holds_documents)
    report = output_file("--report", flags.report, (".html", ".htm"), inputs)
    corpus = load_corpus(flags)
    splits = split_documents(corpus.documents, flags.split_seed, flags.split_by)
    if problem := why_untrainable(corpus, splits, flags):
        warn(f"training would refuse this: {problem}")

    crowd, group_of = Crowd(corpus), None
    if flags.annotators is not None and flags.group_by is not None:
        if not crowd.ballots.names:
            raise InputError(f"--group-by {WHO_VOTED}")
        group_of = read_groups(Path(flags.annotators), flags.group_by, crowd.ballots.names, flags.encoding)
    found = audit_corpus(corpus, splits, flags.max_length, crowd, group_of)
    if flags.machines and corpus.documents:
        found["machines"], found["machine_control"] = audit_machines(corpus, crowd.ballots, flags.epsilon)
    if documents:
        write_documents(documents, crowd)
        note(f"wrote {len(corpus.documents):,} rows to {documents}")
    if report:
        write_text(report, audit_report(found, crowd, flags.source, flags.group_by))
        note(f"wrote {report}")

    def text() -> str:
        shown = f"{show_audit(found, corpus.columns, flags.max_length)}\n\n{show_people(found)}".rstrip()
        return f"{shown}\n{show_machines(found)}" if "machines" in found else shown

    return Result(found, text)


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

    return Result(lines(), lambda: "\n".join(show_chunks(*document, own, flags.unit) for document, own in chunked))
