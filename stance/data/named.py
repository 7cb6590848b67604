"""Public data sets by name, read from their authors' own files at a pinned commit."""

import csv
import hashlib
import http.client
import io
import os
import sys
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from stance.console import InputError, note
from stance.data.formats.cells import as_label
from stance.data.formats.columns import known_names, named
from stance.data.formats.folders import read_split_files
from stance.data.formats.reading import read_rows
from stance.data.formats.reshaping import skip_lines, split_pattern
from stance.data.formats.rows import SKIPPED, Line, Row, Source, Table, Vote
from stance.data.formats.tables import read_table
from stance.files import read_json, read_text, replacing
from stance.paper.documents import squeeze
from stance.settings import Reading

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30
MAX_BYTES = 20_000_000  # the largest file has under 2 MB

FRAME_QUESTIONS = {  # the six well-balanced questions of the Narrative Frames codebook
    "re2": "Does the story suggest a solution(s) to the issue/problem?",
    "re5": "Does the story suggest that the issue/problem requires urgent action?",
    "hi1": 'Does the story provide a human example or a "human face" on the problem/issue?',
    "co2": "Does one party/individual/group/country reproach another?",
    "co3": "Does the story refer to two sides or more than two sides of the problem or issue?",
    "ec1": "Is there a mention of financial losses or gains now or in the future?",
}


def read_gwsd(folder: Path, skip: list[str], with_people: bool = False) -> Source:
    """Rows whose sent_id starts with 's' are attention checks. Upstream has a test set and no validation set."""
    settings = Reading(query="Climate change is a serious concern", ignore_columns=["sent_id"], skip=skip)
    table, _, _ = skip_lines(read_table(folder / "GWSD.tsv", settings.encoding, known_names(settings)), ["sent_id=s*"])
    held_out = dict(
        zip((line.number for line in table.lines), table.column(table.header.index("in_held_out_test")), strict=True)
    )
    source = read_rows(table, settings)
    rows = [row._replace(split="test" if held_out[row.line or 0] == "True" else "train") for row in source.rows]
    return replace(source, rows=with_workers(rows, table) if with_people else rows)


def with_workers(rows: list[Row], table: Table) -> list[Row]:
    """A column of votes is one worker within a round and batch. A worker's second vote on a sentence is dropped."""
    cells = {line.number: dict(zip(table.header, line.cells, strict=False)) for line in table.lines}
    signed, seen = [], set()
    for row in rows:
        line, votes = cells[row.line or 0], []
        for slot in range(8):
            worker, label = f"round{line['round']}_batch{line['batch']}_worker{slot}", as_label(line[f"worker_{slot}"])
            if label and not row.no_vote and (worker, squeeze(row.text)) not in seen:
                votes.append(Vote(label, worker))
                seen.add((worker, squeeze(row.text)))
        signed.append(row._replace(votes=tuple(votes)))
    return signed


def read_lewidi(name: str, folder: Path, skip: list[str]) -> Source:
    names = {"train": "train", "val": "dev", "test": "test"}
    files = {split: folder / f"{name}_{part}.json" for split, part in names.items()}
    return read_split_files(files, Reading(skip=skip))


def read_narrative_frames(folder: Path, skip: list[str]) -> Source:
    """A row for each article and question, in the splits of upstream's first fold. A vote of -1 is no vote."""
    path = folder / "articles_metadata.tsv"
    # Not our own reader, which trims each cell: stored runs have the fingerprint of the untrimmed texts.
    articles = csv.DictReader(io.StringIO(read_text(path, "utf-8")), delimiter="\t")
    header = list(articles.fieldnames or [])
    table = Table(path.name, header, [Line(0, "", [article[name] for name in header]) for article in articles])
    named(table, [split_pattern(rule)[0] for rule in skip], "skip")
    _, skipped, matched = skip_lines(table, skip)
    skipped_ids = {line.cells[header.index("ID")] for line in skipped}
    answers = read_json(folder / "full_annotations.json")
    splits = {
        line.partition("\t")[0]: split
        for split, name in {"train": "train", "val": "dev", "test": "test"}.items()
        for line in read_text(folder / "Fold_1" / f"{name}.txt", "utf-8").split("\n")
    }
    rows = []
    for id, text in zip(table.column(header.index("ID")), table.column(header.index("text")), strict=True):
        no_vote = SKIPPED if id in skipped_ids else ""
        for key, question in FRAME_QUESTIONS.items():
            votes = tuple(Vote(as_label(vote)) for vote in answers[id][key][1] if vote != -1)
            rows.append(Row(f"{id}-{key}", question, text, votes, splits[id], f"{path} article {id}", no_vote))
    columns = {path.name: {"id": ["ID"], "text": ["text"]}, "full_annotations.json": {"votes": list(FRAME_QUESTIONS)}}
    return Source(rows, columns, skipped_by=frozenset(matched))


@dataclass(frozen=True)
class NamedSet:
    credit: str
    commit: str  # owner/repository/commit
    files: dict[str, tuple[str, str]]  # place in the cache -> upstream's folder, and the file's SHA-256
    read: Callable[[Path, list[str]], Source]  # from its folder, and the rules of --skip on its own columns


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


def is_named_set(data: str | None) -> bool:
    """A user's own file or folder wins over a name that release 1.0.0 did not have."""
    if data not in NAMED_SETS:
        return False
    return data in ("gwsd", "hs-brexit", "narrative-frames") or not Path(data).exists()


def cache_folder() -> Path:
    if folder := os.environ.get("STANCE_DATA"):
        return Path(folder)
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / usual) / "stance"


def read_named(name: str, skip: list[str]) -> Source:
    data_set, folder = NAMED_SETS[name], cache_folder() / name.removesuffix("-people")  # the same file as gwsd
    note(f"{name}: {data_set.credit}")
    fetch(data_set, folder)
    return data_set.read(folder, skip)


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
