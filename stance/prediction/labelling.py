"""A corpus's rows -> the same rows with the model's labels, a few seconds' work at a time."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from stance.console import InputError, library_call, listed, progress_bar, silenced, warn
from stance.findings.corpus import PREFIX, SEEN, query_column_in
from stance.paper.documents import Document, digest, squeeze
from stance.paper.scoring import Prediction
from stance.prediction.evaluation import QUERY_SETTINGS, TEXT_SETTINGS, reading_as_trained
from stance.prediction.predictor import Predictions, Predictor
from stance.settings import Options, Reading, options_for
from stance.tables import SKIPPED, as_text
from stance.tables.platforms import cut_texts_warning, looks_cut
from stance.tables.reading import Pair, Pairs

BLOCK_CHARACTERS = 16  # for each token of a micro-batch: about four micro-batches in a block
BASE_WEIGHTS = 86_000_000  # in BERT-base's layers
REMEMBERED_PAIRS = 20_000
LabelledRow = dict[str, Any]


class Block(NamedTuple):
    rows: list[LabelledRow]
    cut: int  # how many of them the model did not read to the end


class Labeller:
    """Making one reads the corpus through once, so that what is wrong with it is said before the work."""

    def __init__(self, predictor: Predictor, data: object, options: Options) -> None:
        self.predictor, record = predictor, predictor.record
        self.queries = list(dict.fromkeys(squeeze(as_text(query)) for query in options.get("query") or []))
        reading = options_for(Reading, options)
        if self.queries:
            reading["query"] = self.queries[0]
        elif "query" in reading:
            raise InputError("--query needs at least one value")
        self.settings, inherited = reading_as_trained(
            record, reading, ["ignore_columns"], TEXT_SETTINGS, QUERY_SETTINGS
        )
        self.pairs = Pairs(data, self.settings, inherited)

        self.adds_query = "query" not in self.pairs.roles
        if self.adds_query and not self.queries and not self.settings.query:
            self.queries = record.get("sheet_queries", [])
        if self.adds_query and record["has_queries"] and not any(self.queries) and not self.settings.query:
            raise InputError(
                f"the model was trained with queries, and {self.pairs.table.name} has none among "
                f"{listed(self.pairs.header, width=400)}. Give --query TEXT or --query-column NAME"
            )
        ours = ["query"] if self.adds_query else []
        ours += ["predicted", "confidence", *(f"p_{label}" for label in predictor.labels), "reason"]
        self.prefix = prefix_beside(self.pairs.header, ours)
        self.first_columns = unique_names(self.pairs.header) + [self.prefix + name for name in ours]
        self.columns, self.repeats_query = list(self.first_columns), self.hides_its_query()
        if self.repeats_query:
            self.columns.insert(len(self.pairs.header), self.free_name(f"{PREFIX}query"))
        self.columns.append(self.free_name(SEEN))
        self.takes_query = lru_cache(maxsize=4096)(predictor.takes_query)
        self.row_hashes, self.pair_hashes = array("Q"), array("q")  # of each input row, and each usable pair
        self.total, self.fingerprint = self.survey()
        hashes, counts = np.unique(self.pair_hashes, return_counts=True)
        self.repeated, self.pair_hashes = set(hashes[counts > 1].tolist()), array("q")
        self.predict_repeated = lru_cache(maxsize=REMEMBERED_PAIRS)(
            lambda query, text: self.predict([Pair("", [], query, text, "")])[0]
        )

    def hides_its_query(self) -> bool:
        """Whether a reader of the labelled file would take another of its columns for the query."""
        usual = query_column_in(replace(self.pairs.table, header=self.pairs.header, hidden=frozenset()), self.prefix)
        return not self.adds_query and bool(usual) and usual != self.pairs.roles["query"]

    def free_name(self, name: str) -> str:
        taken, name = {column.lower() for column in self.columns}, self.prefix + name
        while name in taken:
            name = PREFIX + name
        return name

    def keep_first_columns(self) -> None:
        """Work that began without the later ones ends without them."""
        self.columns, self.repeats_query = self.first_columns, False

    def each_pair(self, checksum: Any = None) -> Iterator[Pair]:
        """A row meets all its queries before the next is read. Later passes must agree with the survey's."""
        number = -1
        for number, pair in enumerate(self.pairs):
            own = digest(pair.reason, *pair.cells)
            if checksum:
                checksum.update(own.encode())
                self.row_hashes.append(int(own, 16))
            elif number >= len(self.row_hashes) or self.row_hashes[number] != int(own, 16):
                raise self.changed()
            for query in self.queries or [pair.query]:
                too_long = not pair.reason and not self.takes_query(query)
                yield pair._replace(query=query, reason="query-too-long" if too_long else pair.reason)
        if number + 1 < len(self.row_hashes):
            raise self.changed()

    def changed(self) -> InputError:
        return InputError(
            f"{self.pairs.table.name} changed while it was being labelled. No changed row was written: undo "
            f"the change, "
            "and the same command goes on; or give --overwrite"
        )

    def survey(self) -> tuple[int, str]:
        """How many rows there will be, and a hash of the input."""
        record, checksum = self.predictor.record, hashlib.sha256(digest(*self.pairs.header).encode())
        reasons, first, queries, cut = Counter[str](), dict[str, str](), Counter[str](), 0
        for pair in self.each_pair(checksum):
            reasons[pair.reason] += 1
            first.setdefault(pair.reason, pair.where)
            cut += looks_cut(pair.text)
            self.pair_hashes.append(hash((pair.query, pair.text)))
            if not pair.reason:  # where each row has a query of its own, they are not all kept
                queries[pair.query if len(queries) < REMEMBERED_PAIRS or pair.query in queries else "..."] += 1
        total, usable = reasons.total(), reasons.pop("", 0)
        faults = "; ".join(f"{count:,} {reason}, first at {first[reason]}" for reason, count in reasons.items())
        if self.pairs.why_not_text:
            faults += f". {self.pairs.why_not_text}"
        if not usable:
            raise InputError(f"no row can be labelled ({faults})")
        if faults:
            warn(f"{total - usable:,} of {total:,} rows get a reason and no label: {faults}")
        if warning := cut_texts_warning(cut, usable):
            warn(warning)
        if self.settings.skip and not reasons[SKIPPED]:
            warn(f"--skip {listed(self.settings.skip)} matches no row. A pattern must match the whole cell")
        if not record.get("knows_seen", True):
            warn(
                "this checkpoint is older than the column 'seen', which marks only its training rows, under their own "
                "queries. Its validation rows are not known: check rows that it has not met, or train it again"
            )
        self.predictor.warn_of_new_queries(queries, "rows")
        return total, checksum.hexdigest()

    def blocks(self, done: int = 0) -> Iterator[list[Pair]]:
        """Where they end depends on the rows alone, so resuming and the number of processes change no batch."""
        model, hardware, block, size = self.predictor.model, self.predictor.hardware, [], 0
        budget = BLOCK_CHARACTERS * hardware.token_budget(model.config)
        if not hardware.micro_batch_tokens:  # a small model reads more in a few seconds, and they sort better
            budget *= np.clip(BASE_WEIGHTS // sum(weight.numel() for weight in model.layers.parameters()), 1, 8)
        for pair in islice(self.each_pair(), done, None):
            block.append(pair)
            size += len(pair.query) + len(pair.text) + 20
            if size >= budget:
                yield block
                block, size = [], 0
        if block:
            yield block

    def label_block(self, pairs: list[Pair]) -> Block:
        """A pair that repeats is read once, and alone, so that its figures do not depend on where a sitting began."""
        is_repeated = [hash((pair.query, pair.text)) in self.repeated for pair in pairs]
        once = iter(self.predict([p for p, again in zip(pairs, is_repeated, strict=True) if not (p.reason or again)]))
        rows, cut = [], 0
        for pair, again in zip(pairs, is_repeated, strict=True):
            prediction = None
            if not pair.reason:
                prediction, was_cut = self.predict_repeated(pair.query, pair.text) if again else next(once)
                cut += was_cut
            rows.append(self.row(pair, prediction))
        return Block(rows, cut)

    def predict(self, pairs: list[Pair]) -> list[tuple[Prediction, bool]]:
        """With whether each was cut."""
        documents = [Document(str(n), pair.query, pair.text, where=pair.where) for n, pair in enumerate(pairs)]
        with library_call(quiet=True):
            predictions = Predictions(self.predictor, documents)
        cut = predictions.cut()
        return [(replace(prediction, chunks=[]), id in cut) for id, prediction in predictions.items()]

    def row(self, pair: Pair, prediction: Prediction | None) -> LabelledRow:
        values: list[Any] = [None] * (2 + len(self.predictor.labels))
        if prediction:
            values = [prediction.label, prediction.confidence, *prediction.probabilities.values()]
        query = [pair.query] if self.adds_query or self.repeats_query else []
        seen = "yes" if prediction and self.predictor.has_seen(Document("", pair.query, pair.text)) else ""
        return dict(zip(self.columns, [*pair.cells, *query, *values, pair.reason, seen], strict=False))

    def rows(self, quiet: bool) -> Iterator[LabelledRow]:
        with silenced(quiet):
            bar = progress_bar("labelling", self.total, "row")
        cut = 0
        with bar:
            for block in map(self.label_block, self.blocks()):
                cut += block.cut
                bar.update(len(block.rows))
                yield from block.rows
        self.warn_of_cut(cut)

    def warn_of_cut(self, cut: int) -> None:
        if cut:
            most = self.predictor.settings.max_length
            warn(f"{cut:,} of {self.total:,} rows were cut at {most} tokens. --chunk reads all of each")


def prefix_beside(header: list[str], ours: list[str]) -> str:
    """Ours must differ from the input's names, and be the last that `shares` finds, in a file labelled before."""
    names = {name.lower() for name in header}
    earlier = [len(match[1]) for name in names if (match := re.fullmatch(f"((?:{PREFIX})*)predicted", name))]
    prefix = PREFIX * (max(earlier) // len(PREFIX) + 1) if earlier else ""
    while names.intersection(prefix + name for name in ours):
        prefix += PREFIX
    return prefix


def unique_names(header: list[str]) -> list[str]:
    """A second column called 'text' is 'text.1', as in pandas."""
    names: dict[str, None] = {}
    for name in header:
        choices = chain([name], (f"{name}.{number}" for number in count(1)))
        names[
            next(choice for choice in choices if choice not in names and (choice == name or choice not in header))
        ] = None
    return list(names)
