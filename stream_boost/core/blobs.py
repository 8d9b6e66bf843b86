"""A long list of byte strings that is quick to thin out and to copy."""

import array
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

_PIECE = 2048  # blobs that are joined at a time
_EMPTY = 0  # the slot of every place that has no blob


class Blobs:
    """Byte strings by place; an empty one stands for none.

    Each stays in the slot where it was put until another takes that slot, and only the table from
    places to slots is rearranged. Moving a million Python objects would take a quarter of a second.
    """

    def __init__(self, blobs: Iterable[bytes] = ()) -> None:
        # Unlike a list, an array is not walked by the garbage collector.
        self._items = np.fromiter(itertools.chain([b""], blobs), object)
        self._free = array.array("i")
        self._use(np.arange(1, len(self._items), dtype=np.int32))

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, place: int) -> bytes:
        return self._items[self._slot_of[place]]

    def __setitem__(self, place: int, blob: bytes) -> None:
        slot = self._slot_of[place] or self._take_slot()
        self._items[slot], self._slot_of[place] = blob, slot

    def __reduce__(self) -> tuple[type, tuple[list[bytes]]]:
        return Blobs, (self.at(slice(None)),)

    def at(self, places: np.ndarray | slice) -> list[bytes]:
        return self._items[self._slots[places]].tolist()

    def pieces(self) -> Iterator[list[bytes]]:
        """All the blobs in order, a few at a time."""
        return (self.at(slice(start, start + _PIECE)) for start in range(0, len(self), _PIECE))

    def first(self, n_places: int) -> "Blobs":
        """A copy of the first places, which later changes do not reach."""
        copy = Blobs()
        copy._items = self._items.copy()
        copy._use(self._slots[:n_places].copy())
        return copy

    def clear(self, places: np.ndarray) -> None:
        slots, self._slots[places] = self._slots[places], _EMPTY
        self._free.frombytes(slots[slots != _EMPTY].tobytes())

    def keep(self, places: np.ndarray, room: int) -> None:
        """Move these places to the front, and follow them with empty ones up to `room`."""
        is_dropped = np.ones(len(self), bool)
        is_dropped[places] = False
        self.clear(is_dropped)
        slots = np.full(room, _EMPTY, np.int32)
        slots[: len(places)] = self._slots[places]
        self._use(slots)

    def _take_slot(self) -> int:
        if not self._free:
            n_slots = len(self._items)
            self._items = np.concatenate([self._items, np.full(n_slots // 4 + 16, None)])
            self._free.extend(range(len(self._items) - 1, n_slots - 1, -1))
        return self._free.pop()

    def _use(self, slots: np.ndarray) -> None:
        self._slots, self._slot_of = slots, slots.data  # a memoryview is quicker to index
