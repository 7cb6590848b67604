"""A study's results -> blocks: first the findings in plain sentences, then the tables, then a page's charts.

The sentences claim no more than the intervals allow. One checkpoint's report is that of a study of one run.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from stance.console import listed
from stance.paper.documents import Document
from stance.paper.scoring import Prediction, no_good, outcomes_of
from stance.prediction.scores import rare_labels
from stance.reports import predictions
from stance.reports.blocks import Block, Heading, Sentence, Table
from stance.reports.charts import PER_CENT, PLAIN, Dot, dot_chart, scatter_chart
from stance.reports.predictions import Seeds, figure, mean_of, spread
from stance.reports.votes import label_blocks
from stance.studies.comparisons import Comparison
from stance.studies.results import Results
from stance.tables.named_sets import NOTICE

TRAINED_ON = {
    "baseline": "the majority label",
    "baseline-matched": "the majority label with ties broken",
    "multi": "every vote",
    "soft": "vote shares",
    "disputed": "every vote of tied documents",
    "personal": "each annotator's votes",
}
REFERENCES = {
    "vote-shares": "training vote shares",
    "held-out-annotator": "held-out annotator",
    "query-shares": "each query's vote shares",
    "bag-of-words": "bag of words",
}
LEVELS = {"strong": "3/4 or more agree", "weak": "under 3/4 agree", "tie": "tied", "single": "one vote"}
VERDICTS = ("better", "worse", "not distinguishable", None)
# For each metric: its name, how its sentence opens, and what it says for each verdict.
WORDING = {
    "f1": ("F1", "", "raised F1", "lowered F1", "did not clearly change F1", "has no verdict on F1"),
    "cross_entropy": (
        "cross-entropy",
        "It",
        "predicted the spread of votes better",
        "predicted the spread of votes worse",
        "did not clearly change how well the spread of votes is predicted",
        "has no verdict on the spread of votes",
    ),
    "calibrated_cross_entropy": (
        "calibrated cross-entropy",
        "Once both sides are calibrated, it",
        "was ahead",
        "was behind",
        "was not clearly ahead or behind",
        "has no verdict",
    ),
    "entropy_correlation": (
        "entropy correlation",
        "The model's doubt",
        "followed the annotators' disagreement more closely",
        "followed the annotators' disagreement less closely",
        "was not clearly closer to the annotators' disagreement, or further from it",
        "has no verdict on following the annotators' disagreement",
    ),
}
MOST_POINTS, MOST_DOCUMENTS = 500, 3


def name_of(run: Mapping[str, Any]) -> str:
    return f"{run['approach']}, {run['model']}, {'chunked' if run['chunk'] else 'cut'}"


def systems_of(results: Results) -> dict[str, Seeds]:
    """A system's name -> for each seed, its run and its scores in one record."""
    systems: dict[str, Any] = {}
    for run in results["runs"]:
        systems.setdefault(name_of(run), []).append({**run, **run["metrics"]})
    return systems


def study_blocks(results: Results) -> list[Block]:
    """For the terminal and results.md."""
    items = [Sentence(line, "item") for line in findings(results) + caveats(results)]
    return [Heading("Findings"), *items, *table_blocks(results)]


def findings(results: Results) -> list[str]:
    systems = systems_of(results)
    best = max(systems.values(), key=lambda seeds: mean_of(seeds, "f1") or 0)
    questions: dict[str, list[Comparison]] = {}
    for row in results["comparisons"]:
        if row["a"] != "personal" or sides_of({**row, "a": "soft"})[0] not in systems:  # soft's answer serves for both
            questions.setdefault(question_of(row), []).append(row)
    means = {key: mean_of(best, key) for key in ("cross_entropy", "f1")}
    lines = [
        top_finding(best, systems, results["references"]),
        no_good(means, results["references"], best[0]["documents"]),
        predictions.flattery(best),
        *(answer(question, rows, systems) for question, rows in questions.items()),
        *(personal_finding(name, systems) for name in systems),
        confidence_finding(best),
    ]
    return list(filter(None, lines))


def top_finding(best: Seeds, systems: dict[str, Seeds], references: Mapping[str, Any]) -> str:
    first, f1 = best[0], mean_of(best, "f1")
    if f1 is None:
        return "The votes tie on every document, so there is no F1."
    line = f"{PurePath(first['model']).name} trained on {trained_on(first['approach'])}"
    line += ", reading in chunks," if first["chunk"] else ""
    equals = sum(mean_of(seeds, "f1") == f1 for seeds in systems.values())
    line += " has" if len(systems) == 1 else " scored highest:" if equals == 1 else " tied for the highest score:"
    line += f" a macro F1 of {100 * f1:.1f} on the {first['documents'] - first['ties']:,} documents with a majority"
    if len(best) == 1 and (interval := first["intervals"]["f1"]):
        line += f" (95% interval {100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
    rivals = {
        "vote-shares": "Always guessing the commonest vote",
        "bag-of-words": "Counting words",
        "held-out-annotator": "One annotator against the others",
    }
    for key, rival in rivals.items():
        if (theirs := mean_of([references], key, "f1")) is not None:
            line += f". {rival} gives {100 * theirs:.1f}"
    return line + "."


def question_of(row: Comparison) -> str:
    if row["chunk"] is None:
        return "Against cutting, reading in chunks"
    if row["a"] == "baseline-matched":
        return "Against the paper's baseline, breaking its ties and matching the others' steps"
    return f"Against {trained_on(row['b'])}, training on {trained_on(row['a'])}"


def trained_on(approach: str) -> str:
    return TRAINED_ON.get(approach, f"the targets of {approach}")


def sides_of(row: Mapping[str, Any]) -> list[str]:
    """The two systems' names. Where chunking is what is compared, `a` is such as soft+chunk."""
    a = {"approach": row["a"].removesuffix("+chunk"), "chunk": row["chunk"] is not False}
    return [name_of({**row, **a}), name_of({**row, "approach": row["b"]})]


def answer(question: str, comparisons: list[Comparison], systems: dict[str, Seeds]) -> str:
    """A sentence for each metric, over the settings in which the question was asked."""
    sentences: list[str] = []
    doubted = []
    for metric, (name, opening, *wording) in WORDING.items():
        rows = [row for row in comparisons if row["metric"] == metric and row["difference"] is not None]
        clauses = []
        for verdict, words in zip(VERDICTS, wording, strict=True):
            if chosen := [row for row in rows if row["verdict"] == verdict]:
                where = f" in {len(chosen)} of {len(rows)} settings" if chosen != rows else ""
                if len(chosen) == 1 < len(rows):
                    where = f" for {sides_of(chosen[0])[0]}"
                clauses.append(f"{words}{where} ({size(chosen, name)})")
        if clauses:
            sentences.append(f"{opening if sentences else question} {', and '.join(clauses)}.")
        if any(row["verdict"] != row["adjusted_verdict"] for row in rows):
            doubted.append(name)
    if doubted:
        sentences.append(f"Allowing for all the comparisons, a gap in {' and in '.join(doubted)} could be chance.")

    # Steps are read from the runs: `disputed` takes fewer than `multi`, and --max-steps levels all.
    sides = zip(*map(sides_of, comparisons), strict=True)
    ours, theirs = (sum(mean_of(systems[name], "steps") for name in names) for names in sides)
    if sentences and ours and theirs:
        more = f"It also took {ours / theirs:.1f} times as many steps, which may be the cause of a gap."
        sentences.append("Both sides took about as many steps." if 0.9 <= ours / theirs <= 1.1 else more)
    return " ".join(sentences)


def size(chosen: Sequence[Any], name: str) -> str:
    scale, digits = (100, 1) if name == "F1" else (1, 3)
    gaps = sorted(scale * row["difference"] for row in chosen)
    ends = " to ".join(dict.fromkeys(f"{gap:+.{digits}f}" for gap in (gaps[0], gaps[-1])))
    words = f"{ends} points" if name == "F1" else f"{name} {ends}"
    if reaches := [scale * (row["interval"][1] - row["difference"]) for row in chosen if row["interval"]]:
        words += f", give or take {'up to ' if len(chosen) > 1 else ''}{max(reaches):.{digits}f}"
    return words


def personal_finding(name: str, systems: dict[str, Seeds]) -> str | None:
    """`personal` predicts a document as `soft` does, and differs only on single votes."""
    if name.startswith("personal") and (shared := systems.get(name.replace("personal", "soft", 1))):
        return (
            f"Told who votes, the model ({name}) gets {mean_of(systems[name], 'vote_accuracy'):.1%} of single votes "
            f"right, against {mean_of(shared, 'vote_accuracy'):.1%} when it is not. That gap has no interval."
        )
    return None


def confidence_finding(seeds: Seeds) -> str | None:
    """It is clear only if the interval of every seed is above zero."""
    if (correlation := mean_of(seeds, "entropy_correlation")) is None:
        return None
    is_clear = all((seed["intervals"]["entropy_correlation"] or [0])[0] > 0 for seed in seeds)
    return (
        f"The model ({name_of(seeds[0])}) is {'' if is_clear else 'not clearly '}less sure where annotators "
        f"disagree: its entropy correlates with theirs at {correlation:.2f}."
    )


def caveats(results: Results) -> list[str]:
    """What a reader must know before quoting a figure."""
    lines = ([f"Note: {NOTICE}."] if results["synthetic"] else []) + results["notes"]
    if any(row["verdict"] is None and row["interval"] for row in results["comparisons"]):
        lines.append("A verdict needs three seeds or folds. With one run, an interval covers the test sample alone.")
    if rare := rare_labels({label: own["n"] for label, own in results["runs"][0]["metrics"]["per_class"].items()}):
        lines.append(f"Too rare among these documents for F1's intervals, which will be too narrow: {listed(rare)}.")
    for run in results["failed"]:
        fold = f", fold {run['fold']}" if run["fold"] else ""
        lines.append(f"Left out, because it failed: {name_of(run)}, seed {run['seed']}{fold}, rate {run['lr']:g}.")
    return lines


def table_blocks(results: Results, remarks: Sequence[str] = ()) -> list[Block]:
    """`remarks` go into the first caption, for tables that are to stand alone."""
    systems = systems_of(results)
    seeds = next(iter(systems.values()))
    references = {REFERENCES[name]: [figures] for name, figures in results["references"].items()}

    def table(columns: dict[str, str], caption: str, label: str = "") -> Table:
        rows = [["System", *columns.values()]]
        for name, own in (systems | references).items():
            if any(predictions.values_of(own, key) for key in columns):
                rows.append([name, *(spread(own, key) for key in columns)])
        return Table(rows, caption, label)

    tested = f"{seeds[0]['documents']:,} documents ({seeds[0]['ties']:,} tied)"
    tested = f"all {tested}, in {results['folds']} folds" if results["folds"] else f"a test set of {tested}"
    caption = (
        f"{'Mean ± standard deviation over seeds,' if len(seeds) > 1 else 'Scores'} on {tested}: in per cent, against "
        "the majority label, and without the ties. The last rows are for reference."
    )
    blocks: list[Block] = [
        Heading("Table 1"),
        table(predictions.TABLE_1, " ".join([caption, *remarks]), "scores"),
        table(
            predictions.AGAINST_VOTES, "Against all the votes. Lower is better, except for the correlation.", "votes"
        ),
        table(predictions.ON_A_SCALE, "As ratings: the expected one against the mean vote."),
        table(
            {"untempered_cross_entropy": "Before", "calibrated_cross_entropy": "After"},
            "Cross-entropy, before and after a temperature.",
        ),
    ]
    if any(run["approach"] == "personal" for run in results["runs"]):
        blocks.append(table(predictions.BY_VOTE, "Only personal is told who gave each vote."))
    recipes = [
        [name, f"{mean_of(own, 'steps'):,.0f}", f"{own[0]['lr']:g}"] for name, own in systems.items() if own[0]["steps"]
    ]
    blocks += [Table([["System", "Steps", "Learning rate"], *recipes]), *comparison_blocks(results["comparisons"])]

    levels = seeds[0]["by_agreement"]
    rows = [["System", *(f"{LEVELS.get(level, level)} ({own['n']:,})" for level, own in levels.items())]]
    for name, own in systems.items():
        rows.append([name])
        for level in levels:
            pair = (figure(key, mean_of(own, "by_agreement", level, key)) for key in ("confidence", "accuracy"))
            rows[-1].append(" / ".join(pair))
    return [
        *blocks,
        *predictions.query_blocks(systems, seeds),
        Heading("Confidence against agreement"),
        Table(rows, "Mean confidence / accuracy. Brackets have the number of documents."),
    ]


def comparison_blocks(comparisons: list[Comparison]) -> list[Block]:
    rows = [["Comparison", "Metric", "Difference (95% interval)", "Verdict"]]
    dots: dict[str, list[Dot]] = {}
    for row in comparisons:
        metric, verdict = row["metric"], row["verdict"] or "no verdict"
        name = f"{sides_of(row)[0]} against {'cut' if row['chunk'] is None else row['b']}"
        gap, *ends = (figure(metric, value, "+") for value in [row["difference"], *(row["interval"] or [])])
        gap += " ({} to {})".format(*ends) if ends else ""
        rows.append([name, WORDING[metric][0], gap, verdict + "*" * (row["adjusted_verdict"] in VERDICTS[:2])])
        dots.setdefault(WORDING[metric][0], []).append(Dot(name, row["difference"], row["interval"], words=gap))
    caption = (
        f"This study made {len(comparisons)} comparisons, each paired on the same documents. Between equal systems, up "
        "to 1 in 20 would get a verdict by chance; * marks one that stands under Bonferroni's correction. An interval "
        "that holds zero is no proof that two systems are equal."
    )
    charts = [
        dot_chart(f"Difference in {name}", own, PER_CENT if name == "F1" else PLAIN) for name, own in dots.items()
    ]
    return [Heading("Comparisons"), Table(rows, caption, "comparisons-1"), *charts] if comparisons else []


def reliability(probabilities: np.ndarray, shares: np.ndarray) -> list[tuple[float, float]]:
    """The likeliest label's mean probability and its mean share of votes, in up to ten groups of ten or more."""
    top, got = probabilities.max(1), shares[np.arange(len(shares)), probabilities.argmax(1)]
    groups = np.array_split(np.argsort(top, kind="stable"), min(10, max(1, len(top) // 10)))
    return [(float(top[rows].mean()), float(got[rows].mean())) for rows in groups]


def study_page(
    results: Results, documents: list[Document], tested: list[Document], predicted: Sequence[Mapping[str, Prediction]]
) -> list[Block]:
    """For report.html. `predicted` has, for each run, the predictions of the tested documents by their ids."""
    systems, labels = systems_of(results), results["runs"][0]["metrics"]["confusion"]["labels"]
    entropies, reliabilities, first_run = [], [], {}
    for run, own in zip(results["runs"], predicted, strict=True):
        if (name := name_of(run)) not in first_run:
            first_run[name], outcomes = own, outcomes_of(tested, (own[document.id] for document in tested), labels)
            points = outcomes.entropies[::-1, :: len(tested) // MOST_POINTS + 1].T.tolist()
            entropies.append(scatter_chart(name, points, "annotators' entropy (bits)", "model's entropy"))
            points = reliability(outcomes.probabilities, outcomes.shares)
            reliabilities.append(scatter_chart(name, points, "the model's probability", "share of votes"))
    votes = Counter(sorted(label for document in documents for label in document.labels))
    majorities = Counter(document.majority for document in documents if document.votes)
    shown = max(systems, key=lambda name: (systems[name][0]["chunk"], mean_of(systems[name], "f1") or 0))
    blocks = [
        *study_blocks(results),
        *entropies,
        Sentence("Each dot is a document, in a system's first run.", "note"),
        Heading("Reliability"),
        *reliabilities,
        Sentence(
            "Documents are sorted into equal groups by the probability of their likeliest label. Each dot sets that "
            "against the share of votes that the label got. Dots under the diagonal show a model that is too sure.",
            "note",
        ),
        Heading("Confusion"),
        Sentence("Rows are the majority label and columns the prediction, over all of a system's runs.", "note"),
        *(predictions.confusion_table(name, seeds) for name, seeds in systems.items()),
        *label_blocks(votes, {label: majorities[label] for label in votes}, majorities[None]),
        Heading("Documents, chunk by chunk"),
        Sentence(f"The longest documents, as read by {shown}.", "note"),
    ]
    for document in sorted(tested, key=lambda document: -len(document.text))[:MOST_DOCUMENTS]:
        blocks += predictions.document_blocks(document, first_run[shown][document.id])
    return blocks
