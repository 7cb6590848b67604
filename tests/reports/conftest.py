import shutil
from contextlib import chdir
from copy import deepcopy

import pytest

import stance
from tests.helpers import ROOT


@pytest.fixture(scope="session")
def stored_results(tmp_path_factory):
    """Of `baseline` and `soft`, in chunks, on three seeds."""
    with chdir(shutil.copytree(ROOT / "tests/format-1", tmp_path_factory.mktemp("stored") / "copy")):
        grid = {"approaches": ["baseline", "soft"], "chunking": ["yes"], "splitter": "rules"}
        return stance.study("data.jsonl", model="base", max_length=32, epochs=12, lr=0.005, quiet=True, **grid)


@pytest.fixture
def results(stored_results):
    return deepcopy(stored_results)
