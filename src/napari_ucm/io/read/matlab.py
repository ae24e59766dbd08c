"""A MATLAB 5 file, checked so that scipy cannot be sent after sizes that the file does not hold."""

import math
import struct
import zlib

from ...core.memory import free_memory

HEADER_BYTES, MATRIX, COMPRESSED = 128, 14, 15
LARGEST_TYPE, DEEPEST = 18, 32
CELL, STRUCT, OBJECT, SPARSE, LAST_NUMERIC = 1, 2, 3, 5, 15  # classes of arrays
COMPLEX = 1 << 11
RESERVED_TYPES = (0, 8, 10, 11)


def checked(content: bytes) -> bytes:
    """The file with its variables inflated. scipy trusts each size, and reads before zlib's checksum does.

    A damaged count of cells makes it fill gigabytes, and a damaged type makes it crash.
    """
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(content[HEADER_BYTES - 4 : HEADER_BYTES])
    if order is None:
        return content  # version 4 has no cells, and scipy refuses any other
    parts, at = [content[:HEADER_BYTES]], HEADER_BYTES
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        part = content[at : at + 8 + size]
        if kind == COMPRESSED:
            part = (inflater := zlib.decompressobj()).decompress(part[8:], int(free_memory() / 8))
            if not inflater.eof:
                raise ValueError("a variable is cut short, or too large for memory.")
        _check(memoryview(part), order, 0)
        parts.append(part)
        at += 8 + size
    return b"".join(parts)


def _elements(content: memoryview, order: str) -> list[tuple[int, memoryview]]:
    found, at = [], 0
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        start, step = at + 8, 8 + -(-size // 8) * 8
        if kind >> 16:  # up to four bytes share the tag
            kind, size, start, step = kind & 0xFFFF, kind >> 16, at + 4, 8
        if kind > LARGEST_TYPE or kind in RESERVED_TYPES or start + size > len(content):
            raise ValueError("it is cut short or damaged.")
        found.append((kind, content[start : start + size]))
        at += step
    return found


def _check(content: memoryview, order: str, depth: int) -> None:
    """Each cell or struct takes at least one element, so there cannot be more than there are of those."""
    if depth > DEEPEST:
        raise ValueError(f"its cells are nested more than {DEEPEST} deep.")
    for kind, matrix in _elements(content, order):
        if kind != MATRIX or not len(matrix):
            continue
        (_, flags), (_, sides), *rest = _elements(matrix, order)
        flags_word = struct.unpack_from(f"{order}I", flags)[0]
        matlab_class = flags_word & 0xFF
        if matlab_class in (CELL, STRUCT, OBJECT):
            count = math.prod(struct.unpack(f"{order}{len(sides) // 4}i", sides))
            if not 0 <= count <= len(rest):
                raise ValueError(f"it is damaged: it declares {count:,} cells, and holds fewer.")
        elif matlab_class <= LAST_NUMERIC:
            is_complex = bool(flags_word & COMPLEX)
            if len(rest) < 2 + is_complex + 2 * (matlab_class == SPARSE) or any(
                inner in (MATRIX, COMPRESSED) for inner, _ in rest
            ):
                raise ValueError("it is damaged: an array lacks its numbers.")
        _check(matrix, order, depth + 1)
