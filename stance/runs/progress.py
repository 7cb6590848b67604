"""What training shows as it goes."""

import time

import numpy as np

from stance.console import duration, note, progress_bar
from stance.training.log import EpochLog
from stance.training.loop import State

TIMED_STEPS = 8


def show_epoch(line: EpochLog) -> None:
    machines = f"  a machine's vote weighs {line['machine_weight']:g}" if "machine_weight" in line else ""
    note("epoch {epoch}  step {step}  train loss {train_loss:.4f}  val loss {val_loss:.4f}".format(**line) + machines)


class StepBar:
    """A bar with the loss and the time left, and a line for each epoch."""

    def __init__(self, done: int, total: int, study_size: float | None) -> None:
        """`study_size` is all of a study's work, as a multiple of this run's steps. Its first run gives it."""
        self.done, self.total, self.study_size = done, total, study_size
        self.began, self.bar = time.monotonic(), progress_bar("training", total, "step", done)

    def show(self, state: State) -> None:
        timed = min(TIMED_STEPS, self.total - self.done)
        if self.study_size and state.step == self.done + timed:
            seconds = (time.monotonic() - self.began) / timed * (self.study_size * self.total - state.step)
            self.bar.clear()
            note(f"at the rate of these {timed} steps, expect the study to take {duration(seconds)}")
        if state.just_validated:
            self.bar.clear()
            show_epoch(state.log[-1])
        else:
            self.bar.set_postfix_str(f"loss {np.mean(state.losses[-20:]):.3f}", refresh=False)
        self.bar.update()

    def close(self) -> None:
        self.bar.close()
