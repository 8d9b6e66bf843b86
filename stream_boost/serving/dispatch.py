"""A stream in which events and labels are mixed, as `run` and Beam read it, to a LiveModel."""

from typing import Any

from stream_boost.serving.join import DuplicateError, identifier
from stream_boost.serving.live import Decision, LiveModel


def dispatch(
    live: LiveModel, x: dict[Any, Any] | None, label: Any, id: Any, t: Any, incumbent: Any = None
) -> Decision | None:
    """Take an event, or with no `x` a label. Return the decision, if an event was scored.

    An event that comes again with a label only delivers that label. A record that brings nothing
    new raises DuplicateError.
    """
    if x is not None and (label is None or id is None or id not in live):
        return live.score(x, id, t, label, incumbent)
    outcome = live.label(id, label, t)
    if outcome == "repeated":
        raise DuplicateError(f"duplicate: id {identifier(id)!r} already has this label")
    if outcome == "unmatched" and x is not None:  # by `t` the id is forgotten, so the event is new
        return live.score(x, id, t, None, incumbent)
    return None
