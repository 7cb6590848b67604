"""Give 5% of GWSD's documents another document's votes. How many of the first 100 in review.csv are those?

cleanlab gets the same out-of-fold probabilities: once with the majority label, and once with every vote.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from cleanlab.rank import get_label_quality_scores

import stance
from stance.paper.documents import vote_counts
from stance.recipes.settings import Settings
from stance.studies.results import read_predictions
from stance.tables.corpus import load_corpus

TOP = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="gwsd")
    corpus = load_corpus(Settings(data=parser.parse_args().data))
    documents, labels = corpus.documents, corpus.labels
    swapped = np.random.default_rng(0).permutation(len(documents))[: len(documents) // 20]
    votes_from = np.arange(len(documents))
    votes_from[swapped] = np.roll(swapped, 1)
    rows = [
        {"id": f"d{row}", "query": document.query, "text": document.text, "votes": documents[source].votes}
        for row, (document, source) in enumerate(zip(documents, votes_from, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        stance.study(rows, folder, recipe="quick", folds=5, approaches=["soft"], quiet=True)
        with open(Path(folder, "review.csv"), encoding="utf-8-sig", newline="") as file:
            ours = [int(row["id"][1:]) for row in csv.DictReader(file)]
        by_id = {}
        for path in Path(folder).rglob("predictions.jsonl"):
            by_id |= read_predictions(path, labels)

    probabilities = np.array([list(by_id[f"d{row}"].probabilities.values()) for row in range(len(rows))])
    majority = vote_counts(documents, labels).argmax(1)
    every_vote = pd.DataFrame([[labels.index(vote) for vote in documents[source].votes] for source in votes_from])
    crowdlab = get_label_quality_multiannotator(every_vote, probabilities, verbose=False)["label_quality"]
    rankings = {
        "review.csv": np.array(ours),
        "cleanlab, on the majority label": np.argsort(get_label_quality_scores(majority[votes_from], probabilities)),
        "cleanlab's CROWDLAB, on every vote": np.argsort(crowdlab["consensus_quality_score"].to_numpy()),
    }
    changed = (majority[votes_from] != majority).sum()
    print(f"{len(swapped)} of {len(rows):,} documents were swapped, which changed the top label of {changed}")
    for name, ranking in rankings.items():
        print(f"  {name}: {np.isin(ranking[:TOP], swapped).sum()} of the first {TOP}")


if __name__ == "__main__":
    main()
