"""`label` in int8, from start-up to the finished file, against the bare model on token ids that are ready and sorted.

Each has one thread and is timed by its CPU time. They run side by side, so a busy machine slows both alike.
"""

import json
import os
import resource
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import cycle, islice

import torch

from benchmarks.speed.setting import Row, documents_of, quick_predictor
from stance.paper.documents import Document


def childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def speeds(options: Namespace) -> Iterator[Row]:
    return (speed_of(model, options) for model in options.models)


def speed_of(model: str, options: Namespace) -> Row:
    corpus, threads = options.keep / "corpus.jsonl", torch.get_num_threads()
    predictor = quick_predictor(model, options.sentences, options).reconfigured({"precision": "int8"})
    sentences = islice(cycle(documents_of(options.sentences, "train")), options.rows)
    documents = [Document(str(n), own.query, f"{own.text} {n}") for n, own in enumerate(sentences)]  # none repeats
    corpus.write_text("".join(json.dumps({"query": own.query, "text": own.text}) + "\n" for own in documents))
    passages, before = predictor.encode(documents), childrens_seconds()

    command = [sys.executable, "-m", "stance", "label", predictor.folder, corpus, "--device=cpu", "--precision=int8"]
    (out := options.keep / "labelled.csv").unlink(missing_ok=True)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*command, "--quiet", "--out", out], env=environment, stdout=subprocess.DEVNULL) as child:
        torch.set_num_threads(1)
        began = time.process_time()
        predictor.read(predictor.heads[0], passages)
        bare = time.process_time() - began
        torch.set_num_threads(threads)
    assert child.returncode == 0
    whole = childrens_seconds() - before
    return {
        "Model": model,
        "Sentences": f"{options.rows:,}",
        "`label`": f"{whole:.1f} s",
        "The bare model": f"{bare:.1f} s",
        "Share of its speed": f"{bare / whole:.2f}",
    }
