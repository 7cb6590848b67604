"""Data that needs no file: public sets by name, from their authors' own files at a pinned commit; and the sample.

Checkpoints store the fingerprints of these, so neither this code nor the sentence bank may change what they give.
"""

import csv
import hashlib
import http.client
import os
import random
import sys
import tomllib
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any

from stance.console import InputError, note
from stance.files import read_json, replacing
from stance.paper.documents import squeeze
from stance.tables import Line, Table, record_table, text_lines

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30
MAX_BYTES = 20_000_000  # the largest file has under 2 MB
COLUMNS = ("id", "query", "text", "split")
UPSTREAM_SPLITS = {"train": "train", "val": "dev", "test": "test"}
Records = Iterator[dict[str, Any]]

FRAME_QUESTIONS = {  # the six well-balanced questions of the Narrative Frames codebook
    "re2": "Does the story suggest a solution(s) to the issue/problem?",
    "re5": "Does the story suggest that the issue/problem requires urgent action?",
    "hi1": 'Does the story provide a human example or a "human face" on the problem/issue?',
    "co2": "Does one party/individual/group/country reproach another?",
    "co3": "Does the story refer to two sides or more than two sides of the problem or issue?",
    "ec1": "Is there a mention of financial losses or gains now or in the future?",
}


def read_gwsd(folder: Path, with_people: bool = False) -> Records:
    """Rows whose sent_id starts with 's' are attention checks. Upstream has a test set and no validation set.

    A column of votes is one worker within a round and batch. A worker's second vote on a sentence is dropped.
    """
    seen = set()
    for row in csv.DictReader(text_lines(folder / "GWSD.tsv", "utf-8"), delimiter="\t"):
        if row["sent_id"].startswith("s"):
            continue
        text, votes = row["sentence"].strip(), {}
        for slot in range(8):
            worker = f"round{row['round']}_batch{row['batch']}_worker{slot}"
            if not with_people or (worker, squeeze(text)) not in seen:
                votes[worker] = row[f"worker_{slot}"]
            seen.add((worker, squeeze(text)))
        yield row | {
            "id": row["guid"],
            "query": "Climate change is a serious concern",
            "text": text,
            "split": "test" if row["in_held_out_test"] == "True" else "train",
            "votes": votes if with_people else list(votes.values()),
        }


def read_lewidi(name: str, folder: Path) -> Records:
    """An id that repeats across splits gets the split as a prefix."""
    items = {split: read_json(folder / f"{name}_{part}.json") for split, part in UPSTREAM_SPLITS.items()}
    uses = Counter(id for own in items.values() for id in own)
    for split, own in items.items():
        for id, item in own.items():
            yield item | {"id": f"{split}-{id}" if uses[id] > 1 else id, "split": split, "votes": item["annotations"]}


def read_narrative_frames(folder: Path) -> Records:
    """A row for each article and question, in the splits of upstream's first fold. A vote of -1 is no vote."""
    answers = read_json(folder / "full_annotations.json")
    splits = {
        line.split()[0]: split
        for split, part in UPSTREAM_SPLITS.items()
        for line in text_lines(folder / "Fold_1" / f"{part}.txt", "utf-8")
    }
    for article in csv.DictReader(text_lines(folder / "articles_metadata.tsv", "utf-8"), delimiter="\t"):
        id = article["ID"]
        for key, question in FRAME_QUESTIONS.items():
            votes = [vote for vote in answers[id][key][1] if vote != -1]
            yield article | {"id": f"{id}-{key}", "query": question, "split": splits[id], "votes": votes}


@dataclass(frozen=True)
class NamedSet:
    credit: str
    commit: str  # owner/repository/commit
    files: dict[str, tuple[str, str]]  # place in the cache -> upstream's folder, and the file's SHA-256
    read: Callable[[Path], Records]  # from its folder


BREXIT, FOLD = "LeWiDi_2-2023/HS-Brexit_dataset", "experiments/data_splits_raw"
MD = "LeWiDi_2-2023/MD-Agreement_dataset"
NAMED_SETS = {
    "gwsd": NamedSet(
        "Please cite Luo, Card and Jurafsky (2020), github.com/yiweiluo/GWStance. Licence: none stated.",
        "yiweiluo/GWStance/7c448113a598830d3577615f48fdeab2383147ca",
        {"GWSD.tsv": ("", "ebac0a1abf7e38a7708c7f8d0e699e0c7117a716a30d8befb0ca5d0e1e259c12")},
        read_gwsd,
    ),
    "hs-brexit": NamedSet(
        "Please cite Akhtar et al. and the LeWiDi 2023 shared task, github.com/Le-Wi-Di/le-wi-di.github.io. "
        "Licence: none stated.",
        "Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0",
        {
            "HS-Brexit_train.json": (BREXIT, "d204d83c7b1a73f037b3aff36aac61357c08a96f96292a37ac7655eb562d81fb"),
            "HS-Brexit_dev.json": (BREXIT, "77c17f95985cbb6db47ffcda637e717a9074f2660e15b5c0c1f9006f50da60a7"),
            "HS-Brexit_test.json": (BREXIT, "24e5e1615818ff6e3b96e50245cfe10636ef8ec0ea51f2c2a60acb68858fd195"),
        },
        partial(read_lewidi, "HS-Brexit"),
    ),
    "md-agreement": NamedSet(
        "Please cite Leonardelli et al. (2021) and the LeWiDi 2023 shared task, "
        "github.com/Le-Wi-Di/le-wi-di.github.io. Licence: none stated.",
        "Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0",
        {
            "MD-Agreement_train.json": (MD, "0b100595f7d10fd9b4624c647af2888597472b2dea90643dc788278714f57a6d"),
            "MD-Agreement_dev.json": (MD, "b42b6b54015589504de259241e14c17ff605baab4eb146effcb17a95fbfd69f5"),
            "MD-Agreement_test.json": (MD, "a30f185ece8bc99a45ce50e0311593ee1a6882a816c93f6915cabd368f3fad53"),
        },
        partial(read_lewidi, "MD-Agreement"),
    ),
    "narrative-frames": NamedSet(
        "Please cite Frermann et al. (ACL 2023), github.com/phenixace/narrative-framing. "
        "Licence: MIT; the articles are their publishers'.",
        "phenixace/narrative-framing/197314dfe86838e20420894bc3dfa285814dc04c",
        {
            "articles_metadata.tsv": ("data", "fe9012b2ef2f807171ca0f3bd5452b3f13e7fdc0092758e2c4a06dbf5cdf3cf5"),
            "full_annotations.json": ("data", "309f0de1d476afdb1af8433bd23e64cd6be7e224be9ae65c740c17305a2a4c47"),
            "Fold_1/train.txt": (FOLD, "a01025b97ecaf387d689b6cf8da70c6fe7246c620580b3c84a5ccbe6f6a6026c"),
            "Fold_1/dev.txt": (FOLD, "e07914f7c0667668543d7e5fd92f15d618fa43b18a04fcfec1014fd1db7d33ec"),
            "Fold_1/test.txt": (FOLD, "8b881f708c4b1adf19f33d0d0366a18c767f5474276e33ba10560b3d6538d5eb"),
        },
        read_narrative_frames,
    ),
}
NAMED_SETS["gwsd-people"] = replace(NAMED_SETS["gwsd"], read=partial(read_gwsd, with_people=True))


def cache_folder() -> Path:
    if folder := os.environ.get("STANCE_DATA"):
        return Path(folder)
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / usual) / "stance"


def named_table(name: str | None, with_votes: bool) -> Table:
    """The sample, for no name. Upstream's own columns are hidden, and are there for flags such as --skip."""
    if name is None:
        name, records = "the sample", sample_records()
    else:
        data_set, folder = NAMED_SETS[name], cache_folder() / name.removesuffix("-people")  # the same file as gwsd
        note(f"{name}: {data_set.credit}")
        fetch(data_set, folder)
        records = data_set.read(folder)
    lines = []
    for number, record in enumerate(records, 1):
        cells = record if with_votes else {column: record.get(column, "") for column in COLUMNS}
        lines.append(Line(number, f"{name} row {number}", [cells]))
    table = record_table(name, lines.__iter__)
    return table.hiding(i for i, own in enumerate(table.header) if own not in (*COLUMNS, "votes", "annotators"))


def fetch(data_set: NamedSet, folder: Path) -> None:
    """Download what the cache lacks. Nothing is written until every file has arrived and is right."""
    urls = {
        file: f"{HOST}/{PurePosixPath(data_set.commit, place, file)}" for file, (place, _) in data_set.files.items()
    }
    arrived = {}
    for file, (_, checksum) in data_set.files.items():
        if (folder / file).exists():
            if hashlib.sha256((folder / file).read_bytes()).hexdigest() != checksum:
                raise InputError(f"{folder / file} is not upstream's file: its SHA-256 differs. Remove it and retry")
            continue
        try:
            with urllib.request.urlopen(urls[file], timeout=TIMEOUT_SECONDS) as response:
                arrived[file] = response.read(MAX_BYTES)
            if hashlib.sha256(arrived[file]).hexdigest() != checksum:
                raise OSError("what arrived is incomplete or changed: its SHA-256 differs")
        except (OSError, http.client.HTTPException) as error:
            by_hand = "".join(f"\n  {url} as {folder / file}" for file, url in urls.items())
            raise InputError(f"cannot download {file} ({error}). Try again, or save by hand:{by_hand}") from error
    for file, content in arrived.items():
        with replacing(folder / file) as scratch:
            scratch.write_bytes(content)


NOTICE = (
    "the sample is synthetic and model-labelled: it shows that the pipeline works, and is no evidence for the paper"
)
LABELS = ("pro", "against", "neutral", "not-about")
SIZES = {"train": 360, "val": 120, "test": 120}
SHARE_OF_BANK = {"train": slice(0, 20), "val": slice(20, 26), "test": slice(26, 32)}  # no sentence is in two


def sentence_bank() -> dict[str, list[str]]:
    return tomllib.loads(files("stance.tables").joinpath("sample.toml").read_text(encoding="utf-8"))


def sample_records() -> Records:
    """Synthetic and model-labelled, with simulated votes."""
    bank = sentence_bank()
    chance = random.Random(0).random  # the one method whose sequence Python promises to keep

    def pick(options: list[str], count: int) -> list[str]:
        return sorted(options, key=lambda _: chance())[:count]

    for split, size in SIZES.items():
        for number in range(size):
            label, [plan] = LABELS[number % 4], pick(bank["plans"], 1)
            stance = pick(bank[label][SHARE_OF_BANK[split]], 4)
            other = "neutral" if label != "neutral" else pick(["pro", "against"], 1)[0]
            mixed = chance() < 0.3  # a mixed document has one sentence of another stance, and splits the voters
            if mixed:
                stance[-1] = pick(bank[other][SHARE_OF_BANK[split]], 1)[0]
            opening = pick(bank["background"], 5 if chance() < 0.6 else 1)  # five fill the preset's whole input
            text = " ".join(opening + stance).format(plan=plan, Plan=plan[0].upper() + plan[1:])

            votes = {}
            for voter in ("simulated-1", "simulated-2", "simulated-3"):
                slips, swayed = chance() < 0.2, mixed and chance() < 0.3
                votes[voter] = pick(list(LABELS), 1)[0] if slips else other if swayed else label
            id, query = f"synthetic-{split}-{number:03}", f"Should the town adopt {plan}?"
            yield {"id": id, "query": query, "text": text, "split": split, "votes": votes}
