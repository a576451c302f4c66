"""Holds back SIGTERM and Ctrl-C until the work in hand is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that collects those signals, and delivers the first when the block ends.

    A second Ctrl-C acts at once. Only the main thread receives signals, so elsewhere the list
    stays empty.
    """
    received: list[int] = []

    def collect(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, collect)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
        raise InterruptedError(f"stopped by {signal.Signals(received[0]).name}")
