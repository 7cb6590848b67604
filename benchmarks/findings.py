"""Do the intervals of `shares` and `regress` hold the truth? Seeded simulations, from `draw` to the estimate.

A trial makes a corpus, draws a sheet, fills it in, fits a logistic regression as the model, and labels every row.
"""

import argparse
import csv
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import stance
from benchmarks import evidence
from stance.annotators import Ballots
from stance.annotators.people import group_leans
from stance.console import silenced
from stance.numerics import sums_by

PARTS = ["cases", "questions", "evidence", "annotators"]
Rows = list[dict[str, Any]]


class Scenario(NamedTuple):
    model: str = "good"  # or useless, biased, overfitted
    trained_on: str = "others"  # or the sheet, or its folds
    base: float = -0.5  # the log-odds of the label, in the first group
    by: str | None = None
    size: int = 200
    clusters: int = 0
    rows: int = 1000


SCENARIOS = {
    "a good model": Scenario(),
    "a useless model": Scenario("useless"),
    "a group-biased model": Scenario("biased"),
    "an overfitted model": Scenario("overfitted", "sheet"),
    "an overfitted model, cross-fitted": Scenario("overfitted", "folds"),
    "a good model, cross-fitted": Scenario(trained_on="folds"),
    "a label of 5%": Scenario(base=-3.4),
    "unequal strata": Scenario(by="outlet", size=50),
    "100 strata of 20, a label of 5%": Scenario(base=-3.4, by="town", size=20, rows=5000),
    "10 clusters": Scenario(clusters=10),
    "50 clusters": Scenario(clusters=50),
}


def made_corpus(scenario: Scenario, generator: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    """With clusters, each has one side and a luck of its own."""
    cluster = generator.integers(scenario.clusters or size, size=size) if scenario.clusters else np.arange(size)
    side, age = cluster % 2, generator.uniform(-1, 1, size)
    luck = generator.normal(size=size)[cluster] * (0.5 if scenario.clusters else 0)
    outlet = generator.choice(4, size, p=[0.7, 0.2, 0.06, 0.04])
    y = generator.random(size) < 1 / (1 + np.exp(-(scenario.base + 0.7 * side + 0.5 * age + luck)))
    features = generator.normal(size=(size, 300 if scenario.model == "overfitted" else 3))
    features[:, 0] += {"useless": 0, "overfitted": 1.5}.get(scenario.model, 2.6) * y
    town = np.arange(size) % 100
    return {"side": side, "age": age, "outlet": outlet, "town": town, "cluster": cluster, "y": y, "x": features}


def true_coefficients(scenario: Scenario, logistic: bool) -> np.ndarray:
    """Of the population that corpora are drawn from, by quadrature."""
    side, age, luck = (
        x.ravel()
        for x in np.meshgrid([0, 1], np.linspace(-0.995, 0.995, 200), norm.ppf(np.linspace(0.005, 0.995, 100)))
    )
    p = 1 / (1 + np.exp(-(scenario.base + 0.7 * side + 0.5 * age + luck * (0.5 if scenario.clusters else 0))))
    return sm.GLM(p, np.stack([1 + 0 * age, side, age], 1), sm.families.Binomial() if logistic else None).fit().params


def predictions(
    scenario: Scenario, corpus: dict[str, np.ndarray], checked: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    def fitted(x: np.ndarray, y: np.ndarray) -> LogisticRegression:
        return LogisticRegression(C=100 if scenario.model == "overfitted" else 1).fit(x, y)

    x, y = corpus["x"], corpus["y"]
    if scenario.trained_on == "others":
        others = made_corpus(scenario, generator, 400)
        lean = 1.5 * corpus["side"][:, None] * (scenario.model == "biased")
        return fitted(others["x"], others["y"]).predict_proba(x + lean)[:, 1]
    if scenario.trained_on == "sheet":
        return fitted(x[checked], y[checked]).predict_proba(x)[:, 1]
    folds, p = np.arange(len(y)) % 5, np.zeros(len(y))
    for fold in range(5):
        train = checked[folds[checked] != fold]
        p[folds == fold] = fitted(x[train], y[train]).predict_proba(x[folds == fold])[:, 1]
    return p


def as_labelled(rows: Rows, p: np.ndarray, seen: np.ndarray) -> Rows:
    return [
        row | {"predicted": "yes" if x > 0.5 else "no", "p_no": 1 - x, "p_yes": x, "seen": "yes" * is_seen}
        for row, x, is_seen in zip(rows, p.tolist(), seen.tolist(), strict=True)
    ]


def holds(item: Mapping[str, Any], truth: float, key: str = "interval") -> bool:
    return bool(item[key][0] <= truth <= item[key][1])


def saved(rows: Rows, path: Path) -> Path:
    """A file is quicker to read many times."""
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def filled_sheet(rows: object, y: np.ndarray, size: int, **options: Any) -> tuple[Rows, np.ndarray]:
    """With its rows' numbers."""
    sheet = stance.draw(rows, size, **options)
    checked = np.array([int(row["text"][5:-1]) for row in sheet])
    return [row | {"vote1": "yes" if vote else "no"} for row, vote in zip(sheet, y[checked], strict=True)], checked


def as_rows(corpus: Mapping[str, np.ndarray], *names: str) -> Rows:
    cells = zip(*(corpus[name].tolist() for name in names), strict=True)
    return [{"text": f"Text {n}.", "query": "q", **dict(zip(names, own, strict=True))} for n, own in enumerate(cells)]


def simulate(scenario: Scenario, trials: int) -> dict[str, float]:
    """Each figure's mean. The rivals: counting the model's labels, with the usual interval; and the votes alone."""
    generator, found = np.random.default_rng(0), defaultdict(list)
    truths = {logistic: true_coefficients(scenario, logistic) for logistic in (False, True)}
    cluster, by = "cluster" if scenario.clusters else None, [] if scenario.by == "town" else ["side"]
    for trial in range(trials):
        corpus = made_corpus(scenario, generator, scenario.rows)
        rows = as_rows(corpus, "side", "age", *filter(None, [scenario.by, cluster]))
        sheet, checked = filled_sheet(rows, corpus["y"], scenario.size, by=scenario.by, seed=trial)
        p = predictions(scenario, corpus, checked, generator)
        labelled = as_labelled(rows, p, np.isin(np.arange(len(p)), checked) & (scenario.trained_on == "sheet"))

        with_model, alone = (stance.shares(data, by, checked=sheet)[1::2] for data in (labelled, rows))
        for side, item in enumerate(with_model):
            truth, counted = (
                corpus["y"][corpus["side"] == side].mean() if by else corpus["y"].mean(),
                item["model_share"],
            )
            found["shares"].append(holds(item, truth))
            found["counting"].append(
                abs(counted - truth) <= 1.96 * np.sqrt(counted * (1 - counted) / item["documents"])
            )
            found["bias in points"].append(100 * (item["share"] - truth))
            found["width"].append(np.ptp(item["interval"]) / np.ptp(alone[side]["interval"]))
        for logistic, name in [(False, "least squares"), (True, "logistic")]:
            items = stance.regress(
                labelled, "yes", ["side=0", "age"], checked=sheet, cluster=cluster, logistic=logistic
            )
            found[name] += map(holds, items, truths[logistic])
    return {name: float(np.mean(values)) for name, values in found.items()}


def tweets(generator: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    """Of 100 outlets, each with a lean of its own. The region has no effect, and reach is far from even."""
    outlet, age = generator.integers(100, size=size), generator.uniform(-1, 1, size)
    lean = np.linspace(-1, 1, 100)[outlet]
    side = 1 * (generator.random(size) < 0.5 + 0.3 * lean)
    y = generator.random(size) < 0.27 + 0.15 * side + 0.1 * age + 0.1 * side * age + 0.15 * lean
    likes = 6 * y + 2 * side + 5 * generator.lognormal(size=size)
    reach, region = generator.lognormal(0.5 * y, 1, size), generator.integers(4, size=size)
    return {"outlet": outlet, "side": side, "age": age, "likes": likes, "reach": reach, "region": region, "y": y}


def slopes(corpus: Mapping[str, np.ndarray], y: np.ndarray) -> dict[str, float]:
    """Each question's answer, if `y` were the votes."""

    def last(outcome: np.ndarray, *terms: np.ndarray, weights: Any = 1) -> float:
        x = np.column_stack([np.ones(len(y)), *terms])
        return float(np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ outcome)[-1])

    side, age, outlet = corpus["side"], corpus["age"], corpus["outlet"]
    return {
        "difference": last(y, side),
        "product": last(y, side, age, side * age),
        "controls": last(y, side - (np.bincount(outlet, side) / np.bincount(outlet).clip(min=1))[outlet]),
        "outcome": last(corpus["likes"], side, y),
        "weighted slope": last(y, side, weights=corpus["reach"]),
        "weighted share": last(y, weights=corpus["reach"]),
    }


@cache
def true_slopes() -> dict[str, float]:
    population = tweets(np.random.default_rng(1), 2_000_000)
    return slopes(population, population["y"])


def ask(model: str, trials: int, size: int = 3000, checked: int = 300, seed: int = 0) -> dict[str, float]:
    """How often each question's interval holds, and a true null is rejected. The rival is the model's labels."""
    generator, found, folder = np.random.default_rng(seed), defaultdict(list), tempfile.TemporaryDirectory()
    for trial in range(trials):
        corpus = tweets(generator, size)
        y, rows = corpus["y"], as_rows(corpus, "outlet", "side", "age", "likes", "reach", "region")
        signal = 3 * (y - 0.5) * (model != "useless") + 1.5 * corpus["side"] * (model == "biased")
        p = 1 / (1 + np.exp(-signal - 1.5 * generator.normal(size=size)))
        data = saved(as_labelled(rows, p, y < 0), Path(folder.name, "labelled.csv"))
        sheet = filled_sheet(data, y, checked, seed=trial)[0]
        shares, regress = partial(stance.shares, data, checked=sheet), partial(stance.regress, data, checked=sheet)

        difference, product = shares("side", against=0)[3], regress("yes", ["side*age", "region=0"])
        answers = {
            "difference": {"estimate": difference["difference"], "interval": difference["difference_interval"]},
            "product": product[-1],
            "controls": regress("yes", "side", controls="outlet=0")[0],
            "outcome": regress("yes", "side", outcome="likes")[1],
            "weighted slope": regress("yes", "side", weights="reach")[1],
            "weighted share": shares(weights="reach")[1],
        }
        truth, by_model = (
            true_slopes() | {"weighted share": slopes(corpus, y)["weighted share"]},
            slopes(corpus, p > 0.5),
        )
        for name, item in answers.items():
            found[f"{name}, no interval"].append(not item["interval"])
            if not item["interval"]:
                continue
            found[name].append(holds(item, truth[name]))
            found[f"{name}, estimate over truth"].append(item.get("share", item.get("estimate")) / truth[name])
            found[f"{name}, the model's over truth"].append(by_model[name] / truth[name])
        found["null terms rejected"].append(product[3]["term_p_value"] < 0.05)
        found["null coefficients rejected"] += [item["p_value"] < 0.05 for item in product[3:6]]
        found["null differences rejected"] += [item["p_value"] < 0.05 for item in shares("region", against=0)[3::2]]
    folder.cleanup()
    return {name: float(np.mean(values)) for name, values in found.items()}


def worths(trials: int, size: int = 3000, checked: int = 300) -> dict[str, float]:
    """Of a model, an LLM's labels and an LLM's probabilities, all with independent errors; and of random columns."""
    generator, found = np.random.default_rng(0), defaultdict(list)
    for trial in range(trials):
        y = generator.random(size) < 0.35
        model, llm = 1 / (1 + np.exp(-2 * (y - 0.5) - 1.5 * generator.normal(size=(2, size))))
        columns = {"llm": np.where(llm > 0.5, "yes", "no"), "llm_p": llm, "noise": generator.random(size)}
        rows = as_rows(columns | {"coin": generator.choice(["yes", "no"], size)}, *columns, "coin")
        labelled, sheet = as_labelled(rows, model, y < 0), filled_sheet(rows, y, checked, seed=trial)[0]
        for name, (data, predicted) in {
            "the model": (labelled, None),
            "the LLM's labels": (rows, "llm"),
            "its probabilities": (rows, "llm_p"),
            "both": (labelled, "llm_p"),
            "both, and random numbers": (labelled, ["llm_p", "noise"]),
            "the model, and random labels": (labelled, "coin"),
        }.items():
            item = stance.shares(data, checked=sheet, predicted=predicted)[1]
            found[name].append(item["worth"])
            found["coverage"].append(holds(item, y.mean()))
    return {name: float(np.mean(values)) for name, values in found.items()}


def against_ppi(trials: int, links: Sequence[bool] = (False, True)) -> dict[str, float]:
    """Our intervals' mean width over ppi-python's, on simple random samples."""
    from ppi_py import ppi_logistic_ci, ppi_ols_ci

    generator, ratios = np.random.default_rng(0), defaultdict(list)
    for trial in range(trials):
        scenario = Scenario(base=[-1.8, -0.35, 1.1][trial % 3], model=["good", "useless"][trial % 2])
        corpus = made_corpus(scenario, generator, 3000)
        rows, y = as_rows(corpus, "side", "age"), corpus["y"].astype(float)
        x, p = np.stack([1 + 0 * y, corpus["side"], corpus["age"]], 1), predictions(scenario, corpus, y[:0], generator)
        for row, vote in zip(rows, y[:200], strict=False):
            row["vote1"] = "yes" if vote else "no"
        for logistic in links:
            theirs = ppi_logistic_ci if logistic else ppi_ols_ci
            ours = stance.regress(
                as_labelled(rows, p, y < 0), "yes", ["side", "age"], random_sample=True, logistic=logistic
            )
            low, high = theirs(x[:200], y[:200], p[:200], x[200:], p[200:], alpha=0.05)
            widths = np.ptp([item["interval"] for item in ours], axis=1)
            ratios["logistic" if logistic else "least squares"] += (widths / (high - low)).tolist()
    return {name: float(np.mean(values)) for name, values in ratios.items()}


def null_group_intervals(people: int, spread: float, lean: float, trials: int) -> float:
    """How many of `audit`'s exclude zero, for two groups dealt at random."""
    generator, excludes = np.random.default_rng(0), []
    for _ in range(trials):
        workload = spread * generator.normal(size=people)
        who = np.argsort(-(workload + generator.gumbel(size=(600, people))), 1)[:, :3].ravel()
        document = np.repeat(np.arange(600), 3)
        logits = 1.5 * generator.normal(size=600)[document] + lean * generator.normal(size=people)[who]
        label = (generator.random(len(who)) < 1 / (1 + np.exp(-logits))).astype(int)
        ballots = Ballots(document, who, label, list(map(str, range(people))), sums_by(document, np.eye(2)[label]))
        estimate, reach = group_leans(ballots, (generator.permutation(people) % 2 == 0)[who])
        excludes.append(abs(estimate[0]) > reach[0])
    return float(np.mean(excludes))


def shown(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in figures.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    with silenced(True), warnings.catch_warnings(action="ignore"):
        if "cases" in options.parts:
            for name, scenario in SCENARIOS.items():
                print(f"{name}: {shown(simulate(scenario, options.trials))}", flush=True)
            print(f"width against ppi-python: {shown(against_ppi(60))}", flush=True)
        if "questions" in options.parts:
            for model in ("good", "useless", "biased"):
                print(f"questions, with a {model} model: {shown(ask(model, options.trials))}", flush=True)
            print(f"worth: {shown(worths(options.trials // 4))}", flush=True)
        if "evidence" in options.parts:
            evidence.report(options.trials)
    for people in (4, 6, 12, 40, 400) if "annotators" in options.parts else ():
        crowds = {
            f"workloads {s}, leans {lean}:": null_group_intervals(people, s, lean, 1000 if people < 400 else 300)
            for s in (0, 1.5)
            for lean in (0, 0.7)
        }
        print(f"null intervals that exclude zero, {people} annotators: {shown(crowds)}")


if __name__ == "__main__":
    main()
