"""The time and the peak memory of work that needs no encoder, at a large size. Each piece has a process of its own."""

import csv
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from benchmarks.head import WORDS
from stance.paper.documents import Document, Vote
from stance.recipes.fitting import Lesson, fit_frozen
from stance.recipes.settings import QUICK, Settings
from stance.tables.writing import write_rows

MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the unit of ru_maxrss
# A process begins with its parent's peak, so a small one stands between.
BETWEEN = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def measured(*words: object) -> list[str]:
    """The words that `python -m WORDS` prints, and after them its seconds of CPU and its peak memory."""
    command = [sys.executable, "-c", BETWEEN, sys.executable, "-m", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def row(work: str, rows: int, seconds: str, peak: str) -> dict[str, str]:
    megabytes = int(peak) / MEGABYTE
    return {"Work": work, "Rows": f"{rows:,}", "Seconds": f"{float(seconds):.1f}", "MB": f"{megabytes:,.0f}"}


def costs(options: Namespace) -> Iterator[dict[str, str]]:
    for count in (options.corpus // 2000, options.corpus // 10):
        seconds, _, peak = measured(__name__, max(count, 20))
        yield row("Fitting `quick`'s head", max(count, 20), seconds, peak)

    generator, size = np.random.default_rng(0), options.corpus
    corpus, labelled, sheet = (options.keep / f"large-{name}.csv" for name in ("corpus", "labelled", "sheet"))
    with open(corpus, "w") as plain, open(labelled, "w") as ours:
        plain.write("id,outlet,side,date,text\n")
        ours.write("id,outlet,side,date,text,query,predicted,confidence,p_no,p_yes,reason,seen\n")
        for n, p in enumerate(generator.random(size).tolist()):
            date, text = f"{2015 + n % 7}-{1 + n % 12:02}-{1 + n % 28:02}", f"Post {n % 950_000}, {'with words ' * 15}"
            cells = f'{n},paper {n % min(500, size // 20)},{n % 3},{date},"{text}"'
            plain.write(f"{cells}\n")
            ours.write(f"{cells},q,{'yes' if p > 0.5 else 'no'},{max(p, 1 - p)},{1 - p},{p},,\n")
    sheet.unlink(missing_ok=True)
    draw = ["draw", corpus, "--query", "q", "--size", min(1000, size // 2), "--out", sheet, "--quiet"]
    yield row("`draw`", size, *measured("stance", *draw)[-2:])

    with open(sheet, encoding="utf-8-sig", newline="") as file:
        votes = [own | {"vote1": str(generator.choice(["yes", "no"]))} for own in csv.DictReader(file)]
    write_rows(sheet, list(votes[0]), votes)
    regress = ["regress", labelled, "--label", "yes", "--cluster", "outlet", "--on"]
    for work, words in {
        "`shares` by year": ["shares", labelled, "--by", "date:year"],
        "`regress --logistic`, clustered": [*regress, "date:year", "id", "--logistic"],
        "`regress` with a control for each outlet": [*regress, "side=0*date:trend", "--controls", "outlet"],
    }.items():
        yield row(work, size, *measured("stance", *words, "--checked", sheet, "--quiet")[-2:])


def fitting(count: int) -> float:
    """Seconds of CPU for documents of 100 words, with the features of a base-sized encoder."""
    generator = np.random.default_rng(0)
    vectors = [generator.standard_normal(3 * 768, np.float32) for _ in range(count)]
    documents = [
        Document(str(n), "", " ".join(WORDS[word % len(WORDS)] for word in generator.zipf(1.2, 100)), (Vote(label),))
        for n, label in enumerate("abc"[(own[:3] + generator.normal(size=3)).argmax()] for own in vectors)
    ]
    settings, began = Settings(**QUICK), time.process_time()
    fit_frozen(Lesson(documents, [], list("abc"), settings), vectors, 768, settings)
    return time.process_time() - began


if __name__ == "__main__":
    print(fitting(int(sys.argv[1])))
