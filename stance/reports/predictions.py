"""What a model made of documents -> blocks: its scores, its chunks, and its explanation of one text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from stance.annotators import commonest_labels
from stance.console import counted, shortened
from stance.paper.chunker import Chunk
from stance.paper.documents import Document
from stance.paper.scoring import Prediction, no_good
from stance.prediction.explaining import Explanation
from stance.reports.blocks import Bar, Block, Heading, Quote, Sentence, Shaded, Table
from stance.reports.charts import colour
from stance.reports.votes import MOST_LABELS

TABLE_1 = {"accuracy": "Acc.", "precision": "Prec.", "recall": "Rec.", "f1": "F1", "confidence": "Avg. Conf."}
AGAINST_VOTES = {
    "cross_entropy": "Cross-entropy",
    "jsd": "JSD",
    "tvd": "TVD",
    "entropy_correlation": "Entropy correlation",
}
ON_A_SCALE = {"mae": "Mean absolute error", "spearman": "Spearman", "wasserstein": "Wasserstein"}
BY_VOTE = {"vote_accuracy": "Accuracy per vote", "vote_cross_entropy": "Cross-entropy per vote"}
MOST_QUERIES, MOST_CHUNKS = 20, 12

Seeds = Sequence[Any]  # one system's Scores, for each of its seeds


def figure(key: str, value: float | None, sign: str = "") -> str:
    """As Table 1 prints them: per cent, but confidence as a fraction."""
    if value is None:
        return "n/a"
    if key.endswith(("accuracy", "precision", "recall", "f1")):
        return f"{100 * value:{sign}.2f}"
    return f"{value:.2f}" if key == "confidence" else f"{value:{sign}.3f}"


def values_of(seeds: Seeds, *keys: str) -> list[float]:
    """seed[keys[0]][keys[1]]..., for each seed that has it."""
    values = (reduce(lambda record, key: (record or {}).get(key), keys, seed) for seed in seeds)
    return [value for value in values if value is not None]


def mean_of(seeds: Seeds, *keys: str) -> Any:
    """None where no seed has it."""
    return float(np.mean(values)) if (values := values_of(seeds, *keys)) else None


def spread(seeds: Seeds, *keys: str) -> str:
    """The mean over seeds, and their standard deviation."""
    values, mean = values_of(seeds, *keys), figure(keys[-1], mean_of(seeds, *keys))
    return f"{mean} ± {figure(keys[-1], float(np.std(values, ddof=1)))}" if len(values) > 1 else mean


def scores_blocks(scores: Mapping[str, Any], approach: str, model: str, chunk: bool) -> list[Block]:
    """What `eval` prints, from its Scores."""

    def table(columns: dict[str, str], names: dict[str, str]) -> Table:
        intervals = [" to ".join(figure(key, end) for end in scores["intervals"][key] or [None]) for key in columns]
        return Table([
            [*names, *columns.values()],
            [*names.values(), *(figure(key, scores[key]) for key in columns)],
            [""] * (len(names) - 1) + ["95% interval", *intervals],
        ])  # fmt: skip

    blocks: list[Block] = [
        table(TABLE_1, {"Approach": approach, "Model": model, "Chunking": "yes" if chunk else "no"}),
        table(AGAINST_VOTES, {"": "against all votes"}),
    ]
    if "mae" in scores:
        blocks.append(table(ON_A_SCALE, {"": "as ratings"}))
    if approach == "personal":
        blocks.append(table(BY_VOTE, {"": "each vote, for its annotator"}))
    blocks.append(
        Sentence(f"Documents: {scores['documents']:,}. Tied, and left out of Acc. to F1: {scores['ties']:,}.")
    )
    if words := scores["references"].get("bag-of-words"):
        blocks.append(
            Sentence(
                f"Counting words alone: F1 {figure('f1', words['f1'])}, cross-entropy {words['cross_entropy']:.3f}."
            )
        )
    verdict = no_good({**scores}, scores["references"], scores["documents"])
    return [*blocks, Sentence(verdict), *query_blocks({"F1": [scores]}, [scores]), Sentence(flattery([scores]))]


def query_blocks(systems: Mapping[str, Seeds], seeds: Seeds) -> list[Block]:
    """F1 within each query, which a pooled F1 can hide. `seeds` are those of any of the systems."""
    queries = seeds[0]["by_query"]
    rows = [["Query", "Documents", *systems, "F1 from the query alone"]]
    for query in sorted(queries, key=lambda query: -queries[query]["n"]):
        cells = [spread(own, "by_query", query, "f1") for own in systems.values()]
        alone = figure("f1", queries[query]["query_shares_f1"])
        rows.append([shortened(query, 50) or "(no query)", f"{queries[query]['n']:,}", *cells, alone])
    return [Heading("By query"), Table(rows, most=MOST_QUERIES)] if len(queries) > 1 else []


def flattery(seeds: Seeds) -> str | None:
    """A sentence, where the pooled F1 is 5 points above that within queries, and most documents are in large ones."""
    queries = {query: own["n"] for query, own in seeds[0]["by_query"].items() if own["f1"] is not None}
    sizes = np.array(list(queries.values()))
    large = sizes >= 20
    if large.sum() < 2 or 2 * sizes[large].sum() < seeds[0]["documents"]:
        return None
    pooled, within = mean_of(seeds, "f1"), np.array([mean_of(seeds, "by_query", query, "f1") for query in queries])
    # The small queries are part of the pooled figure, so the gap must be there both with and without them.
    if pooled - max(np.average(within, weights=sizes), np.average(within, weights=sizes * large)) < 0.05:
        return None
    which = "single queries" if large.all() else "queries of 20 or more documents"
    sentence = (
        f"The pooled F1 of {100 * pooled:.1f} flatters the model: within {which} it is "
        f"{100 * within[large].min():.1f} to {100 * within[large].max():.1f}."
    )
    if alone := mean_of(seeds, "references", "query-shares", "f1"):
        sentence += f" Guessing each query's usual label, with no reading, has a pooled F1 of {100 * alone:.1f}."
    return sentence


def confusion_table(name: str, seeds: Seeds) -> Table:
    labels, matrix = seeds[0]["confusion"]["labels"], np.sum([seed["confusion"]["matrix"] for seed in seeds], axis=0)
    sizes = dict(zip(labels, matrix.sum(1), strict=True))
    shown = commonest_labels(sizes, MOST_LABELS)
    rows: list[list[object]] = [["", *shown]]
    for gold in shown:
        counts = [matrix[labels.index(gold), labels.index(label)] for label in shown]
        rows.append([gold, *(Shaded(str(count), count / max(sizes[gold], 1)) for count in counts)])
    return Table(rows, name)


def chunk_blocks(name: str, text: str, chunks: list[Chunk], unit: str) -> list[Block]:
    """What a chunk repeats from the one before stands in double brackets."""
    blocks: list[Block] = []
    read_to = 0
    for index, chunk in enumerate(chunks):
        repeated, new = text[chunk.start : read_to], text[max(chunk.start, read_to) : chunk.end]
        title = f"{name}, chunk {index}: characters {chunk.start} to {chunk.end}, {chunk.size} {unit}"
        blocks.append(Quote(title, f"[[{repeated}]]{new}" if repeated else new))
        read_to = chunk.end
    return blocks


def document_blocks(document: Document, prediction: Prediction) -> list[Block]:
    """Each chunk, in the colour of its own likeliest label."""
    votes, labels = counted(Counter(document.labels)), list(prediction.probabilities)
    title = f"{document.id}: predicted {prediction.label}; votes {votes}. {document.query}"
    blocks: list[Block] = [Sentence(title, "warning")]
    for number, chunk in enumerate(prediction.chunks[:MOST_CHUNKS], 1):
        label, probability = max(chunk.probabilities.items(), key=lambda item: item[1])
        text = document.text[chunk.start : chunk.end]
        blocks.append(Quote(f"Chunk {number}: {label}, {probability:.2f}", text, colour(labels.index(label))))
    if rest := len(document.text[chunk.end :].split()):
        fate = "are not shown" if len(prediction.chunks) > MOST_CHUNKS else "were cut off, and the model never saw them"
        blocks.append(Sentence(f"The last {rest:,} words {fate}.", "note"))
    return blocks


def explanation_blocks(text: str, explanation: Explanation) -> list[Block]:
    """Each sentence is shaded by its effect, and the figure stands beside it."""
    label, chances, sentences = explanation["label"], explanation["probabilities"], explanation["sentences"]
    deepest = max(0.05, *(abs(own["effect"]) for own in sentences))  # so that a tiny effect never looks strong
    rows: list[list[object]] = [["Effect", "Sentence"]]
    for own in sentences:
        rows.append([f"{100 * own['effect']:+z.1f}", Shaded(text[own["start"] : own["end"]], own["effect"] / deepest)])
    bars = [[name, f"{chances[name]:.2f}", Bar(chances[name])] for name in commonest_labels(chances, MOST_LABELS)]
    caption = (
        "An effect is how many points the label's probability falls without that sentence. A point that the text "
        "makes twice shows little, as the other sentence still makes it."
    )
    return [Heading(f"{label}, with probability {chances[label]:.2f}"), Table([[""] * 3, *bars]), Table(rows, caption)]
