"""What `quick` makes of 200 labelled documents, drawn several times from a set's training and validation splits.

    python benchmarks/few_labels.py gwsd.jsonl md-agreement hs-brexit catalan.jsonl:ca narrative-economy.jsonl

The other documents of the pool are scored. With release 1.3.0 first on PYTHONPATH, it measures that release's
`quick --cross-fit 5`. The encoder is frozen, so it reads the pool once, and each draw finds those features here.
"""

import argparse
import json
import tempfile
import warnings
from collections.abc import Callable, Hashable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

import stance

IS_EARLIER = stance.__version__.startswith("1.")
LABELLED, POOL = 200, 600


def remember_features() -> None:
    known: dict[Hashable, Any] = {}

    def remembered(read: Callable[[list[Any]], Any], passages: Sequence[Any]) -> list[Any]:
        if new := {key: passage for passage in passages if (key := passage.ids.tobytes()) not in known}:
            known.update(zip(new, read(list(new.values())), strict=True))
        return [known[passage.ids.tobytes()] for passage in passages]

    if IS_EARLIER:
        read = import_module("stance.model.inference").read_passages
        name, modules = "read_passages", ["training.features", "prediction.predictor"]

        def instead(model: Any, passages: Any, hardware: Any, as_summaries: bool) -> Any:
            return torch.stack(remembered(lambda new: read(model, new, hardware, as_summaries), passages))
    else:
        from stance.encoders.shortcuts import features_of
        from stance.paper.attention import Packed

        name, modules = "features_of", ["runs.recipe", "prediction.predictor"]

        def instead(model: Any, batch: Any, *more: Any, **named: Any) -> Any:
            def read(new: list[Any]) -> Any:
                return features_of(model, Packed(new, batch.ids.device), *more, **named)

            return torch.stack(remembered(read, batch.passages))

    for module in modules:
        setattr(import_module(f"stance.{module}"), name, instead)


def pool_of(data: str) -> list[dict[str, Any]]:
    """No document of a test split is among them."""
    if Path(data).is_file():
        rows = [json.loads(line) for line in Path(data).read_text("utf-8").splitlines()]
    else:
        lewidi = [json.loads(path.read_text("utf-8")) for path in sorted(Path(data).glob("*_[td][re][av]*.json"))]
        query = "This text is hate speech" if "brexit" in data else "This text is offensive"
        rows = [
            {"query": query, "text": own["text"], "votes": own["annotations"].split(",")}
            for part in lewidi
            for own in part.values()
        ]
    rows = list({row["text"]: row for row in rows if row.get("split") != "test"}.values())
    chosen = np.random.default_rng(0).permutation(len(rows))[:POOL]
    return [{key: rows[number][key] for key in ("query", "text", "votes")} for number in chosen]


def figures(p: np.ndarray, rows: list[dict[str, Any]], labels: list[str]) -> tuple[float, float]:
    """Cross-entropy, and what the labelled rows are worth in a large corpus: their number over 1 - R^2."""
    q = np.array([[row["votes"].count(label) / len(row["votes"]) for label in labels] for row in rows])
    slope = max(0, np.vdot(p - p.mean(0), q) / p.var(0).sum() / len(p))  # as `shares` weighs a model
    return -(q * np.log(p)).sum(1).mean(), LABELLED * q.var(0).sum() / (q - slope * p).var(0).sum()


def by_words(learnt: list[dict[str, Any]], rest: list[dict[str, Any]], labels: list[str]) -> np.ndarray:
    from stance.paper.documents import Document, Vote
    from stance.recipes.fitting import by_words_alone

    documents = [
        Document(str(number), row["query"], row["text"], tuple(map(Vote, row["votes"])))
        for number, row in enumerate(learnt + rest)
    ]
    return by_words_alone(documents[: len(learnt)], documents[len(learnt) :], labels)


def measure(data: str, language: str, draws: int, out: str) -> dict[str, np.ndarray]:
    options = {"recipe": "quick", "language": language, "splitter": "rules", "overwrite": True, "quiet": True}
    pool, found = pool_of(data), dict[str, list[tuple[float, float]]]()
    remember_features()
    if IS_EARLIER:  # its cross-fitting misreads a fold's texts, unless their features are known by then
        stance.train([row | {"split": "train" if n % 5 else "val"} for n, row in enumerate(pool)], out, **options)
    for seed in range(draws):
        rows = [pool[number] for number in np.random.default_rng(seed).permutation(len(pool))]
        learnt, rest = rows[:LABELLED], rows[LABELLED:]
        model = stance.train(learnt, out, cross_fit=5, **options)
        predictions = model.predict_many((row["query"], row["text"]) for row in rest)
        systems = {"quick": np.array([list(own.probabilities.values()) for own in predictions])}
        if not IS_EARLIER:
            systems["bag of words"] = by_words(learnt, rest, model.labels)
        for name, p in systems.items():
            found.setdefault(name, []).append(figures(p, rest, model.labels))
    return {name: np.mean(own, axis=0) for name, own in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", help="JSON Lines files, or folders of LeWiDi's files; :LANGUAGE may follow")
    parser.add_argument("--draws", type=int, default=4)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", stance.InputWarning)
    for data, _, language in (named.partition(":") for named in arguments.sets):
        with tempfile.TemporaryDirectory() as folder:
            for system, (cross_entropy, worth) in measure(data, language or "en", arguments.draws, folder).items():
                print(
                    f"{Path(data).name:25} {stance.__version__} {system:13} {cross_entropy:.3f} {worth:4.0f}",
                    flush=True,
                )
