"""python -m tests.faults SIGNAL POINT N COMMAND...: run a command that is sent a signal at its Nth visit to a point.

State is saved after every third step, as a long epoch would save it every few minutes.
"""

import os
import signal
import sys
from itertools import count

from stance.cli import main
from stance.paper import loop
from stance.runs import run

POINTS = {
    "step": (loop, "add_gradient"),
    "validation": (loop, "validation_loss"),
    "mid-save": (run, "save_file"),
    "before-weights": (run, "save_weights"),
    "before-finish": (run.Run, "finish"),
}

if __name__ == "__main__":
    name, point, nth, *command = sys.argv[1:]
    (module, attribute), visits, steps = POINTS[point], count(1), count(1)
    original = getattr(module, attribute)

    def faulty(*arguments):
        if next(visits) == int(nth) and os.environ.get("RANK", "1") == "1":
            if point == "mid-save":
                original(*arguments)
                os.truncate(arguments[1], 1000)
            os.kill(os.getpid(), getattr(signal, name))
        return original(*arguments)

    setattr(module, attribute, faulty)
    update = loop.add_gradient

    def timed(*arguments):
        run.SAVE_EVERY_SECONDS = 0 if next(steps) % 3 == 0 else 300
        return update(*arguments)

    loop.add_gradient = timed
    sys.exit(main(command))
