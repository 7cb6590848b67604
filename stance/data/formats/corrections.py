"""Work that was stored from a file which releases up to 1.2.0 misread needs that misreading again, to go on.

Each rule that changed what a readable file gives asks `is_corrected` first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CORRECTED = ContextVar("corrected", default=True)
is_corrected = CORRECTED.get


@contextmanager
def as_earlier_releases() -> Iterator[None]:
    token = CORRECTED.set(False)
    try:
        yield
    finally:
        CORRECTED.reset(token)
