"""Starting worker processes out of the reach of Ctrl-C."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def interrupts_blocked() -> Iterator[None]:
    """Workers that start in here never see Ctrl-C, which a terminal sends to all: this process ends them in order."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # or its start would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
