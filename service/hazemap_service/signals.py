"""Ending a command in order on Ctrl-C or SIGTERM."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT_SECONDS = 0.01
_HAS_TIMER = hasattr(signal, "setitimer")


@contextmanager
def stoppable(status: int | None = None) -> Iterator[None]:
    """Either signal unwinds the block, which ends workers and hands back a lease. It exits with 128 + the signal.

    The interrupt is raised wherever the main thread is. A library may turn it into an error of its own, which a run
    would report and survive, and a finaliser drops it. So whatever follows the signal counts as the stop, and a timer
    interrupts again if the program goes on.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        if not received:
            received.append(number)
            logging.disable()
            sys.unraisablehook = lambda _: None
            if _HAS_TIMER:
                before[signal.SIGALRM] = signal.signal(signal.SIGALRM, interrupt)
                signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS, _REPEAT_SECONDS)
        elif sys.exception() and number != signal.SIGINT:
            return  # only a second Ctrl-C cuts the cleaning up short
        raise KeyboardInterrupt

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.getsignal(number) for number in heeded}
    try:
        for number in heeded:
            signal.signal(number, interrupt)
        yield
    except BaseException:
        if not received:
            raise
        sys.exit(128 + received[0] if status is None else status)
    finally:
        if received and _HAS_TIMER:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)
