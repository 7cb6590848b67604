"""The whole path on public data, many times over: draw, vote, train, label, estimate. The encoder reads each text once.

The corpus's own annotators stand in for the people who vote, so the truth is known.
"""

import argparse
import json
import os
import random
import warnings
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from stance.runs.fitting import fit
from stance.studies.frozen import FrozenEncoder

import stance
from stance.console import silenced
from stance.paper.documents import Document, Splits, Vote, split_documents
from stance.paper.hardware import choose_hardware
from stance.paper.passages import weighted_mean
from stance.paper.perspectives import make_plan
from stance.paper.pretrained import model_folder
from stance.paper.sentences import Splitter
from stance.recipes.head import tempered
from stance.recipes.settings import QUICK, Settings
from stance.runs.run import encode_corpus
from stance.settings import overridden
from stance.tables.folds import cross_fit_splits, fold_by_mark
from stance.tables.formats import table_of

QUESTION = "Is there a mention of financial losses or gains now or in the future?"
SIDES = {"left_bias": "left", "left_center_bias": "left", "right_bias": "right"}
Records = list[dict[str, Any]]


def tweets(folder: Path) -> Records:
    items = json.loads((folder / "md-agreement/MD-Agreement_train.json").read_text()).values()
    rows = {
        item["text"].strip(): {"domain": item["other_info"]["domain"], "votes": item["annotations"].split(",")}
        for item in items
    }
    return [{"text": text, **row} for text, row in random.Random(0).sample(sorted(rows.items()), 2000)]


def articles(folder: Path) -> Records:
    """With the two votes that every article has."""
    answers = json.loads((folder / "narrative-frames/full_annotations.json").read_text())
    table = table_of(folder / "narrative-frames/articles_metadata.tsv", "utf-8", {"text"})
    rows = [dict(zip(table.header, line.cells, strict=False)) for line in table.lines]
    return [
        {"query": QUESTION, "text": row["text"], "side": SIDES[row["mbfc"]], "date": row["date"]}
        | {"votes": [str(vote) for vote in answers[row["ID"]]["ec1"][1] if vote != -1][:2]}
        for row in rows
        if row["mbfc"] in SIDES
    ]


def repeat(rows: Records, size: int, by: str, on: list[str], settings: Settings, trials: int) -> None:
    labels, votes = sorted({vote for row in rows for vote in row["votes"]}), {row["text"]: row["votes"] for row in rows}
    corpus = [{key: value for key, value in row.items() if key != "votes"} for row in rows]
    documents = [
        Document(str(n), row.get("query", ""), row["text"], tuple(map(Vote, row["votes"])))
        for n, row in enumerate(rows)
    ]
    passages = encode_corpus(documents, settings, Splitter("rules", "en")).passages
    encoder = FrozenEncoder(model_folder(settings.model), passages, len(labels), choose_hardware(settings), None)
    features, folds = encoder.features(settings.seed), np.array([fold_by_mark(row["text"], 5) for row in rows])
    means = np.stack([weighted_mean(features[document.id], passages[document.id]) for document in documents])

    def predicted(splits: Splits) -> np.ndarray:
        fitted = fit(make_plan(splits, passages, labels, settings), features)
        return tempered(fitted.head.probabilities(means), fitted.temperature)

    def labelled(p: np.ndarray, seen: Collection[str]) -> Records:
        return [
            {"query": ""}
            | row
            | {
                "predicted": labels[own.argmax()],
                f"p_{labels[0]}": own[0],
                f"p_{labels[1]}": own[1],
                "seen": "yes" * (row["text"] in seen),
            }
            for row, own in zip(corpus, p, strict=True)
        ]

    def estimates(data: Records, **checked: Any) -> Records:
        return stance.shares(data, by, **checked)[1::2] + stance.regress(data, labels[1], on, **checked)[1:]

    census = [row | {"votes": votes[row["text"]]} for row in labelled(np.full((len(rows), 2), 0.5), ())]
    truth, found = [item.get("share", item.get("estimate")) for item in estimates(census)], defaultdict(list)
    for seed in range(trials):
        sheet = stance.draw(corpus, size, seed=seed)
        sheet = [row | {f"vote{k}": vote for k, vote in enumerate(votes[row["text"]], 1)} for row in sheet]
        texts = {row["text"] for row in sheet}
        checked = [document for document in documents if document.text in texts]
        crossed = np.stack([predicted(splits) for splits in cross_fit_splits(checked, 5, 0)])[folds, range(len(rows))]
        splits = split_documents(checked, 0, "text")
        plain = labelled(predicted(splits), {document.text for document in splits["train"] + splits["val"]})
        for name, data in {"--cross-fit 5": labelled(crossed, ()), "without": plain}.items():
            for item, true in zip(estimates(data, checked=sheet), truth, strict=True):
                kind = "shares" if "share" in item else "coefficients"
                if item["interval"]:
                    found[name, kind].append(
                        (item["interval"][0] <= true <= item["interval"][1], item["worth"], item["checked"])
                    )
    for (name, kind), figures in found.items():
        coverage, worth, checked = np.mean(figures, 0)
        print(
            f"{name}, {kind}: {coverage:.1%} of {len(figures)} intervals hold; {checked:.0f} checked rows are "
            f"worth {worth:.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=("tweets", "articles"))
    parser.add_argument("--data", type=Path, default=Path(os.environ.get("STANCE_SHARED", "../shared"), "data"))
    parser.add_argument("--model", default="deberta-nli")
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    settings = overridden(Settings(), QUICK | {"model": options.model, "words": False})
    with silenced(True), warnings.catch_warnings(action="ignore"):
        if options.corpus == "tweets":
            repeat(tweets(options.data), 300, "domain", ["domain"], settings, options.trials)
        else:
            repeat(articles(options.data), 120, "side", ["side", "date:year"], settings, options.trials)


if __name__ == "__main__":
    main()
