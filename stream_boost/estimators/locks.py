"""How threads, and a fork, take turns with a model that is learning."""

import itertools
import os
import threading
import weakref

import stream_boost.core.jit  # noqa: F401 - its own fork handler must run after the one below


class Locks:
    """A learner holds `learning` for its whole call, and `model` while it changes anything.

    Everyone else takes `turn` and then `model`. Python's locks keep no queue, so between its steps
    a long call waits for `turn`, which lets in whoever is waiting for `model`.
    """

    def __init__(self) -> None:
        self.renew()
        _ALL[next(_SERIALS)] = self

    def renew(self) -> None:
        self.learning, self.turn, self.model = (threading.RLock() for _ in range(3))

    def let_others_in(self) -> None:
        with self.turn:
            pass


_SERIALS = itertools.count()  # oldest first, as a booster's locks come before its members'
_ALL: weakref.WeakValueDictionary[int, Locks] = weakref.WeakValueDictionary()
_forking = threading.local()


def _hold_all() -> None:
    """A child has no other threads to finish an event, so a fork waits until none is under way."""
    _forking.held = []
    for locks in filter(None, (reference() for reference in _ALL.valuerefs())):
        for lock in (locks.turn, locks.model):
            lock.acquire()
            _forking.held.append(lock)


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _renew_all() -> None:
    for locks in _ALL.values():
        locks.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_renew_all)
