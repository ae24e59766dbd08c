"""Write the shards of a store's arrays.

Zarr's own writer copies each chunk several times into fresh memory. With it, a whole run takes up to 1.15
times the CPU time on threads, and 1.3 times with the memory settings of Dask's workers.
"""

from collections.abc import Sequence
from typing import Any

import imagecodecs
import numpy as np
from zarr.codecs import BloscCodec, BytesCodec, ShardingCodec

from ..core.arrays import Array
from ..core.atomic import replacing
from ..core.grid import Grid


def shard_codec(chunks: Sequence[int]) -> ShardingCodec:
    """The layout that `write_shards` writes."""
    codecs: list[Any] = [BytesCodec(endian="little"), BloscCodec(cname="lz4", shuffle="noshuffle")]
    return ShardingCodec(chunk_shape=chunks, codecs=codecs, index_codecs=[BytesCodec(endian="little")])


def write_shards(array: Any, corner: Sequence[int], values: Array) -> None:
    """`values` start at a shard's corner, and end at a shard's or the array's end."""
    files, chunks = Grid.regular(values.shape, array.shards), Grid.regular(array.shards, array.chunks)
    buffer = np.empty(array.chunks, "<i4")
    for index in files:
        shard = values[files.box(index)]
        packed = [_packed(shard[chunks.box(chunk)], buffer) for chunk in chunks]
        lengths = np.array([len(chunk) for chunk in packed])
        packed.append(np.column_stack([lengths.cumsum() - lengths, lengths]).astype("<u8").tobytes())
        place = tuple(start // side + at for start, side, at in zip(corner, array.shards, index, strict=True))
        path = array.store.root / array.path / array.metadata.encode_chunk_key(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as partial, partial.open("wb") as file:
            file.writelines(packed)


def _packed(values: Array, buffer: Any) -> bytes:
    if values.shape != buffer.shape:
        buffer[...] = 0
    buffer[tuple(map(slice, values.shape))] = values
    options: dict[str, Any] = {"compressor": "lz4", "level": 5, "shuffle": "noshuffle", "numthreads": 1}
    return bytes(imagecodecs.blosc_encode(buffer, **options))
