import os
import socket
import threading
import warnings
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from stance.cli import main
from stance.console import InputWarning
from stance.paper import kernels
from tests.helpers import (
    ROOT,
    assert_names_only_its_own_flags,
    snapshot,
    tiny_flags,
    tiny_model,
    tiny_rows,
    write_jsonl,
)

os.environ["COLUMNS"] = "1000"  # tables fit the screen, and under xdist that would be 80 wide

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores, and threads that wait for each other crawl
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

os.environ["PYTHONPATH"] = str(ROOT)  # for the processes that tests start, none of which runs in the checkout
SHARED = os.environ.get("STANCE_SHARED") and Path(os.environ["STANCE_SHARED"]).absolute()
if SHARED:
    os.environ["STANZA_RESOURCES_DIR"] = os.path.abspath(os.environ.get("STANZA_RESOURCES_DIR", SHARED / "stanza"))


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that no worker waits for it at the end."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """For the fixtures that outlive a test. The working directory may hold a user's own ckpt/."""
    with chdir(tmp_path_factory.mktemp("session")):
        yield


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(params=[False, True], ids=["plain", "as-on-amd"])
def each_processor(request, monkeypatch):
    """Without and with what AMD's AVX-512 switches on: convolutions, filler, packed layers, and products in bf16."""
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", request.param)
    return request.param


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which the repository may not hold."""
    if not SHARED:
        (pytest.fail if os.environ.get("STANCE_REQUIRE_SHARED") else pytest.skip)("STANCE_SHARED is not set")
    return SHARED


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def still_model(tmp_path_factory):
    """With no dropout."""
    return tiny_model(tmp_path_factory.mktemp("still"), dropout=0.0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "data.jsonl", tiny_rows())


@pytest.fixture(scope="session")
def flags(model, data):
    return tiny_flags(model, data)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, flags):
    out = tmp_path_factory.mktemp("trained") / "ckpt"
    assert main(["train", *map(str, flags), "--chunk", "--out", str(out)]) == 0
    return out


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        result = Result(main(list(map(str, arguments))), *capsys.readouterr())
        assert result.status == status, result.err
        assert_names_only_its_own_flags(arguments, result.err)
        return result

    return run


@pytest.fixture
def refused(run, tmp_path):
    """Run a command that must exit with 2 and one message, and change nothing in tmp_path. Returns the message."""

    def refused(*arguments):
        before = snapshot(tmp_path)
        result = run(*arguments, status=2)
        assert snapshot(tmp_path) == before and result.out == "" and result.err.count("error: ") == 1
        return result.err.partition("error: ")[2]

    return refused


@pytest.fixture
def no_network(monkeypatch):
    def connect(*arguments):
        pytest.fail(f"tried the network: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket, "getaddrinfo", connect)


@pytest.fixture
def warned():
    """The text of our warnings so far."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield lambda: "\n".join(str(warning.message) for warning in caught if warning.category is InputWarning)


@pytest.fixture
def serve(monkeypatch):
    """Start a server on loopback whose `answer(path)` gives a status, headers and a body. Returns its address."""
    servers = []

    def serve(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                status, headers, body = answer(self.path)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                return body

            def do_GET(self):
                self.wfile.write(self.do_HEAD())

            def log_message(self, *_):
                """Keep standard error for the product's messages."""

        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
