"""The commands and their flags."""

import argparse
import re
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from stance import __version__
from stance.config import APPROACHES, POOLS, SPLITS, Compute, Reading, Settings, dashed, names_in
from stance.errors import InputError, listed, warn

READING, COMPUTING = names_in(Reading), [*names_in(Compute), "chunk", "splitter"]
AS_TRAINING = "what finds sentences (default: what training used)"
SELECTS_DATA = ("data", *READING, "split", "split_seed", "split_by", "fold", "max_doc_words", "annotators", "group_by")


class Store(argparse.Action):
    """The last value of a repeated flag counts. Where that loses data, or part of a list, it is said."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if flag and earlier not in (None, value) and (self.dest in SELECTS_DATA or self.nargs == "+"):
            lost, advice = [earlier], ""
            if self.nargs == "+":
                lost, advice = earlier, f". To give several, list them after one {flag}"
            warn(f"{flag} is given more than once. The last counts, and {listed(lost)} is dropped{advice}")
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # a shortened flag would break when a new one shares its start
        self.register("action", None, Store)
        self._negative_number_matcher = re.compile(
            r"-[\d.=]"
        )  # so that --map-labels -1=against has a value, not a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help")


def add_settings(parser: argparse.ArgumentParser, names: Collection[str], **helps: str) -> None:
    """A flag that is not given stays out of the result, so that a preset or a checkpoint can fill it in."""
    for setting in fields(Settings):
        if setting.name in names:
            options = dict(setting.metadata["argparse"])
            if setting.default is not None and setting.default is not False:
                options["help"] += f" (default: {setting.default})"
            options["help"] = helps.get(setting.name, options["help"])
            parser.add_argument(dashed(setting.name), default=argparse.SUPPRESS, **options)


def build_parser() -> Parser:
    parser = Parser(prog="stance", description="Multi-perspective stance detection on long documents.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, description=description)

    train = command("train", "Fine-tune an encoder on annotators' votes. The same command again resumes.")
    train.add_argument("--out", type=Path, default=Path("ckpt"), help="the checkpoint folder (default: ckpt)")
    train.add_argument("--overwrite", action="store_true", help="replace a different run in --out")
    add_settings(train, names_in(Settings))

    evaluate = command("eval", "Score a checkpoint, or label new documents with it.")
    evaluate.add_argument("checkpoint", type=Path, help="the folder that train wrote")
    evaluate.add_argument("--split", choices=SPLITS, help="the run's split to score (default: test)")
    evaluate.add_argument("--predictions", type=Path, metavar="FILE", help="write each prediction: .jsonl or .csv")
    add_settings(
        evaluate,
        ["data", *COMPUTING, *READING],
        chunk="read long documents in chunks, or cut them (default: as training did)",
        data="take every document of this file; with --split, it is a moved copy of the run's data",
        splitter=AS_TRAINING,
    )

    chunk = command("chunk", "Show how a text is cut into overlapping chunks.")
    chunk.add_argument("file", help="plain text, - for standard input, or a data file (.csv, .jsonl, ...)")
    chunk.add_argument("--size", type=int, default=500, metavar="N", help="the most in one chunk (default: 500)")
    chunk.add_argument("--unit", choices=("tokens", "words", "chars"), default="tokens", help="(default: tokens)")
    add_settings(chunk, ["overlap", "model", "splitter", "language", *READING])

    audit = command("audit", "Show what training would see in a data set, without training.")
    audit.add_argument("data", nargs="?", help="as train's --data (default: the synthetic sample)")
    audit.add_argument("--documents", type=Path, metavar="FILE", help="write them, least certain first: .csv or .jsonl")
    audit.add_argument("--annotators", type=Path, metavar="FILE", help="a table with a row for each annotator")
    audit.add_argument("--group-by", metavar="COLUMN", help="the column of that table whose groups to compare")
    audit.add_argument(
        "--epsilon", type=float, metavar="E", help="how far a machine may trail a person, and still pass (default: 0.1)"
    )
    add_settings(audit, ["max_length", "split_seed", "split_by", "max_doc_words", *READING])

    study = command("study", "Train a grid of runs, compare them fairly and write a report. The same command resumes.")
    study.add_argument("--out", type=Path, default=Path("study"), help="the study's folder (default: study)")
    study.add_argument("--overwrite", action="store_true", help="replace a different study in --out")
    study.add_argument("--models", nargs="+", metavar="MODEL", help="(default: bert roberta)")
    study.add_argument(
        "--approaches", nargs="+", choices=(*APPROACHES, "baseline-matched"), metavar="APPROACH",
        help=f"of {', '.join(APPROACHES)}, baseline-matched (default: baseline baseline-matched multi)",
    )  # fmt: skip
    study.add_argument("--chunking", nargs="+", choices=("no", "yes"), help="(default: no yes)")
    study.add_argument("--seeds", nargs="+", type=int, metavar="N", help="(default: 42 43 44; with --folds, 42)")
    study.add_argument("--folds", type=int, metavar="K", help="test every document once, in K folds for each seed")
    study.add_argument("--lrs", nargs="+", type=float, metavar="LR", help="rates to choose from, on validation alone")
    lists = {"model": "models", "approach": "approaches", "seed": "seeds", "lr": "lrs", "chunk": "chunking yes"}
    helps = {name: f"short for --{many}, with one value" for name, many in lists.items()}
    add_settings(study, set(names_in(Settings)) - {"fold"}, **helps, cross_fit=argparse.SUPPRESS)

    label = command("label", "Label every row of a corpus of any size. The same command again resumes.")
    label.add_argument("checkpoint", type=Path, help="the folder that train wrote")
    label.add_argument("data", metavar="FILE", help="a table, which may be gzipped, or a folder of .txt articles")
    label.add_argument("--out", type=Path, required=True, metavar="FILE", help="the labelled rows: .csv or .jsonl")
    label.add_argument("--overwrite", action="store_true", help="replace a different --out")
    label.add_argument("--query", action="append", metavar="TEXT", help="label each row against this; may be repeated")
    add_settings(
        label,
        {*COMPUTING, *READING} - {"query"},
        chunk="read long texts in chunks, or cut them (default: in chunks)",
        splitter=AS_TRAINING,
    )

    draw = command("draw", "Draw random rows of a corpus into a sheet, for people to vote on.")
    draw.add_argument("data", metavar="CORPUS", help="whatever label reads, or wrote")
    draw.add_argument("--size", type=int, required=True, metavar="N", help="rows in all, for each query and group")
    draw.add_argument("--out", type=Path, required=True, metavar="SHEET.csv", help="a new file")
    draw.add_argument("--query", action="extend", nargs="+", metavar="TEXT", help="what each row is judged on")
    draw.add_argument("--labels", nargs="+", metavar="LABEL", help="what the sheet offers to choose from")
    add_settings(draw, set(READING) - {"query"})

    shares = command("shares", "Estimate each label's share of a labelled corpus, from votes on a random sample.")
    shares.add_argument("--draw", type=int, metavar="N", help="draw this many rows to check, for each query and group")
    shares.add_argument("--out", type=Path, metavar="FILE.csv", help="where --draw writes them")

    regress = command("regress", "Estimate how a label goes with a corpus's columns, from votes on a random sample.")
    regress.add_argument("--label", required=True, help="whose share of a row's votes is explained")
    regress.add_argument(
        "--on", nargs="+", required=True, metavar="TERM",
        help="COLUMN, COLUMN=REFERENCE, or a column of dates with :year, :quarter, :month or :trend",
    )  # fmt: skip
    regress.add_argument("--cluster", metavar="COLUMN", help="rows that share its value are not independent")
    regress.add_argument("--logistic", action="store_true", help="fit log-odds instead of shares")
    regress.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help=". or , where 1,234 could be read two ways"
    )
    regress.add_argument("--table", type=Path, metavar="FILE.tex", help="write the table for a paper")

    for estimates in (shares, regress):
        estimates.add_argument("data", metavar="FILE", help="what label wrote")
        estimates.add_argument("--predicted", metavar="COLUMN", help="labels from any source, in the place of label's")
        estimates.add_argument(
            "--random-sample", action="store_true", help="the file's own rows with votes were chosen at random"
        )
        estimates.add_argument("--figure", type=Path, metavar="FILE.svg", help="write the chart alone")
        add_settings(estimates, set(READING) - {"query", "join"})
    for groups in (draw, shares):
        groups.add_argument(
            "--by", nargs="+", default=argparse.SUPPRESS, metavar="COLUMN",
            help="the groups; a column of dates takes :year, :quarter or :month",
        )  # fmt: skip
        groups.add_argument("--seed", type=int, metavar="N", help="seeds the draw (default: that of --checked, or 0)")
    for checks in (draw, shares, regress):
        checks.add_argument("--checked", nargs="+", type=Path, metavar="SHEET", help="drawn sheets, with their votes")
        checks.add_argument("--date-format", metavar="FORMAT", help="as strptime has it, or stata or spreadsheet")

    explain = command("explain", "Show which sentences of a text moved its label.")
    explain.add_argument("checkpoint", type=Path, help="the folder that train wrote")
    explain.add_argument("file", type=Path, help="plain text, or - for standard input")
    add_settings(
        explain,
        ["query", "encoding", "device", "precision", "chunk", "splitter"],
        query="what the text is judged on",
        precision="number format of the matrix products (default: fp32)",
        chunk="read a long text in chunks, or cut it (default: as training did)",
        splitter=AS_TRAINING,
    )

    for pools in (evaluate, label, explain):
        pools.add_argument("--pool", choices=POOLS, default="mean", help="how chunks decide the label (default: mean)")
    for draws in (evaluate, audit, shares, regress, explain):
        draws.add_argument("--report", type=Path, metavar="FILE.html", help="write a report that opens in a browser")
    for prints_results in (evaluate, chunk, audit, study, draw, shares, regress, explain):
        prints_results.add_argument("--json", action="store_true", help="print JSON alone")
    for shows_progress in (train, evaluate, audit, study, label, draw, shares, regress, explain):
        shows_progress.add_argument("--quiet", action="store_true", help="show no progress; warnings still show")
    return parser
