"""A long list of byte strings that is quick to thin out and to copy."""

from collections.abc import Iterator

import numpy as np

_PIECE = 2048  # blobs that are joined at a time


class Blobs:
    """Byte strings by place; an empty one stands for none.

    Each stays in the slot where it was put, and only the table from places to slots is rearranged.
    Moving a million Python objects would take a quarter of a second.
    """

    def __init__(self, items: list[bytes] | None = None, slots: np.ndarray | None = None) -> None:
        self._items = items or []
        self._use(np.arange(len(self._items), dtype=np.int32) if slots is None else slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, place: int) -> bytes:
        return self._items[self._slot_of[place]]

    def __setitem__(self, place: int, blob: bytes) -> None:
        self._items[self._slot_of[place]] = blob

    def __reduce__(self) -> tuple[type, tuple[list[bytes], np.ndarray]]:
        return Blobs, (self._items, self._slots)

    def at(self, places: np.ndarray | slice) -> list[bytes]:
        return list(map(self._items.__getitem__, self._slots[places].tolist()))

    def pieces(self) -> Iterator[list[bytes]]:
        """All the blobs in order, a few at a time."""
        return (self.at(slice(start, start + _PIECE)) for start in range(0, len(self), _PIECE))

    def first(self, n_places: int) -> "Blobs":
        """A copy of the first places, which later changes do not reach."""
        return Blobs(self._items.copy(), self._slots[:n_places].copy())

    def clear(self, places: np.ndarray) -> None:
        for slot in self._slots[places].tolist():
            self._items[slot] = b""

    def keep(self, places: np.ndarray, room: int) -> None:
        """Move these places to the front, and follow them with empty ones up to `room`."""
        is_dropped = np.ones(len(self), bool)
        is_dropped[places] = False
        self.clear(is_dropped)
        n_slots = max(room, len(self._items))
        self._items += [b""] * (n_slots - len(self._items))
        kept, is_free = self._slots[places], np.ones(n_slots, bool)
        is_free[kept] = False
        self._use(np.concatenate([kept, is_free.nonzero()[0][: room - len(kept)]], dtype=np.int32))

    def _use(self, slots: np.ndarray) -> None:
        self._slots, self._slot_of = slots, slots.data  # a memoryview is quicker to index
