"""Waits that Ctrl-C always ends.

Python acts on a signal only when the main thread runs. A signal does not wake that thread if it
comes just before a wait begins, or if another thread receives it. So these wake up now and then.
"""

import contextlib
import math
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

_T = TypeVar("_T")
_NAP_SECONDS = 0.1


def wait_for_any(futures: Sequence[Future[Any]], timeout: float = math.inf) -> None:
    """Return once one is finished, or raise TimeoutError."""
    deadline = time.monotonic() + timeout
    while not any(future.done() for future in futures):
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        wait(futures, min(left, _NAP_SECONDS), FIRST_COMPLETED)


def result_of(future: Future[_T]) -> _T:
    """Uses only the future's own methods, so that one from a Dask client will do."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            return future.result(_NAP_SECONDS)
    return future.result()
