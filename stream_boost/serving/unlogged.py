"""Work that a journal does again gave its warnings the first time."""

import contextlib
import logging
import threading
from collections.abc import Iterator

_this_thread = threading.local()


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    """Other threads still log."""
    logging.getLogger("stream_boost").addFilter(_is_news)  # added once, and never taken away
    _this_thread.is_replaying = True
    try:
        yield
    finally:
        _this_thread.is_replaying = False


def _is_news(record: logging.LogRecord) -> bool:
    return not getattr(_this_thread, "is_replaying", False)
