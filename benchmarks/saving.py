"""python -m benchmarks.saving FLAGS...: run train.py, and print its time, its peak memory and what saving cost."""

import resource
import sys
import time
from typing import Any

from benchmarks.common import MEGABYTE


def main() -> int:
    began = time.perf_counter()
    from stance.cli import main as cli
    from stance.commands.training import open_run

    save_state, saves = open_run.save_state, []

    def timed(*arguments: Any, **options: Any) -> None:
        before = time.perf_counter()
        save_state(*arguments, **options)
        saves.append(time.perf_counter() - before)

    open_run.save_state = timed
    status = cli.main(["train", *sys.argv[1:]])
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE
    print(f"{seconds:.0f} s, {peak:,.0f} MB; {len(saves)} saves: {sum(saves):.1f} s, {sum(saves) / seconds:.1%}")
    return status


if __name__ == "__main__":
    sys.exit(main())
