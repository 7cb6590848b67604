"""The time and the peak memory of a child process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the unit of ru_maxrss


@dataclass(frozen=True)
class Finished:
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def run_python(*arguments: object, environment: dict[str, str] | None = None) -> Finished:
    """In a process of its own, so that its start-up and its peak memory are its own too."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{arguments} failed:\n{errors.read()[-3000:]}")
        return Finished(seconds, usage.ru_maxrss / MEGABYTE, output.read())
