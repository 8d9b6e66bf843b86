"""A file's arrays, end to end. They are streamed, so that a large state is never held twice."""

import math
from typing import IO

import numpy as np

from stream_boost.core.blobs import Blobs

DTYPES = {"|b1", "|u1", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}

_LENGTH = np.dtype("<u4")
_BLOBS_A_READ = 2048


class ArrayWriter:
    """Gives each array its offset now, and writes them all later."""

    def __init__(self) -> None:
        self.size = 0
        self._parts: list[np.ndarray | Blobs] = []

    def add_array(self, array: np.ndarray) -> int:
        offset = self.size
        self._parts.append(array)
        self.size += array.nbytes
        return offset

    def add_blobs(self, blobs: Blobs) -> int:
        """Their lengths, and then their bytes."""
        by_piece = [np.fromiter(map(len, piece), _LENGTH) for piece in blobs.pieces()]
        offset = self.add_array(lengths := np.concatenate([np.zeros(0, _LENGTH), *by_piece]))
        self._parts.append(blobs)
        self.size += int(lengths.sum())
        return offset

    def write_to(self, file: IO[bytes]) -> None:
        for part in self._parts:
            if isinstance(part, Blobs):
                file.writelines(map(b"".join, part.pieces()))
            else:
                file.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)


class ArrayReader:
    """Reads in order, so that no bytes can be claimed, and copied, twice."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def array(self, dtype: str, shape: list[int], offset: int) -> np.ndarray:
        if dtype not in DTYPES or offset != self._position or min(shape, default=0) < 0:
            raise ValueError("an array is misdescribed")
        data = self._read(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(shape).copy()

    def blobs(self, count: int, offset: int) -> Blobs:
        lengths, items = self.array(_LENGTH.str, [count], offset), []
        for first in range(0, count, _BLOBS_A_READ):
            ends = lengths[first : first + _BLOBS_A_READ].cumsum().tolist()
            data = self._read(ends[-1])
            items += [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return Blobs(items)

    def _read(self, size: int) -> bytes:
        self._position += size
        if self._position > self._size:
            raise ValueError("an array is misdescribed")
        return self._file.read(size)
