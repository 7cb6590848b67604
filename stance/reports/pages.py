"""The sections of report.html, for a study or for one checkpoint."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np

from stance.data.cleaning import Corpus
from stance.paper.documents import Document
from stance.prediction.outcomes import Evaluation, outcomes_of
from stance.reports import tables
from stance.reports.conclusions import caveats, findings, mean_of
from stance.reports.labels import MOST_LABELS, labels_section
from stance.reports.markup import INK, Markup, bars, colour, interval_mark, page, panels, scatter, section, table, tag
from stance.reports.tables import by_level, has_seeds, systems
from stance.reports.terminal import AGAINST_VOTES, ON_A_SCALE, TABLE_1, counted, figure
from stance.scoring.calibration import reliability
from stance.scoring.pooling import Prediction
from stance.scoring.ratings import in_reading_order
from stance.studies.results import Comparison, Results, ScoredRun, build_results

# A report stays readable, and small, whatever the data. The JSON has everything.
MOST_QUERIES, MOST_POINTS, MOST_DOCUMENTS, MOST_CHUNKS = 100, 500, 3, 12


def eval_report(evaluation: Evaluation) -> str:
    record, selection = evaluation.record, evaluation.selection
    settings, voted = evaluation.settings, selection.voted
    run = ScoredRun(
        model=settings.model,
        chunk=settings.chunk,
        approach=settings.approach,
        seed=settings.seed,
        lr=settings.lr,
        steps=record["steps"],
        metrics=evaluation.scores,
    )
    return study_report(
        build_results(record, [run]), selection.source, selection.corpus, voted, [evaluation.predictions]
    )


def study_report(
    results: Results,
    source: str | None,
    corpus: Corpus,
    test: list[Document],
    predictions: Sequence[Mapping[str, Prediction]],
) -> str:
    """`predictions` has the test documents' predictions for each of the runs."""
    labels = results["runs"][0]["metrics"]["confusion"]["labels"]
    first_seed: dict[str, Mapping[str, Prediction]] = {}
    for run, found in zip(results["runs"], predictions, strict=True):
        first_seed.setdefault(tables.system_name(run), found)
    title = f"Stance report: {PurePath(source).name if source else 'the synthetic sample'}"
    body = [
        tag("h1", title),
        section("Findings", "", tag("ul", *(tag("li", line) for line in findings(results) + caveats(results)))),
        scores_section(results),
        comparisons_section(results),
        labels_section(corpus, in_reading_order(labels)),
        confusion_section(results, labels),
        confidence_section(results, test, first_seed, labels),
        reliability_section(test, first_seed, labels, has_seeds(results)),
        queries_section(results),
        documents_section(results, test, first_seed, in_reading_order(labels)),
    ]
    return page(title, body)


def scores_section(results: Results) -> Markup:
    def scores(columns: dict[str, str]) -> Markup:
        """With one column of names instead of three, which leaves a phone room for the figures."""
        (_, _, _, *heads), *rows = tables.score_rows(results, columns)
        names = [*systems(results), *(row[0] for row in rows[len(systems(results)) :])]
        cells = [[cell.replace("± ", "±") for cell in row[3:]] for row in rows]  # a cell may wrap before its spread
        return table([["System", *heads], *([name, *row] for name, row in zip(names, cells, strict=True))])

    first = results["runs"][0]["metrics"]
    as_ratings = []
    if "mae" in first:
        as_ratings = [
            tag("p", "As ratings: the expected one against the mean vote.", class_="note"),
            scores(ON_A_SCALE),
        ]
    return section(
        "Table 1",
        f"{tables.what_was_tested(results)} This first table is against the majority label, in per cent, and leaves "
        "ties out. Its last rows are references: guesses from the training votes that read no text, and each "
        "annotator in turn against the majority of the others.",
        scores(TABLE_1),
        tag("p", "Against all the votes, ties included. Lower is better, except for the correlation.", class_="note"),
        scores(AGAINST_VOTES),
        *as_ratings,
        *(table(rows) for rows in (tables.temperature_rows(results), tables.vote_rows(results)) if rows),
        tag("details", tag("summary", "Steps and learning rates"), table(tables.recipe_rows(results))),
    )


def comparisons_section(results: Results) -> Markup:
    figures = []
    for metric, title in {
        "f1": "F1, in points: right is better",
        "cross_entropy": "Cross-entropy before any temperature: left is better",
        "calibrated_cross_entropy": "Cross-entropy once calibrated: left is better",
        "entropy_correlation": "Entropy correlation: right is better",
    }.items():
        chosen = [c for c in results["comparisons"] if c["metric"] == metric and c["interval"]]
        reach = max((abs(end) for c in chosen for end in c["interval"] or []), default=0) or 1
        rows = [
            tag(
                "div",
                tag("div", tables.comparison_name(c)),
                interval_mark(
                    c["difference"] or 0, c["interval"] or [], reach, filled=c["verdict"] in ("better", "worse")
                ),
                tag("div", tag("b", verdict_in_full(c)), " ", tables.gap(c), class_="note"),
                class_="comparison",
            )
            for c in chosen
        ]
        if rows:
            figures.append((title, tag("div", *rows)))
    how_to_read = (
        "Each is paired on the same test documents. The 95% interval covers the luck of the sample and of training. "
        "One that crosses the dashed line at zero does not tell the two apart, which is no proof that they are equal."
    )
    return section("Comparisons", how_to_read, panels(figures)) if figures else Markup()


def verdict_in_full(comparison: Comparison) -> str:
    if comparison["verdict"] != comparison["adjusted_verdict"]:
        return f"{comparison['verdict']}, but not once corrected"
    return comparison["verdict"] or "no verdict"


def confusion_section(results: Results, labels: list[str]) -> Markup:
    figures = []
    for name, runs in systems(results).items():
        matrix = np.sum([run["metrics"]["confusion"]["matrix"] for run in runs], axis=0)
        common = {labels[k] for k in np.argsort(-matrix.sum(1), kind="stable")[:MOST_LABELS]}
        shown = [labels.index(label) for label in in_reading_order(labels) if label in common]
        rows: list[list[object]] = [["", *(labels[k] for k in shown)]]
        for gold in shown:
            shades = 0.55 * matrix[gold] / max(matrix[gold].sum(), 1)
            cells = (tag("div", matrix[gold, k], style=f"background: rgba(0,114,178,{shades[k]:.2f})") for k in shown)
            rows.append([labels[gold], *cells])
        figures.append((name, table(rows, "matrix")))
    how_to_read = "Rows are the majority label and columns the prediction."
    if has_seeds(results):
        how_to_read += " Counts are summed over seeds."
    if len(labels) > MOST_LABELS:
        how_to_read += f" The {MOST_LABELS} commonest labels."
    return section("Confusion", how_to_read, panels(figures))


def confidence_section(
    results: Results, test: list[Document], first_seed: dict[str, Mapping[str, Prediction]], labels: list[str]
) -> Markup:
    figures = []
    for name, runs in systems(results).items():
        rows = []
        for level, found in runs[0]["metrics"]["by_agreement"].items():
            confidence, accuracy = (by_level(runs, "by_agreement", level, key) for key in ("confidence", "accuracy"))
            words = figure("confidence", confidence) + (f", {accuracy:.0%} right" if accuracy is not None else "")
            rows.append((f"{tables.LEVELS[level]} ({found['n']})", confidence or 0, words, INK))
        model, people = outcomes_of(test, first_seed[name], labels).entropies[:, :: len(test) // MOST_POINTS + 1]
        plot = scatter(
            zip(people, model, strict=True), np.log2(len(labels)), "annotators' entropy (bits)", "model's entropy"
        )
        correlation = tag("p", f"r = {figure('r', mean_of(runs, 'entropy_correlation'))}", class_="note")
        figures.append((name, tag("div", bars(rows), plot, correlation)))
    how_to_read = (
        "Bars are the mean confidence at each level of agreement, with the number of documents and the accuracy. "
        f"Each dot is a document{', for the first seed; r is the mean over seeds' if has_seeds(results) else ''}."
    )
    return section("Confidence against agreement", how_to_read, panels(figures))


def reliability_section(
    test: list[Document], first_seed: dict[str, Mapping[str, Prediction]], labels: list[str], is_one_of_several: bool
) -> Markup:
    figures = []
    for name, predictions in first_seed.items():
        outcomes = outcomes_of(test, predictions, labels)
        points = reliability(outcomes.probabilities, outcomes.shares)
        figures.append((name, scatter(points, 1, "the model's probability", "share of votes", joined=True)))
    how_to_read = (
        "Documents are sorted into equal groups by the probability of their likeliest label. Each dot sets that "
        "against the share of votes that the label got. Dots under the diagonal show a model that is too sure."
    )
    return section("Reliability", how_to_read + (" For the first seed." if is_one_of_several else ""), panels(figures))


def queries_section(results: Results) -> Markup:
    queries = len(results["runs"][0]["metrics"]["by_query"])
    how_to_read = "Macro F1 within each query. The last column always guesses the query's commonest training vote."
    if queries > MOST_QUERIES:
        how_to_read += f" The {MOST_QUERIES} largest of {queries:,} queries."
    return section("By query", how_to_read, table(tables.query_rows(results, MOST_QUERIES), "queries"))


def documents_section(
    results: Results, test: list[Document], first_seed: dict[str, Mapping[str, Prediction]], labels: list[str]
) -> Markup:
    """The longest documents, as the best chunking system read them."""
    name, _ = max(systems(results).items(), key=lambda item: (item[1][0]["chunk"], mean_of(item[1], "f1") or 0))
    longest = sorted(test, key=lambda document: -len(document.text))[:MOST_DOCUMENTS]
    articles: list[Markup] = []
    for document in longest:
        prediction = first_seed[name][document.id]
        blocks, read_to = [], 0
        for number, chunk in enumerate(prediction.chunks[:MOST_CHUNKS], 1):
            label = max(chunk.probabilities, key=chunk.probabilities.__getitem__)
            heading = tag("b", f"Chunk {number}: {label}, {chunk.probabilities[label]:.2f}")
            fill = colour(labels.index(label))
            text = document.text[max(chunk.start, read_to) : chunk.end].strip()
            blocks.append(tag("blockquote", heading, text, style=f"border-color: {fill}; background: {fill}22"))
            read_to = chunk.end
        if rest := len(document.text[read_to:].split()):
            fate = (
                "are not shown"
                if len(prediction.chunks) > MOST_CHUNKS
                else "were cut off, and the model never saw them"
            )
            blocks.append(tag("p", f"The last {rest:,} words {fate}.", class_="note"))
        summary = f"{document.id}: predicted {prediction.label}; votes {counted(dict(Counter(document.labels)))}"
        opened = {} if articles else {"open": ""}
        articles.append(tag("details", tag("summary", summary), tag("p", tag("i", document.query)), *blocks, **opened))
    how_to_read = f"The longest documents, as read by {name}. Text that two chunks share is shown once."
    return section("Documents, chunk by chunk", how_to_read, *articles)
