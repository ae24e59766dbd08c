"""What a hierarchy will need, and what the machine has."""

import bisect
import operator
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# Peaks while merging by the mean, as benchmarks/blockwise.py measures them, and by others as a multiple.
BYTES_A_LEAF, BYTES_A_BOUNDARY = 70, 120
RULE_COSTS, OTHER_RULE_COST = {"mean": 1, "depth": 0.7, "volume": 0.7, "contrast": 1.5}, 2.5
BOUNDARIES_A_LEAF = {2: 3.0, 3: 7.5}  # in a foam of cells; noise has slightly fewer
MOST_GRAPH_BYTES_A_PIXEL = OTHER_RULE_COST * (BYTES_A_LEAF + 3 * BYTES_A_BOUNDARY)  # if each is a leaf

# For each pixel of an image that is held whole, besides the graph.
PLAIN_BYTES, ORIENTED_BYTES, CHANNEL_BYTES = 16, {2: 36, 3: 52}, 12

SURELY_FREE = 1 << 27  # bytes; for less, the system is not even asked
MOST_BOUNDARIES = 2**30  # kernels number both sides of each with int32
FEWER_LEAVES = "Set min_depth to merge the shallowest basins first, smooth more, or use a coarser level."


class TooLarge(ValueError, MemoryError):
    """The work was refused, because it would not fit in memory."""


def require_graph(
    memory: float | None, leaves: float, ndim: int, rule: str, boundaries: float | None = None
) -> None:
    """Refuse a region graph that cannot be merged in `memory` bytes, or with None in what is free."""
    boundaries = leaves * BOUNDARIES_A_LEAF[ndim] if boundaries is None else boundaries
    cost = RULE_COSTS.get(rule, OTHER_RULE_COST)
    require_room(memory, cost * (BYTES_A_LEAF * leaves + BYTES_A_BOUNDARY * boundaries), leaves)
    if max(leaves, boundaries) > MOST_BOUNDARIES:
        raise TooLarge(
            f"There would be about {leaves:,.0f} leaves with more than {MOST_BOUNDARIES:,} boundaries, "
            f"which is the most that a hierarchy holds. {FEWER_LEAVES}"
        )


def require_room(memory: float | None, needed: float, leaves: float) -> None:
    if (memory is not None or needed > SURELY_FREE) and needed > (limit := memory or free_memory()):
        raise TooLarge(
            f"There would be about {leaves:,.0f} leaves, whose graph needs {size_text(needed)} of "
            f"memory, but there is {size_text(limit)}. {FEWER_LEAVES}"
        )


def free_memory() -> int:
    """In bytes, within the limit of a container or a batch job if there is one."""
    import psutil

    free = int(psutil.virtual_memory().available)
    limit = group_limit()
    return free if limit is None else max(min(free, limit - int(psutil.Process().memory_info().rss)), 0)


def group_limit(root: Path = Path("/")) -> int | None:
    """The tightest memory limit of this process's Linux control groups, of version 1 or 2."""
    limits = []
    with suppress(OSError, ValueError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, group = root / "sys/fs/cgroup" / controllers, Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (group, *group.parents):  # a container sees its own group as the topmost
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int((mount / folder / file).read_text()))
    return min(limits, default=None)


def size_text(count: float) -> str:
    unit = bisect.bisect([1e6, 1e9, 1e12], count)
    return f"{count / 1000 ** (unit + 1):,.1f} {'kMGT'[unit]}B"


class Memo(dict[Any, Any]):
    """What was computed from its owner, and can be computed again. A pickle or a deep copy starts empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def kept(self, key: object, compute: Callable[[], Any], *sources: object) -> Any:
        """What `compute` gave for a key. It is called again only once a source is another object."""
        known = self.get(key)
        if known is None or any(map(operator.is_not, known[0], sources, strict=True)):
            known = self[key] = sources, compute()
        return known[1]
