"""A binary heap of (key, tag) pairs in two arrays, for kernels. Both calls return the new size."""

from .arrays import Array
from .jit import inlined


@inlined
def _rise(keys: Array, tags: Array, hole: int, key: float, tag: int) -> None:
    while hole:
        parent = (hole - 1) >> 1
        if keys[parent] < key or (keys[parent] == key and tags[parent] <= tag):
            break
        keys[hole], tags[hole] = keys[parent], tags[parent]
        hole = parent
    keys[hole], tags[hole] = key, tag


@inlined
def push(keys: Array, tags: Array, size: int, key: float, tag: int) -> int:
    _rise(keys, tags, size, key, tag)
    return size + 1


@inlined
def pop(keys: Array, tags: Array, size: int) -> int:
    """Drop the least pair, which is at index 0."""
    size -= 1
    hole, child = size - size, 1
    while child < size:  # the last pair belongs near the bottom, so sink all the way and then rise
        left, right = keys[child], keys[child + 1]
        child += (right < left) | ((right == left) & (tags[child + 1] < tags[child]))
        keys[hole], tags[hole] = keys[child], tags[child]
        hole, child = child, 2 * child + 1
    _rise(keys, tags, hole, keys[size], tags[size])
    return size
