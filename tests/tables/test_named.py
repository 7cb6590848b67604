import hashlib
import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import stance
from stance.recipes.settings import Settings
from stance.tables import named_sets as named
from stance.tables.corpus import load_corpus
from tests.helpers import INPUTS, ROOT, read_jsonl


@pytest.fixture
def cache(shared, monkeypatch, no_network):
    monkeypatch.setenv("STANCE_DATA", str(shared / "data"))
    return shared / "data"


@pytest.mark.parametrize(
    "name, documents, votes, ties, agreement",
    [
        ("gwsd", 2042, {"agrees": 6261, "disagrees": 3089, "neutral": 7050}, 202, [None, 0.3301, 0.5748]),
        ("narrative-economy.jsonl", 427, {"no": 529, "yes": 443}, 83, [None, 0.4614, 0.7329]),
        ("hs-brexit", 1120, {"0": 5851, "1": 869}, 84, [0.3474, 0.3475, 0.8530]),
    ],
)
def test_right_answers(cache, run, name, documents, votes, ties, agreement):
    found = json.loads(run("audit", name if name in named.NAMED_SETS else cache / name, "--json").out)
    assert (found["documents"], found["votes"], found["ties"]) == (documents, votes, ties)
    assert [
        found[key] and round(found[key], 4) for key in ("fleiss_kappa", "krippendorff_alpha", "agreement")
    ] == agreement


@pytest.mark.parametrize("name, file, queries", [("gwsd", "gwsd", 1), ("narrative-frames", "narrative-economy", 6)])
def test_upstreams_files_give_the_prepared_documents(cache, name, file, queries):
    ours, prepared = (
        {
            (d.query, d.key, tuple(sorted(d.labels)), d.split == "test")
            for d in load_corpus(Settings(data=data)).documents
        }
        for data in (name, str(cache / f"{file}.jsonl"))
    )
    assert prepared <= ours and len(ours) == queries * len(prepared)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a two-file set on loopback. `server.fault` spoils the second file."""
    content = (INPUTS / "clean.jsonl").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            fault = server.fault if self.path.endswith("b.jsonl") else None
            if fault == "stalled":
                return self.rfile.read(1)
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"partial": content[:100], "changed": content.upper()}.get(fault, content))

        def log_message(self, *_):
            """Keep standard error for the product's messages."""

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.fault = [], None
    checksum = hashlib.sha256(content).hexdigest()
    files = {"a.jsonl": ("", checksum), "sub/b.jsonl": ("up", checksum)}
    stand_in = replace(named.NAMED_SETS["gwsd"], files=files, read=lambda folder: read_jsonl(folder / "a.jsonl"))
    monkeypatch.setitem(named.NAMED_SETS, "gwsd", stand_in)
    monkeypatch.setattr(named, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(named, "TIMEOUT_SECONDS", 1)
    monkeypatch.setenv("STANCE_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once_with_its_citation_and_checked_each_time(server, run, refused, tmp_path):
    first = run("audit", "gwsd", "--json")
    assert "Luo, Card and Jurafsky" in first.err and "Licence" in first.err
    assert run("audit", "gwsd", "--json").out == first.out
    commit = named.NAMED_SETS["gwsd"].commit
    assert server.asked == [f"/{commit}/a.jsonl", f"/{commit}/up/sub/b.jsonl"]
    (tmp_path / "cache/gwsd/a.jsonl").write_text("edited")
    assert "SHA-256" in refused("audit", "gwsd")


@pytest.mark.parametrize("fault", ["missing", "partial", "changed", "stalled"])
def test_a_failed_download_leaves_nothing_and_says_where_the_files_go(server, refused, tmp_path, fault):
    server.fault = fault
    assert f"/up/sub/b.jsonl as {tmp_path / 'cache/gwsd/sub/b.jsonl'}" in refused("audit", "gwsd")


def test_gwsd_people_has_the_prepared_files_votes_under_upstreams_names(cache):
    ours, prepared = (
        load_corpus(Settings(data=data)).documents for data in ("gwsd-people", str(cache / "gwsd-people.jsonl"))
    )
    assert {d.key: sorted(d.labels) for d in ours} == {d.key: sorted(d.labels) for d in prepared}
    people = {person for document in ours for person in document.voters}
    assert len(people) == 400 and "round1_batch0_worker0" in people and stance.audit("gwsd")["annotators"] == {}


def test_md_agreement_and_a_folder_of_that_name(cache, tmp_path, monkeypatch):
    found = stance.audit("md-agreement")
    assert (found["documents"], round(found["krippendorff_alpha"], 4), len(found["annotators"])) == (
        10_753,
        0.3587,
        819,
    )
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/exports/doccano_per_user", "md-agreement")
    assert stance.audit("md-agreement")["documents"] == 10
