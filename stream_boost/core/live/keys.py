"""A hash table from 64-bit keys to places in an array, at a few bytes a key.

Keys are digests, and so already well scattered. The table holds only places; their owner holds the
keys. It is never stored, since it can be built again from those.
"""

import numpy as np

from stream_boost.core.jit import inner, kernel

NO_KEY = 0
NOWHERE = -1


def key_table(keys: np.ndarray, room: int) -> np.ndarray:
    """With the places of `keys`, and at most half full when it has `room` of them."""
    table = np.full(2 << room.bit_length(), NOWHERE, np.int32)
    _add_all(table, np.ascontiguousarray(keys))
    return table


@inner
def cell_of(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """The cell that has the key's place, or else the free one that it should get."""
    cell = key & (len(table) - 1)
    while table[cell] != NOWHERE and keys[table[cell]] != key:
        cell = (cell + 1) & (len(table) - 1)
    return cell


@kernel
def place_of(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    return table[cell_of(table, keys, key)]


@kernel
def _add_all(table: np.ndarray, keys: np.ndarray) -> None:
    for place in range(len(keys)):
        if keys[place] != NO_KEY:
            table[cell_of(table, keys, keys[place])] = place
