"""Results -> the plain sentences that open a report: the answer, its size, and then the caveat.

They claim no more than the intervals allow.
"""

from collections.abc import Collection
from pathlib import PurePath

import numpy as np

from stance.console import listed
from stance.data.sample import NOTICE
from stance.reports.queries import flattery
from stance.reports.tables import average, by_level, has_seeds, system_name, systems
from stance.scoring.intervals import rare_labels
from stance.scoring.references import no_good
from stance.scoring.summary import headline_figure
from stance.settings import learns_annotators, shared_approach
from stance.studies.results import Comparison, Results, RunName, ScoredRun

CLEAR, UNCLEAR = ("better", "worse"), "not distinguishable"
MODEL_NAMES = {
    "bert": "BERT",
    "roberta": "RoBERTa",
    "bert-large": "BERT-large",
    "roberta-large": "RoBERTa-large",
    "minilm": "MiniLM",
    "deberta-nli": "DeBERTa",
    "modernbert": "ModernBERT",
    "multilingual-nli": "mDeBERTa",
}
TRAINED_ON = {
    "baseline": "the majority label",
    "baseline-matched": "the majority label with ties broken",
    "multi": "every vote",
    "soft": "vote shares",
    "disputed": "every vote of tied documents",
    "personal": "each annotator's votes",
}
# For each metric: how its sentence opens, and what it says for better, worse, not distinguishable and no verdict.
WORDING = {
    "f1": ("", "raised F1", "lowered F1", "did not clearly change F1", "has no verdict on F1"),
    "cross_entropy": (
        "It",
        "predicted the spread of votes better",
        "predicted the spread of votes worse",
        "did not clearly change how well the spread of votes is predicted",
        "has no verdict on the spread of votes",
    ),
    "calibrated_cross_entropy": (
        "Once both sides are calibrated, it",
        "was ahead",
        "was behind",
        "was not clearly ahead or behind",
        "has no verdict",
    ),
    "entropy_correlation": (
        "The model's doubt",
        "followed the annotators' disagreement more closely",
        "followed the annotators' disagreement less closely",
        "was not clearly closer to the annotators' disagreement, or further from it",
        "has no verdict on following the annotators' disagreement",
    ),
}
METRIC_NAMES = {
    "f1": "F1",
    "cross_entropy": "cross-entropy",
    "calibrated_cross_entropy": "calibrated cross-entropy",
    "entropy_correlation": "correlation",
}


def mean_of(runs: list[ScoredRun], key: str) -> float | None:
    return average([headline_figure(run["metrics"], key) for run in runs])


def model_name(model: str) -> str:
    return MODEL_NAMES.get(model, PurePath(model).name or model)


def in_words(run: RunName, results: Results) -> str:
    reading = ""
    if len({other["chunk"] for other in results["runs"]}) > 1:
        reading = ", reading in chunks," if run["chunk"] else ", reading cut texts,"
    return f"{model_name(run['model'])} trained on {TRAINED_ON[run['approach']]}{reading}"


def findings(results: Results) -> list[str]:
    best = max(systems(results).values(), key=lambda runs: mean_of(runs, "f1") or 0)
    asked: dict[tuple[str, str], list[Comparison]] = {}
    for comparison in sorted(results["comparisons"], key=lambda c: (c["chunk"] is None, c["a"] == "baseline-matched")):
        question = ("chunked", "cut") if comparison["chunk"] is None else (comparison["a"], comparison["b"])
        asked.setdefault(question, []).append(comparison)
    approaches = {run["approach"] for run in results["runs"]}
    lines = [
        top_finding(best, results),
        no_good(
            {key: mean_of(best, key) for key in ("cross_entropy", "f1")},
            results["references"],
            best[0]["metrics"]["documents"],
        ),
        flattery([run["metrics"] for run in best]),
        *(answer(comparisons, results) for (a, _), comparisons in asked.items() if not is_softs(a, approaches)),
        personal_finding(results),
        confidence_finding(best, results),
    ]
    return [line for line in lines if line]


def is_softs(approach: str, approaches: Collection[str]) -> bool:
    """`personal` predicts a document as `soft` does, so where both ran, one sentence serves."""
    return learns_annotators(approach) and shared_approach(approach) in approaches


def personal_finding(results: Results) -> str | None:
    by_name = systems(results)
    for runs in by_name.values():
        approach = runs[0]["approach"]
        shared = by_name.get(system_name(runs[0]).replace(approach, shared_approach(approach), 1))
        if learns_annotators(approach) and shared:
            before, after = (mean_of(side, "vote_accuracy") or 0 for side in (shared, runs))
            loss_before, loss_after = (mean_of(side, "vote_cross_entropy") or 0 for side in (shared, runs))
            return (
                f"Told who votes, {model_name(runs[0]['model'])} gets {after:.1%} of single votes right, against "
                f"{before:.1%} when it is not (cross-entropy {loss_after:.3f} against {loss_before:.3f}). "
                "That gap has no interval."
            )
    return None


def top_finding(best: list[ScoredRun], results: Results) -> str:
    first, name, f1 = best[0]["metrics"], in_words(best[0], results), mean_of(best, "f1")
    if f1 is None:
        return "The votes tie on every document, so there is no F1."
    score = (
        f"a macro F1 of {100 * f1:.1f} on the {first['documents'] - first['ties']:,} documents with a majority label"
    )
    if len(systems(results)) > 1:
        tied = [runs[0]["approach"] for runs in systems(results).values() if mean_of(runs, "f1") == f1]
        is_alone = len(tied) == 1 or len(set(map(shared_approach, tied))) == 1 and len(set(tied)) == len(tied)
        line = f"{name} {'scored highest' if is_alone else 'tied for the highest score'}: {score}."
    elif len(best) == 1 and (interval := first["intervals"]["f1"]):
        line = f"{name} has {score} (95% interval {100 * interval[0]:.1f} to {100 * interval[1]:.1f})."
    else:
        line = f"{name} has {score}."
    floor, human = (results["references"][row]["f1"] for row in ("vote-shares", "held-out-annotator"))
    line += f" Always guessing the commonest vote gives {100 * (floor or 0):.1f}"
    if words := results["references"].get("bag-of-words", {}).get("f1"):
        line += f", counting words gives {100 * words:.1f}"
    return line + ("." if human is None else f", and one annotator against the others gives {100 * human:.1f}.")


def answer(comparisons: list[Comparison], results: Results) -> str:
    """For one question, in each setting where it was asked."""
    first = comparisons[0]
    subject = f"Against {TRAINED_ON[first['b']]}, training on {TRAINED_ON.get(first['a'])}"
    if first["chunk"] is None:
        subject = "Against cutting, reading in chunks"
    elif first["a"] == "baseline-matched":
        subject = "Against the paper's baseline, breaking its ties"
        subject += " and training it for longer" if any(run["steps"] for run in results["runs"]) else ""
    sentences = []
    for metric, (opening, *wording) in WORDING.items():
        if rows := [
            c for c in comparisons if c["metric"] == metric and (c["difference"] is not None or metric == "f1")
        ]:
            clauses = [
                f"{words}{where(chosen, len(rows))} ({size(chosen)})"
                for verdict, words in zip((*CLEAR, UNCLEAR, None), wording, strict=True)
                if (chosen := [c for c in rows if c["verdict"] == verdict])
            ]
            sentences.append(f"{opening or subject} {', and '.join(clauses)}.")
    doubtful = [
        METRIC_NAMES[c["metric"]] for c in comparisons if c["verdict"] in CLEAR and c["adjusted_verdict"] == UNCLEAR
    ]
    if doubtful:
        sentences.append(
            f"Allowing for all {len(results['comparisons'])} comparisons, a gap in "
            f"{' and in '.join(dict.fromkeys(doubtful))} could be chance."
        )
    return " ".join([*sentences, steps_caveat(comparisons, results)]).strip()


def where(chosen: list[Comparison], settings: int) -> str:
    if len(chosen) == settings:
        if settings == 1:
            return ""
        if chosen[0]["verdict"] in CLEAR:
            return " in both settings" if settings == 2 else f" in all {settings} settings"
        return " in either setting" if settings == 2 else f" in any of the {settings} settings"
    if len(chosen) > 1:
        return f" in {len(chosen)} of the {settings} settings"
    [only] = chosen
    if only["chunk"] is None:
        return f" for {model_name(only['model'])} on {TRAINED_ON[only['b']]}"
    return f" for {model_name(only['model'])} on {'chunks' if only['chunk'] else 'cut texts'}"


def size(chosen: list[Comparison]) -> str:
    metric = chosen[0]["metric"]
    scale, digits = (100, 1) if metric == "f1" else (1, 3)
    gaps = sorted(scale * (c["difference"] or 0) for c in chosen)
    ends = " to ".join(dict.fromkeys(f"{gap:+.{digits}f}" for gap in (gaps[0], gaps[-1])))
    words = f"{ends} points" if metric == "f1" else f"{METRIC_NAMES[metric].removeprefix('calibrated ')} {ends}"
    if reaches := [scale * (c["interval"][1] - c["interval"][0]) / 2 for c in chosen if c["interval"]]:
        words += f", give or take {'up to ' if len(chosen) > 1 else ''}{max(reaches):.{digits}f}"
    return words


def steps_caveat(comparisons: list[Comparison], results: Results) -> str:
    """It is read from the runs: `disputed` takes fewer steps than `multi`, and --max-steps levels all."""

    def steps(model: str, chunk: bool, approach: str) -> float:
        runs = [r for r in results["runs"] if (r["model"], r["chunk"], r["approach"]) == (model, chunk, approach)]
        return float(np.mean([run["steps"] for run in runs]))

    ours = sum(steps(c["model"], c["chunk"] is not False, c["a"].removesuffix("+chunk")) for c in comparisons)
    theirs = sum(steps(c["model"], bool(c["chunk"]), c["b"]) for c in comparisons)
    if not ours or not theirs or comparisons[0]["a"] == "baseline-matched":
        return ""
    if 0.9 <= ours / theirs <= 1.1:
        return "Both sides took about as many steps."
    return f"It also took {ours / theirs:.1f} times as many steps, which may be the cause of a gap."


def confidence_finding(runs: list[ScoredRun], results: Results) -> str | None:
    levels, correlation = runs[0]["metrics"]["by_agreement"], mean_of(runs, "entropy_correlation")
    divided = [level for level in ("strong", "weak", "tie") if level in levels]
    if "unanimous" not in levels or not divided or correlation is None:
        return None
    confidence = {level: by_level(runs, "by_agreement", level, "confidence") or 0 for level in levels}
    elsewhere = sum(confidence[level] * levels[level]["n"] for level in divided) / sum(levels[d]["n"] for d in divided)
    intervals = [run["metrics"]["intervals"]["entropy_correlation"] for run in runs]
    is_shown = all(interval and interval[0] > 0 for interval in intervals)
    doubt = "" if is_shown else f", and the 95% interval is not above zero{' on every seed' if len(runs) > 1 else ''}"
    return (
        f"{in_words(runs[0], results)} is {'' if is_shown else 'not clearly '}less sure where annotators disagree: its "
        f"confidence is {confidence['unanimous']:.2f} where they are unanimous and {elsewhere:.2f} where they are not. "
        f"Its entropy correlates with theirs at {correlation:.2f}{doubt}."
    )


def caveats(results: Results) -> list[str]:
    """What a reader must know before quoting a figure."""
    lines = [f"Note: {NOTICE}."] if results["synthetic"] else []
    lines += results["notes"]
    if count := len(results["comparisons"]):
        lines.append(
            f"This study made {count} comparisons. Between equal systems, up to 1 in 20 would come out better or worse "
            "by chance; the corrected verdicts allow for that."
        )
    if any(comparison["verdict"] is None and comparison["interval"] for comparison in results["comparisons"]):
        lines.append("A verdict needs three seeds or three folds on each side.")
        if not has_seeds(results) and not results["folds"]:
            lines[-1] += " With one seed, an interval covers the test sample alone."
    first = results["runs"][0]["metrics"]
    if rare := rare_labels({label: found["n"] for label, found in first["per_class"].items()}):
        lines.append(f"Too rare among these documents for F1's intervals, which will be too narrow: {listed(rare)}.")
    for run in results["failed"]:
        fold = f", fold {run['fold']}" if run["fold"] else ""
        lines.append(f"Left out, because it failed: {system_name(run)}, seed {run['seed']}{fold}, rate {run['lr']:g}.")
    return lines
