"""How often a study with folds gives a verdict: between equal systems, and where one is truly ahead.

Each trial draws new documents and votes, and fits a ridge regression for each system and fold. The two systems are
equal by symmetry, and differ in one of three ways. The gap comes from more noise in one system's features.
"""

import argparse

import numpy as np

from stance.numerics import softmax
from stance.paper.documents import SHARES
from stance.paper.scoring import Outcomes
from stance.studies.comparisons import HIGHER_IS_BETTER, Trial, compare, estimates

FEATURES, LABELS, FOLDS = 30, 3, 5
WAYS = ("features", "annotators", "seeds")  # each system has its own
METRICS = ("f1", "cross_entropy", "entropy_correlation")


def out_of_fold(
    x: np.ndarray, own_votes: np.ndarray, fold_of: np.ndarray, generator: np.random.Generator, is_seeded: bool
) -> np.ndarray:
    """(N, K). A seeded model reads a random two thirds of the features, drawn anew for each fold."""
    probabilities, shares = np.zeros(own_votes.shape), own_votes / own_votes.sum(1, keepdims=True)
    for fold in range(FOLDS):
        others = np.flatnonzero(fold_of != fold)
        size = round(len(others) * SHARES["train"] / (SHARES["train"] + SHARES["val"]))
        train = np.random.default_rng(fold).permutation(others)[:size]
        read = x[:, generator.permutation(FEATURES)[: 2 * FEATURES // 3]] if is_seeded else x
        seen = read[train]
        weights = np.linalg.solve(seen.T @ seen + 10 * np.eye(read.shape[1]), seen.T @ (shares[train] - 1 / LABELS))
        probabilities[fold_of == fold] = softmax(4 * read[fold_of == fold] @ weights)
    return probabilities


def simulate(
    way: str, documents: int, trials: int, handicap: float = 0.0, resamples: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """(trials, metrics) twice: the verdicts on the first system against the second, and the differences."""
    generator, groups = np.random.default_rng(0), list(map(str, range(documents)))
    mixing = generator.normal(size=(LABELS, FEATURES)) / 3
    found = []
    for _ in range(trials):
        leaning = generator.normal(size=(documents, LABELS))
        panels = [generator.multinomial(3, softmax(2 * leaning)).astype(float) for _ in range(2)]
        votes, common = panels[0] + panels[1], leaning @ mixing + generator.normal(size=(documents, FEATURES))
        fold_of = np.empty(documents, dtype=int)  # dealt label by label, as a study's are
        fold_of[np.argsort(votes.argmax(1), kind="stable")] = np.arange(documents) % FOLDS
        systems = []
        for panel, noise in zip(panels, (0.0, handicap), strict=True):
            x = leaning @ mixing + generator.normal(size=common.shape) if way == "features" else common
            x = x + noise * generator.normal(size=x.shape)
            p = out_of_fold(x, panel if way == "annotators" else votes, fold_of, generator, way == "seeds")
            outcomes = Outcomes(votes, p, p.argmax(1), p.max(1))
            systems.append(estimates([Trial(outcomes, outcomes, None, fold_of)], groups, resamples))
        found.append([compare(systems[0][m], systems[1][m], HIGHER_IS_BETTER[m]) for m in METRICS])
    verdicts = np.array([[row["verdict"] for row in trial] for trial in found])
    return verdicts, np.array([[row["difference"] for row in trial] for trial in found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("Equal systems: the share of trials with a verdict, for", ", ".join(METRICS))
    for documents in (300, 2000):
        for way in WAYS:
            wrong = (simulate(way, documents, trials)[0] != "not distinguishable").mean(0)
            print(f"  {documents:,} documents, own {way}:", ", ".join(f"{share:.1%}" for share in wrong), flush=True)
    print("2,000 documents, own annotators: the true gap, and how often it is found")
    for handicap in (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        verdicts, gaps = simulate("annotators", 2000, trials // 4, handicap)
        cells = zip(METRICS, gaps.mean(0), (verdicts == "better").mean(0), strict=True)
        print("  " + "; ".join(f"{metric} {gap:+.3f}: {share:.0%}" for metric, gap, share in cells), flush=True)


if __name__ == "__main__":
    main()
