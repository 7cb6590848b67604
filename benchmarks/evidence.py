"""What people do to a sheet or a corpus, and whether the intervals still hold the truth. Seeded, through the functions.

Beside each stands the simplest rival: the mean of whatever votes there are, with the textbook interval.
`python -m benchmarks.findings evidence` runs them.
"""

import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import stance

Rows = list[dict[str, Any]]


class Corpus(NamedTuple):
    rows: Rows  # labelled by a fair model
    chance: dict[str, float]  # of a vote for yes, by text
    luck: dict[str, list[float]]  # by text, for each of two coders
    generator: np.random.Generator
    seed: int

    def vote(self, row: dict[str, Any], coder: int = 0) -> str:
        return "yes" if self.luck[row["text"]][coder] < self.chance[row["text"]] else "no"

    def truth(self, coders: int = 1) -> float:
        """The share of votes for yes, if these coders voted on every row."""
        return float(np.mean([self.vote(row, coder) == "yes" for row in self.rows for coder in range(coders)]))

    def sheet(self, size: int = 150, done: int | None = None, **options: Any) -> Rows:
        sheet = stance.draw(self.rows, size, seed=self.seed, **options)
        for row in sheet[:done]:
            row["vote1"] = self.vote(row)
        return sheet


def made_corpus(seed: int, retweets: float = 0.0, effect: float = 1.5, size: int = 600) -> Corpus:
    """A third of the texts are hard: they get yes by chance, far more often than the rest. Retweets are of a few."""
    generator = np.random.default_rng(seed)
    side = (generator.random(size) < 0.2).astype(int)
    is_yes = generator.random(size) < 1 / (1 + np.exp(3 - effect * side))
    chance = np.where(generator.random(size) < 1 / 3, 0.5, is_yes)
    p = 1 / (1 + np.exp(2 - 4 * chance - generator.normal(size=size)))
    text = np.where(generator.random(size) < retweets, generator.integers(30, size=size), np.arange(size))
    rows = [
        {
            "text": f"Text {n}.",
            "side": ["left", "right"][side[n]],
            "query": "q",
            "predicted": ["no", "yes"][int(x > 0.5)],
        }
        | {"p_no": 1 - x, "p_yes": x, "seen": ""}
        for n, x in zip(text.tolist(), p[text].tolist(), strict=True)
    ]
    texts, luck = [f"Text {n}." for n in range(size)], generator.random((size, 2))
    return Corpus(rows, *(dict(zip(texts, x.tolist(), strict=True)) for x in (chance, luck)), generator, seed)


def clean(corpus: Corpus) -> list[Rows]:
    return [corpus.sheet()]


def with_another_question(corpus: Corpus) -> list[Rows]:
    return [[row | {"relevant": "yes" if corpus.generator.random() < 0.9 else "no"} for row in corpus.sheet()]]


def with_an_llms_column(corpus: Corpus) -> list[Rows]:
    return [[row | {"gpt": "yes" if corpus.chance[row["text"]] else "no"} for row in corpus.sheet()]]


def stopped_early(corpus: Corpus) -> list[Rows]:
    return [corpus.sheet(400, done=100)]


def with_a_second_sheet_begun(corpus: Corpus) -> list[Rows]:
    first = corpus.sheet(60, by="side")
    return [first, corpus.sheet(400, done=30, checked=first)]


def with_the_first_sheet_unfinished(corpus: Corpus) -> list[Rows]:
    first = corpus.sheet(100, done=40, by="side")
    return [first, corpus.sheet(250, checked=first)]


def with_hard_rows_passed_over(corpus: Corpus) -> list[Rows]:
    sheet = corpus.sheet()
    for row in sheet:
        if corpus.chance[row["text"]] == 0.5 and corpus.generator.random() < 0.5:
            row["vote1"] = ""
    return [sheet]


def with_each_yes_confirmed(corpus: Corpus) -> list[Rows]:
    return [[row | {"vote2": corpus.vote(row, 1) if row["vote1"] == "yes" else ""} for row in corpus.sheet()]]


def with_disagreements_settled(corpus: Corpus) -> list[Rows]:
    """By someone who is slow to say yes."""
    sheet = [row | {"vote2": corpus.vote(row, 1)} for row in corpus.sheet()]
    return [[row | {"vote3": "no" if row["vote1"] != row["vote2"] else ""} for row in sheet]]


def with_a_copy_for_the_second_coder(corpus: Corpus) -> list[Rows]:
    first = corpus.sheet()
    return [first, [row | {"vote2": corpus.vote(row, 1)} for row in first]]


class Case(NamedTuple):
    sheets: Callable[[Corpus], list[Rows]]
    retweets: float = 0.0
    coders: int = 1  # who vote on every row
    regresses: bool = True  # not where the sample is that of another case


CASES = {
    "a clean sheet": Case(clean),
    "a column for another question": Case(with_another_question, regresses=False),
    "an LLM's column": Case(with_an_llms_column, regresses=False),
    "100 of 400 rows, with 30% retweets": Case(stopped_early, 0.3),
    "a sheet by side, and 30 rows of a second": Case(with_a_second_sheet_begun),
    "40 rows of a sheet by side, and all of a second": Case(with_the_first_sheet_unfinished),
    "half of the hard rows passed over": Case(with_hard_rows_passed_over),
    "each yes confirmed": Case(with_each_yes_confirmed, regresses=False),
    "each disagreement settled": Case(with_disagreements_settled, coders=2),
    "a copy with a second coder's votes": Case(with_a_copy_for_the_second_coder, coders=2, regresses=False),
}


def as_advised(estimate: Callable[..., Rows], *arguments: Any, **options: Any) -> Rows:
    """Where a column is refused, it takes the first way out that the message gives."""
    try:
        return estimate(*arguments, **options)
    except stance.InputError as error:
        names = shlex.split(str(error).partition("--ignore-columns")[2].partition(";")[0])
        return estimate(*arguments, **options, ignore_columns=names)


def simulate(case: Case, trials: int) -> dict[str, float]:
    """A coefficient's truth is the gap between the sides' chances of a yes."""
    found: dict[str, list[float]] = {}
    for seed in range(trials):
        corpus = made_corpus(seed, case.retweets)
        sheets, chances = case.sheets(corpus), np.array([corpus.chance[row["text"]] for row in corpus.rows])
        share, truth = as_advised(stance.shares, corpus.rows, checked=sheets)[1], corpus.truth(case.coders)
        votes = [cell == "yes" for sheet in sheets for row in sheet for cell in row.values() if cell in ("yes", "no")]
        figures = {
            "truth": truth,
            "share": share["share"],
            "coverage": share["interval"][0] <= truth <= share["interval"][1],
            "width": np.ptp(share["interval"]),
            "the votes' mean": np.mean(votes),
            "its coverage": abs(np.mean(votes) - truth) <= 1.96 * np.std(votes) / len(votes) ** 0.5,
        }
        is_right = np.array([row["side"] == "right" for row in corpus.rows])
        sides = np.array([chances[~is_right].mean(), chances[is_right].mean()])
        for name, link in (
            {"least squares": sides, "logistic": np.log(sides / (1 - sides))}.items() if case.regresses else ()
        ):
            items = as_advised(stance.regress, corpus.rows, "yes", "side", checked=sheets, logistic=name == "logistic")
            if ends := items[1]["interval"]:
                figures[name] = ends[0] <= link[1] - link[0] <= ends[1]
        for name, figure in figures.items():
            found.setdefault(name, []).append(figure)
    return {name: float(np.mean(figures)) for name, figures in found.items()}


def false_discoveries(trials: int, checked: int = 150) -> float:
    """How often the side is significant, though it has no effect, where a retweet has its text's side and vote."""
    p_values = []
    for seed in range(trials):
        corpus = made_corpus(seed, retweets=0.5, effect=0)
        p_values.append(stance.regress(corpus.rows, "yes", "side", checked=corpus.sheet(checked))[1]["p_value"])
    return float(np.mean([p < 0.05 for p in p_values if p is not None]))


def rare_label(trials: int) -> dict[str, float]:
    """--logistic, where 3% of the left's rows have the label and 6% of the right's."""
    holds, truth = [], np.log(0.06 / 0.94) - np.log(0.03 / 0.97)
    for seed in range(trials):
        corpus = made_corpus(seed)
        for row in corpus.rows:
            is_yes = corpus.generator.random() < (0.06 if row["side"] == "right" else 0.03)
            p = 1 / (1 + np.exp(4 - 4 * is_yes - corpus.generator.normal()))
            corpus.chance[row["text"]] = float(is_yes)
            row.update(p_no=1 - p, p_yes=p)
        ends = stance.regress(corpus.rows, "yes", "side", checked=corpus.sheet(), logistic=True)[1]["interval"]
        holds.append(ends and ends[0] <= truth <= ends[1])
    return {"no estimate": holds.count(None) / trials, "coverage": holds.count(True) / (trials - holds.count(None))}


def report(trials: int) -> None:
    for name, case in CASES.items():
        print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in simulate(case, trials).items()), flush=True)
    print(f"significant, with retweets and no effect: {false_discoveries(trials):.3f}")
    print(f"the same, with every row checked: {false_discoveries(trials, 600):.3f}")
    print("--logistic with a rare label:", rare_label(trials), flush=True)
