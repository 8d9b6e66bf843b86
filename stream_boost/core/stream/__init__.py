"""Stream models in arrays: members that learn event by event, and the blend of their opinions."""

# Importing a kind of member is what lets a model file name it.
from stream_boost.core.stream import linear, neighbours, online, runs, window  # noqa: F401
