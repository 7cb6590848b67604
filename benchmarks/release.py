"""Training steps of this checkout against another's, in turn, and how far their weights end apart.

Give train.py's flags after --other, as in: python -m benchmarks.release --other ../old --data gwsd --approach soft
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from safetensors.torch import load_file

from benchmarks.common import median_and_spread, run_python

# It needs nothing of either checkout but train.py, so it times the optimiser's steps from inside torch.
TIMED = """
import runpy, sys, time
from torch.optim.optimizer import register_optimizer_step_post_hook
ends = []
register_optimizer_step_post_hook(lambda *_: ends.append(time.perf_counter()))
sys.path.insert(0, sys.argv.pop(1))
try:
    runpy.run_path(sys.path[0] + "/train.py", run_name="__main__")
finally:
    print((ends[-1] - ends[2]) / (len(ends) - 3))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--other", required=True, help="the other checkout")
    parser.add_argument("--steps", type=int, default=25, help="in a round; the first three are not timed")
    parser.add_argument("--rounds", type=int, default=2)
    options, flags = parser.parse_known_args()
    flags += ["--max-steps", str(options.steps), "--epochs", "1"]

    seconds: dict[str, list[float]] = {".": [], options.other: []}
    with tempfile.TemporaryDirectory() as folder:
        weights = {}
        for number in range(options.rounds):
            for side, checkout in enumerate(seconds):
                out = Path(folder, f"{side}-{number}")
                seconds[checkout].append(
                    float(run_python("-c", TIMED, checkout, *flags, "--out", out).output.split()[-1])
                )
                weights[checkout] = out / "model.safetensors"
        ours, theirs = map(load_file, weights.values())
        apart = max((ours[name] - theirs[name]).abs().max().item() for name in ours)

    for checkout, times in seconds.items():
        print(f"{checkout}: {median_and_spread([1000 * time for time in times])} ms a step")
    now, before = map(statistics.median, seconds.values())
    print(f"{before / now:.2f} times as fast; the weights differ by at most {apart:.1e}")


if __name__ == "__main__":
    main()
