"""Ctrl-C during training."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def catching_interrupt() -> Iterator[threading.Event]:
    """Let the first Ctrl-C set an event, so that the model can be saved. A second one aborts."""
    interrupt = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupt
        return

    def on_first(*_: object) -> None:
        interrupt.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, on_first)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, previous)
