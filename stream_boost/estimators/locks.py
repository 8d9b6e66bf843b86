"""How threads, and a fork, take turns with a model that is learning."""

import itertools
import os
import threading
import time
import weakref

import stream_boost.core.jit  # noqa: F401 - its own fork handler must run after the one below

_PAUSE = 2e-4  # seconds, for a waiting thread to wake


class Locks:
    """Whoever reads or changes the model holds `model`.

    A batch holds `batch` throughout, to keep other learners out, and `model` only for each run of
    events. Python's locks keep no queue, so a reader first says that it `is_waiting`.
    """

    def __init__(self) -> None:
        self.renew()
        _ALL[next(_SERIALS)] = self

    def renew(self) -> None:
        self.model, self.batch = threading.RLock(), threading.RLock()
        self.is_waiting = self.is_in_batch = False

    def let_others_in(self) -> None:
        if self.is_waiting:
            time.sleep(_PAUSE)


_SERIALS = itertools.count()  # oldest first, as a booster's locks come before its members'
_ALL: weakref.WeakValueDictionary[int, Locks] = weakref.WeakValueDictionary()
_forking = threading.local()


def _hold_all() -> None:
    """A child has no other threads to finish an event, so a fork waits until none is under way."""
    _forking.held = []
    for locks in filter(None, (reference() for reference in _ALL.valuerefs())):
        locks.is_waiting = True
        locks.model.acquire()
        _forking.held.append(locks.model)
        locks.is_waiting = False


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _renew_all() -> None:
    for locks in _ALL.values():
        locks.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_renew_all)
