"""Holding a signal back until training can be saved."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stance.console import shows_progress


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C, SIGTERM and SIGHUP in the list, so that the step can end and be saved. A second Ctrl-C doesn't wait.

    Afterwards the process has its own handlers back, and they hear of the signals that they missed.
    """
    caught: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)
        if shows_progress() and len(caught) == 1:
            with suppress(OSError):  # not print, which a signal may have interrupted
                os.write(2, b"\nstopping when this step ends; Ctrl-C again stops at once\n")

    before = {number: signal.signal(number, defer) for number in signals_to_defer()}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number, handler in before.items():
            if number in caught and callable(handler) and handler is not signal.default_int_handler:
                handler(number, None)


def signals_to_defer() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, the run goes on
        numbers.append(signal.SIGHUP)
    # A handler that was not set from Python is None, and could not be put back.
    return [number for number in numbers if signal.getsignal(number) is not None]
